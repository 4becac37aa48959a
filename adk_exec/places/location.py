"""The directory and the place that a run's options ask for.

Each kind is imported only when it is asked for, as a plain run's start-up is a benchmark target.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from .. import settings
from ..backends import Backend
from ..options import Options
from ..results import Changes
from .base import CloseResult, Place

_log = logging.getLogger(__package__)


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


class Location:
    """A place, and perhaps a worktree: that is only a directory, so it goes with any place."""

    def __init__(self, options: Options, run_dir: Path) -> None:
        self.run_dir = run_dir
        self.place = _place(options)
        self._worktree = None
        if options.worktree:
            from ..changes.worktree import Worktree

            self._worktree = Worktree(run_dir, options.backend or "exec")

    async def open(self, scratch: Path) -> None:
        if self._worktree:
            self.run_dir = await self._worktree.create()
        await self.place.open(self.run_dir, scratch)

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        """The agent's variables, which become `Turn.env`."""
        if self._worktree is None:
            return self.place.environment(backend, options)
        from .credentials import path_variables

        inherited = self._worktree.environment(unchanged=path_variables(backend.installation))
        with settings.using_environment(inherited):
            return self.place.environment(backend, options)

    held: tuple[int, ...] = ()
    needs_setup = False

    def mark_set_up(self) -> None:
        self.needs_setup = False

    @contextlib.asynccontextmanager
    async def untracked(self) -> AsyncIterator[None]:
        """What is written inside this block is no part of the changes."""
        yield

    async def changes_so_far(self) -> Changes | None:
        return None

    async def close(self, *, succeeded: bool, contract_files: tuple[Path, ...]) -> CloseResult:
        """The `contract_files` are left out of the agent's changes."""
        try:
            closed = await self.place.close(succeeded=succeeded)
        except BaseException:
            _log_notes(await self._finish_worktree(contract_files))
            raise
        finished = await self._finish_worktree(contract_files)
        return CloseResult(finished.changes or closed.changes, closed.notes + finished.notes)

    async def _finish_worktree(self, contract_files: tuple[Path, ...]) -> CloseResult:
        """The first cancellation waits for this. A second does not, and the worktree stays."""
        if self._worktree is None:
            return CloseResult()
        finishing = asyncio.ensure_future(self._worktree.finish(contract_files))
        try:
            return await asyncio.shield(finishing)
        except asyncio.CancelledError:
            try:
                _log_notes(await finishing)
            except asyncio.CancelledError:
                if (path := self._worktree.path) and path.exists():
                    _log.warning("the worktree %s stays as it is", path)
            raise


def _log_notes(closed: CloseResult) -> None:
    """For when an exception leaves no result to carry the notes."""
    for note in closed.notes:
        _log.warning("%s", note)
