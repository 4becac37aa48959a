"""Another import path for `adk_exec.tmux`. Nothing in this package imports it."""

from ..tmux import (
    BlockedError,
    Launch,
    Sent,
    TmuxSession,
    TurnHandle,
    astart,
    attach_all_command,
    check_prompt,
    find,
    list_sessions,
    start,
)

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
