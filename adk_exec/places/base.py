"""The seam. This class itself is the machine that we run on."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .. import settings
from ..backends import Backend, Command, Failure
from ..frozen import frozen
from ..options import Options
from ..results import Changes


@frozen
class CloseResult:
    """What a run has left for its user."""

    changes: Changes | None = None
    notes: tuple[str, ...] = ()
    """Sentences to show as warnings."""


class Place:
    """An instance serves one invocation, with all its attempts. Making one starts nothing.

    A place wraps an agent's command in one of this machine's, so the guard, the streams and the
    backends work as they do here. The run directory and the scratch folder keep their paths.
    """

    def __init__(self, options: Options) -> None:
        self.options = options

    async def open(self, run_dir: Path, scratch: Path) -> None:
        """Raises ConfigError, or RunError, if the place cannot be had."""

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        """The agent's variables there, which become `Turn.env`."""
        return {**settings.environment(), **(options.env or {})}

    async def stage(self, backend: Backend) -> None:
        """Put there what an attempt needs. Called after the backend has made its command."""

    def wrap(self, command: Command, backend: Backend) -> Command:
        """The command to start here, on top of `Turn.env`. A preview calls it without `open`."""
        return command

    def explain(self, backend: Backend, exit_code: int | None, stderr: str) -> Failure | None:
        """The failure, if it was the wrapper that failed and not the agent."""
        return None

    async def collect(self) -> None:
        """After an attempt, however it ended: make the run directory here show what it did."""

    async def close(self, *, succeeded: bool) -> CloseResult:
        """Always called, even after a cancellation or an `open` that failed."""
        return CloseResult()
