"""Following each steer through pi's queue and into its conversation."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..turn import Steer


class Steering:
    """An instance serves one turn."""

    def __init__(self) -> None:
        self._offered: Steer | None = None
        self._queued: dict[Steer, str] = {}
        self._length = 0

    @property
    def is_waiting(self) -> bool:
        """Whether pi has queued a steer that it has not used."""
        return bool(self._queued)

    @contextlib.contextmanager
    def offering(self, steer: Steer) -> Iterator[str]:
        """Surrounds the request. It yields the message, which must not look like a command."""
        self._offered = steer
        try:
            yield f" {steer.text}" if steer.text.startswith("/") else steer.text
        finally:
            self._offered = None

    def note_queue(self, queue: list[str]) -> None:
        # The text is taken from here, as an extension may have changed it.
        if self._offered and len(queue) > self._length:
            self._queued[self._offered], self._offered = queue[-1], None
        self._length = len(queue)

    def note_message(self, text: str) -> None:
        if steer := next((s for s, queued in self._queued.items() if queued == text), None):
            steer.is_delivered = True
            del self._queued[steer]
