"""The attempt loop's rules, against any sequence of failures."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

import adk_exec
from adk_exec.backends import Failure
from adk_exec.runner.recovery import FailedAttempt, Rules, Step, next_step

MOVES_ON = [adk_exec.ProgramNotFoundError, adk_exec.AuthError, adk_exec.QuotaError]
FINAL = [adk_exec.RunTimeoutError, adk_exec.BudgetError, adk_exec.LimitError]
FAILURES = [
    *(Failure(error, "") for error in [*MOVES_ON, *FINAL, adk_exec.CrashError]),
    *[Failure(adk_exec.CapacityError, ""), Failure(adk_exec.InvalidOutputError, "")] * 5,
    *[Failure(adk_exec.QuotaError, "", "subscription-limit")] * 3,
]
rules = st.builds(
    Rules,
    agents=st.integers(1, 3),
    repairs=st.integers(0, 3),
    capacity_delays=st.lists(st.integers(0, 120), max_size=3),
)
mishaps = st.lists(
    st.tuples(st.sampled_from(FAILURES), st.booleans(), st.booleans(), st.booleans()),
    min_size=40,
    max_size=40,
)
thorough = settings(max_examples=200)


def play(rules, mishaps):
    """The history of a run in which every attempt fails. The loop must end before the mishaps."""
    history, step = [], Step()
    for failure, names_session, worked, was_dead in mishaps:
        session = step.session_id or (f"s{len(history)}" if names_session else None)
        history.append(FailedAttempt(step, failure, session, worked, step.route == 0, was_dead))
        if (step := next_step(rules, history)) is None:
            return history
    raise AssertionError("the loop did not end")


@thorough
@given(rules, mishaps)
def test_no_agent_is_given_the_task_again_after_working_on_it(rules, mishaps):
    history = play(rules, mishaps)

    for index, outcome in enumerate(history):
        own = [past for past in history[:index] if past.step.agent == outcome.step.agent]
        if outcome.step.prompt_kind == "task":
            assert not any(past.worked for past in own)
        else:
            assert outcome.step.session_id == own[-1].session_id is not None


@thorough
@given(rules, mishaps)
def test_each_policy_keeps_to_its_own_allowance(rules, mishaps):
    steps = [outcome.step for outcome in play(rules, mishaps)]

    assert Counter(step.reason for step in steps)["repair"] <= rules.repairs
    assert [step.agent for step in steps] == sorted(step.agent for step in steps)
    assert steps[-1].agent < rules.agents
    for agent in range(rules.agents):
        own = [step for step in steps if step.agent == agent]
        waits = [step.delay for step in own if step.reason == "capacity"]
        assert waits == rules.capacity_delays[: len(waits)]
        assert sum(step.reason == "billing" for step in own) <= 1
        assert [step.route for step in own] == sorted(step.route for step in own)


@thorough
@given(rules, mishaps)
def test_each_step_has_its_cause(rules, mishaps):
    history = play(rules, mishaps)

    for before, after in zip(history, history[1:], strict=False):  # noqa: RUF007
        error = before.failure.error
        assert {
            "repair": error is adk_exec.InvalidOutputError,
            "capacity": error is adk_exec.CapacityError,
            "billing": before.failure.ends_subscription,
            "fallback": error in [*MOVES_ON, adk_exec.CapacityError],
            "restart": before.found_process_dead and error is adk_exec.CrashError,
        }[after.step.reason]
        assert after.step.route <= before.step.route or after.step.reason == "billing"
