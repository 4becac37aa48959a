"""A job's changes of state. Each is made in one transaction, which locks the job's row.

An active job has one delayed tick on the queue, and each tick enqueues the next. So downtime leaves
one late tick, however long it was.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from ...errors import ConfigError
from ..database import Database, Row, facts
from ..needs import needs_of
from ..stored import storable
from ..submission import Submission
from .records import history, jobs
from .timing import Timing

KEPT_EXECUTIONS = 50
KILLED = {"status": "killed", "exit_code": 143}  # As a command that SIGTERM ends.


def lock_jobs(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Row]:
    """These jobs' rows, locked until the transaction ends."""
    connection.execute(jobs.update().where(which).values(state=jobs.c.state))
    return list(connection.execute(jobs.select().where(which).order_by(jobs.c.name)))


def update_job(connection: sa.Connection, job: Row, **values: Any) -> None:
    connection.execute(jobs.update().where(jobs.c.id == job.id).values(values))


def clock(db: Database, connection: sa.Connection) -> float:
    return float(connection.execute(sa.select(db.now)).scalar_one())


def is_stopped(connection: sa.Connection, scope: str) -> bool:
    return connection.execute(facts.select().where(_is_stop_marker(scope))).first() is not None


def set_stopped(connection: sa.Connection, scope: str, stopped: bool) -> None:
    connection.execute(facts.delete().where(_is_stop_marker(scope)))
    if stopped:
        connection.execute(facts.insert().values(name=f"cron stopped {scope}", value=""))


def schedule_tick(
    db: Database, connection: sa.Connection, job: Row, due: float | None = None
) -> None:
    """Enqueue the job's next tick, for `due` or else for its next time from now."""
    now = clock(db, connection)
    due = Timing(**job.timing).after(now) if due is None else due
    tick_id = f"tick/{job.id}/{job.ticks + 1:09}"
    update_job(connection, job, due=due, tick_id=tick_id, ticks=job.ticks + 1)
    db.enqueue(connection, tick_id, "tick", job.id, tick_id, delay=due - now)


def unschedule(db: Database, connection: sa.Connection, job: Row) -> list[str]:
    """Drop the job's next tick and any queued execution, and return the ids to cancel."""
    dropped = drop_queued(connection, job)
    due = clock(db, connection) if dropped or job.is_pending else job.due
    update_job(connection, job, due=due, tick_id=None, is_pending=False)
    return dropped + ([job.tick_id] if job.tick_id else [])


def drop_queued(connection: sa.Connection, job: Row) -> list[str]:
    """Drop the execution that has not begun, if there is one, and return the id to cancel."""
    queued = history.delete().where(history.c.job == job.id, history.c.status == "queued")
    return [execution_id(job, job.newest)] if connection.execute(queued).rowcount else []


def unfinished_execution(connection: sa.Connection, job: Row) -> Row | None:
    """The job's execution that is queued or running. There is at most one."""
    wanted = sa.select(history.c.number, history.c.status, history.c.worker)
    return connection.execute(
        wanted.where(history.c.job == job.id, history.c.ended.is_(None))
    ).first()


def request_execution(db: Database, connection: sa.Connection, job: Row) -> None:
    """Enqueue an execution now, or else when the one that is running has ended."""
    if current := unfinished_execution(connection, job):
        update_job(connection, job, is_pending=current.status == "running")
        return
    number = job.newest + 1
    update_job(connection, job, newest=number, is_pending=False)
    connection.execute(history.insert().values(job=job.id, number=number, status="queued", log=""))
    # By name and not by id, so that a job which replaces another waits for that one's agent.
    partition = f"cron/{job.scope}/{job.name}"
    needed, id = (
        needs_of(job.options, Submission.from_json(job.submission)),
        execution_id(job, number),
    )
    db.enqueue(connection, id, "cron", job.id, number, partition=partition, needed=needed)


def finish_execution(
    db: Database,
    connection: sa.Connection,
    job: Row,
    which: sa.ColumnElement[bool],
    outcome: dict[str, Any],
) -> bool:
    """Record the end of an execution, prune the old ones, and start the pending one.

    False if no such execution was running.
    """
    ours = history.c.job == job.id
    running = history.update().where(ours, which, history.c.status == "running")
    if has_ended := bool(connection.execute(running.values(ended=db.now, **outcome)).rowcount):
        kept = sa.select(history.c.number).where(ours).order_by(history.c.number.desc())
        oldest = min(connection.scalars(kept.limit(KEPT_EXECUTIONS)))
        connection.execute(history.delete().where(ours, history.c.number < oldest))
        if job.is_pending:
            request_execution(db, connection, job)
    return has_ended


def disable(db: Database, connection: sa.Connection, job: Row, error: ConfigError) -> None:
    """Disable a job whose next time cannot be found, and leave the reason as an execution."""
    unschedule(db, connection, job)
    update_job(connection, job, state="disabled", newest=job.newest + 1)
    failure = {"status": "failed", "exit_code": 2, "error": str(error), "error_kind": error.kind}
    times = {"started": db.now, "ended": db.now}
    connection.execute(
        history.insert().values(job=job.id, number=job.newest + 1, log="", **failure, **times)
    )


def recover(db: Database, connection: sa.Connection, job: Row, broken: dict[str, str]) -> None:
    """Replace a tick, or fail an execution, that a worker gave up without recording it."""
    if job.tick_id in broken:
        schedule_tick(db, connection, job, job.due)
    current = unfinished_execution(connection, job)
    if current and (cause := broken.get(execution_id(job, current.number))):
        this = (history.c.job == job.id) & (history.c.number == current.number)
        started = sa.func.coalesce(history.c.started, db.now)
        connection.execute(history.update().where(this).values(status="running", started=started))
        failure = {"status": "failed", "exit_code": 1, "error_kind": "database"}
        finish_execution(db, connection, job, this, failure | {"error": storable(cause)})


def execution_id(job: Row, number: int) -> str:
    return f"cron/{job.id}/{number:09}"


def _is_stop_marker(scope: str) -> sa.ColumnElement[bool]:
    return facts.c.name == f"cron stopped {scope}"
