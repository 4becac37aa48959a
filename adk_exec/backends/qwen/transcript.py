"""qwen's log of its requests, which alone tells why the model stopped and what it withdrew."""

from __future__ import annotations

import contextlib
import itertools

from ...errors import TruncatedError
from ...frozen import frozen
from ...protocols.json_lines import Record, dict_at, dicts_in, text_of
from ...usage import Charge, Tokens
from ..arguments import Arguments
from ..config_files import read_object
from ..failures import BY_FINISH_REASON
from ..turn import Failure, Turn

_BROKEN = Failure(TruncatedError, "the model's reply was cut off where its stream broke")


@frozen
class Reply:
    position: int
    """How many messages its request had. A retry has as many, and a continuation more."""
    text: str
    ending: object
    has_call: bool
    has_failed: bool


class ResponseLog:
    """Each request has a file that holds the whole conversation, so it is removed once read."""

    def __init__(self, turn: Turn) -> None:
        self._turn, self._folder = turn, turn.scratch / "qwen-requests"
        self._session = ""
        self.replies: list[Reply] = []
        """The main agent's, in this turn."""
        self.charges: list[Charge] = []

    def request(self, arguments: Arguments) -> None:
        if not self._turn.options.is_remote:  # The scratch folder is not shared for writing.
            arguments.switch("--openai-logging")
            arguments.value(self._folder, "--openai-logging-dir")

    def begin(self, session_id: str) -> None:
        self.read_new_files()
        self._session, self.replies, self.charges = session_id, [], []

    def read_new_files(self) -> None:
        for path in sorted(self._folder.glob("*.json")):  # A name begins with the time.
            if entry := read_object(path):  # Or else it is still being written.
                path.unlink(missing_ok=True)
                with contextlib.suppress(LookupError, TypeError, ValueError):
                    self._note(entry)

    def _note(self, entry: Record) -> None:
        response = dict_at(entry, "response")
        if (tokens := _tokens(dict_at(response, "usage"))).total:
            model = response.get("model") or dict_at(entry, "request").get("model")
            self.charges.append(Charge(tokens, model))
        session, _, number = str(dict_at(entry, "context").get("promptId")).partition("#" * 8)
        if session == self._session and number.isdigit():
            choice = next(iter(dicts_in(response.get("choices"))), {})
            message = dict_at(choice, "message")
            reply = Reply(
                len(entry["request"]["messages"]),
                text_of(message.get("content")),
                choice.get("finish_reason"),
                has_call=bool(message.get("tool_calls")),
                has_failed=bool(entry.get("error")),
            )
            self.replies.append(reply)

    def answer(self) -> str | Failure:
        """The last reply, after those that it continues."""
        retries = itertools.groupby(self.replies, lambda reply: reply.position)
        *earlier, last = ([*tries][-1] for _, tries in retries)
        if failure := _BROKEN if last.has_failed else BY_FINISH_REASON.get(str(last.ending)):
            return failure
        text, position = last.text, last.position
        for reply in reversed(earlier):
            if reply.position > position or reply.has_call:
                break
            if reply.has_failed:  # It asked for the rest of a reply that the log does not have.
                return _BROKEN
            if reply.ending != "length":
                break
            text, position = reply.text + text, reply.position
        return text


def _tokens(usage: Record) -> Tokens:
    cached = int(dict_at(usage, "prompt_tokens_details").get("cached_tokens") or 0)
    thought = int(dict_at(usage, "completion_tokens_details").get("reasoning_tokens") or 0)
    given, said = (int(usage.get(f"{name}_tokens") or 0) for name in ("prompt", "completion"))
    return Tokens(max(0, given - cached), cached, 0, said, thought)
