"""What the three ways to follow a run's changes share: in place, a worktree and a workspace."""

from __future__ import annotations

import contextlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from pathlib import Path

from .. import settings
from ..errors import ConfigError, RunDirError
from ..limits import DOCUMENT_BYTES, MB
from . import stashes
from .checkout import Checkout
from .snapshots import Snapshots, Writer
from .store import Verdict
from .uncommitted import abbreviate
from .value import Changes, CloseResult


def new_id(agent: str) -> str:
    return f"{agent}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


class Tracker(ABC):
    """An instance serves one run. Its caller holds the lock from `open` until after `finish`."""

    path: Path
    """The top of the checkout that the agent works in. `locate` sets it."""
    lock_id: str

    def __init__(self, run_dir: Path) -> None:
        self.run_dir = run_dir
        self.notes: list[str] = []
        self.undoes_checks_at_once = False
        self.checks: Verdict | None = None
        self._opened: Snapshots | None = None
        self._stashes: dict[str, stashes.Stash] = {}
        """Those that the repository had before the agent started."""
        self._changed_by_checks: set[str] = set()
        self._other_writers_ns: list[range] = []

    @abstractmethod
    async def locate(self) -> None:
        """Find the repository, or raise a ConfigError."""

    @abstractmethod
    async def open(self, *, is_nested: bool) -> None:
        """Get ready for an agent, and set `run_dir` to where it is to work."""

    @abstractmethod
    async def finish(self, conflicts: Collection[str]) -> CloseResult:
        """Always called, even if `open` failed. The `conflicts` were written by the user."""

    @abstractmethod
    async def _changes(self) -> Changes:
        """As of the last snapshot."""

    @property
    def _snapshots(self) -> Snapshots:
        assert self._opened
        return self._opened

    def is_set_up(self, how: str) -> bool:
        return False

    def mark_set_up(self, how: str) -> None:  # noqa: B027
        """Only a workspace lasts long enough to remember it."""

    def environment(self, unchanged: Collection[str]) -> Mapping[str, str]:
        """The variables for the agent to inherit. Those named `unchanged` keep their values."""
        return settings.environment()

    def reserve(self, contract_files: Iterable[Path]) -> None:
        """Leave these files, which the run is about to write, out of the changes."""
        names = (str(path.relative_to(self.path)) for path in contract_files)
        self._snapshots.state.contract_files += names

    async def changes_so_far(self) -> Changes:
        async with self._between_turns():
            await self._snapshots.take()
            return await self._changes()

    @contextlib.asynccontextmanager
    async def untracked(self, writer: Writer) -> AsyncIterator[None]:
        """If the block fails, `finish` ends it, where a cancellation cannot interrupt that."""
        began = time.time_ns()
        async with self._between_turns():
            if not (is_inside_another := self._snapshots.state.writer != "agent"):
                await self._snapshots.take()
                await self._checkpoint()
                self._snapshots.state.writer = writer
        try:
            yield
        finally:
            self._other_writers_ns.append(range(began, time.time_ns()))
        if not is_inside_another:
            async with self._between_turns():
                await self._settle(undo_checks=self.undoes_checks_at_once)

    async def after_check(self) -> list[str]:
        """The files of the work that checks have changed, each only the first time.

        They are put back where that is safe, or the next check would pass on what the work lacks.
        """
        if self._snapshots.state.writer != "checks":
            return []
        async with self._between_turns():
            await self._snapshots.take()
            written = await self._snapshots.written_by_checks()
            changed = {name: own for name, own in written.items() if int(own.split()[0])}
            if self.undoes_checks_at_once:
                await self._snapshots.restore(changed)
        names = sorted({*changed} - self._changed_by_checks)
        self._changed_by_checks |= {*names}
        return names

    async def _restore_stashes(self, checkout: Checkout) -> None:
        if self._stashes:
            self.notes += await stashes.restore(checkout, self._stashes)

    async def _settle(self, *, undo_checks: bool) -> None:
        """Take a snapshot, after which all that is written is an agent's."""
        began = time.time_ns()
        await self._snapshots.take()
        if undo_checks:
            await self._snapshots.restore(await self._snapshots.written_by_checks())
            with contextlib.suppress(OSError):  # git removes a folder that it has emptied.
                self.run_dir.mkdir(parents=True, exist_ok=True)
            self._other_writers_ns.append(range(began, time.time_ns()))
        self._snapshots.state.writer = "agent"

    async def _checkpoint(self) -> None:  # noqa: B027
        """Save the work so far, where it must outlast a run that is killed."""

    def _stored_state(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Surrounds each use of the snapshots, for a tracker that stores their state."""
        return contextlib.nullcontext()

    @contextlib.asynccontextmanager
    async def _between_turns(self) -> AsyncIterator[None]:
        try:
            async with self._stored_state():
                yield
        except (ConfigError, OSError) as error:
            raise RunDirError(f"cannot tell what has changed in {self.path}: {error}") from None

    def _closed(self, changes: Changes | None, *notes: str) -> CloseResult:
        if changes and changes.commit and changes.diff is None:
            notes += (f"the diff is over {DOCUMENT_BYTES // MB} MB, and is left out",)
        if self._opened and (keys := sorted(self._opened.git_settings.changed_filters)):
            notes += (
                f"{abbreviate([*map(ascii, keys)])} in git's config changed during the run; "
                "look at that before you use git there, as git runs the programs that it names",
            )
        return CloseResult(changes, (*self.notes, *notes))
