"""Starting a new conversation on a kept claude, and judging whether it is like the first."""

from __future__ import annotations

import uuid
from dataclasses import dataclass

from ...errors import CrashError
from ...protocols.json_lines import Record
from ..turn import Failure


@dataclass
class Opening:
    """What claude says as a conversation begins."""

    session_id: object = None
    settings: tuple[object, ...] = ()
    hooks: int = 0

    def take(self, record: Record) -> None:
        if self.session_id is not None:
            return
        match record:
            case {"type": "system", "subtype": "hook_started", "hook_event": "SessionStart"}:
                self.hooks += 1
            case {"type": "system", "subtype": "init"}:
                self.session_id = record.get("session_id")
                self.settings = record.get("model"), record.get("permissionMode")


class Reset:
    """Follows one `/clear`. With commands turned off, that succeeds and keeps the history."""

    def __init__(self, first: Opening) -> None:
        self.key = str(uuid.uuid4())
        self._first, self._opening = first, Opening()
        self._is_confirmed = self._has_completed = False

    def take(self, record: Record) -> None:
        self._opening.take(record)
        match record:
            case {"type": "conversation_reset", "user_message_uuid": self.key}:
                self._is_confirmed = True
            case {"type": "command_lifecycle", "command_uuid": self.key, "state": state}:
                self._has_completed = state not in ("queued", "started")

    @property
    def is_over(self) -> bool:
        """The event comes before `init`, so without it there is nothing to wait for."""
        return self._has_completed or bool(self._opening.session_id and not self._is_confirmed)

    @property
    def failure(self) -> Failure | None:
        if not (self._is_confirmed and self._has_completed):
            return Failure(CrashError, "it did not confirm that /clear began a new conversation")
        if self._opening.settings != self._first.settings:
            return Failure(CrashError, "its model or permission mode has changed since it started")
        if self._opening.hooks != self._first.hooks:  # A matcher can tell "startup" from "clear".
            return Failure(CrashError, "/clear ran other SessionStart hooks than its start did")
        return None
