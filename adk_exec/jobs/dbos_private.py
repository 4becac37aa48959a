"""Our only use of DBOS' private members. tests/jobs/test_dbos_private.py fails if they change."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from dbos import DBOS

_MOST_CLAIMS = 20


def reserve_slots(engine: DBOS, reserved: Callable[[], int]) -> None:
    """Have this process count `reserved()` more jobs as running, each time that it polls a queue.

    DBOS stores one `worker_concurrency` for all of a queue's workers, and has no public way to give
    one worker a lower limit.
    """
    active: Any = engine._active_workflows_set
    running = active.count_for_queue
    active.count_for_queue = lambda queue: running(queue) + reserved()


def claim_by_version(engine: DBOS, is_wanted: Callable[[str], bool]) -> None:
    """Have a launched engine take the jobs of every version that it wants, not only of its own."""
    system: Any = engine._sys_db
    claim = system.start_queued_partitioned_workflows

    def claim_wanted(queue: Any, executor: str, _: str, room: int, **options: Any) -> list[str]:
        waiting = waiting_versions(engine)
        wanted = [version for version in waiting if is_wanted(version)]
        random.shuffle(wanted)
        claimed: list[str] = []
        # A claim looks at only `room` partitions, picked at random from those of all versions.
        tries = (
            min(_MOST_CLAIMS, math.ceil(sum(waiting.values()) / room)) if len(waiting) > 1 else 1
        )
        for version in wanted * tries:
            if len(claimed) < min(room, sum(waiting[version] for version in wanted)):
                claimed += claim(queue, executor, version, room - len(claimed), **options)
        return claimed

    system.start_queued_partitioned_workflows = claim_wanted


def waiting_versions(engine: DBOS) -> dict[str, int]:
    """How many jobs of each version are waiting for a worker."""
    system: Any = engine._sys_db
    jobs = system.tables.workflow_status.c
    counts = sa.select(jobs.application_version, sa.func.count()).where(jobs.status == "ENQUEUED")
    with system.engine.connect() as connection:
        return dict(connection.execute(counts.group_by(jobs.application_version)).all())


def is_running_here(engine: DBOS, id: str) -> bool:
    return engine._active_workflows_set.is_active(id)


def requeue(engine: DBOS, id: str, executor: str, queue: str) -> None:
    """Put back one job that `executor` holds. The public call puts back all of them."""
    engine._sys_db.reenqueue_for_recovery(id, [executor], queue)
