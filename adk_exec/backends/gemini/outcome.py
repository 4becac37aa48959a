"""Checking a turn that gemini calls a success, as it does many that the model never finished."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from ...errors import ContextLimitError, RefusalError
from ..turn import Failure, Report, Turn
from .recording import BROKEN, Recording
from .transcript import Transcript

TOO_LONG = Failure(ContextLimitError, "gemini did not send a request too long for the model")
STOPPED = Failure(RefusalError, "a hook stopped the turn; gemini does not pass on its reason")
_ZERO_WIDTH = re.compile("[\u200b-\u200f\ufeff]")
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def failure(
    recording: Recording,
    transcript: Transcript,
    message: str | None,
    unsent: Failure | None,
    *,
    seems_broken: bool = False,
) -> Failure | None:
    """`unsent` is what it means, in the caller's mode, that the last request was never made."""
    if unsent and transcript.last in ("nothing", "calls"):
        return unsent
    # After a tool call it accepts a stream that just ends.
    seems_broken |= transcript.last == "uncounted reply"
    responses = recording.last(lambda text: _ends_with(message or "", text), transcript.last_tokens)
    unrecorded = BROKEN if seems_broken and not responses else None
    told = next(filter(None, (response.failure for response in responses)), unrecorded)
    return told or (STOPPED if transcript.last in ("request", "rollback") else None)


def _ends_with(message: str, text: str) -> bool:
    message, text = _as_recorded(message), _as_recorded(text)
    return message.endswith(text) if text else not message


def last_message(pieces: Sequence[str], recorded: str) -> str | None:
    """The streamed text without the replies that gemini withdrew, which it does not mark.

    The transcript has the right reply, but with parts left out, so it only shows where that starts.
    """
    streamed, recorded = "".join(pieces), _as_recorded(recorded)
    whole = _as_recorded(streamed)
    if whole != recorded and whole.endswith(recorded):
        for length in itertools.accumulate(map(len, reversed(pieces)), initial=0):
            ending = streamed[len(streamed) - length :] if length >= len(recorded) else ""
            if _as_recorded(ending) == recorded:
                return ending or None
    return streamed or None


def _as_recorded(text: str) -> str:
    first, *others = _ZERO_WIDTH.sub("", _COLOUR.sub("", text)).split("<!--")
    kept, comment = [first], []
    for other in others:  # Not a pattern, which is quadratic where comments are never closed.
        comment.append(f"<!--{other}")
        if "-->" in other:
            kept.append(other.partition("-->")[2])
            comment.clear()
    return "".join(kept + comment).strip()


def settle_session(turn: Turn, report: Report, transcript: Transcript, *, has_spoken: bool) -> None:
    """gemini drops a prompt that failed at once, but keeps a tool's result that did."""
    if not report.failure:
        return
    if not (turn.session_id or report.called_a_tool or transcript.steps):
        report.session_id = None  # It cannot resume an empty session.
        # A session is saved at its first words, and must then be forgotten.
        report.failure = replace(report.failure, spoils_session=has_spoken)
    elif report.failure.error is ContextLimitError and transcript.last == "request":
        report.failure = replace(report.failure, spoils_session=True)
