"""What each worker does for the queue as a whole: it recovers jobs, and deletes finished ones."""

from __future__ import annotations

import logging
import time

import dbos
from dbos import DBOS

from . import dbos_private, leases
from .database import QUEUE, UNFINISHED, WORKFLOW, Database

# Our tables hold the outcomes. A cancelled job's row stays until its worker has seen it.
_RETENTION_SECONDS = {"SUCCESS": 0, "CANCELLED": 600, "ERROR": 30 * 86400}
_log = logging.getLogger("adk_exec.worker")


class QueueUpkeep:
    def __init__(self, db: Database, engine: DBOS, worker: str) -> None:
        self._db, self._engine, self._worker = db, engine, worker
        self._dropped_since: dict[str, float] = {}

    def run(self) -> bool:
        """Do one round, and say whether any job is unfinished."""
        # In this order, as a worker has its lease before it has any job.
        held = _listed(["PENDING"])
        holders = {job.executor_id for job in held if job.executor_id}
        if dead := holders - self._db.run(leases.live_workers):
            _log.info("taking over from %s", ", ".join(dead))
            DBOS.recover_workflows(list(dead))
        self._requeue_dropped([job.workflow_id for job in held if job.executor_id == self._worker])
        finished = [
            job
            for status, seconds in _RETENTION_SECONDS.items()
            for job in _listed([status], 500)
            if not seconds or (job.updated_at or 0) / 1000 < time.time() - seconds
        ]
        if finished:
            DBOS.delete_workflows([job.workflow_id for job in finished])
        return bool(_listed(UNFINISHED, 1))

    def _requeue_dropped(self, ours: list[str]) -> None:
        """DBOS drops a job, and leaves it marked as ours, if it cannot record its start or end."""
        now = time.monotonic()
        dropped = (id for id in ours if not dbos_private.is_running_here(self._engine, id))
        self._dropped_since = {id: self._dropped_since.get(id, now) for id in dropped}
        for id, since in self._dropped_since.items():
            # Not at once, as a job that has just been claimed looks the same.
            if now - since > max(self._db.lease_seconds / 2, 3):
                _log.info("putting back %s", id)
                dbos_private.requeue(self._engine, id, self._worker, QUEUE)
                self._dropped_since[id] = now


def _listed(status: list[str], limit: int | None = None) -> list[dbos.WorkflowStatus]:
    return DBOS.list_workflows(
        name=WORKFLOW, status=status, limit=limit, load_input=False, load_output=False
    )
