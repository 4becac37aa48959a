"""The time by which a run must end. It moves back while the run waits for a person."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator


class Deadline:
    def __init__(self) -> None:
        self.seconds: float | None = None
        self._due: float | None = None
        self._cut: float | None = None
        self._paused_at = 0.0
        self._pauses = 0
        self._timers: set[asyncio.Timeout] = set()

    @property
    def when(self) -> float | None:
        """On the event loop's clock. None while there is no limit, or the clock is stopped."""
        return min(filter(None, [None if self._pauses else self._due, self._cut]), default=None)

    def start(self, seconds: float | None) -> None:
        self.seconds, self._due = seconds, _now() + seconds if seconds else None

    def cut(self, seconds: float) -> None:
        """Leave at most this long, whatever is paused."""
        self._cut = _now() + seconds
        self._reschedule()

    @contextlib.asynccontextmanager
    async def enforced(self) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout_at`."""
        async with asyncio.timeout_at(self.when) as timer:
            self._timers.add(timer)
            try:
                yield timer
            finally:
                self._timers.discard(timer)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses may overlap, as the questions about parallel tool calls do."""
        if not self._pauses:
            self._paused_at = _now()
        self._pauses += 1
        self._reschedule()
        try:
            yield
        finally:
            self._pauses -= 1
            if self._due and not self._pauses:
                self._due += _now() - self._paused_at
            self._reschedule()

    def _reschedule(self) -> None:
        for timer in self._timers:
            if not (timer.expired() or timer.when() == 0):  # At 0, its owner has stopped it.
                timer.reschedule(self.when)


def _now() -> float:
    return asyncio.get_running_loop().time()
