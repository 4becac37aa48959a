"""Passing a run's events to ADK while the run goes on in a task of its own."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from google.adk.events import Event

from ..results import Result

_EVENTS_AHEAD = 64
_ABORT_POLL_SECONDS = 0.1
_TIMER_SLACK_SECONDS = 0.1


class Outbox:
    def __init__(self, is_aborted: Callable[[], bool], node_timeout: float | None) -> None:
        self._is_aborted = is_aborted
        self._loop = asyncio.get_running_loop()
        self._node_deadline = node_timeout and self._loop.time() + node_timeout
        self._queue: asyncio.Queue[Event] = asyncio.Queue(_EVENTS_AHEAD)
        self._news = asyncio.Event()
        self.result: Result | None = None
        """None after an abort."""

    async def put(self, event: Event) -> None:
        await self._queue.put(event)
        self._news.set()

    async def during(self, run: Coroutine[Any, Any, Result]) -> AsyncGenerator[Event, None]:
        running = asyncio.create_task(run)
        running.add_done_callback(lambda _: self._news.set())
        try:
            # ADK looks at its abort signal only between events, and offers nothing to await.
            while not self._is_aborted():
                if not self._queue.empty():
                    yield self._queue.get_nowait()
                elif running.done():
                    self.result = running.result()
                    return
                else:
                    await self._wait()
        finally:
            running.cancel()
            # Awaited directly, so that a second cancellation reaches it and kills at once.
            await asyncio.gather(running, return_exceptions=True)

    async def _wait(self) -> None:
        self._news.clear()
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ABORT_POLL_SECONDS):
                    await self._news.wait()
        except asyncio.CancelledError:
            # ADK applies `timeout` to a node too, and starts its timer just before ours. Ours is
            # about to fire, with an error that names the cause.
            deadline, self._node_deadline = self._node_deadline, None
            if not deadline or self._loop.time() < deadline - _TIMER_SLACK_SECONDS:
                raise
