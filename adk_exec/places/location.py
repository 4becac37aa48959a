"""The directory and the place that a run's options ask for.

Each kind is imported only when it is asked for, as a plain run's start-up is a benchmark target.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
from collections.abc import AsyncIterator, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from .. import settings
from ..backends import Backend
from ..contract import claims, is_ours
from ..errors import ConfigError
from ..frozen import frozen
from ..options import Options
from ..results import Changes
from .base import CloseResult, Place

if TYPE_CHECKING:
    from ..changes.checkout import Snapshot
    from ..changes.tracker import Tracker
    from .checkout_lock import CheckoutLock

_log = logging.getLogger(__package__)

waiting_runs: list[tuple[str, str]] = []
"""The run directory and workspace of each run in this process that is waiting for its turn."""


def remote_name(options: Options) -> str | None:
    return "docker" if options.docker else "modal" if options.modal else None


def is_disposable(options: Options) -> bool:
    """Whether the CLI's session, unless it is a named one, is lost when the run ends."""
    return bool(options.worktree or remote_name(options))


def _place(options: Options) -> Place:
    if options.docker:
        from .container import Container

        return Container(options)
    if options.modal:
        from .modal import ModalSandbox

        return ModalSandbox(options)
    return Place(options)


@frozen
class StartingFiles:
    """Where a worktree's or a workspace's files come from, if not from the run directory."""

    snapshot: Snapshot | None = None
    copies_from: Path | None = None


def _tracker(
    options: Options, run_dir: Path, start: StartingFiles, earlier: tuple[str, str] | None
) -> Tracker | None:
    agent, copied = options.backend or "exec", options.workspace_copy or ()
    if options.workspace:
        from ..changes.workspace import Workspace

        return Workspace(run_dir, options.workspace, copied, start.copies_from)
    if options.worktree:
        from ..changes.worktree import Worktree

        return Worktree(run_dir, agent, copied, start.copies_from, start.snapshot)
    if options.track_changes or (options.track_changes is None and _has_checks(options)):
        from ..changes.in_place import InPlace

        return InPlace(run_dir, agent, is_ours, earlier)
    return None


def _has_checks(options: Options) -> bool:
    return bool(options.verify or options.protect)


class Location:
    """A place, and the directory to work in: that may be a worktree, which goes with any place."""

    def __init__(self, options: Options, run_dir: Path) -> None:
        self.run_dir = run_dir
        self.place = _place(options)
        self._options = options
        self._tracker: Tracker | None = None
        """Set once its checkout is ours."""
        self._lock: CheckoutLock | None = None
        self._unchanged: Changes | None = None
        self.needs_setup = False
        self.start = StartingFiles()
        self.earlier_commits: tuple[str, str] | None = None
        """What `commits_in_place` gave in the run that this one takes over from."""

    @property
    def held(self) -> tuple[int, ...]:
        """The locks to hold as long as anything could write."""
        return self._lock.held if self._lock else ()

    async def wait_for_turn(self) -> None:
        """Two runs that report the changes of one checkout would each report the other's."""
        options = self._options
        if not (tracker := _tracker(options, self.run_dir, self.start, self.earlier_commits)):
            return
        from .checkout_lock import CheckoutLock

        is_in_place = not (options.worktree or options.workspace)
        try:
            await tracker.locate()
        except ConfigError:
            if is_in_place and not options.track_changes:
                return
            raise
        self._lock = lock = CheckoutLock(tracker.lock_id, tracker.path)
        # A named session may remember wider permissions than config.toml gives.
        may_write = not options.is_read_only or bool(options.session)
        only_reads = not (may_write or _has_checks(options) or options.workspace_setup)
        waiting_runs.append(wanted := (str(self.run_dir), options.workspace or ""))
        try:
            has_turn = await lock.acquire(shared=only_reads, waits=not (only_reads and is_in_place))
        finally:
            waiting_runs.remove(wanted)
        if has_turn:
            self._tracker = tracker
        else:  # All that changes meanwhile is the other run's work.
            self._unchanged = Changes((), "", repository=str(tracker.path))

    async def open(self, scratch: Path) -> None:
        if (tracker := self._tracker) and self._lock:
            options = self._options
            if options.modal:  # The sandbox would take that for an edit of the user's.
                tracker.undoes_checks_at_once = False
            try:
                await tracker.open(is_nested=self._lock.is_nested)
            except OSError as error:
                raise ConfigError(f"cannot prepare {tracker.path}: {error}") from None
            self.run_dir = tracker.run_dir
            # Each sandbox is new, and ignored files such as node_modules do not travel.
            is_set_up = not options.modal and tracker.is_set_up(self._setup)
            self.needs_setup = bool(options.workspace_setup) and not is_set_up
        await self.place.open(self.run_dir, scratch)

    @property
    def _setup(self) -> str:
        """What was installed for this machine may not work in a container."""
        options = self._options
        return repr((remote_name(options), options.docker_image, options.workspace_setup))

    def mark_set_up(self) -> None:
        self.needs_setup = False
        if self._tracker:
            self._tracker.mark_set_up(self._setup)

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        """The agent's variables, which become `Turn.env`."""
        if self._tracker is None:
            return self.place.environment(backend, options)
        from .credentials import path_variables

        inherited = self._tracker.environment(unchanged=path_variables(backend.installation))
        with settings.using_environment(inherited):
            return {**self.place.environment(backend, options), **claims.ancestry(self.run_dir)}

    def reserve(self, contract_files: Collection[Path]) -> None:
        """Leave these files, which the run is about to write, out of the changes."""
        if self._tracker and contract_files:
            self._tracker.reserve(contract_files)

    @contextlib.asynccontextmanager
    async def untracked(self) -> AsyncIterator[None]:
        """What is written inside this block is no part of the changes."""
        if not (self._tracker and self._lock):
            yield
            return
        async with self._tracker.untracked("set-up" if self.needs_setup else "checks"):
            with self._lock.open_to_descendants():
                yield

    async def after_check(self) -> list[str]:
        """The existing files that the last check changed."""
        return await self._tracker.after_check() if self._tracker else []

    def mark_checked(self, *, passed: bool) -> None:
        if self._tracker:
            self._tracker.checks = "passed" if passed else "failed"

    async def earlier_work(self) -> list[str]:
        """The files below the run directory that earlier runs in a workspace have changed."""
        if not (self._tracker and self._options.workspace):
            return []
        paths = (self._tracker.path / name for name in (await self._tracker.changes_so_far()).files)
        return [str(p.relative_to(self.run_dir)) for p in paths if self.run_dir in p.parents]

    async def changes_so_far(self) -> Changes | None:
        return await self._tracker.changes_so_far() if self._tracker else None

    async def commits_in_place(self) -> tuple[str, str] | None:
        """The files before and after the work so far. A workspace keeps that itself."""
        is_in_place = not (self._options.workspace or self._options.worktree)
        changes = await self.changes_so_far() if is_in_place else None
        return (
            (changes.base, changes.commit) if changes and changes.base and changes.commit else None
        )

    async def close(self, *, succeeded: bool) -> CloseResult:
        try:
            try:
                closed = await self.place.close(succeeded=succeeded)
            except BaseException:
                self._warn((await self._finish_tracking({})).notes)
                raise
            conflicts = closed.changes.conflicts if closed.changes else {}
            finished = await self._finish_tracking(conflicts)
        finally:
            if self._lock:
                self._lock.release()
        changes = finished.changes and dataclasses.replace(finished.changes, conflicts=conflicts)
        # What came back to a worktree that has no changes is gone with it.
        unrecorded = None if self._options.worktree and not conflicts else closed.changes
        return CloseResult(changes or unrecorded, closed.notes + finished.notes)

    async def _finish_tracking(self, conflicts: Collection[str]) -> CloseResult:
        """The first cancellation waits for this. A second does not, and the files stay."""
        if self._tracker is None:
            return CloseResult(self._unchanged)
        finishing = asyncio.ensure_future(self._tracker.finish(conflicts))
        try:
            return await asyncio.shield(finishing)
        except asyncio.CancelledError:
            try:
                self._warn((await finishing).notes)
            except asyncio.CancelledError:
                if self._options.worktree and self._tracker.path.exists():
                    self._warn([f"the worktree {self._tracker.path} stays as it is"])
            raise

    def _warn(self, notes: Collection[str]) -> None:
        """For when an exception leaves no result to carry the notes."""
        for note in notes:
            _log.warning("%s", note)
