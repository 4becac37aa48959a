"""An agent's kept processes: one for each ADK session, with an idle limit and a cap."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from ..runner import ExecRunner, Session


@dataclass
class _Idle:
    session: Session
    turn: str
    claimed: asyncio.Event = field(default_factory=asyncio.Event)
    minder: asyncio.Task[None] = field(init=False)


class WarmSessions:
    """It holds idle sessions only. Each is minded by a task, and so ends with its event loop."""

    def __init__(self) -> None:
        self._idle: dict[tuple[asyncio.AbstractEventLoop, str], _Idle] = {}

    @contextlib.asynccontextmanager
    async def borrowed(
        self,
        runner: ExecRunner,
        owner: str,
        turns: tuple[str | None, str],
        seconds: float,
        most: int,
    ) -> AsyncIterator[Session]:
        """`turns` names the last turn in state, and this one.

        A process that did not see the last turn is not used: another server took it, or it was
        rewound.
        """
        key = (asyncio.get_running_loop(), owner)
        if (idle := self._idle.get(key)) and idle.turn == turns[0]:
            del self._idle[key]
            idle.claimed.set()
            session = idle.session
        else:
            await self._end(idle)
            session = await runner.session().__aenter__()
        try:
            yield session
        except BaseException:
            await session.__aexit__()
            raise
        rival, self._idle[key] = self._idle.pop(key, None), (kept := _Idle(session, turns[1]))
        kept.minder = asyncio.create_task(self._mind(key, kept, seconds))
        await asyncio.sleep(0)  # A task that is cancelled before it starts runs no `finally`.
        ours = [idle for (loop, _), idle in self._idle.items() if loop is key[0]]
        for surplus in [rival, *ours[: max(0, len(ours) - most)]]:
            await self._end(surplus)

    async def _mind(
        self, key: tuple[asyncio.AbstractEventLoop, str], idle: _Idle, seconds: float
    ) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await idle.claimed.wait()
        finally:
            if not idle.claimed.is_set():
                if self._idle.get(key) is idle:
                    del self._idle[key]
                await idle.session.__aexit__()

    async def _end(self, idle: _Idle | None) -> None:
        if idle:
            idle.minder.cancel()
            await asyncio.wait([idle.minder])

    async def aclose(self) -> None:
        for (loop, _), idle in list(self._idle.items()):
            if loop is asyncio.get_running_loop():
                await self._end(idle)
