"""The directory and the place that a run's options ask for."""

from __future__ import annotations

import asyncio
import logging
import pkgutil
from collections.abc import Mapping
from pathlib import Path

from .. import settings
from ..backends import Backend
from ..errors import ConfigError
from ..options import SPECS, Options
from .base import CloseResult, Place

_REMOTE = {"docker": "container:Container", "modal": "modal:ModalSandbox"}
_log = logging.getLogger(__package__)


def remote_name(options: Options) -> str | None:
    return next((name for name in _REMOTE if getattr(options, name)), None)


def is_disposable(options: Options) -> bool:
    """Whether the CLI's session is left behind with the place, unless it has a name."""
    return bool(options.worktree or remote_name(options))


def check_combination(options: Options) -> None:
    given, remote = options.given(), remote_name(options)
    if options.docker and options.modal:
        raise ConfigError("docker and modal are two places; choose one")
    for name in given:
        if (needed := SPECS[name].requires) and not given.get(needed):
            raise ConfigError(f"{name} has no effect without {needed}")
    if remote and options.tools is not None:
        raise ConfigError(
            f"tools cannot be lent under {remote}: the agent cannot reach this program"
        )
    if remote and options.use_tty:
        raise ConfigError(f"a terminal is not available under {remote}; leave use_tty unset")
    if options.resume and is_disposable(options):
        advice = "; a named session lasts" if options.docker and not options.worktree else ""
        raise ConfigError(f"resume cannot go on in a new {remote or 'worktree'} place{advice}")
    if options.session and (options.worktree or options.modal):
        place = "worktree" if options.worktree else "Modal sandbox"
        raise ConfigError(f"a session cannot outlast its {place}, and each run gets a new one")


class Location:
    """A worktree is a directory, so it can be combined with any place."""

    def __init__(self, options: Options, run_dir: Path) -> None:
        self.run_dir = run_dir
        remote = remote_name(options)
        kind = pkgutil.resolve_name(f"{__package__}.{_REMOTE[remote]}") if remote else Place
        self.place: Place = kind(options)
        self._worktree = None
        if options.worktree:
            from .worktree import Worktree

            self._worktree = Worktree(run_dir, options.backend or "exec")

    async def open(self, scratch: Path) -> None:
        if self._worktree:
            self.run_dir = await self._worktree.create()
        await self.place.open(self.run_dir, scratch)

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        """The agent's variables, which become `Turn.env`."""
        if self._worktree is None:
            return self.place.environment(backend, options)
        from .credentials import host_paths

        inherited = self._worktree.environment(unchanged=host_paths(backend.installation))
        with settings.using_environment(inherited):
            return self.place.environment(backend, options)

    async def close(self, *, succeeded: bool, contract_files: tuple[Path, ...]) -> CloseResult:
        """`contract_files` are the contract's files, which are no part of the agent's changes."""
        try:
            left = await self.place.close(succeeded=succeeded)
        except BaseException:
            _report(await self._finish_worktree(contract_files))
            raise
        work = await self._finish_worktree(contract_files)
        return CloseResult(work.changes or left.changes, left.notes + work.notes)

    async def _finish_worktree(self, contract_files: tuple[Path, ...]) -> CloseResult:
        """One cancellation waits for it. A second does not, and the worktree stays."""
        if self._worktree is None:
            return CloseResult()
        finishing = asyncio.ensure_future(self._worktree.finish(contract_files))
        try:
            return await asyncio.shield(finishing)
        except asyncio.CancelledError:
            try:
                _report(await finishing)
            except asyncio.CancelledError:
                if (path := self._worktree.path) and path.exists():
                    _log.warning("the worktree %s stays as it is", path)
            raise


def _report(left: CloseResult) -> None:
    """For when an exception leaves no result to carry the notes."""
    for note in left.notes:
        _log.warning("%s", note)
