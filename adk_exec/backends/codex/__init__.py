"""OpenAI's Codex CLI."""

from .oneshot import Codex as Codex
