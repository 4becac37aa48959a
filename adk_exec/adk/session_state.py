"""The CLI's own session, remembered in an ADK session's state.

Its id is under `adk_exec_session_<agent name>`. It is tied to the app, the user, the session and
the directory, so copied state does not share it. Parallel workers always start afresh, and calls
that resume one session at once take turns.

If the CLI has lost the session or cannot go on with it, that turn fails and the next starts a new
one. The next turn also starts a new one if a fallback answered after such a loss. After any other
failure the conversation goes on. After a rewind, the agent warns and starts a new conversation if
its backend cannot fork, or if the session was loaded without the events of the last turn that
counts.

A workspace's name gets a suffix for the ADK session. The state key `adk_exec_first_event` tells
that session from an earlier one that had the same id.
"""

from __future__ import annotations

import logging
import uuid
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event

from ..backends import get_backend
from ..contract.files import existing_directory
from ..events import Emit, Notice
from ..options import Options
from .context import session_digest


class SessionState:
    def __init__(self, ctx: InvocationContext, name: str, options: Options) -> None:
        self._key = f"adk_exec_session_{name}"
        self._state, self._events = ctx.session.state, ctx.session.events
        # State gets copied into other sessions, and a CLI cannot resume in another directory.
        where = [str(existing_directory(options.run_dir)), *filter(None, [options.workspace])]
        self.owner = session_digest(ctx, options.backend, *where)
        self._can_fork = "fork_at" in get_backend(options.backend or "").capabilities.options
        self.turn = uuid.uuid4().hex
        """The id of this turn. A warm process is reused only if it ran the last one stored."""

    @property
    def session_id(self) -> str | None:
        match self._state.get(self._key):
            case {"format": 1, "owner": self.owner, "id": str(session_id)}:
                return session_id
        return None

    @property
    def last_turn(self) -> str | None:
        return self._state[self._key].get("turn") if self.session_id else None

    async def resuming(self, emit: Emit) -> dict[str, Any]:
        """The options that continue the CLI's session, without the turns that ADK has rewound."""
        rewinds, ended_at = self._rewinds_since_last_turn()
        options: dict[str, Any] = {"resume": self.session_id}
        if rewinds and ended_at and self._can_fork:
            return options | {"fork": True, "fork_at": ended_at}
        if any(self._key in event.actions.state_delta for event in rewinds):
            lost = "the agent cannot go back to an earlier turn, so it starts a new conversation"
            await emit(Notice(lost, "warning"))
            logging.getLogger("adk_exec").warning("%s", lost)
            return {"resume": None}
        return options

    def _rewinds_since_last_turn(self) -> tuple[list[Event], float | None]:
        """And when that turn ended, if its events are loaded."""
        rewinds = []
        for event in reversed(self._events) if self.session_id else ():
            if event.actions.rewind_before_invocation_id:
                rewinds.append(event)
            elif event.actions.state_delta.get(self._key) == self._state[self._key]:
                return rewinds, event.timestamp
        return rewinds, None

    def delta_to_forget(self) -> dict[str, Any]:
        return {self._key: None}

    def delta_to_remember(self, session_id: str | None) -> dict[str, Any]:
        """The change of state that remembers this session. With None, it forgets the last one."""
        record = {"format": 1, "owner": self.owner, "id": session_id, "turn": self.turn}
        return {self._key: session_id and record} if session_id or self.session_id else {}
