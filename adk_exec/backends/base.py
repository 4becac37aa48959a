"""The seam: a backend is one class that holds all knowledge of one CLI."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import json
import logging
import math
import traceback
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from ..contract.native import Dialect
from ..contract.strict_json import depth
from ..errors import shorten
from ..events import Emit, Event, Notice, Started, Text, ToolCall, Unknown, UsageUpdate
from ..frozen import frozen
from ..limits import DOCUMENT_BYTES, MB, NESTING_LEVELS
from ..options import Options
from ..process import Child, Command, LineReader, OversizeLine
from ..usage import Charge, Usage
from .arguments import Arguments
from .failures import provider_failure
from .folding import with_folded_copies
from .turn import NATIVE_ROUTE, Report, Turn

Record = dict[str, Any]

LINGER_SECONDS = 4.0
"""How long a CLI may stay alive after saying that its turn is over."""

_log = logging.getLogger("adk_exec.backends")

_UNKNOWN_SHAPE = (LookupError, TypeError, AttributeError, ValueError, OverflowError)
_RECORD_LEVELS = 2 * NESTING_LEVELS  # An answer that is too deep must still be seen, and named.


def _record(text: str) -> Record | None:
    """A line's object, if it has one that listeners could write as JSON again."""
    try:
        record = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return None
    is_too_deep = len(text) > _RECORD_LEVELS and depth(record) > _RECORD_LEVELS
    return record if isinstance(record, dict) and not is_too_deep else None


def _finite(digits: str) -> float | None:
    """As JavaScript writes them, NaN and the infinities are null."""
    return number if math.isfinite(number := float(digits)) else None


@frozen
class Capabilities:
    native_schema: Dialect | None = None
    options: frozenset[str] = frozenset({"model"})
    """The options that it honours, among those that not every backend has."""
    moves: bool = False
    """Whether a session can be resumed in another directory."""
    reports_cost: bool = False
    """Whether it gives a cost of its own, at the latest when its turn ends."""
    longest_line: int | None = None
    """The most characters of one line that its read tool gives, unless it always has a shell."""
    has_sandboxed_shell: bool = False
    """Whether, under edit, any command runs, and can write in the temporary directory."""


@frozen
class Installation:
    program: str
    how: str
    """The command, or the place, that installs it."""
    overrides: tuple[str, ...] = ()
    """Variables that name another program to start."""
    credential_variables: tuple[str, ...] = ()
    credential_files: tuple[str, ...] = ()
    """Like `config_files`, relative to the home directory."""
    config_files: tuple[str, ...] = ()
    """The last part of one may hold a `*`."""
    companion_variables: tuple[str, ...] = ()
    """What must travel with a key: without its address, it would go to another server."""
    relocations: tuple[tuple[str, str], ...] = ()
    """Each variable that moves those files, and the folder in the home that it stands for.

    The first that is set and holds a file decides where that file is. "." is the home itself.
    """


class Channel:
    """A backend's line to its running process, which if it is kept warm serves many turns."""

    def __init__(self, child: Child, emit: Emit) -> None:
        self.child, self.emit = child, emit
        self.readline = LineReader(child.read).readline
        self.is_new = True
        """False once the process has served a turn."""
        self.memory: dict[str, Any] = {}
        """What one turn leaves for the next."""
        self.cleanup = contextlib.AsyncExitStack()
        """Unwound just before the process is ended, perhaps in another task."""

    def send(self, text: str) -> None:
        self.child.stdin.send(text.encode(errors="replace"))

    def send_record(self, record: Record) -> None:
        self.send(json.dumps(record) + "\n")

    def end_input(self) -> None:
        self.child.stdin.end()


class Backend(ABC):
    """An instance serves one turn. Most backends define only `command` and `translate`."""

    name: ClassVar[str]
    installation: ClassVar[Installation]
    capabilities: ClassVar[Capabilities] = Capabilities()
    tui: ClassVar[str | None] = None
    """Its `Tui`, as "module:Class", so that only a run in tmux imports it."""
    skills_home: ClassVar[tuple[str, str] | None] = None
    """The variable that names the folder above its `skills`, and that folder's default in HOME."""

    def __init__(self, turn: Turn) -> None:
        self.turn, self.options = turn, turn.options
        self.report = Report(session_id=turn.session_id)
        self.is_plain = False
        """Set by `command` when stdout will be the message itself and not JSON lines."""
        self.complaint = ""
        """An error event that may not be fatal, until the agent is seen to go on."""

    @classmethod
    def program(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        named = (env[name] for name in cls.installation.overrides if env.get(name))
        return options.cmd or (next(named, cls.installation.program),)

    @classmethod
    def defaults(cls, env: Mapping[str, str]) -> dict[str, Any]:
        """The options that variables set. They yield to given ones, and win over config.toml."""
        return {}

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        """Who serves the model, as far as can be told before a run."""
        return None

    @classmethod
    def billing_routes(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        """The ways to pay, in the order to try them. `Turn.route` is the one in use.

        Raises ConfigError for a policy that cannot apply, and BillingError if there is no way.
        """
        return (NATIVE_ROUTE,)

    @classmethod
    def contained_variables(cls, options: Options, host: Mapping[str, str]) -> dict[str, str]:
        """What it gets in a container or a sandbox, where it inherits none of `host`."""
        names = (*cls.installation.credential_variables, *cls.installation.companion_variables)
        return {name: host[name] for name in names if name in host}

    @classmethod
    def warm_variant(cls, options: Options) -> type[Backend] | None:
        """The class that serves these options on a kept process, if one can.

        Its turns have `is_warm` set, and its `converse` returns when the turn has ended, leaving
        stdin open. After a turn that did not end, or was abandoned, the process is not kept.
        """
        return None

    def fixed_at_start(self) -> object:
        """What, besides the options, a kept process cannot change. A new value restarts it."""
        return self.turn.schema

    async def prepare(self) -> None:  # noqa: B027
        """Slow work that `command` needs."""

    @abstractmethod
    def command(self) -> Command:
        """How to start the CLI for `self.turn`. Raises ConfigError for what it cannot do."""

    def translate(self, record: Record) -> Iterable[Event]:
        """Turn one of the CLI's records into events, and note its meaning in `self.report`."""
        yield Unknown(record)

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        """Complete the report with what only the process's end can tell."""
        if self.complaint and not self.report.ended and exit_code in (0, 1):
            self.report.fail(provider_failure(self.complaint))

    @contextlib.asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """Surrounds the process's life, for a CLI that needs something set up."""
        yield

    def prompt(self) -> str:
        """The turn's prompt as this CLI must be given it."""
        turn, longest = self.turn, self.capabilities.longest_line
        if turn.readable and longest:
            return with_folded_copies(turn.prompt, turn.readable, longest)
        return turn.prompt

    def standard_input(self) -> str:
        """What the CLI reads as it starts. Called after `command`."""
        return self.prompt()

    def open_turn(self, channel: Channel) -> None:
        channel.send(self.standard_input())
        channel.end_input()

    async def converse(self, channel: Channel) -> None:
        """Give the prompt, and follow the stream to its end."""
        self.open_turn(channel)
        if self.is_plain:
            await self._read_plain(channel)
            return
        try:
            await self._follow(channel)
        finally:
            if not self.report.ended:  # What it said so far was progress, however it looks.
                self.report.message = None

    async def _follow(self, channel: Channel) -> None:
        leave_at = None
        while not self.report.abandoned:
            # Some CLIs take "over" back, to retry or to go on after compacting.
            now = asyncio.get_running_loop().time()
            leave_at = (leave_at or now + LINGER_SECONDS) if self.report.ended else None
            try:
                async with asyncio.timeout_at(leave_at):
                    line = await self.next_line(channel)
            except TimeoutError:
                return
            if line is None:
                return
            await self.take(line, channel)

    async def next_line(self, channel: Channel) -> bytes | None:
        while True:
            try:
                return await channel.readline()
            except OversizeLine:
                # It may have been the answer, and what came before it must not pass for that.
                self.report.message, self.report.lost_a_line = None, True
                skipped = f"skipped a line from {self.name} of over {DOCUMENT_BYTES // MB} MB"
                await channel.emit(Notice(skipped, "warning"))

    async def take(self, line: bytes, channel: Channel) -> None:
        for event in self.read(line):
            await channel.emit(event)

    def read(self, line: bytes) -> list[Event]:
        """The events of one line of stdout, whatever it holds."""
        text = line.decode("utf-8-sig", "replace").strip()
        if (record := _record(text)) is None:
            return [Notice(shorten(text, 2000))] if text else []
        events: list[Event] = []
        try:
            for event in self.translate(record):
                events.append(event)
                if isinstance(event, Text | ToolCall):
                    self.complaint = ""
                if isinstance(event, ToolCall):
                    self.report.worked, self.report.message = True, None
        except _UNKNOWN_SHAPE as error:
            # Either the CLI has changed its records, or the backend has a bug.
            where = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{shorten(repr(error))} at {Path(where.filename).name}:{where.lineno}"
            _log.warning("could not read a record from %s: %s", self.name, cause)
            events.append(Unknown(record))
        self.report.began |= not any(isinstance(event, Unknown) for event in events)
        return events

    async def _read_plain(self, channel: Channel) -> None:
        # Not by the line: millions of short ones would take many times their size in memory.
        report, decoder = self.report, codecs.getincrementaldecoder("utf-8")("replace")
        while not report.abandoned and (chunk := await channel.child.read()):
            report.extend_message(decoder.decode(chunk))
        if not report.abandoned:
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
            self.report.session_id = arguments.given("--session-id") or str(uuid.uuid4())
            arguments.value(self.report.session_id, "--session-id")

    def started(self, session_id: str) -> Started:
        self.report.session_id = session_id
        return Started(session_id)

    def used(self, *charges: Charge) -> UsageUpdate:
        """Record everything that this turn has used so far."""
        self.report.charges = list(charges)
        return UsageUpdate(Usage(self.name, charges))
