"""A backend starts one turn of a CLI, and joins the connection to the turn's parser."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import ClassVar

from .._aliases import attribute_alias, share_overrides
from ..errors import shorten
from ..events import Event, Notice, Started, Unknown, UsageUpdate
from ..limits import DOCUMENT_BYTES, MB
from ..options import Options
from ..process import Command, OversizeLine
from ..protocols.connection import Connection, LineHandler
from ..protocols.json_lines import Record, decode
from ..usage import Charge
from .arguments import Arguments
from .description import Description
from .parser import Parser
from .turn import Steer, Turn
from .wrap_long_lines import with_wrapped_copies

LINGER_SECONDS = 4.0
"""How long a CLI may stay alive after saying that its turn is over."""

_HOOK_ALIASES = {
    "converse": "run_turn",
    "take": "handle_line",
    "read": "parse_line",
    "conclude": "on_exit",
    "fixed_at_start": "restart_key",
    "starting": "process_context",
    "contained_variables": "container_env",
}


class Backend(Description, LineHandler, ABC):
    """An instance serves one turn. A one-shot backend needs only `command` and `translate`."""

    parser_type: ClassVar[type[Parser]] = Parser
    """Where `translate` and `on_exit` go, unless a subclass defines them itself."""
    is_live: ClassVar[bool] = False
    """Whether, in a warm turn, it has `interrupt` and sets `prompt_taken`."""
    most_conversations: ClassVar[int] = 100
    """A pooled process grows, so it is replaced after this many."""
    start_seconds: ClassVar[float] = 15
    """A pooled process that has not taken its prompt by then counts as hung."""
    serial_methods: ClassVar[tuple[str, ...]] = ()
    """The requests that a shared process is to get one at a time."""
    connection: Connection | None = None

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        share_overrides(cls, _HOOK_ALIASES)

    def __init__(self, turn: Turn) -> None:
        self.turn, self.options = turn, turn.options
        self.parser = self.parser_type(turn, self.name)
        self.report = self.parser.report
        self.has_turn_begun = True
        """False while a kept process's lines are from before it took this turn's prompt."""
        self.prompt_taken = asyncio.Event()
        """Set once the CLI would apply a steer or an interrupt to this turn."""

    is_plain = attribute_alias("parser.is_plain")
    """Set by `command` when stdout will be the message itself and not JSON lines."""
    pending_error = complaint = attribute_alias("parser.pending_error")

    @classmethod
    def can_stay_warm(cls, options: Options) -> bool:
        """Asked of the class that `warm` names, whose `run_turn` must leave stdin open."""
        return cls.warm_obstacle(options) is None

    @classmethod
    def warm_obstacle(cls, options: Options) -> str | None:
        """Why it cannot, in words that follow "here", such as "it has extra_args"."""
        return None

    @classmethod
    def can_be_pooled(cls, options: Options) -> bool:
        """Whether a used process can start a new conversation that knows nothing of the last.

        `run_turn` does that for a pooled turn with no `session_id`. Unless the CLI proves it, it
        must abandon the turn before it sends the prompt or sets `prompt_taken`.
        """
        return False

    @staticmethod
    async def end_conversation(connection: Connection) -> bool:
        """Let another process resume what an idle, pooled one has served. False if that failed."""
        return True

    @classmethod
    def can_be_shared(cls, options: Options) -> bool:
        """Whether it speaks JSON-RPC, and can keep several conversations apart at once.

        Each then has a connection of its own, whose `cleanup` must end just that conversation.
        """
        return False

    @staticmethod
    def conversation_of(record: Record) -> object:
        """The id of the conversation that a shared process's line is about, or that it opens."""
        return None

    @classmethod
    def has_shell(cls, options: Options) -> bool:
        """Whether a tool call could leave a command running, which would reach the next item."""
        return options.allow != "none"

    @property
    def working_directory(self) -> Path:
        """Where its process starts."""
        return self.turn.run_dir

    def restart_key(self) -> object:
        """What, besides the options, a kept process cannot change. A new value restarts it."""
        return self.turn.schema

    async def prepare(self) -> None:
        """Slow work that `command` needs."""

    @abstractmethod
    def command(self) -> Command:
        """How to start the CLI for `self.turn`. Raises ConfigError for what it cannot do."""

    def translate(self, record: Record) -> Iterable[Event]:
        """Turn one of the CLI's records into events, and note its meaning in `self.report`."""
        return self.parser.translate(record)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        """Complete the report with what only the process's end can tell."""
        self.parser.on_exit(exit_code, stderr)

    @contextlib.asynccontextmanager
    async def process_context(self) -> AsyncIterator[None]:
        """Surrounds the process's life, for a CLI that needs something set up."""
        yield

    def prompt(self) -> str:
        """The turn's prompt as this CLI must be given it."""
        turn, longest = self.turn, self.capabilities.longest_line
        if turn.attachments_dir and longest:
            return with_wrapped_copies(turn.prompt, turn.attachments_dir, longest)
        return turn.prompt

    def standard_input(self) -> str:
        """What the CLI reads as it starts. Called after `command`."""
        return self.prompt()

    def open_turn(self, connection: Connection) -> None:
        connection.send(self.standard_input())
        connection.end_input()

    async def run_turn(self, connection: Connection) -> None:
        """Give the prompt, and read until the turn is over."""
        self.open_turn(connection)
        await (self._read_plain if self.is_plain else self.read_to_exit)(connection)

    async def steer(self, steer: Steer) -> None:
        """Offer a message to the turn under way. It must end no tool call.

        It runs beside `run_turn`, which may be just ending. Doing nothing is always safe, as what
        is not marked as delivered becomes the next prompt.
        """

    async def interrupt(self) -> None:
        """Have the CLI end the turn, its commands and its open questions, and drop queued steers.

        It runs beside `run_turn`, which must then end the report, with the usage that is known.
        """

    async def read_to_exit(self, connection: Connection) -> None:
        """Some CLIs take "over" back, to retry or to go on after compacting."""
        report = self.report
        while await connection.read_until(lambda: report.has_ended):
            if not await connection.read_until(lambda: not report.has_ended, LINGER_SECONDS):
                return

    @property
    def has_given_up(self) -> bool:
        return self.report.ends_process

    async def next_line(self, connection: Connection) -> bytes | None:
        while True:
            try:
                return await connection.readline()
            except OversizeLine:
                # It may have been the answer, and what came before it must not pass for that.
                self.report.message, self.report.skipped_oversize_line = None, True
                skipped = f"skipped a line from {self.name} of over {DOCUMENT_BYTES // MB} MB"
                await connection.emit(Notice(skipped, "warning"))

    async def handle_line(self, line: bytes, connection: Connection) -> None:
        for event in self.parse_line(line):
            await connection.emit(event)

    def parse_line(self, line: bytes) -> list[Event]:
        """The events of one line of stdout, whatever it holds."""
        text = line.decode("utf-8-sig", "replace").strip()
        if (record := decode(text)) is None:
            return [Notice(shorten(text, 2000))] if text else []
        is_response = self.connection and self.connection.match_response(record)
        events = [] if is_response else self.parser.events(record, self.translate)
        if self.has_turn_begun and not any(isinstance(event, Unknown) for event in events):
            self.report.start()
        return events

    async def _read_plain(self, connection: Connection) -> None:
        # Not by the line: millions of short ones would take many times their size in memory.
        report, decoder = self.report, codecs.getincrementaldecoder("utf-8")("replace")
        while not report.ends_process and (chunk := await connection.child.read()):
            report.extend_message(decoder.decode(chunk))
        if not report.ends_process:
            text = (report.message or "") + decoder.decode(b"", final=True)
            report.message = text.strip() or None

    def arguments(self, subcommand: str | None = None) -> Arguments:
        program = self.program(self.options, self.turn.env)
        return Arguments(program, self.options.extra_args or (), subcommand)

    def choose_session(self, arguments: Arguments) -> None:
        """For a CLI that names a new session by `--session-id` and continues one by `--resume`."""
        if self.turn.session_id:
            arguments.withdraw("--session-id", has_value=True)  # The two are refused together.
            arguments.value(self.turn.session_id, "--resume", "-r")
        elif self.is_plain and arguments.given("--resume", "-r", "--continue", "-c") is None:
            # Plain output names no session, and a repair needs one.
            self.report.session_id = arguments.value(uuid.uuid4(), "--session-id")

    def started(self, session_id: str) -> Started:
        return self.parser.started(session_id)

    def record_usage(self, *charges: Charge) -> UsageUpdate:
        """Record everything that this turn has used so far."""
        return self.parser.record_usage(*charges)

    converse, take, read, conclude = run_turn, handle_line, parse_line, on_exit
    fixed_at_start, starting, used = restart_key, process_context, record_usage
