"""Anthropic's Claude Code."""

from .cli import Claude

__all__ = ["Claude"]
