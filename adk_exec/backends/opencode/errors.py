"""The kinds of opencode's errors, by their names and then by their words."""

from __future__ import annotations

from dataclasses import replace

from ...errors import (
    AuthError,
    CapacityError,
    ContextLimitError,
    QuotaError,
    RefusalError,
    RunError,
    TruncatedError,
)
from ...protocols.json_lines import Record
from ..failures import ErrorPatterns, provider_failure
from ..turn import Failure

OVERFLOW = "ContextOverflowError"

_BY_NAME: dict[object, type[RunError]] = {
    "ProviderAuthError": AuthError,
    "ContentFilterError": RefusalError,
    "MessageOutputLengthError": TruncatedError,
    OVERFLOW: ContextLimitError,
}
# An error inside a stream has no HTTP status.
_PATTERNS: ErrorPatterns = {
    r"token refresh failed": AuthError,
    r"upgrade to Plus|usage limit|insufficient balance": QuotaError,
    r"content (management )?policy|content filter|violating our usage policy": RefusalError,
    r"server[ _]error|service unavailable|error occurred while processing": CapacityError,
    r"connection reset by server|socket connection was closed|finish_reason: network_error"
    r"|decompression failed|SSE read timed out|stream ended": TruncatedError,
}


def failure(error: Record) -> Failure:
    data = error["data"] if isinstance(error.get("data"), dict) else {}
    words = str(data.get("message") or error.get("name"))
    if kind := _BY_NAME.get(str(error.get("name"))):
        found = Failure(kind, words)
    else:
        found = provider_failure(words, data.get("statusCode"), _PATTERNS)
    # The message that did not fit stays in the session, and is too long to summarise as well.
    return replace(found, spoils_session=found.error is ContextLimitError)
