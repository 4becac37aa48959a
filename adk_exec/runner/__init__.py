"""One invocation, from its options to its result."""

from .api import ExecRunner, Session
from .checkup import Setup, check_setup
from .invocation import Invocation
from .preview import Preview
from .sessions import NamedSession, list_sessions, remove_session

__all__ = [
    "ExecRunner",
    "Invocation",
    "NamedSession",
    "Preview",
    "Session",
    "Setup",
    "check_setup",
    "list_sessions",
    "remove_session",
]
