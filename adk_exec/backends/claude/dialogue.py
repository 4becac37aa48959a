"""A turn during which claude's input stays open, for its questions, a rewind or the next turn."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...events import Event
from ...host import PermissionRequest
from ..base import Channel, Record
from ..turn import Turn
from .stream import ClaudeStream

_KINDS = {
    "Read": "read",
    **dict.fromkeys(("Grep", "Glob"), "search"),
    **dict.fromkeys(("Write", "Edit", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Bash", "PowerShell", "Monitor"), "execute"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "fetch"),
    "ExitPlanMode": "switch_mode",
}
_LONG_PROMPT = 10_000
"""A prompt with fewer characters is not what fills a context."""


class ClaudeDialogue(ClaudeStream):
    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.asks = self.options.on_permission is not None and turn.allow != "read-only"
        self._is_long = len(turn.prompt) > _LONG_PROMPT
        self._takes_records = False
        self._prompt_id = str(uuid.uuid4())
        self._questions: list[Record] = []
        self._process: dict[str, Any] = {}
        self._is_ours = True
        """False while the lines come from before claude took this turn's prompt."""
        self._has_result = False

    @property
    def is_dialogue(self) -> bool:
        may_rewind = self._is_long and self.turn.session_id is not None and self._takes_records
        return self.asks or self.turn.is_warm or (may_rewind and not self.options.modal)

    def prompt_record(self) -> str:
        record: Record = {"type": "user", "message": {"role": "user", "content": self.prompt()}}
        if self.turn.is_verbatim:
            record["client_composed"] = True
        if self.is_dialogue:
            record["uuid"] = self._prompt_id
        return json.dumps(record) + "\n"

    async def converse(self, channel: Channel) -> None:
        if not self.is_dialogue:
            await super().converse(channel)
            return
        report, self._process = self.report, channel.memory
        self._is_ours = not self._process.get("acknowledges")
        channel.send(self.standard_input())
        try:
            while not (report.abandoned or self._is_over):
                if (line := await self.next_line(channel)) is None:
                    return
                await self.take(line, channel)
            is_stuck = report.failure is not None and report.failure.spoils_session
            if is_stuck and (self._is_long or report.worked):
                rewind = {"subtype": "rewind_conversation", "target_message_uuid": self._prompt_id}
                channel.send_record(
                    {"type": "control_request", "request_id": "rewind", "request": rewind}
                )
            # A rewind is sure to be saved only once it has exited. Kept with a job in the
            # background, it would go back to work unwatched when that ends.
            if is_stuck or not self.turn.is_warm or self._process.get("jobs"):
                channel.end_input()
                await self._follow(channel)
                report.abandoned = True
        finally:
            if not report.ended:
                report.message = None

    @property
    def _is_over(self) -> bool:
        """A result alone is not the end: a sub-agent may still be at work, and bring another."""
        return self._has_result and self._process.get("state", "idle") == "idle"

    async def take(self, line: bytes, channel: Channel) -> None:
        await super().take(line, channel)
        self.report.began &= self._is_ours
        while self._questions:
            question = self._questions.pop(0)
            response = await self._answer(question["request"])
            response["request_id"] = question["request_id"]
            channel.send_record({"type": "control_response", "response": response})

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "control_request", "request_id": _, "request": dict()}:
                self._questions.append(record)
            case {"type": "control_response", "response": {"response": {"rewound": True}}}:
                if failure := self.report.failure:
                    self.report.failure = replace(failure, spoils_session=False)
            case {"type": "command_lifecycle"}:
                self._process["acknowledges"] = True
                is_about_us = record.get("command_uuid") == self._prompt_id
                self._is_ours |= is_about_us and record.get("state") != "queued"
            case {"type": "system", "subtype": "background_tasks_changed"}:
                self._process["jobs"] = record.get("tasks")
            case {"type": "system", "subtype": "session_state_changed"} if self.is_dialogue:
                self._process["state"] = record["state"]
                self.report.ended |= self._is_over
            case {"type": "result"} if self._is_ours:
                self._has_result = True
                yield from super().translate(record)
                self.report.ended = self._is_over or self.report.failure is not None
            case _ if self._is_ours:
                yield from super().translate(record)

    async def _answer(self, request: Record) -> Record:
        match request:
            case {"subtype": "can_use_tool", "tool_name": str(tool), "input": dict(given)}:
                asked = PermissionRequest(tool, given, _KINDS.get(tool, "other"))
                unchanged = json.loads(json.dumps(given))  # The callback decides; it does not edit.
                if self.asks and self._is_ours and await self.turn.is_approved(asked):
                    verdict = {"behavior": "allow", "updatedInput": unchanged}
                else:
                    verdict = {"behavior": "deny", "message": "Permission for this was denied."}
                    if self._is_ours:  # Its own list leaves out a sub-agent's.
                        self.note_denial(tool, unchanged, request.get("tool_use_id"))
                return {"subtype": "success", "response": verdict}
        return {"subtype": "error", "error": "This host answers only permission requests."}
