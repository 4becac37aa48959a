"""What claude's errors mean."""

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
    RunError,
    TruncatedError,
)
from ..failures import ErrorPatterns, provider_failure
from ..turn import Failure

_SPENT = r"out of (extra usage|usage credits)"
_PATTERNS: ErrorPatterns = {
    r"output token maximum|mid-response|stream_truncated": TruncatedError,
    r"safeguards flagged|violate our usage policy|content filtering policy": RefusalError,
    r"autocompact is thrashing|request too large|conversation too long": ContextLimitError,
    r"experiencing high load|usually temporary": CapacityError,
    rf"{_SPENT}|hit your .{{0,30}}limit|specified API usage limits": QuotaError,
    r"run /login|organization has been disabled|account is on hold": AuthError,
}
# Its own names for an error, as `api_error`, `terminal_reason`, `stop_reason` or `error`.
_CODES: dict[str, type[RunError]] = {
    **dict.fromkeys(("max_output_tokens", "max_tokens"), TruncatedError),
    **dict.fromkeys(("model_context_window_exceeded", "aborted_streaming"), TruncatedError),
    **dict.fromkeys(("refusal", "hook_stopped", "tool_deferred"), RefusalError),
    **dict.fromkeys(("conversation_ended", "background_requested"), RefusalError),
    **dict.fromkeys(("prompt_too_long", "blocking_limit"), ContextLimitError),
    "rapid_refill_breaker": ContextLimitError,
    **dict.fromkeys(("authentication_failed", "oauth_org_not_allowed"), AuthError),
    "cloud_credential_error": AuthError,
    **dict.fromkeys(("usage_limit_reached", "billing_error", "rate_limit"), QuotaError),
}


def failure(words: str, status: object = None, *codes: object) -> Failure:
    """Words and status come first, as a code can stand for errors of several kinds."""
    named = provider_failure(words, status, _PATTERNS)
    if named.error is CrashError and (error := error_of(*codes)):
        named = Failure(error, words)
    if "usage_limit_reached" in codes or re.search(_SPENT, words):
        return Failure(QuotaError, words, "subscription-limit")
    # It keeps a message that was too long, and cannot compact it.
    return replace(named, spoils_session=named.error is ContextLimitError)


def error_of(*codes: object) -> type[RunError] | None:
    return next((_CODES[code] for code in map(str, codes) if code in _CODES), None)
