"""What to try after a failed attempt. Each policy is a pure function of the history.

Only a CLI's own terminal error starts a recovery, and never the text of a model or a tool. The
session is resumed with a prompt to continue, so that no work is repeated. With no session, the task
is sent again only if no tool was called.

A fallback agent gets the task, the role, the effort and the same `allow`, whatever config.toml says
of it. If work had begun, it is given the last 60 tool calls. Its model comes from its own settings.
It gets no `extra_args`, so a run that has those must give `allow` too. It does not see a resumed
session's earlier turns, and its own session is not remembered.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ..backends import Failure
from ..errors import (
    AuthError,
    CapacityError,
    CrashError,
    InvalidOutputError,
    ProgramNotFoundError,
    QuotaError,
    VerificationError,
)
from ..frozen import frozen
from ..results import Reason


@frozen
class Rules:
    agents: int = 1
    repairs: int = 0
    fixes: int = 0
    capacity_delays: Sequence[float] = ()
    may_rerun: bool = False
    """Only a literal command, whose user asked for repairs knowing that it has no session."""


@frozen
class Step:
    """An attempt to make. `agent` and `route` are positions in their lists."""

    reason: Reason = "start"
    agent: int = 0
    route: int = 0
    session_id: str | None = None
    prompt_kind: Literal["task", "continue", "repair", "fix", "steer"] = "task"
    delay: float = 0.0


@frozen
class FailedAttempt:
    """How an attempt failed."""

    step: Step
    failure: Failure
    session_id: str | None = None
    worked: bool = False
    has_paid_route: bool = False
    found_process_dead: bool = False
    had_native_schema: bool = False
    had_short_prompt: bool = False
    lost_pooled_process: bool = False


History = Sequence[FailedAttempt]


def next_step(rules: Rules, history: History) -> Step | None:
    for policy in (
        _leave_pool,
        _restart,
        _drop_native_schema,
        _drop_short_prompt,
        _repair,
        _fix,
        _switch_to_paid_route,
        _wait_for_capacity,
        _fall_back,
    ):
        if step := policy(rules, history):
            return step
    return None


def _leave_pool(rules: Rules, history: History) -> Step | None:
    """Another item may have caused that, so this one gets a process of its own."""
    last = history[-1]
    return replace(last.step, reason="restart", delay=0) if last.lost_pooled_process else None


def _restart(rules: Rules, history: History) -> Step | None:
    """A kept process died before it took the prompt, so a new one gets the same prompt."""
    last = history[-1]
    is_safe = last.found_process_dead and not last.worked and last.step.reason != "restart"
    if is_safe and last.failure.error is CrashError:
        return replace(last.step, reason="restart", delay=0)
    return None


def _drop_native_schema(rules: Rules, history: History) -> Step | None:
    last = history[-1]
    if not (last.had_native_schema and last.failure.blames_schema):
        return None
    if last.worked:
        return _retry(history, "schema", last.step.route)
    return replace(last.step, reason="schema", delay=0)


def _drop_short_prompt(rules: Rules, history: History) -> Step | None:
    last = history[-1]
    return replace(last.step, reason="prompt", delay=0) if _blames_short_prompt(last) else None


def short_prompt_refusal(history: History, agent: int) -> Failure | None:
    return next(
        (p.failure for p in history if p.step.agent == agent and _blames_short_prompt(p)), None
    )


def _blames_short_prompt(past: FailedAttempt) -> bool:
    is_explained = past.lost_pooled_process or (
        past.had_native_schema and past.failure.blames_schema
    )
    return past.had_short_prompt and past.failure.blames_prompt and not is_explained


def is_native_schema_refused(history: History, agent: int) -> bool:
    return any(past.failure.blames_schema and past.step.agent == agent for past in history)


def is_session_lost(history: History) -> bool:
    """Whether the first backend's session cannot go on, and no retry has opened another."""
    for past in reversed(history):
        if past.step.agent == 0 and (past.failure.spoils_session or past.session_id):
            return past.failure.spoils_session
    return False


def _repair(rules: Rules, history: History) -> Step | None:
    last = history[-1]
    applies = issubclass(last.failure.error, InvalidOutputError)
    if (
        applies
        and _count_by_reason(history)["repair"] < rules.repairs
        and (last.session_id or rules.may_rerun)
    ):
        return Step("repair", last.step.agent, last.step.route, last.session_id, "repair")
    return None


def _fix(rules: Rules, history: History) -> Step | None:
    """The work is on disk, so even an agent with no session can go on from it."""
    last = history[-1]
    if last.failure.error is VerificationError and has_fix_left(rules, history[:-1]):
        return Step("fix", last.step.agent, last.step.route, last.session_id, "fix")
    return None


def has_fix_left(rules: Rules, history: History) -> bool:
    """Each failed verification that was not the end of the run has used one."""
    return sum(past.failure.error is VerificationError for past in history) < rules.fixes


def _switch_to_paid_route(rules: Rules, history: History) -> Step | None:
    last = history[-1]
    if (
        last.failure.subscription_limit_reason
        and last.has_paid_route
        and not _count_by_reason(_of_current_agent(history))["billing"]
    ):
        return _retry(history, "billing", route=last.step.route + 1)
    return None


def _wait_for_capacity(rules: Rules, history: History) -> Step | None:
    last, made = history[-1], _count_by_reason(_of_current_agent(history))["capacity"]
    if last.failure.error is CapacityError and made < len(rules.capacity_delays):
        return _retry(history, "capacity", last.step.route, rules.capacity_delays[made])
    return None


def _fall_back(rules: Rules, history: History) -> Step | None:
    last = history[-1]
    applies = issubclass(
        last.failure.error, ProgramNotFoundError | AuthError | QuotaError | CapacityError
    )
    return (
        Step("fallback", last.step.agent + 1)
        if applies and last.step.agent + 1 < rules.agents
        else None
    )


def _retry(history: History, reason: Reason, route: int, delay: float = 0) -> Step | None:
    """Go on in the same session. With none, start over only if this agent has done nothing."""
    last = history[-1]
    if last.session_id:
        return Step(reason, last.step.agent, route, last.session_id, "continue", delay)
    if any(past.worked for past in _of_current_agent(history)):
        return None
    return Step(reason, last.step.agent, route, delay=delay)


def _of_current_agent(history: History) -> History:
    return [past for past in history if past.step.agent == history[-1].step.agent]


def _count_by_reason(history: History) -> Counter[Reason]:
    return Counter(past.step.reason for past in history)
