"""Turns on a kept `pi --mode rpc`."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable

from ...errors import CrashError
from ...events import Event
from ...options import Options
from ...process import Command
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at
from ..arguments import Arguments
from ..turn import Failure
from . import errors
from .oneshot import Pi

_POLL_SECONDS = 0.05
_COMMAND_SECONDS = 1.0
"""How long an extension that took the prompt has to send one of its own."""
_DIALOGS = ("select", "confirm", "input", "editor")


class WarmPi(Pi):
    connection: Connection

    @classmethod
    def can_stay_warm(cls, options: Options) -> bool:
        theirs = Arguments(options.cmd or ("pi",), options.extra_args or ())
        return theirs.given("--mode", "--print", "-p") is None

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.add("--mode", "rpc")
        self.configure(arguments)
        return Command(arguments.ending_with())

    async def run_turn(self, connection: Connection) -> None:
        self.has_turn_begun = False
        # Its answer also marks the end of whatever the process printed between turns.
        session = dict_at(await self._ask("get_state"), "data").get("sessionId")
        self.has_turn_begun = True
        self.report.start()
        if not isinstance(session, str):
            self.report.abandon(Failure(CrashError, "it did not name its session"))
            return
        await connection.emit(self.started(session))
        if not (accepted := await self._ask("prompt", message=self.prompt())).get("success"):
            self.report.fail(errors.from_words(str(accepted.get("error"))))
            return
        parser, idle_for = self.parser, 0.0
        while await connection.read_until(lambda: not parser.is_working):
            # Only its state tells that no compaction, retry or hook is to follow.
            state = dict_at(await self._ask("get_state"), "data")
            if parser.is_working:
                continue
            if state.get("isStreaming") or state.get("isCompacting"):
                idle_for = 0
            elif self.report.has_ended:
                return
            elif parser.has_lifecycle:
                parser.judge()
                return
            elif (idle_for := idle_for + _POLL_SECONDS) > _COMMAND_SECONDS:
                parser.handled_locally()
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def _ask(self, kind: str, **fields: str) -> Record:
        key = f"adk-exec-{next(self.connection.request_ids)}"
        return await self.connection.send_request({"type": kind, "id": key, **fields})()

    def parse_line(self, line: bytes) -> list[Event]:
        events = super().parse_line(line)
        return events if self.has_turn_begun else []

    def translate(self, record: Record) -> Iterable[Event]:
        match record:  # An extension's dialog would wait for ever. Print mode cancels it too.
            case {"type": "extension_ui_request", "id": key, "method": kind} if kind in _DIALOGS:
                reply = {"type": "extension_ui_response", "id": key, "cancelled": True}
                self.connection.send_record(reply)
        return super().translate(record) if self.has_turn_begun else ()
