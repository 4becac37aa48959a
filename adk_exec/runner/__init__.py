"""One invocation, from its options to its result."""

from .api import ExecRunner
from .invocation import Invocation

__all__ = ["ExecRunner", "Invocation"]
