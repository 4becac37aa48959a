"""gemini tells why the model stopped only in a recording of the provider's responses."""

from __future__ import annotations

import collections
import contextlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path

from ...errors import RefusalError, TruncatedError
from ...files import GrowingFile
from ...protocols.json_lines import Record, dict_at, dicts_in
from ..arguments import Arguments
from ..failures import AT_TOKEN_LIMIT
from ..turn import Failure, Turn
from . import settings

BROKEN = Failure(TruncatedError, "the model's reply was cut off where its stream broke")
_NAME = "gemini-responses.jsonl"
_STREAM = b'{"method":"generateContentStream"'


def request(arguments: Arguments, turn: Turn) -> None:
    # With a Google login, recording would turn off what gemini gets from Code Assist, an
    # administrator's controls included.
    if _can_write_here(arguments, turn) and (
        turn.endpoint or settings.uses_a_key(turn.env, turn.run_dir)
    ):
        arguments.value(turn.scratch / _NAME, "--record-responses")


def _can_write_here(arguments: Arguments, turn: Turn) -> bool:
    """A recording that cannot be written fails the turn, and a wrapper may run it anywhere."""
    is_direct = Path(arguments.ending_with()[0]).stem in ("gemini", "node", "npx")
    if not is_direct or turn.options.is_remote or arguments.given("--sandbox", "-s") is not None:
        return False
    return not settings.has_sandbox(turn.env, turn.run_dir)


class Response:
    def __init__(self, chunks: list[Record]) -> None:
        self._candidates = [each for chunk in chunks for each in dicts_in(chunk.get("candidates"))]
        parts = [p for c in self._candidates for p in dicts_in(dict_at(c, "content").get("parts"))]
        self.text = "".join(str(part.get("text", "")) for part in parts if not part.get("thought"))
        self.has_call = any("functionCall" in part for part in parts)
        counts = (dict_at(chunk, "usageMetadata").get("totalTokenCount") for chunk in chunks[::-1])
        self.tokens = next(filter(None, counts), 0)

    @property
    def failure(self) -> Failure | None:
        match [each["finishReason"] for each in self._candidates if each.get("finishReason")]:
            case [] if self._candidates:
                return BROKEN
            case []:
                return Failure(RefusalError, "the provider gave no reply, as for a blocked prompt")
            case [*_, "MAX_TOKENS"]:
                return Failure(TruncatedError, AT_TOKEN_LIMIT)
            case [*_, reason] if reason != "STOP":
                return Failure(RefusalError, f"the provider stopped the reply ({reason})")
        return None


class Recording:
    """The responses from now on."""

    def __init__(self, turn: Turn) -> None:
        path, size, self._is_shared = turn.scratch / _NAME, 0, turn.is_shared
        with contextlib.suppress(FileNotFoundError):
            if turn.is_shared:
                size = path.stat().st_size
            else:
                path.unlink()
        self._file = GrowingFile(path, size)

    def last(self, is_our_text: Callable[[str], bool], tokens: int) -> list[Response]:
        """The turn's last response and, on a shared process, any that cannot be told from it.

        A response does not name its session, so there we go by its text and its count of tokens.
        """
        lines = (line for line in self._file.new_lines() if line.startswith(_STREAM))
        if not self._is_shared:
            return _parsed(collections.deque(lines, 1))
        final = [response for response in _parsed(lines) if not response.has_call]
        same_text = [response for response in final if is_our_text(response.text)]
        return [each for each in same_text or final if each.tokens == tokens] or same_text


def _parsed(lines: Iterable[bytes]) -> list[Response]:
    responses = []
    for line in lines:
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
            responses.append(Response(json.loads(line)["response"]))
    return responses
