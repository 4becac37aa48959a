"""What a person is told about a failure, and about what is done next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..backends import Failure, get_backend
from ..errors import (
    BillingError,
    BudgetError,
    NoAnswerError,
    PermissionDeniedError,
    RunError,
    shorten,
)
from ..events import CapacityRetry, Event, Fallback, Notice
from ..options import Options
from ..results import Denial, Result
from .execution import Execution
from .recovery import History, Step, is_session_lost


def announce(step: Step, history: History, label: str, next_agent: str) -> Iterator[Event]:
    failure = history[-1].failure
    cause = f"{label} {shorten(failure.message.splitlines()[0])}"
    if step.reason == "capacity":
        retry = 1 + sum(p.step.reason == "capacity" and p.step.agent == step.agent for p in history)
        yield CapacityRetry(retry, round(step.delay * 1000))
        yield Notice(f"{label} is at capacity; retry {retry} in {step.delay:.0f} s", "warning")
    elif step.reason == "billing":
        yield Notice(f"switching from the subscription to paid API use, as {cause}", "warning")
    elif step.reason == "fallback":
        yield Fallback(next_agent, failure.error.kind, is_session_lost(history))
        yield Notice(f"{next_agent} takes over, as {cause}", "warning")
    elif step.reason == "prompt":
        yield Notice(f"asking again with the CLI's own system prompt, as {cause}")
    elif step.reason == "schema":
        yield Notice(f"asking again with the schema in the prompt alone, as {cause}", "warning")
    else:
        yield Notice(f"asking again, as {cause}")


def own_prompt(agent: str, refusal: Failure) -> Notice:
    cause = shorten(" ".join(refusal.message.split()))
    return Notice(
        f"{agent} goes on with its own, longer system prompt, and still cannot act. "
        f"With our short one it {cause}",
        "warning",
    )


def final_error(
    history: History, labels: Sequence[str], result: Result, *, is_exhausted: bool
) -> RunError:
    last = history[-1]
    error, message = last.failure.error, f"{labels[-1]} {last.failure.message}"
    if is_exhausted:
        error, message = BudgetError, f"{message}\nNo budget is left for another attempt."
    elif last.failure.subscription_limit_reason and result.attempts[-1].route == "subscription":
        why = (
            "It had begun work and named no session, so it cannot go on safely on the paid route."
            if last.has_paid_route
            else "No paid route can take over: that needs its credentials, and billing set to auto."
        )
        error, message = BillingError, f"{message}\n{why}"
    for label, past, following in zip(labels, history, history[1:], strict=False):
        if following.step.reason == "fallback":
            message += f"\nEarlier, {label} {shorten(past.failure.message.splitlines()[0])}"
    if last.failure.spoils_session:
        message += "\nThat conversation cannot go on, so the next turn must start a new one."
    raised = error(message, result)
    raised.session_lost = is_session_lost(history)
    return raised


def explained(problem: RunError, execution: Execution, options: Options) -> Failure:
    """A missing answer, with what there is to say about why."""
    if not isinstance(problem, NoAnswerError):
        return Failure(type(problem), str(problem))
    if denials := execution.report.denials:
        return Failure(PermissionDeniedError, f"{problem}, and {denied(denials, options)}")
    return Failure(NoAnswerError, f"{problem}{execution.output_tail}")


def denied(denials: list[Denial], options: Options) -> str:
    calls = ", ".join(dict.fromkeys(d.tool + (d.detail and f" ({d.detail})") for d in denials))
    can = get_backend(options.backend or "").capabilities
    if options.allow == "none":
        return f"was denied {calls}, as --allow none permits no tool"
    if options.on_permission and not options.is_read_only:
        who = "the person who was asked" if options.on_permission == "ask" else "on_permission"
        return f"was denied {calls} by {who}" + " or by its sandbox" * can.has_sandboxed_shell
    remedy = "--allow edit permits edits, and " if options.allow == "read-only" else ""
    if not remedy and "allowed_commands" in can.options and not can.has_sandboxed_shell:
        remedy = "--allow-command permits a command, and "
    return f"was denied {calls}; {remedy}--allow yolo permits everything"
