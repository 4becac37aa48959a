"""What a one-shot command prints: the result on stdout, and all else on stderr."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from adk_exec import ConfigError, ExecRunner, Invocation, Result, RunError
from adk_exec.events import CapacityRetry, CheckFinished, Event, Notice
from adk_exec.options import Group

from . import flags

if TYPE_CHECKING:
    from .progress import ProgressLine


def output_flags(json_help: str = "Print the agent's own trace.") -> list[click.Parameter]:
    switches = {
        ("--json", "native"): json_help,
        ("--events",): "Print our events, as JSON Lines.",
        ("--usage",): "Add a line of JSON with tokens and cost.",
    }
    return [
        *(flags.Flag(names, Group.OUTPUT, is_flag=True, help=h) for names, h in switches.items()),
        flags.debug_flag(),
    ]


@dataclass(eq=False, repr=False)
class Output:
    native: bool
    events: bool
    usage: bool
    debug: bool

    @classmethod
    def take(cls, given: dict[str, Any]) -> Output:
        output = cls(*(given.pop(name) for name in ("native", "events", "usage", "debug")))
        if output.native and output.events:
            raise ConfigError("--json and --events both take stdout; choose one")
        return output

    def __post_init__(self) -> None:
        self._progress: ProgressLine | None = None
        self._stdout = Stdout()

    def needs(self, task: Invocation | str) -> dict[str, Any]:
        """Options for a backend: where only a typed answer is printed, it needs no events."""
        is_answer_alone = isinstance(task, Invocation) and not (
            self.native or self.events or self.usage
        )
        return {"need_events": False} if is_answer_alone else {}

    async def run(self, runner: ExecRunner, task: Invocation | str) -> None:
        is_typed, backend = isinstance(task, Invocation), runner.options.backend
        options: dict[str, Any] = flags.debug_sinks(self.debug) | {"on_event": self._show}
        if self.native:
            options["stdout"] = self._stdout
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(showing_warnings(self.say))
                # The line would draw over a question.
                if self.can_show_progress and runner.options.on_permission != "ask":
                    from .progress import ProgressLine

                    self._progress = stack.enter_context(ProgressLine(backend or "exec"))
                result = await runner.arun(task, **options)
        except RunError as error:
            self.print_failure(error, is_typed)
            raise
        self.print_result(result, is_typed)

    def print_failure(self, error: RunError, is_typed: bool) -> None:
        if self.events:
            self.print_record({"type": "error", "kind": error.kind, "message": str(error)})
        self._print_usage(error.result, is_typed)

    def print_result(self, result: Result, is_typed: bool) -> None:
        if not (self.native or self.events):
            ending = "\n" if not is_typed or sys.stdout.isatty() else ""
            text = (result.output_json or "") if is_typed else result.final_message
            self._stdout.write((text and text + ending).encode(errors="backslashreplace"))
        self._print_usage(result, is_typed)

    @property
    def can_show_progress(self) -> bool:
        is_streaming = self.debug or ((self.native or self.events) and sys.stdout.isatty())
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not is_streaming

    def _show(self, event: Event) -> None:
        if self.events or (self.native and isinstance(event, CapacityRetry)):
            self.print_record(event.to_json())
        if self._progress:
            self._progress.update(event)
        if isinstance(event, Notice) and event.level == "warning":
            self.say(event.text)
        elif isinstance(event, CheckFinished):
            self.say(event.check.summary)

    def say(self, text: str) -> None:
        self._progress.print(f"adk-exec: {text}") if self._progress else say(text)

    def _print_usage(self, result: Result | None, is_typed: bool) -> None:
        if not self.usage or result is None:
            return
        record = {"usage": result.usage.to_json()}
        click.echo(json.dumps(record), err=True) if is_typed else self.print_record(record)

    def print_record(self, record: dict[str, Any]) -> None:
        self._stdout.write_line(json.dumps(record))


def say(text: str) -> None:
    click.echo(f"adk-exec: {text}", err=True)


@contextlib.contextmanager
def showing_warnings(show: Callable[[str], None]) -> Iterator[None]:
    log, handler = logging.getLogger("adk_exec"), _WarningHandler(show)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


class _WarningHandler(logging.Handler):
    """Shows what the library's parts log. Its top logger only repeats the run's notices."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "adk_exec":
            self._show(record.getMessage())


class Stdout:
    """stdout, where a line of ours never lands inside one of the agent's."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def write(self, data: bytes) -> None:
        if data:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
            self._is_mid_line = not data.endswith(b"\n")

    def write_line(self, line: str) -> None:
        self.write(b"\n" * self._is_mid_line + line.encode() + b"\n")
