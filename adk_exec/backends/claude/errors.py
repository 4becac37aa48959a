"""What claude's errors mean."""

from __future__ import annotations

import re

from ...errors import AuthError, CrashError, QuotaError
from ..failures import by_kind, error_of_code, provider_failure, spoiling_if_too_long
from ..turn import Failure

_SPENT = r"out of (extra usage|usage credits)"
_PATTERNS = by_kind(
    truncated=r"output token maximum|mid-response|stream_truncated",
    refusal=r"safeguards flagged|violate our usage policy|content filtering policy",
    context_limit=r"autocompact is thrashing|request too large|conversation too long",
    capacity=r"experiencing high load|usually temporary",
    quota=rf"{_SPENT}|hit your .{{0,30}}limit|specified API usage limits",
    auth=r"run /login|organization has been disabled|account is on hold",
)
# Its own names for an error, as `api_error`, `terminal_reason`, `stop_reason` or `error`.
CODES = by_kind(
    truncated="max_output_tokens|max_tokens|model_context_window_exceeded|aborted_streaming",
    refusal="refusal|hook_stopped|tool_deferred|conversation_ended|background_requested",
    context_limit="prompt_too_long|blocking_limit|rapid_refill_breaker",
    auth="authentication_failed|oauth_org_not_allowed|cloud_credential_error",
    quota="usage_limit_reached|billing_error|rate_limit",
)


def failure(words: str, status: object = None, *codes: object) -> Failure:
    """Words and status come first, as a code can stand for errors of several kinds."""
    named = provider_failure(words, status, _PATTERNS)
    if named.error is CrashError and (error := error_of_code(CODES, *codes)):
        named = Failure(error, words, blames_prompt=named.blames_prompt and error is AuthError)
    if "usage_limit_reached" in codes or re.search(_SPENT, words):
        return Failure(QuotaError, words, "subscription-limit")
    return spoiling_if_too_long(named)
