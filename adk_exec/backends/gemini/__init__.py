"""Google's Gemini CLI."""

from .oneshot import Gemini as Gemini
