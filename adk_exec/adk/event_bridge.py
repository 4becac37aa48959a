"""Passing a run's events to ADK while the run goes on in a task of its own."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

from google.adk.events import Event

from .._event_bridge import EventBridge
from ..results import Result

_ABORT_POLL_SECONDS = 0.1
_TIMER_SLACK_SECONDS = 0.1


class AbortableBridge(EventBridge[Event, Result]):
    """It ends the run when ADK aborts, and lets the run report a node's timeout itself."""

    def __init__(self, is_aborted: Callable[[], bool], node_timeout: float | None) -> None:
        super().__init__()
        self._has_aborted = is_aborted
        self._loop = asyncio.get_running_loop()
        self.enter(node_timeout)

    def enter(self, node_timeout: float | None) -> None:
        """ADK starts a node's timer anew after each pause."""
        self._node_deadline = node_timeout and self._loop.time() + node_timeout

    def _is_aborted(self) -> bool:
        return self._has_aborted()

    async def _wait(self) -> None:
        try:
            # ADK looks at its abort signal only between events, and offers nothing to await.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ABORT_POLL_SECONDS):
                    await super()._wait()
        except asyncio.CancelledError:
            # ADK applies `timeout` to a node too, and starts its timer just before ours. Ours is
            # about to fire, with an error that names the cause.
            deadline, self._node_deadline = self._node_deadline, None
            if not deadline or self._loop.time() < deadline - _TIMER_SLACK_SECONDS:
                raise
