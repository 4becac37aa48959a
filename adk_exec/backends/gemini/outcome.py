"""Checking a turn that gemini calls a success, as it does many that the model never finished."""

from __future__ import annotations

import collections
import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import ContextLimitError, RefusalError, TruncatedError
from ...files import open_regular
from ..arguments import Arguments
from ..failures import AT_TOKEN_LIMIT
from ..turn import Failure, Report, Turn
from . import settings
from .transcript import Transcript

TOO_LONG = Failure(ContextLimitError, "gemini did not send a request too long for the model")
STOPPED = Failure(RefusalError, "a hook stopped the turn; gemini does not pass on its reason")
_ZERO_WIDTH = re.compile("[\u200b-\u200f\ufeff]")
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_BROKEN = Failure(TruncatedError, "the model's reply was cut off where its stream broke")
_RESPONSES = "gemini-responses.jsonl"
_STREAM = b'{"method":"generateContentStream"'


def failure(
    turn: Turn, transcript: Transcript, unsent: Failure | None, *, seems_broken: bool = False
) -> Failure | None:
    """`unsent` is what it means, in the caller's mode, that the last request was never made."""
    if unsent and transcript.last in ("nothing", "calls"):
        return unsent
    # After a tool call it accepts a stream that just ends.
    seems_broken |= transcript.last == "uncounted reply"
    told = _last_response_failure(turn, _BROKEN if seems_broken else None)
    return told or (STOPPED if transcript.last in ("request", "rollback") else None)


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


def record_responses(arguments: Arguments, turn: Turn) -> None:
    """gemini tells why the model stopped only in a recording of the provider's responses."""
    # With a Google login, recording would turn off what gemini gets from Code Assist, an
    # administrator's controls included.
    if _can_write_here(arguments, turn) and (
        turn.endpoint or settings.uses_a_key(turn.env, turn.run_dir)
    ):
        arguments.value(turn.scratch / _RESPONSES, "--record-responses")


def _can_write_here(arguments: Arguments, turn: Turn) -> bool:
    """A recording that cannot be written fails the turn, and a wrapper may run it anywhere."""
    is_direct = Path(arguments.ending_with()[0]).stem in ("gemini", "node", "npx")
    if not is_direct or turn.options.is_remote or arguments.given("--sandbox", "-s") is not None:
        return False
    return not settings.has_sandbox(turn.env, turn.run_dir)


def forget_responses(turn: Turn) -> None:
    (turn.scratch / _RESPONSES).unlink(missing_ok=True)


def _last_response_failure(turn: Turn, unrecorded: Failure | None) -> Failure | None:
    """How the last response fell short, or `unrecorded` if there is no recording to read."""
    with contextlib.suppress(OSError, LookupError, TypeError, ValueError, AttributeError):
        with open_regular(turn.scratch / _RESPONSES) as file:
            last = collections.deque((line for line in file if line.startswith(_STREAM)), 1).pop()
        chunks = json.loads(last)["response"]
        candidates = [each for chunk in chunks for each in chunk.get("candidates") or ()]
        match [each["finishReason"] for each in candidates if each.get("finishReason")]:
            case [] if candidates:
                return _BROKEN
            case []:
                return Failure(RefusalError, "the provider gave no reply, as for a blocked prompt")
            case [*_, "MAX_TOKENS"]:
                return Failure(TruncatedError, AT_TOKEN_LIMIT)
            case [*_, reason] if reason != "STOP":
                return Failure(RefusalError, f"the provider stopped the reply ({reason})")
        return None
    return unrecorded
