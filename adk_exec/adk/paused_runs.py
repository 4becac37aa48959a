"""The runs that wait for an answer with their process alive, limited in number and in time."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from google.adk.agents import InvocationContext

from .context import session_digest

if TYPE_CHECKING:
    from .agent_run import AgentRun


@dataclass(eq=False)
class _Paused:
    run: AgentRun
    agent: str
    question_id: str
    session: str
    invocation_id: str
    service: object
    is_claimed: bool = False
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    timer: asyncio.Task[None] = field(init=False)


# Not in the agent, as a paused run may hold a lock that another agent of its session needs.
_paused: list[_Paused] = []


async def keep(
    run: AgentRun,
    ctx: InvocationContext,
    agent: str,
    question_id: str,
    *,
    seconds: float,
    most: int,
) -> None:
    session = session_digest(ctx)
    paused = _Paused(run, agent, question_id, session, ctx.invocation_id, ctx.session_service)
    _paused.append(paused)
    paused.timer = asyncio.create_task(_end_after(paused, seconds))
    await asyncio.sleep(0)  # A task that is cancelled before it starts runs no `finally`.
    await _end([each for each in _on_this_loop() if each.agent == agent][:-most])


async def claim(
    ctx: InvocationContext, question_id: str | None, invocation_id: str
) -> AgentRun | None:
    """The run that asked this. Those of the session's earlier invocations are ended."""
    session = session_digest(ctx) if _paused else None
    ours = [paused for paused in _on_this_loop() if paused.session == session]
    await _end([paused for paused in ours if paused.invocation_id != invocation_id])
    for paused in (each for each in ours if each.question_id == question_id):
        if paused.is_over.is_set():
            await _end([paused])  # Or its process would still be in the CLI's session.
        else:
            paused.is_claimed = True
            paused.is_over.set()
            _paused.remove(paused)
            return paused.run
    return None


async def end_all(*, agent: str | None = None, service: object = None) -> None:
    """Those of an agent, or those in the sessions of a session service."""
    await _end([each for each in _on_this_loop() if each.agent == agent or each.service is service])


def _on_this_loop() -> list[_Paused]:
    return [paused for paused in _paused if paused.timer.get_loop() is asyncio.get_running_loop()]


async def _end_after(paused: _Paused, seconds: float) -> None:
    alarm = asyncio.get_running_loop().call_later(seconds, paused.is_over.set)
    try:
        await paused.is_over.wait()
    finally:
        alarm.cancel()
        if not paused.is_claimed:
            try:
                await paused.run.aclose()
            finally:
                _paused.remove(paused)


async def _end(runs: list[_Paused]) -> None:
    for paused in runs:
        paused.is_over.set()
    if runs:
        await asyncio.wait([paused.timer for paused in runs])
