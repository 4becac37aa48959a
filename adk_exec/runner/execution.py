"""One execution of an agent, judged by its stream and its exit code together."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import re
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..backends import Backend, Connection, Failure, Outcome, Report
from ..errors import (
    CrashError,
    LimitError,
    ProgramNotFoundError,
    RunError,
    RunTimeoutError,
    shorten,
)
from ..events import Event, UsageUpdate
from ..limits import DOCUMENT_BYTES, MB, SPOOL_BYTES
from ..places import Place
from ..process import Capture, OutputTooLarge
from ..usage import Usage
from .control import INTERRUPTED, Control
from .resources import SessionResources

Watch = Callable[[Event], Awaitable[Failure | None]]

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]"
_TAIL_CHARACTERS = 1500
_PING_SECONDS = 2


@dataclass(eq=False, repr=False)
class Execution:
    """A failure's message here completes a sentence that starts with `label`."""

    label: str
    report: Report
    failure: Failure | None = None
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    seconds: float = 0.0
    was_started: bool = False
    found_process_dead: bool = False
    """A kept process never took the prompt."""
    lost_pooled_process: bool = False
    """The process died, hung or could not start the conversation."""
    had_native_schema: bool = False
    had_short_prompt: bool = False
    has_place_failed: bool = False
    """The failure and the exit code are those of the container or the sandbox."""
    collect_error: RunError | None = None
    """Why its place could not bring its work back."""

    @property
    def output_tail(self) -> str:
        """The end of what the agent printed outside its protocol, ready to end a message."""
        streams = [self.stderr] if self.report.has_started else [self.stdout, self.stderr]
        ends = (printable(stream[-_TAIL_CHARACTERS:]).strip() for stream in streams)
        words = "\n".join(filter(None, ends))
        return words and f"\nIt said: {words}"


async def execute(
    backend: Backend,
    place: Place,
    resources: SessionResources,
    watch: Watch,
    control: Control,
    held: Sequence[int],
) -> Execution:
    """`watch` is shown each event, and stops the agent by returning a failure."""
    turn, report, began_at = backend.turn, backend.report, time.monotonic()
    label = (
        backend.name
        if turn.options.backend
        else Path(backend.program(turn.options, turn.env)[0]).name
    )
    execution = Execution(
        label,
        report,
        had_native_schema=turn.schema is not None,
        had_short_prompt=turn.has_short_prompt,
    )
    captures = stdout, stderr = Capture(turn.options.stdout), Capture(turn.options.stderr)
    connection = None

    async def emit(event: Event) -> None:
        if turn.endpoint and isinstance(event, UsageUpdate):
            event = UsageUpdate(Usage(backend.name, turn.endpoint.unpriced(event.usage.charges)))
        if (stop := await watch(event)) and not (execution.failure or clock.expired()):
            execution.failure = stop
            clock.reschedule(0)

    def stop_unless_prompt_is_taken() -> None:
        if not (backend.prompt_taken.is_set() or execution.failure or clock.expired()):
            execution.failure = Failure(CrashError, "did not start a conversation in time")
            clock.reschedule(0)

    async with contextlib.AsyncExitStack() as stack:
        try:
            async with control.deadline.enforced() as clock:
                await backend.prepare()
                command = backend.command()
                await place.stage(backend)
                process = resources.process(backend, place.wrap(command, backend), captures, held)
                connection = await stack.enter_async_context(process)
                backend.connection = connection
                if turn.is_pooled and not turn.session_id:
                    later = asyncio.get_running_loop().call_later
                    stack.callback(later(backend.start_seconds, stop_unless_prompt_is_taken).cancel)
                with connection.serving(backend, emit):
                    await control.run_turn(backend, connection)
        except OutputTooLarge:
            too_much = f"wrote more than the limit of {SPOOL_BYTES // MB} MB of output"
            execution.failure = Failure(LimitError, too_much)
        except OSError as error:
            if clock.expired():
                if not (execution.failure or report.has_ended):
                    execution.failure = control.expiry
            elif connection is None:
                execution.failure = _cannot_start(backend, error)
            else:
                raise
        report.ends_process |= clock.expired() or execution.failure is not None
        if control.is_interrupted:  # Even if it had just answered, the caller wants no result.
            execution.failure, report.message = INTERRUPTED, None
        if execution.failure and report.outcome is Outcome.CUT_OFF:
            report.outcome = Outcome.INTERRUPTED
        # Read now: what we end below has no status of its own.
        status = connection.child.status if connection else None
        is_lost = bool(
            turn.is_pooled and connection and await _is_lost(backend, connection, execution)
        )
    if turn.endpoint:
        report.charges = [*turn.endpoint.unpriced(report.charges)]
    if not _can_be_resumed(report.session_id):
        report.session_id = turn.session_id
    # A pooled process that exited before it took the prompt has used nothing.
    is_unused = is_lost and status is not None and not backend.prompt_taken.is_set()
    execution.was_started = connection is not None and not is_unused
    is_silent = not (report.has_started and backend.has_turn_begun)
    execution.found_process_dead = bool(connection and not connection.is_new and is_silent)
    execution.stdout, execution.stderr = stdout.text(), stderr.text()
    execution.exit_code = 128 - status if status and status < 0 else status
    execution.seconds = time.monotonic() - began_at
    if execution.failure is None and (fault := place.explain(backend, status, execution.stderr)):
        execution.failure, execution.has_place_failed = fault, True
    if execution.failure is None:
        backend.on_exit(execution.exit_code, execution.stderr)
        execution.failure = _verdict(execution, 0 if backend.parser.excuses_exit_code else status)
    if report.outcome in (Outcome.CUT_OFF, Outcome.INTERRUPTED):
        report.message = None  # What it said so far was progress, however it looks.
    if execution.failure is None:
        execution.exit_code = 0
    elif execution.failure.error in (CrashError, RunTimeoutError):
        execution.lost_pooled_process = is_lost
        # As a CLI does that no longer knows one of our flags.
        if turn.has_short_prompt and not report.has_started and (status or 0) > 0:
            execution.failure = replace(execution.failure, blames_prompt=True)
    return execution


async def _is_lost(backend: Backend, connection: Connection, execution: Execution) -> bool:
    """Whether a failure would be the pooled process's, and not this conversation's own."""
    has_timed_out = execution.failure is not None and execution.failure.error is RunTimeoutError
    if shared := getattr(connection.child, "shared", None):
        if has_timed_out:
            return bool(shared.has_spoken and not await shared.responds(_PING_SECONDS))
        return not (connection.child.is_running and backend.prompt_taken.is_set())
    return not (backend.prompt_taken.is_set() or (has_timed_out and connection.is_new))


def printable(output: str) -> str:
    """Without the sequences that would drive a terminal."""
    return re.sub(_ESCAPES, "", output)


def _can_be_resumed(session_id: object) -> bool:
    """What a CLI called its session goes into a later command line."""
    return session_id is None or (isinstance(session_id, str) and session_id.isprintable())


def _cannot_start(backend: Backend, error: OSError) -> Failure:
    cause = f"could not be started: {error.filename or 'the system'}: {error.strerror}"
    if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC):
        return Failure(CrashError, cause)
    if error.errno != errno.ENOENT:
        advice = ". It must be executable and, if it is a script, start with a #! line"
    elif Path(error.filename).is_absolute() and Path(error.filename).exists():
        advice = ". Check the interpreter in its #! line, and that the line does not end in CRLF"
    else:
        advice = (
            backend.installation.install_command
            and f". To install it: {backend.installation.install_command}"
        )
    return Failure(ProgramNotFoundError, cause + advice)


def _verdict(execution: Execution, status: int | None) -> Failure | None:
    report, is_cut_off = execution.report, execution.report.outcome is Outcome.CUT_OFF
    if report.failure:
        return replace(report.failure, message=f"failed: {shorten(report.failure.message, 2000)}")
    if status and status < 0:
        fault = f"was killed by signal {-status} ({signal.strsignal(-status)})"
    elif status:
        fault = f"exited with code {status}"
    elif report.skipped_oversize_line and (is_cut_off or report.message is None):
        return Failure(LimitError, f"wrote a line over the limit of {DOCUMENT_BYTES // MB} MB")
    elif is_cut_off or (status is None and not report.has_ended):
        fault = "ended before its turn was complete"
    else:
        return None
    return Failure(CrashError, fault + execution.output_tail)
