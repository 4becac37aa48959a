"""Our only use of DBOS' private members. tests/jobs/test_dbos_private.py fails if they change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dbos import DBOS


def reserve_slots(engine: DBOS, reserved: Callable[[], int]) -> None:
    """Have this process count `reserved()` more jobs as running, each time that it polls a queue.

    DBOS stores one `worker_concurrency` for all of a queue's workers, and has no public way to give
    one worker a lower limit.
    """
    active: Any = engine._active_workflows_set
    running = active.count_for_queue
    active.count_for_queue = lambda queue: running(queue) + reserved()
