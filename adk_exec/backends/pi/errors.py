"""How pi's last message says that its turn failed."""

from __future__ import annotations

import re

from ...errors import CrashError, RefusalError, TruncatedError
from ...protocols.json_lines import Record
from ..failures import AT_TOKEN_LIMIT, by_kind, provider_failure, spoiling_if_too_long
from ..turn import Failure

NO_KEY = r"No API key|No models available"

_STATUS = re.compile(r"(?:[\w -]+ error \()?(\d{3})\b")
_PATTERNS = by_kind(
    auth=rf"{NO_KEY}|OAuth (refresh|auth derivation)|Authentication failed for",
    # Before the context's limit, since a throttled request may also have "too many tokens".
    quota=r"^Throttling error|rate limit|too many requests|Usage_?Limit|usage[ _]limit"
    r"|available balance|out of budget|allowance reached|reached (your monthly|today's)",
    context_limit=r"prompt (is )?too long|prompt exceeds max length|request_too_large"
    r"|decoded body exceeds|reduce the length of the messages|maximum allowed input length"
    r"|exceeds the limit of \d|exceeded model token limit|range of input length|too many tokens"
    r"|token limit exceeded|context_window_exceeded",
    refusal=r"content_filter|refused to complete|stopped with: (sensitive|safety|recitation"
    r"|blocklist|prohibited_content|spii|image_safety|guardrail)|content (management )?policy"
    r"|violating our usage policy",
    capacity=r"^Service unavailable|^Internal server error|server_error|server_busy"
    r"|currently busy|high demand",
    truncated=r"stream (ended|was interrupted|disconnected)|ended without|^terminated"
    r"|other side closed|finish_reason: (network_)?error|websocket closed|socket hang up"
    r"|cut short after|before (completing the response|it was complete)|stream_read_error",
)


def failure(message: Record, *, expects_usage: bool = False) -> Failure | None:
    """None for a message that the model finished."""
    words = str(message.get("errorMessage") or "")
    match message.get("stopReason", "stop") if message else None:
        case "stop" if expects_usage and _lacks_its_end(message):
            return Failure(TruncatedError, "the model's reply broke off before its end")
        case "stop":
            return None
        case "error" if message.get("rawStopReason") == "refusal":  # Its words may be any.
            return Failure(RefusalError, words or "the model refused")
        case "error":
            return from_words(words or "it reported an error")
        case "length":
            return Failure(TruncatedError, f"{AT_TOKEN_LIMIT} (length)")
        case reason:
            cause = words or reason or "no final message"
            return Failure(CrashError, f"it stopped before its turn was complete: {cause}")


def _lacks_its_end(message: Record) -> bool:
    """The older pi takes a broken chat stream for a whole one. Usage comes last in those."""
    match message:
        case {"api": "openai-completions", "usage": {"totalTokens": 0}}:
            return "rawStopReason" not in message
    return False


def from_words(words: str) -> Failure:
    return spoiling_if_too_long(provider_failure(words, _STATUS.match(words), _PATTERNS))
