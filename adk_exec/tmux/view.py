"""One window that shows every session."""

from __future__ import annotations

import contextlib
import os
import shlex

from ..errors import ConfigError
from .client import TmuxError, tmux
from .session import attach_to, list_sessions


def attach_all_command() -> list[str]:
    """Make a tiled view, and return the argv that attaches to it. It ends when you detach."""
    view = _new_name()
    steps, attach = _commands(view)
    try:
        for arguments in steps:
            tmux(*arguments)
    except TmuxError:
        with contextlib.suppress(TmuxError):
            tmux("kill-session", "-t", f"={view}")
        raise
    return attach


def preview_attach_all() -> str:
    """A shell command that makes that view and attaches to it."""
    steps, attach = _commands(_new_name())
    return " &&\n".join(map(shlex.join, [*(["tmux", *step] for step in steps), attach]))


def _new_name() -> str:
    return f"adk-exec-view-{os.urandom(3).hex()}"


def _commands(view: str) -> tuple[list[list[str]], list[str]]:
    """The arguments for tmux that make the view, and the argv that attaches to it."""
    sessions = sorted((s for s in list_sessions() if s.state != "exited"), key=lambda s: s.name)
    if not sessions:
        raise ConfigError("there is no session to attach to; --tmux starts one")
    socket = sessions[0]._socket
    # Each tile is a client of its own, so closing the view ends no agent.
    client = ("env", "-u", "TMUX", "tmux", "-S", socket, "attach-session", "-t")
    first, *others = ((*client, f"={session.name}") for session in sessions)
    window = ("-t", f"={view}:")
    steps = [
        ["new-session", "-d", "-s", view, "-x", "240", "-y", "72", *first],
        *(["split-window", *window, *t, ";", "select-layout", *window, "tiled"] for t in others),
    ]
    return steps, [*attach_to(view, socket), ";", "set-option", *window, "destroy-unattached", "on"]
