"""OpenCode."""

from .run import OpenCode

__all__ = ["OpenCode"]
