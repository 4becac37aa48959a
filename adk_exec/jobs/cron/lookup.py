"""Finding cron jobs, and reading their state."""

from __future__ import annotations

import os

import sqlalchemy as sa

from ... import settings
from ...errors import ConfigError, unknown
from .. import stored
from ..database import Database, Row
from ..needs import needs_of
from ..obstacles import Obstacles
from ..submission import Submission
from . import transitions
from .records import CronJob, history, jobs

_LATE_SECONDS = 2


def scope() -> str:
    """The cron directory's path, which selects a set of jobs in the database."""
    if (found := settings.setting("CRON_DIR")) is None:
        return ""
    return stored.storable(os.path.abspath(os.path.expanduser(found[1])))  # noqa: PTH100, PTH111


def has_name(name: str) -> sa.ColumnElement[bool]:
    return (jobs.c.scope == scope()) & (jobs.c.name == stored.storable(name))


def find_by_name(connection: sa.Connection, name: str) -> Row:
    if job := connection.execute(jobs.select().where(has_name(name))).first():
        return job
    known = connection.scalars(sa.select(jobs.c.name).where(jobs.c.scope == scope())).all()
    raise ConfigError(unknown("cron job", name, known) if known else "there are no cron jobs")


def lock_by_name(connection: sa.Connection, name: str) -> Row:
    transitions.lock_jobs(connection, has_name(name))
    return find_by_name(connection, name)


def describe(db: Database, job: Row, obstacles: Obstacles) -> CronJob:
    latest = sa.select(*history.c["number", "status", "worker", "started", "ended", "exit_code"])
    latest = latest.where(history.c.job == job.id).order_by(history.c.number.desc()).limit(3)

    def read(connection: sa.Connection) -> tuple[list[Row], bool, float]:
        is_stopped = transitions.is_stopped(connection, job.scope)
        return list(connection.execute(latest)), is_stopped, transitions.clock(db, connection)

    (recent, is_stopped, now), obstacle = db.run(read), None
    for current in (execution for execution in recent if not execution.ended):
        needed = needs_of(job.options, Submission.from_json(job.submission))
        id = transitions.execution_id(job, current.number)
        obstacle = obstacles.of([id], [current.worker], needed, job.options)
    if not obstacle and job.tick_id and job.due < now - _LATE_SECONDS:
        obstacle = obstacles.of([job.tick_id], [], [])
    return CronJob.of(job, recent, obstacle, is_stopped=is_stopped)
