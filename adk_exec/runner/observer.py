"""What follows a run without taking part in it: its record in the history, and its spans."""

from __future__ import annotations

from typing import Protocol

from ..events import Event
from ..options import Options
from ..results import Attempt, Reason, Result


class Observer(Protocol):
    """An instance follows one run. Its methods are called in the run's task, and must not raise."""

    def input_read(self, input_json: str | None) -> None:
        """A typed run has checked its input."""

    def attempt_started(
        self, backend: str, reason: Reason, options: Options, is_simulated: bool
    ) -> None:
        """`options` are complete, and are this backend's. A simulated attempt starts no agent."""

    def event(self, event: Event) -> None:
        """Any event but `Finished`. It may come from another task than the run's."""

    def attempt_ended(self, attempt: Attempt, error: str | None) -> None:
        """The checks come after it. It is not called if the run is cancelled meanwhile."""

    def ended(self, result: Result | None, error: BaseException | None) -> None:
        """The last call, however the run went. An error may come with a partial result."""
