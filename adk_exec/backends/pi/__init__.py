"""The pi coding agent, under both of its package names."""

from .cli import Pi

__all__ = ["Pi"]
