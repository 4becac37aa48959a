"""An agent's warm processes: one for each ADK session, with an idle limit and a cap."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from ..runner import ExecRunner, Session
from .session_state import SessionState

_Key = tuple[asyncio.AbstractEventLoop, str]


@dataclass
class _IdleSession:
    session: Session
    turn: str
    claimed: asyncio.Event = field(default_factory=asyncio.Event)
    idle_timer: asyncio.Task[None] = field(init=False)


class SessionPool:
    """Holds idle sessions only. A task closes each, so that it also ends with its event loop."""

    def __init__(self) -> None:
        self._idle: dict[_Key, _IdleSession] = {}

    @contextlib.asynccontextmanager
    async def acquire(
        self, runner: ExecRunner, state: SessionState, *, idle_seconds: float, max_idle: int
    ) -> AsyncIterator[Session]:
        """The idle session of this ADK session, or a new one. It is kept if the block succeeds.

        A process that did not run the last turn in state is replaced: another server ran that
        turn, or the ADK session was rewound.
        """
        key = (asyncio.get_running_loop(), state.owner)
        if (idle := self._idle.get(key)) and idle.turn == state.last_turn and _continues(runner):
            del self._idle[key]
            idle.claimed.set()
            session = idle.session
        else:
            await self._close(idle)
            session = await runner.session().__aenter__()
        try:
            yield session
        except BaseException:
            await session.__aexit__()
            raise
        replaced = self._idle.pop(key, None)  # Left by a turn that ran at the same time.
        kept = self._idle[key] = _IdleSession(session, state.turn)
        kept.idle_timer = asyncio.create_task(self._close_when_idle(key, kept, idle_seconds))
        await asyncio.sleep(0)  # A task that is cancelled before it starts runs no `finally`.
        on_this_loop = [idle for (loop, _), idle in self._idle.items() if loop is key[0]]
        for surplus in [replaced, *on_this_loop[: max(0, len(on_this_loop) - max_idle)]]:
            await self._close(surplus)

    async def _close_when_idle(self, key: _Key, idle: _IdleSession, seconds: float) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await idle.claimed.wait()
        finally:
            if not idle.claimed.is_set():
                if self._idle.get(key) is idle:
                    del self._idle[key]
                await idle.session.__aexit__()

    async def _close(self, idle: _IdleSession | None) -> None:
        if idle:
            idle.idle_timer.cancel()
            await asyncio.wait([idle.idle_timer])

    async def aclose(self) -> None:
        for (loop, _), idle in list(self._idle.items()):
            if loop is asyncio.get_running_loop():
                await self._close(idle)


def _continues(runner: ExecRunner) -> bool:
    return bool(runner.options.resume) and not runner.options.fork
