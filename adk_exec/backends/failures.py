"""Naming the kind of a provider's error. A CLI's own wording is in that CLI's backend."""

from __future__ import annotations

import re

from ..errors import AuthError, CapacityError, ContextLimitError, CrashError, QuotaError, RunError
from .turn import Failure

ErrorPatterns = dict[str, type[RunError]]
"""Regular expressions, tried in order without regard to case, and the error that each means."""

# Providers send these under a status that says something else, such as 400 or 429.
_BEFORE_STATUS: ErrorPatterns = {
    r"context[ _](length|window|size)|(prompt|input) is too long"
    r"|input token count.{0,20} exceeds|maximum prompt length": ContextLimitError,
    r"out of extra usage|credit balance|insufficient_quota": QuotaError,
    r"no capacity available|overloaded": CapacityError,
}
_BY_STATUS: dict[int | None, type[RunError]] = {
    401: AuthError,
    402: QuotaError,
    403: AuthError,
    413: ContextLimitError,
    429: QuotaError,
    **dict.fromkeys((500, 502, 503, 504, 529), CapacityError),
}
_AFTER_STATUS: ErrorPatterns = {
    r"api[ _-]?key|unauthori[sz]ed|authenticat|not (logged|signed) in|credential": AuthError,
    r"quota|(usage|rate)[ _-]limit|too many requests": QuotaError,
    r"at capacity": CapacityError,
}
_BLAMES_SCHEMA = r"schema|response_format|text\.format|output_config\.format|structured output"


def provider_failure(
    message: object, status: object = None, patterns: ErrorPatterns | None = None
) -> Failure:
    """Classify a CLI's terminal error by its words and its HTTP status.

    `patterns` are the CLI's own wordings, and come first. It takes a record's values as they
    are, since raising here would lose the failure.
    """
    message, status = str(message), status if isinstance(status, int) else None
    error = (
        matching_error(patterns or {}, message)
        or matching_error(_BEFORE_STATUS, message)
        or _BY_STATUS.get(status)
        or matching_error(_AFTER_STATUS, message)
        or CrashError
    )
    blames_schema = error is CrashError and bool(re.search(_BLAMES_SCHEMA, message, re.I))
    return Failure(error, message, blames_schema=blames_schema)


def matching_error(patterns: ErrorPatterns, message: str) -> type[RunError] | None:
    return next((e for words, e in patterns.items() if re.search(words, message, re.I)), None)
