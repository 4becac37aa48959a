"""The CLI's own session, remembered in an ADK session's state."""

from __future__ import annotations

import uuid
from typing import Any

from google.adk.agents import InvocationContext

from ..contract.files import existing_directory
from ..options import Options
from .context import session_digest


class SessionState:
    def __init__(self, ctx: InvocationContext, name: str, options: Options) -> None:
        self._key = f"adk_exec_session_{name}"
        self._state = ctx.session.state
        # State gets copied into other sessions, and a CLI cannot resume in another directory.
        where = [str(existing_directory(options.run_dir)), *filter(None, [options.workspace])]
        self.owner = session_digest(ctx, options.backend, *where)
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

    def delta_to_forget(self) -> dict[str, Any]:
        return {self._key: None}

    def delta_to_remember(self, session_id: str | None) -> dict[str, Any]:
        """The change of state that remembers this session. With None, it forgets the last one."""
        record = {"format": 1, "owner": self.owner, "id": session_id, "turn": self.turn}
        return {self._key: session_id and record} if session_id or self.session_id else {}
