"""Google's Gemini CLI."""

from .cli import Gemini

__all__ = ["Gemini"]
