"""One turn through `opencode run`."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator

from ...errors import ConfigError
from ...events import Event
from ...files import lock
from ...process import Command
from ...protocols.connection import Connection
from ..base import Backend
from ..turn import Turn
from . import equipment, permissions
from .description import OpenCodeDescription
from .parser import OpenCodeParser
from .transcript import Transcript, database_of

_QUIET_SECONDS = 20
"""How long it may stay after its answer with no sign of work, if it keeps records."""


class OpenCodeBase(OpenCodeDescription, Backend):
    """What holds in both of its modes."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._first_start = contextlib.ExitStack()
        self._transcript = Transcript(database_of(turn.env))
        home = self._transcript.directory(turn.session_id) if turn.session_id else None
        chosen = turn.run_dir / (self.arguments().given("--dir") or "")
        if home and home.resolve() != chosen.resolve():  # It would work there unseen, then hang.
            raise ConfigError(
                f"the session {turn.session_id} belongs to {home}, and opencode cannot move it; "
                "run it there"
            )

    @contextlib.asynccontextmanager
    async def process_context(self) -> AsyncIterator[None]:
        """Of two processes that create its database at once, one dies: let the first go alone."""
        data = self._transcript.path.parent
        with self._first_start:
            with contextlib.suppress(OSError):
                data.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(data, os.O_RDONLY)
                self._first_start.callback(os.close, descriptor)
                await lock(descriptor)
                if self._transcript.path.exists():
                    self._first_start.close()
            # Its first line comes only with the model's reply, which may be slow.
            at_last = asyncio.get_running_loop().call_later(15, self._first_start.close)
            try:
                yield
            finally:
                at_last.cancel()


class OpenCode(OpenCodeBase):
    parser_type = OpenCodeParser
    _active_at = 0.0

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments("run")
        self.is_plain = arguments.value("json", "--format") != "json"
        if not self.is_plain:
            arguments.switch("--thinking")
        equipment.check_arguments(turn, arguments)
        for image in turn.images:
            arguments.add(f"--file={image.path}")
        arguments.value(turn.run_dir, "--dir")
        arguments.value(equipment.model(turn), "--model", "-m")
        arguments.value(self.options.reasoning_effort, "--variant")
        arguments.value(turn.session_id, "--session", "-s")
        if turn.fork:  # Only in a preview: a run is given its copy.
            arguments.add("--session", turn.fork.session_id, "--fork")
        bypass = ("--auto", "--dangerously-skip-permissions")
        if turn.allow == "yolo":
            arguments.switch(*bypass)
        rules = permissions.unattended_rules(turn) if arguments.given(*bypass) is None else {}
        env = permissions.variables(turn, rules, [arguments.given("--agent") or "build"])
        env = permissions.without_questions(turn, env)
        return Command(arguments.ending_with(), env, spool=True)

    def parse_line(self, line: bytes) -> list[Event]:
        self._first_start.close()
        self._active_at = time.monotonic()
        return super().parse_line(line)

    async def read_to_exit(self, connection: Connection) -> None:
        report = self.report
        await super().read_to_exit(connection)
        # It is silent from its answer until a summary begins, and must not be ended in between.
        # Its records look complete between two messages too, so one look at them proves nothing.
        while report.has_ended and not report.ends_process and self._transcript.path.exists():
            has_exited = connection.child.status is not None
            await super().read_to_exit(connection)
            if has_exited:
                return
            if self._transcript.is_answering(report.session_id or ""):
                self._active_at = time.monotonic()
            elif time.monotonic() - self._active_at > _QUIET_SECONDS:
                return
            await asyncio.sleep(0.02)
