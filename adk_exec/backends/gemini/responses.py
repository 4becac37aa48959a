"""Why the model stopped. gemini tells that only in a recording of the provider's responses."""

from __future__ import annotations

import collections
import contextlib
import json
from pathlib import Path

from ...errors import RefusalError, TruncatedError
from ...files import open_regular
from ..arguments import Arguments
from ..turn import Failure, Turn
from . import settings

BROKEN = Failure(TruncatedError, "the model's reply was cut off where its stream broke")
_FILE = "gemini-responses.jsonl"
_STREAM = b'{"method":"generateContentStream"'


def record(arguments: Arguments, turn: Turn) -> None:
    # With a Google login, recording would turn off what gemini gets from Code Assist, an
    # administrator's controls included.
    if _can_write_here(arguments, turn) and settings.uses_a_key(turn.env, turn.run_dir):
        arguments.value(turn.scratch / _FILE, "--record-responses")


def _can_write_here(arguments: Arguments, turn: Turn) -> bool:
    """A recording that cannot be written fails the turn, and a wrapper may run it anywhere."""
    is_direct = Path(arguments.ending_with()[0]).stem in ("gemini", "node", "npx")
    has_sandbox = arguments.given("--sandbox", "-s") is not None
    return is_direct and not (
        turn.options.is_remote or has_sandbox or settings.has_sandbox(turn.env, turn.run_dir)
    )


def forget(turn: Turn) -> None:
    (turn.scratch / _FILE).unlink(missing_ok=True)


def last_failure(turn: Turn, unrecorded: Failure | None = None) -> Failure | None:
    """How the last response fell short, or `unrecorded` if there is no recording to read."""
    with contextlib.suppress(OSError, LookupError, TypeError, ValueError, AttributeError):
        with open_regular(turn.scratch / _FILE) as file:
            last = collections.deque((line for line in file if line.startswith(_STREAM)), 1).pop()
        chunks = json.loads(last)["response"]
        candidates = [each for chunk in chunks for each in chunk.get("candidates") or ()]
        match [each["finishReason"] for each in candidates if each.get("finishReason")]:
            case [] if candidates:
                return BROKEN
            case []:
                return Failure(RefusalError, "the provider gave no reply, as for a blocked prompt")
            case [*_, "MAX_TOKENS"]:
                return Failure(TruncatedError, "the model's reply was cut off at its token limit")
            case [*_, reason] if reason != "STOP":
                return Failure(RefusalError, f"the provider stopped the reply ({reason})")
        return None
    return unrecorded
