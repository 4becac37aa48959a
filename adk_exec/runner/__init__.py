"""One invocation, from its options to its result."""

from .api import ExecRunner, Session
from .invocation import Invocation
from .preview import Preview
from .sessions import NamedSession, list_sessions, remove_session
from .setup_check import Setup, check_setup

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
