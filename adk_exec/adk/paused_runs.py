"""The runs that wait for an answer with their process alive, limited in number and in time.

A waiting process keeps the run's locks, so another run that tracks changes in the same checkout
waits too. A new message from the user ends it, and so do `keep_paused` and `max_paused`.

An answer that comes after that starts a new process, which resumes the conversation, and its model
is told to repeat the call. Exactly that call may then run, once, and any other is a new question.
The result includes the earlier usage and changes, and `timeout` starts again. A run in a worktree,
in a container or on a fallback cannot be resumed, and fails with that reason. An answer that is
sent twice counts once.

Lent tools pause in the same way, whatever `on_permission` is. One with `require_confirmation` waits
for the person, and a long-running one waits for the client to send its result.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from google.adk.agents import InvocationContext

from .._idle import IdleSet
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


# Not in the agent, as a paused run may hold a lock that another agent of its session needs.
_paused: IdleSet[_Paused] = IdleSet(lambda paused: paused.run.aclose())


async def keep(
    run: AgentRun,
    ctx: InvocationContext,
    agent: str,
    question_id: str,
    *,
    seconds: float,
    most: int,
) -> None:
    where = (session_digest(ctx), ctx.invocation_id, ctx.session_service)
    await _paused.add(_Paused(run, agent, question_id, *where), seconds)
    await _paused.close([each for each in _paused.members() if each.agent == agent][:-most])


async def claim(
    ctx: InvocationContext, question_id: str | None, invocation_id: str
) -> AgentRun | None:
    """The run that asked this. Those of the session's earlier invocations are ended."""
    session = session_digest(ctx) if _paused.members() else None
    ours = [paused for paused in _paused.members() if paused.session == session]
    await _paused.close(paused for paused in ours if paused.invocation_id != invocation_id)
    for paused in (each for each in ours if each.question_id == question_id):
        if _paused.claim(paused):
            return paused.run
        await _paused.close([paused])  # Or its process would still be in the CLI's session.
    return None


async def end_all(*, agent: str | None = None, service: object = None) -> None:
    """Those of an agent, or those in the sessions of a session service."""
    await _paused.close(p for p in _paused.members() if p.agent == agent or p.service is service)
