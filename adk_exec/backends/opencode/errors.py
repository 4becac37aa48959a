"""The kinds of opencode's errors, by their names and then by their words."""

from __future__ import annotations

from ...protocols.json_lines import Record, dict_at
from ..failures import by_kind, error_of_code, provider_failure, spoiling_if_too_long
from ..turn import Failure

OVERFLOW = "ContextOverflowError"

_BY_NAME = by_kind(
    auth="ProviderAuthError",
    refusal="ContentFilterError",
    truncated="MessageOutputLengthError",
    context_limit=OVERFLOW,
)
# An error inside a stream has no HTTP status.
_PATTERNS = by_kind(
    auth=r"token refresh failed",
    quota=r"upgrade to Plus|usage limit|insufficient balance",
    refusal=r"content (management )?policy|content filter|violating our usage policy",
    capacity=r"server[ _]error|service unavailable|error occurred while processing",
    truncated=r"connection reset by server|socket connection was closed"
    r"|finish_reason: network_error|decompression failed|SSE read timed out|stream ended",
)


def failure(error: Record) -> Failure:
    data = dict_at(error, "data")
    words = str(data.get("message") or error.get("name"))
    if kind := error_of_code(_BY_NAME, error.get("name")):
        return spoiling_if_too_long(Failure(kind, words))
    return spoiling_if_too_long(provider_failure(words, data.get("statusCode"), _PATTERNS))
