"""claude's control protocol, for its questions, a rewind or the next turn, on an open input."""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import json
import uuid
from collections.abc import Iterable
from typing import Any

from ...errors import CrashError
from ...events import Event, Notice
from ...protocols.connection import Connection, ProcessExited
from ...protocols.json_lines import Record, dict_at
from ..base import Backend
from ..turn import Failure, Turn
from . import equipment
from .parser import ClaudeParser
from .permissions import Permissions

_UNSUPPORTED: Record = {"subtype": "error", "error": "This host answers only permission requests."}
_LONG_PROMPT = 10_000
"""A prompt with fewer characters is not what fills a context."""
_POLL_SECONDS = 0.05
_IMAGES_AS_FILES = Notice(
    "without stream-json input and output, claude gets only the paths of the images", "warning"
)


def user_record(content: object, key: str | None, *, is_verbatim: bool) -> Record:
    """With a key, claude reports what becomes of the message."""
    record: Record = {"type": "user", "message": {"role": "user", "content": content}}
    if is_verbatim:
        record["client_composed"] = True
    if key:
        record["uuid"] = key
    return record


class ClaudeControl(Backend):
    parser_type = ClaudeParser
    parser: ClaudeParser
    connection: Connection

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.permissions = Permissions(turn, self.arguments())
        self._late_settings: Record = {}
        """Those to send over the protocol, because the user has taken --settings."""
        self._is_long = len(turn.prompt) > _LONG_PROMPT
        self._takes_records = self._has_result = False
        self._prompt_id = str(uuid.uuid4())
        self._process: dict[str, Any] = {}
        self._responses: dict[str, Record] = {}
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._asking = asyncio.Lock()  # A person may be answering, one question at a time.

    @property
    def keeps_input_open(self) -> bool:
        may_rewind = self._is_long and self.turn.session_id is not None and self._takes_records
        talks = self.permissions.asks or self.turn.is_warm or bool(self.turn.mcp_servers)
        return talks or (may_rewind and not self.options.modal)

    def prompt_record(self) -> str:
        turn = self.turn
        key = self._prompt_id if self.keeps_input_open or turn.images else None
        content = equipment.content(self.prompt(), turn)
        is_verbatim = turn.is_verbatim or turn.allow == "none"  # A built-in skill can run commands.
        return json.dumps(user_record(content, key, is_verbatim=is_verbatim)) + "\n"

    async def run_turn(self, connection: Connection) -> None:
        if self.turn.images and not self._takes_records:
            await connection.emit(_IMAGES_AS_FILES)
        if not self.keeps_input_open:
            await super().run_turn(connection)
            return
        self._process = connection.memory
        self.has_turn_begun = not self._process.get("acknowledges")
        if failure := await self._get_ready():
            self.report.abandon(failure)
            return
        connection.send(self.standard_input())
        if await connection.read_until(lambda: self._is_over):
            await self._end_turn()

    async def _get_ready(self) -> Failure | None:
        """What must be done before the prompt is sent."""
        return await self._apply_settings() or await self._await_servers()

    async def _apply_settings(self) -> Failure | None:
        if self._late_settings and self.connection.is_new:
            response = await self._request("apply_flag_settings", settings=self._late_settings)
            if response.get("subtype") != "success":
                return Failure(CrashError, f"it refused our ask rules: {response.get('error')}")
        return None

    async def _await_servers(self) -> Failure | None:
        """claude itself gives up on a server after MCP_TIMEOUT."""
        names = [server.name for server in self.turn.mcp_servers]
        while names:
            states = dict_at(await self._request("mcp_status"), "response").get("mcpServers", ())
            failure = equipment.server_failure(states, self.turn)
            pending = [state.get("name") for state in states if state.get("status") == "pending"]
            if failure or set(names).isdisjoint(pending):
                return failure
            await asyncio.sleep(_POLL_SECONDS)
        return None

    def _send_request(self, subtype: str, **fields: object) -> str:
        key = f"{subtype}-{next(self.connection.request_ids)}"
        request = {"subtype": subtype, **fields}
        self.connection.send_record(
            {"type": "control_request", "request_id": key, "request": request}
        )
        return key

    async def _request(self, subtype: str, **fields: object) -> Record:
        key = self._send_request(subtype, **fields)
        if not await self.connection.read_until(lambda: key in self._responses):
            raise ProcessExited
        return self._responses.pop(key)

    async def _end_turn(self) -> None:
        report, connection = self.report, self.connection
        is_stuck = report.failure is not None and report.failure.spoils_session
        if is_stuck and (self._is_long or report.called_a_tool):
            self._send_request("rewind_conversation", target_message_uuid=self._prompt_id)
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
            case {"type": "control_response", "response": {"request_id": str(key)} as response}:
                self._responses[key] = response
            case {"type": "user", "isReplay": True, "message": {"content": content}}:
                is_prompt = record.get("uuid") == self._prompt_id
                if is_prompt and (failure := equipment.image_failure(content, self.turn)):
                    self.report.abandon(failure)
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
                unchanged = json.loads(json.dumps(given))  # The callback decides; it does not edit.
                async with self._asking:
                    is_allowed = is_ours and await self.permissions.allows(tool, given)
                if is_ours and not is_allowed:  # Its own list leaves out a sub-agent's.
                    self.parser.note_denial(tool, unchanged, str(request.get("tool_use_id") or ""))
                grant = {"behavior": "allow", "updatedInput": unchanged}
                denial = {"behavior": "deny", "message": self.permissions.denial(tool)}
                response = {"subtype": "success", "response": grant if is_allowed else denial}
        response = response | {"request_id": question["request_id"]}
        return {"type": "control_response", "response": response}
