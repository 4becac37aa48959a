"""Turns on one kept `codex app-server`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import AuthError, ContextLimitError, CrashError
from ...events import Event
from ...options import Options
from ...process import Command
from ...protocols import jsonrpc
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at
from ...protocols.jsonrpc import RpcError
from ..turn import Failure, Turn
from . import app_server, errors
from .oneshot import Codex
from .settings import SHARED_FLAGS, codex_home, overrides
from .warm_parser import AppServerParser, turn_of


class WarmCodex(Codex):
    parser_type = AppServerParser
    parser: AppServerParser
    connection: Connection

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._held: list[Record] = []
        """Notifications that came before we knew which turn is ours."""

    @classmethod
    def can_stay_warm(cls, options: Options) -> bool:
        """The app server has neither `--profile` nor `--ignore-rules`, nor exec's other flags."""
        if options.profile:
            return False
        home = codex_home(options.environment())
        if options.allow == "read-only" and any(home.glob("rules/*.rules")):
            return False
        if any(word == "exec" or word.startswith("-") for word in (options.cmd or ())[1:]):
            return False
        words = iter(options.extra_args or ())
        return all(
            word.partition("=")[0] in SHARED_FLAGS and ("=" in word or next(words, None))
            for word in words
        )

    def restart_key(self) -> object:
        return tuple(overrides(self.turn))

    def command(self) -> Command:
        return app_server.command(self.turn, self.arguments("app-server"), self.cleanup())

    async def run_turn(self, connection: Connection) -> None:
        report, parser = self.report, self.parser
        parser.begin(connection.memory.setdefault("transcript", parser.transcript))
        self.has_turn_begun = connection.is_new
        try:
            if connection.is_new:
                report.session_id = await app_server.open_thread(connection, self.turn)
            await self._start_turn(connection)
        except app_server.LoginError as error:
            report.abandon(Failure(AuthError, str(error)))
        except RpcError as error:
            is_too_long = re.search(errors.INPUT_TOO_LARGE, str(error))
            report.abandon(Failure(ContextLimitError if is_too_long else CrashError, str(error)))
        await connection.read_until(lambda: report.has_ended)
        await self.finish(connection)
        # Ending the process is what stops a command or a sub-agent that the turn left running.
        report.ends_process |= bool(parser.open_calls) or parser.has_delegated

    async def _start_turn(self, connection: Connection) -> None:
        thread, parser = str(self.report.session_id), self.parser
        for event in parser.thread_started(thread):
            await connection.emit(event)
        turn = {
            "input": [{"type": "text", "text": self.prompt()}],
            "outputSchema": self.turn.schema,
        }
        started = await jsonrpc.call(connection, "turn/start", threadId=thread, **turn)
        if not (turn_id := dict_at(started, "turn").get("id")):
            raise RpcError("it started a turn with no id")
        parser.turn_id, self.has_turn_begun = turn_id, True
        self.report.start()
        for record in self._held:
            for event in parser.events(record, parser.translate):
                await connection.emit(event)

    async def revert(self, turn_id: str, connection: Connection) -> None:
        try:
            await app_server.revert(connection, self.report.session_id, turn_id)
        finally:  # The transcript goes on in another file, which the next process will find.
            self.report.ends_process = True

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"id": _, "method": _}:
                jsonrpc.refuse(self.connection, record)
            case {"method": str(), "params": dict(params)}:
                if self.parser.turn_id:
                    yield from super().translate(record)
                elif self.connection.is_new or turn_of(params):
                    self._held.append(record)
