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
    preview_attach_all,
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
    "preview_attach_all",
    "start",
]
