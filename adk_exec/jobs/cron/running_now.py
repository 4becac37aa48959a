"""Running a cron job once, outside its schedule."""

from __future__ import annotations

import asyncio
import logging
import threading

import sqlalchemy as sa

from ..._sync import blocking, ends_within, in_detached_thread
from ...errors import ConfigError
from .. import transfer
from ..database import Database, Row, database
from ..local_worker import ensure_worker
from ..obstacles import Obstacles
from ..watching import CLEAN_UP_SECONDS, POLL_SECONDS, ObstacleReporter, keeping_worker
from . import handover, lookup, transitions
from .records import CronExecution, history, jobs, owner_of

_log = logging.getLogger("adk_exec")


async def arun(name: str) -> CronExecution:
    """Run the job now, once, and return its execution, which may have failed.

    It runs even if the job is paused or cron is stopped, and leaves the schedule as it is. It
    comes after an execution that is running. Ctrl-C or cancellation ends this execution alone.
    """
    db = await in_detached_thread(database)
    job = await handover.refresh(db, await db.arun(lambda c: lookup.find_by_name(c, name)))
    environments = handover.environment_for(db, job)
    await in_detached_thread(ensure_worker, db, environments)
    numbers: list[int] = []
    is_stopped = threading.Event()

    def request(connection: sa.Connection) -> None:
        current = lookup.lock_by_name(connection, name)
        # The transaction may be repeated, or may get the lock only after `withdraw` has had it.
        if not (is_stopped.is_set() or (numbers and current.newest >= numbers[0])):
            unfinished = transitions.unfinished_execution(connection, current)
            numbers[:] = [current.newest + (not unfinished or unfinished.status != "queued")]
            transitions.request_execution(db, connection, current)

    def withdraw(connection: sa.Connection) -> list[str]:
        for current in transitions.lock_jobs(connection, jobs.c.id == job.id) if numbers else ():
            if current.newest < numbers[0]:
                transitions.update_job(connection, current, is_pending=False)
            elif current.newest == numbers[0]:
                running = history.update().where(history.c.job == job.id, history.c.ended.is_(None))
                connection.execute(running.values(is_killed=True))
                return transitions.drop_queued(connection, current)
        return []

    try:
        await db.arun(request)
        async with keeping_worker(db, environments):
            await _wait(db, job, numbers[0])
    except asyncio.CancelledError:
        is_stopped.set()
        if not await ends_within(CLEAN_UP_SECONDS, lambda: db.cancel(db.run(withdraw))):
            _log.warning("the database does not answer, so the execution may go on")
        raise
    await transfer.collect(db, owner_of(job.id), waits=True)
    return await _wait(db, job, numbers[0])  # Again, as that may have changed its branch.


run = blocking(arun)


async def _wait(db: Database, job: Row, number: int) -> CronExecution:
    reporter = ObstacleReporter(f"the cron job {job.name}")
    this = history.select().where(history.c.job == job.id, history.c.number == number)
    while True:
        # In this order, as it becomes queued when it stops being pending.
        current = next(iter(await db.arows(jobs.select().where(jobs.c.id == job.id))), None)
        execution = next(iter(await db.arows(this)), None)
        if execution and execution.ended:
            return CronExecution.of(execution)
        if not (current and (execution or current.is_pending)):
            raise ConfigError(f"the cron job {job.name} was stopped or removed before it could run")
        described = await in_detached_thread(lookup.describe, db, current, Obstacles(db))
        reporter.see(described.obstacle)
        await asyncio.sleep(POLL_SECONDS)
