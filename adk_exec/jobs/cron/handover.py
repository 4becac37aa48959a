"""Giving the workers what a cron job needs of this command: its environment and its files."""

from __future__ import annotations

import logging
import os

import sqlalchemy as sa

from ..._sync import in_detached_thread
from .. import stored, transfer
from ..database import Database, Row
from ..local_worker import Environments
from ..needs import needs_of
from ..submission import Submission
from . import transitions
from .records import jobs, owner_of

_log = logging.getLogger("adk_exec")


def environment_for(db: Database, job: Row) -> Environments:
    """Ours, unless it lacks one of the job's values, which the worker's copy may have."""
    if not db.is_local:
        return {}
    if missing := sorted(stored.variable_names(job.options) - os.environ.keys()):
        _log.warning("the cron job %s needs %s, not set here", job.name, ", ".join(missing))
    elif differing := Submission.from_json(job.submission).differing(os.environ):
        _log.warning(
            "the cron job %s was added with another value of %s, and does not get this one; "
            "`adk-exec cron start --update-env` gives it this one",
            *(job.name, ", ".join(differing)),
        )
    else:
        return {job.id: dict(os.environ)}
    return {}


async def refresh(db: Database, job: Row, *, update_env: bool = False) -> Row:
    """Send the job's files again, if they are this machine's."""
    submission = old = Submission.from_json(job.submission)
    upload = transfer.Upload(db)
    if submission.is_from_here:
        await transfer.adopt(db, owner_of(job.id), old.start)
        await transfer.collect(db, owner_of(job.id), waits=True)
        prompt_file = job.task["prompt_file"]
        submission, upload = await transfer.send(
            db, owner_of(job.id), job.options, submission, prompt_file
        )
    if update_env and not stored.variable_names(job.options) - os.environ.keys():
        values = stored.values_here(job.options, f"the cron job {job.name}")
        if submission.differing(values):
            submission = submission.with_values(values)

    def update(connection: sa.Connection) -> tuple[Row, list[str]]:
        for locked in transitions.lock_jobs(connection, ours := jobs.c.id == job.id):
            transitions.update_job(connection, locked, submission=submission.to_json())
            upload.record(connection)
            current, dropped = connection.execute(jobs.select().where(ours)).one(), []
            # An execution that is queued waits for a worker with the old needs.
            is_stale = needs_of(job.options, submission) != needs_of(job.options, old)
            if is_stale and (dropped := transitions.drop_queued(connection, current)):
                transitions.request_execution(db, connection, current)
            return current, dropped
        return job, []

    if submission == old and not upload.manifest:
        return job
    refreshed, dropped = await db.arun(update)
    await in_detached_thread(db.cancel, dropped)
    return refreshed
