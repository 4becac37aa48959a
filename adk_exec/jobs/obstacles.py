"""Why a job is making no progress."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence

from . import leases, local_worker
from .database import Database, Row
from .needs import Need, describe
from .stored import StoredOptions

GIVEN_UP = "a worker has given it up"


class Obstacles:
    """The workers and the queue, as they are when it is first asked."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def of(
        self,
        job_ids: Iterable[str],
        holders: Collection[str | None],
        needs: Sequence[Need],
        job: StoredOptions | None = None,
    ) -> str | None:
        """What holds up these unfinished jobs. `holders` are the workers that have begun any."""
        prefixes = tuple(job_ids)
        for cause in (cause for id, cause in self._broken.items() if id.startswith(prefixes)):
            return f"{GIVEN_UP}: {cause}"
        if holding := [worker for worker in self._workers if worker.id in holders]:
            run_dir, workspace = (job or {}).get("run_dir"), (job or {}).get("workspace", "")
            waits = sum((w.lacks or []).count(["turn", run_dir, workspace]) for w in holding)
            checkout = f"the workspace {workspace}" if workspace else run_dir
            return f"another run is using {checkout}" if waits >= len(prefixes) else None
        if full_disk := self._db.full_disk():
            return full_disk
        if not self._workers:
            if self._db.is_local:
                return local_worker.why_absent()
            return "no worker is running; start one with `adk-exec worker`"
        able, reasons = [], set()
        for worker in self._workers:
            if lacking := [describe(need) for need in needs if list(need) in (worker.lacks or ())]:
                reasons.add(f"{worker.host} lacks {' and '.join(lacking)}")
            else:
                able.append(worker)
        if not able:
            return f"no worker can run it: {'; '.join(sorted(reasons))}"
        if all(worker.is_full for worker in able):
            return "every worker that can run it is busy with other jobs"
        return None

    @functools.cached_property
    def _workers(self) -> Sequence[Row]:
        return self._db.rows(leases.table.select().where(leases.table.c.expires > self._db.now))

    @functools.cached_property
    def _broken(self) -> dict[str, str]:
        return self._db.broken()
