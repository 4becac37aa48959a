"""A run's id, such as `20261230-013222-417a9f3c0b`: its start in UTC, then a random part."""

from __future__ import annotations

import os
import time


def new_run_id() -> str:
    """Ids sort by their time, to the millisecond, so a folder's listing is the history's index."""
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    when = time.strftime("%Y%m%d-%H%M%S", time.gmtime(seconds))
    return f"{when}-{milliseconds:03}{os.urandom(4).hex()[:7]}"
