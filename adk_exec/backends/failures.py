"""Naming the kind of a provider's error."""

from __future__ import annotations

import re

from ..errors import AuthError, CapacityError, CrashError, QuotaError, RunError
from .turn import Failure

_BY_STATUS: dict[int | None, type[RunError]] = {
    401: AuthError,
    402: QuotaError,
    403: AuthError,
    429: QuotaError,
    503: CapacityError,
    529: CapacityError,
}
_BY_WORDS: dict[str, type[RunError]] = {
    r"api[ _-]?key|unauthori[sz]ed|authenticat|not (logged|signed) in|credential": AuthError,
    r"quota|(usage|rate)[ _-]limit|too many requests|credit balance": QuotaError,
    r"overloaded|at capacity": CapacityError,
}


def provider_failure(message: object, status: object = None) -> Failure:
    """Classify a CLI's terminal error by its HTTP status, or else by its words.

    It takes a record's values as they are, since raising here would lose the failure.
    """
    message, status = str(message), status if isinstance(status, int) else None
    worded = (error for words, error in _BY_WORDS.items() if re.search(words, message, re.I))
    return Failure(_BY_STATUS.get(status) or next(worded, CrashError), message)
