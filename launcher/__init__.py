"""The command line. It uses only the library's public API, so Python can do all that it does."""

from .app import launch, main

__all__ = ["launch", "main"]
