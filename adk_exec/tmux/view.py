"""One window that shows every session."""

from __future__ import annotations

import contextlib
import os

from ..errors import ConfigError
from .client import TmuxError, tmux
from .session import attach_to, list_sessions


def attach_all_command() -> list[str]:
    """Make a tiled view, and return the argv that attaches to it. It ends when you detach."""
    sessions = sorted((s for s in list_sessions() if s.state != "exited"), key=lambda s: s.name)
    if not sessions:
        raise ConfigError("there is no session to attach to; --tmux starts one")
    view, socket = f"adk-exec-view-{os.urandom(3).hex()}", sessions[0]._socket
    # Each tile is a client of its own, so closing the view ends no agent.
    client = ("env", "-u", "TMUX", "tmux", "-S", socket, "attach-session", "-t")
    first, *others = ((*client, f"={session.name}") for session in sessions)
    window = ("-t", f"={view}:")
    try:
        tmux("new-session", "-d", "-s", view, "-x", "240", "-y", "72", *first)
        for tile in others:
            tmux("split-window", *window, *tile, ";", "select-layout", *window, "tiled")
    except TmuxError:
        with contextlib.suppress(TmuxError):
            tmux("kill-session", "-t", f"={view}")
        raise
    return [*attach_to(view, socket), ";", "set-option", *window, "destroy-unattached", "on"]
