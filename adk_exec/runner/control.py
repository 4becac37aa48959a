"""What a caller can do to a run that is under way: steer it, interrupt it and stop its clock."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from ..backends import Backend, Connection, Failure, Steer
from ..errors import ConfigError, InputError, RunInterruptedError, RunTimeoutError
from ..protocols.connection import ProcessExited
from ..results import Result
from .checkpoint import Checkpoint
from .deadline import Deadline

T = TypeVar("T")

INTERRUPTED = Failure(RunInterruptedError, "was interrupted")
_INTERRUPT_SECONDS = 15.0
"""How long a CLI has to end its turn, before its process is ended."""

for_next_run: ContextVar[Control | None] = ContextVar("for_next_run", default=None)
"""The next `arun` in this task takes it, so that no run nested in that one does."""


class Control:
    """An instance serves one run. Its methods belong on that run's event loop."""

    def __init__(self) -> None:
        self.deadline = Deadline()
        self.steers: list[Steer] = []
        self.is_interrupted = False
        self.is_over = False
        """The outcome is settled, so it is too late for a steer or an interrupt."""
        self.earlier = Checkpoint()
        """That of the run that this one takes over from."""
        self.checkpoint: Callable[[], Awaitable[Checkpoint]] | None = None
        """Set once the run has begun."""
        self._changed = asyncio.Event()
        self._live: Backend | None = None

    @property
    def undelivered(self) -> list[Steer]:
        return [steer for steer in self.steers if not steer.is_delivered]

    def steer(self, text: str) -> Steer:
        if not isinstance(text, str) or not text.strip():
            raise InputError("a steer must be text that is not blank")
        if self.is_over or self.is_interrupted:
            raise ConfigError("the turn is over, so it cannot be steered; start another")
        self.steers.append(steer := Steer(text))
        self._changed.set()
        return steer

    def interrupt(self) -> None:
        if self.is_over or self.is_interrupted:
            return
        self.is_interrupted = True
        self._changed.set()
        self.deadline.cut(_INTERRUPT_SECONDS if self._can_stop_itself() else 0)

    def _can_stop_itself(self) -> bool:
        """A process that is still starting has nothing that is worth the wait."""
        live = self._live
        if not (live and live.connection):
            return False
        return live.prompt_taken.is_set() or not live.connection.is_new

    async def in_time(self, wait: Awaitable[T], when: str, result: Result | None = None) -> T:
        """Wait, or raise the RunError of the deadline. `when` ends its message."""
        try:
            async with self.deadline.enforced():
                return await wait
        except TimeoutError:
            raise self.expiry.error(f"{self.expiry.message} {when}", result) from None

    @property
    def expiry(self) -> Failure:
        """What it means that the deadline has ended something."""
        if self.is_interrupted:
            return INTERRUPTED
        return Failure(RunTimeoutError, f"timed out after {self.deadline.seconds:g} s")

    async def run_turn(self, backend: Backend, connection: Connection) -> None:
        """Run a turn and, if the backend can take them, pass on steers and an interrupt."""
        if not (backend.is_live and backend.turn.is_warm):
            await backend.run_turn(connection)
            return
        self._live, passing = backend, asyncio.create_task(self._pass_on(backend))
        try:
            await backend.run_turn(connection)
            if self.is_interrupted and backend.prompt_taken.is_set():
                await passing  # It may still be ending the turn's commands.
        finally:
            self._live = None
            passing.cancel()
            await asyncio.wait([passing])
            if not passing.cancelled():
                passing.result()

    async def _pass_on(self, backend: Backend) -> None:
        await backend.prompt_taken.wait()
        offered = list(backend.turn.steers)
        with contextlib.suppress(ProcessExited):
            while not self.is_interrupted:
                self._changed.clear()
                if steer := next((s for s in self.undelivered if s not in offered), None):
                    offered.append(steer)
                    await backend.steer(steer)
                else:
                    await self._changed.wait()
            await backend.interrupt()
