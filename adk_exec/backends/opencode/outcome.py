"""How a turn went, from its model requests, as opencode's stream or its database tells them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import ContextLimitError, RefusalError, TruncatedError
from ...protocols.json_lines import Record
from ...usage import Charge, Tokens
from ..turn import Failure, Report
from . import errors

_BROKEN = "unknown"  # The stream gave no reason for its end, and opencode asks again.
_MOST_REPEATS = 3
_OPENING_CHARACTERS = 20

_BROKEN_STREAM = Failure(TruncatedError, "the model's reply broke off before its end")


@dataclass
class Step:
    """One request to the model."""

    text: str = ""
    finish: str | None = None
    error: Record | None = None
    calls_tools: bool = False
    is_summary: bool = False
    """It compacts the conversation."""
    replaces_prompt: bool = False
    """After this summary the model is told to go on, and is not given the prompt again."""

    @property
    def is_work(self) -> bool:
        is_refused = self.error or self.finish == "content-filter"
        return (self.calls_tools or self.finish == "tool-calls") and not is_refused


def judge(steps: Sequence[Step]) -> str | Failure | None:
    """The answer or the failure, or None while the turn needs another request."""
    if _prompt_was_lost(steps):
        return Failure(ContextLimitError, "the prompt does not fit the model's context")
    found: str | Failure | None = None
    broken = ""
    for step in _since_work(steps):
        if step.is_summary:
            # It compacts after a last reply too, and then prompts the model to say something more.
            if found and not (isinstance(found, Failure) and found.error is ContextLimitError):
                return found
            found = errors.failure(step.error) if step.error else None
        elif step.error:
            found = errors.failure(step.error)
        elif step.finish == "stop":
            # The model was shown the broken reply, so it may have written only the rest.
            found = step.text if step.text.lstrip().startswith(broken) else _BROKEN_STREAM
        elif step.finish == _BROKEN:
            found, broken = None, broken or step.text.strip()[:_OPENING_CHARACTERS]
        else:
            found = _cut_off(step.finish) if step.finish else None
    return found


def settle(report: Report, found: str | Failure) -> None:
    if isinstance(found, Failure):
        report.fail(found)
    else:
        report.answer(found or None)


def stop_if_futile(report: Report, steps: Sequence[Step]) -> None:
    """It sets no limit to how often it compacts, or asks again after a broken stream."""
    recent = _since_work(steps)
    is_compacting = sum(step.is_summary for step in recent) > _MOST_REPEATS
    if sum(step.finish == _BROKEN for step in recent) > _MOST_REPEATS:
        cause = _BROKEN_STREAM
    elif is_compacting or _prompt_was_lost(steps):
        words = "the conversation does not fit the model's context, even after compacting"
        cause = Failure(ContextLimitError, words, spoils_session=True)
    else:
        return
    settle(report, judge(steps) or cause)
    report.ends_process = True


def _prompt_was_lost(steps: Sequence[Step]) -> bool:
    """It was refused as too long. The model gets a summary, and is told to apologise."""
    refused = list(itertools.takewhile(lambda step: step.is_summary or not step.finish, steps))
    return any(step.replaces_prompt for step in refused) and not refused[0].is_summary


def _since_work(steps: Sequence[Step]) -> list[Step]:
    return list(itertools.takewhile(lambda step: not step.is_work, reversed(steps)))[::-1]


def _cut_off(reason: str) -> Failure:
    if reason == "content-filter":
        return Failure(RefusalError, "the provider's content filter blocked the reply")
    cause = "at its token limit" if reason == "length" else "early"
    return Failure(TruncatedError, f"the model's reply was cut off {cause} ({reason})")


def charge(step: Record, provider: str | None, model: str | None) -> Charge:
    counts = step["tokens"]
    cache, thought = counts.get("cache", {}), int(counts.get("reasoning", 0))
    read, written = int(cache.get("read", 0)), int(cache.get("write", 0))
    tokens = Tokens(int(counts["input"]), read, written, counts["output"] + thought, thought)
    cost = step.get("cost") or None  # 0 where it knows no price.
    return Charge(tokens, model or None, provider or None, cost)
