"""Anthropic's Claude Code."""

from .oneshot import Claude as Claude
