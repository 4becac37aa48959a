"""claude's control protocol, for its questions, a rewind or the next turn, on an open input."""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import json
import uuid
from collections.abc import Iterable
from typing import Any

from ...events import Event
from ...host import PermissionRequest
from ...protocols.connection import Connection
from ...protocols.json_lines import Record
from ..base import Backend
from ..turn import Turn
from .parser import ClaudeParser

_KINDS = {
    "Read": "read",
    **dict.fromkeys(("Grep", "Glob"), "search"),
    **dict.fromkeys(("Write", "Edit", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Bash", "PowerShell", "Monitor"), "execute"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "fetch"),
    "ExitPlanMode": "switch_mode",
}
_DENIAL = {"behavior": "deny", "message": "Permission for this was denied."}
_UNSUPPORTED: Record = {"subtype": "error", "error": "This host answers only permission requests."}
_LONG_PROMPT = 10_000
"""A prompt with fewer characters is not what fills a context."""


class ClaudeControl(Backend):
    parser_type = ClaudeParser
    parser: ClaudeParser
    connection: Connection

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.asks = self.options.on_permission is not None and turn.allow != "read-only"
        self._is_long = len(turn.prompt) > _LONG_PROMPT
        self._takes_records = self._has_result = False
        self._prompt_id = str(uuid.uuid4())
        self._process: dict[str, Any] = {}
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._asking = asyncio.Lock()  # A person may be answering, one question at a time.

    @property
    def keeps_input_open(self) -> bool:
        may_rewind = self._is_long and self.turn.session_id is not None and self._takes_records
        return self.asks or self.turn.is_warm or (may_rewind and not self.options.modal)

    def prompt_record(self) -> str:
        record: Record = {"type": "user", "message": {"role": "user", "content": self.prompt()}}
        if self.turn.is_verbatim:
            record["client_composed"] = True
        if self.keeps_input_open:
            record["uuid"] = self._prompt_id
        return json.dumps(record) + "\n"

    async def run_turn(self, connection: Connection) -> None:
        if not self.keeps_input_open:
            await super().run_turn(connection)
            return
        report, self._process = self.report, connection.memory
        self.has_turn_begun = not self._process.get("acknowledges")
        connection.send(self.standard_input())
        if not await connection.read_until(lambda: self._is_over):
            return
        is_stuck = report.failure is not None and report.failure.spoils_session
        if is_stuck and (self._is_long or report.called_a_tool):
            rewind = {"subtype": "rewind_conversation", "target_message_uuid": self._prompt_id}
            connection.send_record(
                {"type": "control_request", "request_id": "rewind", "request": rewind}
            )
        # A rewind is sure to be saved only once it has exited. Kept with a job in the
        # background, it would go back to work unwatched when that ends.
        if is_stuck or not self.turn.is_warm or self._process.get("jobs"):
            connection.end_input()
            await self.read_to_exit(connection)
            report.ends_process = True

    @property
    def _is_over(self) -> bool:
        """A result alone is not the end: a sub-agent may still be at work, and bring another."""
        return self._has_result and self._process.get("state", "idle") == "idle"

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "control_request", "request_id": key, "request": dict()}:
                response = functools.partial(self._response, record, self.has_turn_begun)
                self._questions[str(key)] = self.connection.answer(response)
            case {"type": "control_cancel_request", "request_id": key}:
                if question := self._questions.get(str(key)):
                    question.cancel()
            case {"type": "control_response", "response": {"response": {"rewound": True}}}:
                if failure := self.report.failure:
                    self.report.failure = dataclasses.replace(failure, spoils_session=False)
            case {"type": "command_lifecycle"}:
                self._process["acknowledges"] = True
                is_about_us = record.get("command_uuid") == self._prompt_id
                self.has_turn_begun |= is_about_us and record.get("state") != "queued"
            case {"type": "system", "subtype": "background_tasks_changed"}:
                self._process["jobs"] = record.get("tasks")
            case {"type": "system", "subtype": "session_state_changed"} if self.keeps_input_open:
                self._process["state"] = record["state"]
                if self._is_over:
                    self.report.end()
            case {"type": "result"} if self.has_turn_begun:
                self._has_result = True
                yield from super().translate(record)
                if not (self._is_over or self.report.failure):
                    self.report.reopen()
            case _ if self.has_turn_begun:
                yield from super().translate(record)

    async def _response(self, question: Record, is_ours: bool) -> Record:
        response = _UNSUPPORTED
        match request := question["request"]:
            case {"subtype": "can_use_tool", "tool_name": str(tool), "input": dict(given)}:
                asked = PermissionRequest(tool, given, _KINDS.get(tool, "other"))
                unchanged = json.loads(json.dumps(given))  # The callback decides; it does not edit.
                async with self._asking:
                    is_allowed = self.asks and is_ours and await self.turn.is_approved(asked)
                if is_ours and not is_allowed:  # Its own list leaves out a sub-agent's.
                    self.parser.note_denial(tool, unchanged, str(request.get("tool_use_id") or ""))
                grant = {"behavior": "allow", "updatedInput": unchanged}
                response = {"subtype": "success", "response": grant if is_allowed else _DENIAL}
        response = response | {"request_id": question["request_id"]}
        return {"type": "control_response", "response": response}
