"""How pi's last message says that its turn failed."""

from __future__ import annotations

import re
from dataclasses import replace

from ...errors import (
    AuthError,
    CapacityError,
    ContextLimitError,
    CrashError,
    QuotaError,
    RefusalError,
    TruncatedError,
)
from ...protocols.json_lines import Record
from ..failures import ErrorPatterns, provider_failure
from ..turn import Failure

NO_KEY = r"No API key|No models available"

_STATUS = re.compile(r"(?:[\w -]+ error \()?(\d{3})\b")
_PATTERNS: ErrorPatterns = {
    rf"{NO_KEY}|OAuth (refresh|auth derivation)|Authentication failed for": AuthError,
    # Before the context's limit, since a throttled request may also have "too many tokens".
    r"^Throttling error|rate limit|too many requests|Usage_?Limit|usage[ _]limit|available balance"
    r"|out of budget|allowance reached|reached (your monthly|today's)": QuotaError,
    r"prompt (is )?too long|prompt exceeds max length|request_too_large|decoded body exceeds"
    r"|reduce the length of the messages|maximum allowed input length|exceeds the limit of \d"
    r"|exceeded model token limit|range of input length|too many tokens|token limit exceeded"
    r"|context_window_exceeded": ContextLimitError,
    r"content_filter|refused to complete|stopped with: (sensitive|safety|recitation|blocklist"
    r"|prohibited_content|spii|image_safety|guardrail)|content (management )?policy"
    r"|violating our usage policy": RefusalError,
    r"^Service unavailable|^Internal server error|server_error|server_busy|currently busy"
    r"|high demand": CapacityError,
    r"stream (ended|was interrupted|disconnected)|ended without|^terminated|other side closed"
    r"|finish_reason: (network_)?error|websocket closed|socket hang up|cut short after"
    r"|before (completing the response|it was complete)|stream_read_error": TruncatedError,
}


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
            return Failure(
                TruncatedError, "the model's reply was cut off at its token limit (length)"
            )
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
    status = _STATUS.match(words)
    found = provider_failure(words, int(status[1]) if status else None, _PATTERNS)
    # The message that did not fit stays in the session, since compaction keeps recent ones.
    return replace(found, spoils_session=found.error is ContextLimitError)
