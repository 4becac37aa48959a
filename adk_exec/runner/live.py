"""The handle to a turn that is under way, in its sync and its async form.

A steer that the CLI cannot take in mid-turn, or that comes just as the turn ends, is sent as a new
message, and the result then has an attempt with the reason `steer`. In a steer, `/command` and
`@path` are only text. If the turn fails or is interrupted before the model has read a steer, the
session's next turn carries it.

A CLI that is not on a warm process, or that does not stop within 15 seconds of an interrupt, is
ended. The next turn resumes its conversation in a new process.
"""

from __future__ import annotations

import asyncio
import collections
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from typing import Any, Generic, TypeVar

from .._sync import Portal
from ..errors import ConfigError, RunInterruptedError
from ..events import Emit, Event
from ..results import OutputT, Result
from .control import Control

T = TypeVar("T")
Run = Callable[[Emit, Control], Coroutine[Any, Any, Result]]


class AsyncLiveTurn(Generic[OutputT]):
    """What `await session.start(task)` gives.

        turn = await session.start("Build the parser")
        await turn.steer("Use tabs")
        print((await turn.result()).final_message)

    It has the methods of `LiveTurn`, in their async forms.
    """

    def __init__(self, run: Run) -> None:
        self._control = Control()
        self._unread: collections.deque[Event] = collections.deque()
        self._changed = asyncio.Event()
        self._task = asyncio.create_task(run(self._keep, self._control))
        self._task.add_done_callback(self._on_end)

    async def _keep(self, event: Event) -> None:
        # With no limit, as a reader that waits in `interrupt` could never make room.
        self._unread.append(event)
        self._changed.set()

    def _on_end(self, task: asyncio.Task[Result]) -> None:
        self._control.is_over = True
        self._changed.set()
        if not task.cancelled():
            task.exception()  # An interrupt's error need not be collected.

    @property
    def is_done(self) -> bool:
        """Whether `result` would return, or raise, at once."""
        return self._task.done()

    async def events(self) -> AsyncIterator[Event]:
        """The events that are not yet read, until the turn ends. `result` says how it went."""
        while event := await self._next_event():
            yield event

    async def _next_event(self) -> Event | None:
        while not (self._unread or self.is_done):
            self._changed.clear()
            await self._changed.wait()
        return self._unread.popleft() if self._unread else None

    async def steer(self, text: str) -> None:
        """Add a message to the turn. Raises ConfigError if the turn is already over."""
        self._control.steer(text)

    async def interrupt(self) -> None:
        """End the turn and its commands, and wait for that. It does nothing to one that is over."""
        self._control.interrupt()
        await self._wait()

    async def _wait(self) -> None:
        if not self.is_done:  # Its event loop may be closed by now.
            await asyncio.wait([self._task])

    async def result(self) -> Result[OutputT]:
        """Wait for the answer, or raise the turn's error. Cancelling the wait leaves the turn."""
        await self._wait()
        if self._task.cancelled():
            raise RunInterruptedError("the turn was ended, as its session was closed")
        return self._task.result()


class LiveTurn(Generic[OutputT]):
    """What `session.start(task)` gives. Its methods block, and any thread may call them.

    Under `async with`, await it to get the `AsyncLiveTurn`.
    """

    def __init__(self, turn: AsyncLiveTurn[OutputT], portal: Portal | None) -> None:
        self._turn, self._portal = turn, portal

    def __await__(self) -> Generator[Any, None, AsyncLiveTurn[OutputT]]:
        if self._portal:
            raise ConfigError("`await session.start(...)` needs `async with runner.session()`")
        yield from asyncio.sleep(0).__await__()
        return self._turn

    @property
    def is_done(self) -> bool:
        """Whether `result` would return, or raise, at once."""
        return self._turn.is_done

    def events(self) -> Iterator[Event]:
        """The events that are not yet read, until the turn ends. `result` says how it went."""
        while event := self._call(self._turn._next_event):
            yield event

    def steer(self, text: str) -> None:
        """Add a message to the turn. Raises ConfigError if the turn is already over."""
        self._call(lambda: self._turn.steer(text))

    def interrupt(self) -> None:
        """End the turn and its commands, and wait for that. It does nothing to one that is over."""
        self._call(self._turn.interrupt)

    def result(self) -> Result[OutputT]:
        """Wait for the answer, or raise the turn's error."""
        return self._call(self._turn.result)

    def _call(self, method: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self._portal is None:
            raise ConfigError("under `async with`, write `turn = await session.start(...)`")
        if self._portal.is_current:
            raise ConfigError("on_event cannot wait for its own turn; read `turn.events()` instead")
        if self._portal.is_closed:  # The turn is over, so nothing waits on its old loop.
            with Portal() as portal:
                return portal.call(method())
        return self._portal.call(method())
