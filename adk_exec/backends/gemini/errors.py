"""What gemini's own error texts mean."""

from __future__ import annotations

import re
from dataclasses import replace

from ..failures import by_kind, provider_failure
from ..turn import Failure

PATTERNS = by_kind(
    refusal=r"^Agent execution (blocked|stopped)"  # First, as a hook's own words follow.
    r"|response (was blocked|stopped) (due to|for)|loop (was )?detected"
    r"|max(imum)? session turns|Exiting due to (a confirmation|command result)",
    truncated=r"response (was )?truncated|without a finish reason|Incomplete JSON segment"
    r"|\[API Error: terminated|^terminated$|premature close",
    context_limit=r"exceed the context window|request payload size exceeds",
    quota=r"exhausted your (capacity|daily quota)|spend(ing)? cap|credits.balance",
    capacity=r"capacity exceeded|MODEL_CAPACITY_EX|experiencing high demand",
    auth=r"invalid_grant|invalid_rapt|could not load the default credentials"
    r"|manual authorization is required|requires setting the GOOGLE_CLOUD_PROJECT",
)
_STATUS = re.compile(r'(?:\\?"code\\?": ?|Status: )(\d{3})\b')


def failure(message: object, status: int | None = None) -> Failure:
    """Without a status, the one that the message quotes counts."""
    found = provider_failure(message, status or _STATUS.search(str(message)), PATTERNS)
    # It has no native schema: a schema that is refused is a tool's.
    return replace(found, blames_schema=False)
