"""The interface of a place. The base class itself runs the agent on this machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..backends import Backend, Command, Failure
from ..changes import CloseResult as CloseResult
from ..options import Options


class Place:
    """An instance serves one run, with all its attempts. Creating one starts nothing.

    A place wraps the agent's command in a local command, such as `docker run`, so the guard, the
    streams and the backends work the same everywhere. The run directory and the scratch folder
    have the same paths in every place.
    """

    def __init__(self, options: Options) -> None:
        self.options = options

    async def open(self, run_dir: Path, scratch: Path) -> None:
        """Raises ConfigError, or RunError, if the place is not available."""

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        """The agent's variables in this place, which become `Turn.env`."""
        return options.environment()

    async def stage(self, backend: Backend) -> None:
        """Copy in what an attempt needs. Called after the backend has built its command."""

    def wrap(self, command: Command, backend: Backend) -> Command:
        """The local command to start, with `Turn.env`. A preview calls it without `open`."""
        return command

    def explain(self, backend: Backend, exit_code: int | None, stderr: str) -> Failure | None:
        """The failure, if it was the wrapper that failed and not the agent."""
        return None

    async def collect(self) -> None:
        """After an attempt, however it ended, copy its changes to the local run directory."""

    async def restore(self, globs: Sequence[str]) -> None:
        """The local files that these cover are as the run found them. Make any copies match."""

    async def close(self, *, succeeded: bool) -> CloseResult:
        """Always called, even after a cancellation or an `open` that failed."""
        return CloseResult()
