"""Naming the kind of a provider's error. A CLI's own wording is in that CLI's backend."""

from __future__ import annotations

import re
from dataclasses import replace

from ..errors import (
    AuthError,
    CapacityError,
    ContextLimitError,
    CrashError,
    QuotaError,
    RefusalError,
    RunError,
    TruncatedError,
)
from .turn import Failure

ErrorPatterns = dict[str, type[RunError]]
"""Regular expressions, tried in order without regard to case, and the error that each means."""

AT_TOKEN_LIMIT = "the model's reply was cut off at its token limit"
BY_FINISH_REASON = {
    "length": Failure(TruncatedError, AT_TOKEN_LIMIT),
    "content_filter": Failure(RefusalError, "the provider's content filter stopped the reply"),
}
"""The values of `finish_reason` in OpenAI's chat API that mean a reply is not whole."""
_ERRORS = (AuthError, CapacityError, ContextLimitError, QuotaError, RefusalError, TruncatedError)
_KINDS = {error.kind: error for error in _ERRORS}


def by_kind(**patterns: str) -> ErrorPatterns:
    """Each keyword is the `kind` of an error."""
    return {pattern: _KINDS[kind] for kind, pattern in patterns.items()}


# Providers send these under a status that says something else, such as 400 or 429.
_BEFORE_STATUS = by_kind(
    context_limit=r"context[ _](length|window|size)|(prompt|input) is too long"
    r"|input token count.{0,20} exceeds|maximum prompt length",
    quota=r"out of extra usage|credit balance|insufficient_quota",
    capacity=r"no capacity available|overloaded",
)
_BY_STATUS: dict[int | None, type[RunError]] = {
    401: AuthError,
    402: QuotaError,
    403: AuthError,
    413: ContextLimitError,
    429: QuotaError,
    **dict.fromkeys((500, 502, 503, 504, 529), CapacityError),
}
_AFTER_STATUS = by_kind(
    auth=r"api[ _-]?key|unauthori[sz]ed|authenticat|not (logged|signed) in|credential",
    quota=r"quota|(usage|rate)[ _-]limit|too many requests",
    capacity=r"at capacity",
)
_BLAMES_SCHEMA = r"schema|response_format|text\.format|output_config\.format|structured output"


def provider_failure(
    message: object, status: object = None, patterns: ErrorPatterns | None = None
) -> Failure:
    """Classify a CLI's terminal error by its words and its HTTP status.

    `patterns` are the CLI's own wordings, and come first. It takes a record's values as they
    are, since raising here would lose the failure. A match stands for the status in its group.
    """
    status = int(status[1]) if isinstance(status, re.Match) else status
    message, status = str(message), status if isinstance(status, int) else None
    error = (
        matching_error(patterns or {}, message)
        or matching_error(_BEFORE_STATUS, message)
        or _BY_STATUS.get(status)
        or matching_error(_AFTER_STATUS, message)
        or CrashError
    )
    blames_schema = error is CrashError and bool(re.search(_BLAMES_SCHEMA, message, re.I))
    blames_prompt = status in (400, 422) and error in (CrashError, AuthError)
    return Failure(error, message, blames_schema=blames_schema, blames_prompt=blames_prompt)


def matching_error(patterns: ErrorPatterns, message: str) -> type[RunError] | None:
    return next((e for words, e in patterns.items() if re.search(words, message, re.I)), None)


def error_of_code(patterns: ErrorPatterns, *codes: object) -> type[RunError] | None:
    """The error for the first of a CLI's own codes that a pattern matches whole."""
    return next((patterns[p] for c in codes for p in patterns if re.fullmatch(p, str(c))), None)


def spoiling_if_too_long(failure: Failure) -> Failure:
    """For a CLI that keeps a message that did not fit, and cannot compact it away."""
    return replace(failure, spoils_session=failure.error is ContextLimitError)
