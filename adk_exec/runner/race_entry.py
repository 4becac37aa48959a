"""One runner's part in a race."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..changes.checkout import Checkout
from ..changes.worktree import Worktree, commit_start
from ..contract import claims
from ..contract.time_limit import off_loop
from ..errors import ChangesError, ConfigError, ExecError, RunError, RunTimeoutError, shorten
from ..events import Emit, Event, Finished, RaceEvent, RaceStatus, UsageUpdate
from ..options import Options
from ..places import Location, piped
from ..places.base import CloseResult
from ..places.location import StartingFiles
from ..process import one_at_a_time
from ..results import Changes, Result
from ..usage import Billed, Usage
from .api import ExecRunner
from .invocation import Invocation
from .plan import Plan
from .resources import SessionResources
from .run_methods import run_plan


def check_for_race(options: Options) -> None:
    if options.on_permission == "ask":
        raise ConfigError('a race does not wait for a person, so on_permission cannot be "ask"')
    for name in ("workspace", "session", "resume"):
        if getattr(options, name) and not (options.fork and name != "workspace"):
            why = "where each runner starts anew in a worktree of its own"
            raise ConfigError(f"{name} cannot be used in a race, {why}")


class _EntryLocation(Location):
    """It holds back its notes, as it is not yet known whether the work will stay."""

    changes: Changes | None = None
    notes: tuple[str, ...] = ()
    is_open = is_closing = False

    async def open(self, scratch: Path) -> None:
        await super().open(scratch)
        self.is_open = True

    async def close(self, *, succeeded: bool) -> CloseResult:
        self.is_closing = True
        closed = await super().close(succeeded=succeeded)
        self.changes = closed.changes
        self._warn(closed.notes)
        return CloseResult(closed.changes)

    def _warn(self, notes: Collection[str]) -> None:
        self.notes += tuple(notes)

    async def discard(self) -> None:
        if not isinstance(worktree := self._tracker, Worktree):
            return
        try:
            await worktree.discard()
        except ChangesError as error:
            self._warn([f"{worktree.path} could not be removed: {error}"])
        else:  # The other notes are on what outlasts it, such as a stash.
            self.notes = tuple(note for note in self.notes if str(worktree.path) not in note)


class Entry:
    def __init__(self, name: str, task: Invocation | str, options: Options) -> None:
        check_for_race(options)
        self.name, self.plan = name, Plan(task, options.updated(worktree=True))
        self.plan.location = self.location = _EntryLocation(self.plan.options, self.plan.run_dir)
        self.result: Result | None = None
        """Set if it has passed."""
        self.error: ExecError | None = None
        self._reported = Usage(options.backend or "exec")
        self._running: asyncio.Task[None] | None = None
        self._is_cancelled = self._is_end_reported = False

    def start(self, emit: Emit, on_end: Callable[[Entry], None]) -> None:
        self._running = asyncio.create_task(self._run(emit))
        self._running.add_done_callback(lambda _: on_end(self))

    async def _run(self, emit: Emit) -> None:
        async def listener(event: Event) -> None:
            if isinstance(event, UsageUpdate):
                self._reported = event.usage
            if not isinstance(event, Finished):
                await emit(RaceEvent(self.name, event))

        try:
            await one_at_a_time()
            async with contextlib.aclosing(SessionResources()) as resources:
                self.result = await run_plan(self.plan, resources, listener)
        except ExecError as error:
            self.error = error
        except Exception as error:  # Such as from a function of the caller's.
            self.error = RunError(shorten(f"{type(error).__name__}: {error}", 1000))
            self.error.__cause__ = error

    @property
    def has_ended(self) -> bool:
        return self._running is None or self._running.done()

    @property
    def has_passed(self) -> bool:
        return self.result is not None

    def cancel(self, *, again: bool = False) -> None:
        """Cancelling it `again` kills its processes without a grace period."""
        is_due = again or not (self._is_cancelled or self.location.is_closing)
        if self._running and is_due:
            self._is_cancelled = True
            self._running.cancel()

    async def wait(self) -> None:
        if self._running:
            await asyncio.wait([self._running])

    def take_final_status(self) -> RaceStatus | None:
        """Once, after it has ended."""
        if self._is_end_reported or not self.has_ended:
            return None
        self._is_end_reported = True
        if self.error:
            return RaceStatus(self.name, "failed", str(self.error))
        return RaceStatus(self.name, "passed" if self.has_passed else "cancelled")

    @property
    def usage(self) -> Usage:
        if result := self.result or getattr(self.error, "result", None):
            return result.usage
        if not self.location.is_open:
            return self._reported
        # Listed as an execution, so that the total has no cost if this one reported nothing.
        billed = Billed("unknown", self._reported, "start", None)
        return dataclasses.replace(self._reported, billed=(billed,))

    def summary(self) -> str:
        """How it ended, and where its work is."""
        outcome = str(self.error) if self.error else "passed" if self.has_passed else "cancelled"
        return "\n".join(filter(None, [f"{self.name}: {outcome}", _where(self.location.changes)]))


def _where(changes: Changes | None) -> str | None:
    if changes and changes.branch:
        return f"Its work is on the branch {changes.branch}."
    return f"Its work is in {changes.worktree}." if changes and changes.worktree else None


async def prepare_entries(
    runners: Sequence[ExecRunner] | Mapping[str, ExecRunner],
    task: Invocation | str,
    shared: Mapping[str, Any],
) -> list[Entry]:
    """Check every runner, and then get what they share: the piped input and the starting files."""
    entries = []
    for name, options in _named_options(runners, shared).items():
        with _naming(name):
            entries.append(Entry(name, task, options))
    plans = [entry.plan for entry in entries]
    if len(folders := sorted({str(plan.run_dir) for plan in plans})) > 1:
        raise ConfigError(f"a race has one run_dir, but its runners have {' and '.join(folders)}")
    unchecked = [entry.name for entry in entries if not entry.plan.options.verify]
    if 0 < len(unchecked) < len(entries):
        raise ConfigError(
            f"{unchecked[0]} has no checks, and could win with any answer; set verify"
        )
    has_no_input = isinstance(task, Invocation) and task.input is task.input_json is None
    if has_no_input and claims.inherited(plans[0].run_dir):  # All would answer the outer run.
        raise ConfigError("a race inside another run must be given its input")
    limits = [plan.options.timeout or 0 for plan in plans]
    try:
        async with asyncio.timeout(max(limits) if all(limits) else None):
            for entry in entries:
                with _naming(entry.name):
                    await off_loop(entry.plan.read_input)
                    entry.plan.candidates()
            read = await piped.read_all(path for p in plans for path in p.options.files or ())
            start = await commit_start(await Checkout.around(plans[0].run_dir, "a race"))
    except TimeoutError:
        raise RunTimeoutError(f"timed out after {max(limits):g} s before the race began") from None
    for entry in entries:
        entry.plan.piped, entry.location.start = read, StartingFiles(start)
        entry.plan.race = plans
    return entries


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        error.args = (f"{name}: {error}",)
        raise


def _named_options(
    runners: Sequence[ExecRunner] | Mapping[str, ExecRunner], shared: Mapping[str, Any]
) -> dict[str, Options]:
    pairs: list[tuple[str | None, ExecRunner]] = []
    if isinstance(runners, Mapping):
        pairs = [(str(name), runner) for name, runner in runners.items()]
    elif isinstance(runners, Iterable):
        pairs = [(None, runner) for runner in runners]
    if not (pairs and all(isinstance(runner, ExecRunner) for _, runner in pairs)):
        raise ConfigError(f"a race needs a list of ExecRunners, not {shorten(repr(runners), 80)}")
    named: dict[str, Options] = {}
    for given, runner in pairs:
        options = runner.options.updated(**shared)
        name = first = given or _default_name(options)
        number = 1
        while name in named:
            number += 1
            name = f"{first}#{number}"
        named[name] = options
    return named


def _default_name(options: Options) -> str:
    if options.backend:
        return f"{options.backend}:{options.model}" if options.model else options.backend
    return Path(options.cmd[0]).name if options.cmd else "exec"
