"""Agents in their own terminal interfaces, in tmux sessions that you can attach to."""

from .driver import TurnHandle
from .launch import Launch, astart, start
from .pane import BlockedError
from .session import TmuxSession, find, list_sessions
from .turns import check_prompt
from .view import attach_all_command

Sent = TurnHandle

__all__ = [
    "BlockedError",
    "Launch",
    "Sent",
    "TmuxSession",
    "TurnHandle",
    "astart",
    "attach_all_command",
    "check_prompt",
    "find",
    "list_sessions",
    "start",
]
