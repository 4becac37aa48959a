"""What gemini's own error texts mean."""

from __future__ import annotations

import re
from dataclasses import replace

from ...errors import (
    AuthError,
    CapacityError,
    ContextLimitError,
    QuotaError,
    RefusalError,
    TruncatedError,
)
from ..failures import ErrorPatterns, provider_failure
from ..turn import Failure

PATTERNS: ErrorPatterns = {
    r"^Agent execution (blocked|stopped)": RefusalError,  # First, as a hook's own words follow.
    r"response (was blocked|stopped) (due to|for)|loop (was )?detected": RefusalError,
    r"max(imum)? session turns|Exiting due to (a confirmation|command result)": RefusalError,
    r"response (was )?truncated|without a finish reason|Incomplete JSON segment": TruncatedError,
    r"\[API Error: terminated|^terminated$|premature close": TruncatedError,
    r"exceed the context window|request payload size exceeds": ContextLimitError,
    r"exhausted your (capacity|daily quota)|spend(ing)? cap|credits.balance": QuotaError,
    r"capacity exceeded|MODEL_CAPACITY_EX|experiencing high demand": CapacityError,
    r"invalid_grant|invalid_rapt|could not load the default credentials": AuthError,
    r"manual authorization is required|requires setting the GOOGLE_CLOUD_PROJECT": AuthError,
}
_STATUS = re.compile(r'(?:\\?"code\\?": ?|Status: )(\d{3})\b')


def failure(message: object, status: int | None = None) -> Failure:
    """Without a status, the one that the message quotes counts."""
    if status is None and (quoted := _STATUS.search(str(message))):
        status = int(quoted[1])
    # It has no native schema: a schema that is refused is a tool's.
    return replace(provider_failure(message, status, PATTERNS), blames_schema=False)
