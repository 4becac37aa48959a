"""A schema's regular expressions, on an engine that has Unicode classes and a time limit."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import TYPE_CHECKING

from ..errors import shorten
from ..limits import MB, PATTERN_SECONDS, PATTERN_SIZE
from .strict_json import DocumentError, OverLimit
from .time_limit import checkpoint

if TYPE_CHECKING:
    import regex

_BRIEF_SECONDS = 0.01
_TOKEN = re.compile(r"\\[pPNx]\{.*?\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d+)(?:,\d*)?\}|.", re.S)


class BadPattern(DocumentError):
    pass


@functools.lru_cache(maxsize=512)
def compiled(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    import regex  # Most schemas have no pattern, and need not pay for the import.

    if _expanded_size(pattern) > PATTERN_SIZE:
        raise BadPattern(f"it repeats more than {PATTERN_SIZE:,} times; use minLength")
    try:
        # The two modules give this flag different values.
        return regex.compile(pattern, flags & ~re.ASCII | (regex.ASCII if flags & re.ASCII else 0))
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise BadPattern(str(error)) from None


def matches(pattern: str, text: str, flags: int = 0) -> bool:
    checkpoint()
    seconds = PATTERN_SECONDS * (1 + len(text) / MB)
    search = compiled(pattern, flags).search
    # Giving up the interpreter's lock costs more than most matches do, so first try without.
    with contextlib.suppress(TimeoutError):
        return search(text, timeout=_BRIEF_SECONDS, concurrent=False) is not None
    try:
        return search(text, timeout=seconds, concurrent=True) is not None
    except TimeoutError:
        raise OverLimit(
            f"has the text {shorten(text, 80)!r}, on which the pattern {shorten(pattern, 80)!r} "
            "backtracks for too long; simplify the pattern"
        ) from None


def _expanded_size(pattern: str) -> int:
    """The engine compiles `x{1000}` to a thousand copies, at some 200 bytes each."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
            continue
        if token[1]:
            last *= max(int(token[1][:20]), 1) - 1
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
        groups[-1] += last
    return sum(groups)
