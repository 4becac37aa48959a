"""Turning the callbacks of a running coroutine into an async generator."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from typing import Any, Generic, TypeVar

EventT = TypeVar("EventT")
ResultT = TypeVar("ResultT")

_EVENTS_AHEAD = 64


class EventBridge(Generic[EventT, ResultT]):
    """The coroutine calls `put`, and waits there while the consumer is too far behind."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[EventT] = asyncio.Queue(_EVENTS_AHEAD)
        self._changed = asyncio.Event()
        self._is_closed = False
        self.result: ResultT | None = None
        """What the coroutine returned, if it ran to its end."""

    async def put(self, event: EventT) -> None:
        if not self._is_closed:  # A cancelled run may still emit, and must not wait for room.
            await self._queue.put(event)
            self._changed.set()

    async def events(self, run: Coroutine[Any, Any, ResultT]) -> AsyncGenerator[EventT, None]:
        """Raises what the coroutine raises. Closing the generator cancels it, and waits."""
        running = asyncio.create_task(run)
        running.add_done_callback(lambda _: self._changed.set())
        try:
            while not self._is_aborted():
                if not self._queue.empty():
                    yield self._queue.get_nowait()
                elif running.done():
                    self.result = running.result()
                    return
                else:
                    await self._wait()
        finally:
            self._is_closed = True
            running.cancel()
            # Awaited directly, so that a second cancellation reaches it and kills at once.
            await asyncio.gather(running, return_exceptions=True)

    def _is_aborted(self) -> bool:
        return False

    async def _wait(self) -> None:
        self._changed.clear()
        await self._changed.wait()
