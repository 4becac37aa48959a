"""OpenAI's Codex CLI."""

from .exec import Codex

__all__ = ["Codex"]
