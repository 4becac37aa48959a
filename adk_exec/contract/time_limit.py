"""Keeping validation within bounds, since a small schema can take exponential time.

Validation counts towards the timeout, and an answer that arrives at the deadline gets 2 s more. A
type's own validators run in the same thread. One that never returns is left behind, and one that
holds Python's global lock, as a backtracking `re.match` does, still stalls the program. Validating
a value that is nested deeper than 25 levels raises Python's recursion limit to 5,000.
"""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from .._sync import in_daemon_thread
from ..limits import MB, VALIDATION_SECONDS, VALIDATION_SECONDS_PER_MB
from .strict_json import OverLimit

T = TypeVar("T")

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


@contextlib.contextmanager
def limited(text: str, timeout: float | None = None) -> Iterator[None]:
    """Without a timeout, allow the time that a document of this size can need."""
    seconds = timeout or VALIDATION_SECONDS + VALIDATION_SECONDS_PER_MB * len(text) / MB
    token = _deadline.set(min(time.monotonic() + seconds, _deadline.get()))
    try:
        yield
    except MemoryError:
        raise OverLimit("needs more memory to check than this process can get") from None
    finally:
        _deadline.reset(token)


def checkpoint() -> None:
    """Raise if the time is up, or if nobody waits for the result any more."""
    if time.monotonic() > _deadline.get() or ((flag := _cancelled.get()) and flag.is_set()):
        raise OverLimit("takes too long to check against the schema; simplify the schema")


async def off_loop(validate: Callable[[], T]) -> T:
    """Validate in a thread, which stops at its next checkpoint if this is cancelled."""
    flag = threading.Event()

    def run() -> T:
        _cancelled.set(flag)
        return validate()

    try:
        return await in_daemon_thread(run)
    finally:
        flag.set()
