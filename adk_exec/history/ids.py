"""A run's id, such as `20261230-013222-417a9f3c0b`: its start in UTC, then a random part."""

from __future__ import annotations

import os
import time

PATTERN = r"\d{8}-\d{6}-\d{3}[0-9a-f]{7}"


def new_run_id() -> str:
    return first_id_at(time.time()) + os.urandom(4).hex()[:7]


def first_id_at(seconds: float) -> str:
    """What the ids of that millisecond start with. Ids sort by their time."""
    whole, milliseconds = divmod(int(max(seconds, 0) * 1000), 1000)
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(whole))}-{milliseconds:03}"
