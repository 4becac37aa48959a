"""Any agent that speaks the Agent Client Protocol. Only `link` imports the SDK, which is slow."""

from .backend import Acp

__all__ = ["Acp"]
