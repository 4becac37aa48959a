"""One invocation, from its options to its result."""

from .api import ExecRunner, Session
from .invocation import Invocation
from .live import AsyncLiveTurn, LiveTurn
from .preview import Preview
from .sessions import NamedSession, list_sessions, remove_session
from .setup_check import Setup, check_setup

__all__ = [
    "AsyncLiveTurn",
    "ExecRunner",
    "Invocation",
    "LiveTurn",
    "NamedSession",
    "Preview",
    "Session",
    "Setup",
    "check_setup",
    "list_sessions",
    "remove_session",
]
