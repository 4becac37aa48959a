"""A job's changes of state. Each is made in one transaction, which holds the job's row.

An active job has one delayed tick on the queue, and each tick enqueues the next. So downtime leaves
one late tick, however long it was.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from ...errors import ConfigError
from ..database import Database, Row, facts
from ..stored import storable
from .records import jobs, runs
from .timing import Timing

KEPT_EXECUTIONS = 50
KILLED = {"status": "killed", "exit_code": 143}  # As a command that SIGTERM ends.


def locked(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Row]:
    """These jobs' rows, held until the transaction ends."""
    connection.execute(jobs.update().where(which).values(state=jobs.c.state))
    return list(connection.execute(jobs.select().where(which).order_by(jobs.c.name)))


def change(connection: sa.Connection, job: Row, **values: Any) -> None:
    connection.execute(jobs.update().where(jobs.c.id == job.id).values(values))


def clock(db: Database, connection: sa.Connection) -> float:
    return float(connection.execute(sa.select(db.now)).scalar_one())


def is_stopped(connection: sa.Connection, scope: str) -> bool:
    return connection.execute(facts.select().where(_switch(scope))).first() is not None


def set_stopped(connection: sa.Connection, scope: str, stopped: bool) -> None:
    connection.execute(facts.delete().where(_switch(scope)))
    if stopped:
        connection.execute(facts.insert().values(name=f"cron stopped {scope}", value=""))


def arm(db: Database, connection: sa.Connection, job: Row, due: float | None = None) -> None:
    """Enqueue its next tick: at `due`, or else at the next time from now."""
    now = clock(db, connection)
    due = Timing(**job.timing).after(now) if due is None else due
    tick_id = f"tick/{job.id}/{job.ticks + 1:09}"
    change(connection, job, due=due, tick_id=tick_id, ticks=job.ticks + 1)
    db.enqueue(connection, tick_id, "tick", job.id, tick_id, delay=due - now)


def disarm(db: Database, connection: sa.Connection, job: Row) -> list[str]:
    """Withdraw its tick and whatever has not started, and give the ids to cancel."""
    queued = runs.delete().where(runs.c.job == job.id, runs.c.status == "queued")
    is_owed = connection.execute(queued).rowcount or job.is_pending
    due = clock(db, connection) if is_owed else job.due
    change(connection, job, due=due, tick_id=None, is_pending=False)
    return [job.tick_id] if job.tick_id else []


def unfinished(connection: sa.Connection, job: Row) -> Row | None:
    """Its one execution that is queued or running."""
    wanted = sa.select(runs.c.number, runs.c.status, runs.c.worker)
    return connection.execute(wanted.where(runs.c.job == job.id, runs.c.ended.is_(None))).first()


def request(db: Database, connection: sa.Connection, job: Row) -> None:
    """Have it run: now, or else when the execution that is running has ended."""
    if current := unfinished(connection, job):
        change(connection, job, is_pending=current.status == "running")
        return
    number = job.newest + 1
    change(connection, job, newest=number, is_pending=False)
    connection.execute(runs.insert().values(job=job.id, number=number, status="queued", log=""))
    # The lane goes by name, so that a job which replaces another waits for that one's agent.
    lane = f"cron/{job.scope}/{job.name}"
    db.enqueue(connection, _execution_id(job, number), "cron", job.id, number, lane=lane)


def finish(
    db: Database,
    connection: sa.Connection,
    job: Row,
    which: sa.ColumnElement[bool],
    outcome: dict[str, Any],
) -> None:
    """Record the end of an execution, prune the old ones, and start the pending one."""
    ours = runs.c.job == job.id
    running = runs.update().where(ours, which, runs.c.status == "running")
    if connection.execute(running.values(ended=db.now, **outcome)).rowcount:
        kept = sa.select(runs.c.number).where(ours).order_by(runs.c.number.desc())
        oldest = min(connection.scalars(kept.limit(KEPT_EXECUTIONS)))
        connection.execute(runs.delete().where(ours, runs.c.number < oldest))
        if job.is_pending:
            request(db, connection, job)


def give_up(db: Database, connection: sa.Connection, job: Row, error: ConfigError) -> None:
    """Disable a job whose next time cannot be found, and leave the reason as an execution."""
    disarm(db, connection, job)
    change(connection, job, state="disabled", newest=job.newest + 1)
    failure = {"status": "failed", "exit_code": 2, "error": str(error), "error_kind": error.kind}
    times = {"started": db.now, "ended": db.now}
    connection.execute(
        runs.insert().values(job=job.id, number=job.newest + 1, log="", **failure, **times)
    )


def mend(db: Database, connection: sa.Connection, job: Row, broken: dict[str, str]) -> None:
    """Get past a tick or an execution that a worker gave up, and could record nothing of."""
    if job.tick_id in broken:
        arm(db, connection, job, job.due)
    current = unfinished(connection, job)
    if current and (cause := broken.get(_execution_id(job, current.number))):
        this = (runs.c.job == job.id) & (runs.c.number == current.number)
        started = sa.func.coalesce(runs.c.started, db.now)
        connection.execute(runs.update().where(this).values(status="running", started=started))
        failure = {"status": "failed", "exit_code": 1, "error_kind": "database"}
        finish(db, connection, job, this, failure | {"error": storable(cause)})


def _execution_id(job: Row, number: int) -> str:
    return f"cron/{job.id}/{number:09}"


def _switch(scope: str) -> sa.ColumnElement[bool]:
    return facts.c.name == f"cron stopped {scope}"
