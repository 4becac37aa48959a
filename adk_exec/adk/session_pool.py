"""An agent's warm conversations: one for each ADK session, with an idle limit and a cap."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from .._idle import IdleSet
from ..runner import ExecRunner, Session
from ..runner.pool import ProcessPool
from .session_state import SessionState


@dataclass(eq=False)
class _IdleSession:
    session: Session
    owner: str
    turn: str


class SessionPool:
    def __init__(self) -> None:
        self._idle: IdleSet[_IdleSession] = IdleSet(lambda idle: idle.session.__aexit__())
        self._processes = ProcessPool()

    def pooled(self, runner: ExecRunner, *, idle_seconds: float, max_idle: int) -> ExecRunner:
        """The same runner, whose new conversations start on this agent's kept processes."""
        self._processes.idle_seconds, self._processes.max_idle = idle_seconds, max_idle
        return runner._using(self._processes)

    @contextlib.asynccontextmanager
    async def acquire(
        self, runner: ExecRunner, state: SessionState, *, idle_seconds: float, max_idle: int
    ) -> AsyncIterator[Session]:
        """The idle session of this ADK session, or a new one. It is kept if the block succeeds.

        A process that did not run the last turn in state is replaced: another server ran that
        turn, or the ADK session was rewound.
        """
        continues = bool(runner.options.resume) and not runner.options.fork
        fitting = (idle for idle in self._of(state) if continues and idle.turn == state.last_turn)
        if idle := next(filter(self._idle.claim, fitting), None):
            session = idle.session
        else:
            await self._idle.close(self._of(state))
            # Room is made now, as the process of the one idle longest may serve this one.
            await self._make_room(max_idle - 1, keeps_processes=True)
            pooled = self.pooled(runner, idle_seconds=idle_seconds, max_idle=max_idle)
            session = await pooled.session().__aenter__()
        try:
            yield session
        except BaseException:
            await session.__aexit__()
            raise
        replaced = self._of(state)  # Left by a turn that ran at the same time.
        await self._idle.add(_IdleSession(session, state.owner, state.turn), idle_seconds)
        await self._idle.close(replaced)
        await self._make_room(max_idle)

    def _of(self, state: SessionState) -> list[_IdleSession]:
        return [idle for idle in self._idle.members() if idle.owner == state.owner]

    async def _make_room(self, most: int, *, keeps_processes: bool = False) -> None:
        members = self._idle.members()
        surplus = members[: max(0, len(members) - most)]
        for idle in surplus:
            idle.session._returns_process = keeps_processes
        await self._idle.close(surplus)

    async def aclose(self) -> None:
        await self._idle.close(self._idle.members())
        await self._processes.aclose()
