"""Any agent that speaks the Agent Client Protocol."""

from .oneshot import Acp as Acp
