"""The cron commands."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import time
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa

from ... import settings
from ..._sync import threaded
from ...errors import ConfigError, DatabaseError, unknown
from ...options import checks
from ...runner import ExecRunner, Invocation
from .. import leases, stored
from ..database import Database, Row, database
from ..seat import ensure_worker
from . import chain
from .records import Execution, Job, jobs, runs
from .task import split
from .timing import Timing

_KILL_SECONDS = 90
_log = logging.getLogger("adk_exec")


def add(
    runner: ExecRunner,
    task: Invocation | str | None = None,
    *,
    every: str | timedelta | None = None,
    schedule: str | None = None,
    name: str | None = None,
    prompt_file: str | os.PathLike[str] | None = None,
    log_trace: bool = False,
    log_debug: bool = False,
    log_usage: bool = False,
) -> Job:
    """Have `runner.run(task)` done at an interval or on a schedule, and start cron.

    `prompt_file` is read at each execution. It is the task or, with an Invocation, the
    instructions. The `log_` switches are the command's --json, --debug and --usage.
    """
    timing, job_id = Timing.of(every, schedule), os.urandom(8).hex()
    options, work = split(runner.options, task, prompt_file, (log_trace, log_debug, log_usage))
    try:
        name = checks.name(f"{options.backend or 'exec'}-{job_id[:6]}" if name is None else name)
    except ValueError as problem:
        raise ConfigError(f"name {problem}") from None
    for flag in options.given().keys() & {"session", "resume"}:
        raise ConfigError(f"--{flag} cannot be used in a cron job, which starts afresh each time")
    for variable, value in stored.variables_of(options).items():
        if os.environ.get(variable) != value:
            raise ConfigError(
                f"a cron job stores no value for {variable}: export it, and give only its name"
            )
    row = {"id": job_id, "scope": _scope(), "name": name, "options": stored.store(options)}
    row |= {"task": dataclasses.asdict(work), "timing": dataclasses.asdict(timing)}
    # Whatever would fail every execution alike is better said now.
    ExecRunner(**options.given()).check(work.posed())
    db = database()

    def register(connection: sa.Connection) -> None:
        if not chain.locked(connection, jobs.c.id == job_id):
            connection.execute(jobs.insert().values(state="active", **row))
        _switch_on(db, connection)

    taken = ConfigError(f"there is already a cron job named {name}; remove it, or choose another")
    if db.rows(sa.select(jobs.c.id).where(_called(name))):
        raise taken
    ensure_worker(db, job_id)
    try:
        db.run(register)
    except sa.exc.IntegrityError:
        raise taken from None
    return status(name)


def list_all() -> list[Job]:
    """By name."""
    return database().run(lambda connection: _described(connection, jobs.c.scope == _scope()))


def status(name: str) -> Job:
    def read(connection: sa.Connection) -> Job:
        return _described(connection, jobs.c.id == _named(connection, name).id)[0]

    return database().run(read)


def executions(name: str, last: int = chain.KEPT_EXECUTIONS) -> list[Execution]:
    """The newest first, with the one that is running."""

    def read(connection: sa.Connection) -> list[Execution]:
        begun = runs.select().where(runs.c.job == _named(connection, name).id)
        begun = begun.where(runs.c.status != "queued").order_by(runs.c.number.desc())
        most = max(0, min(last, chain.KEPT_EXECUTIONS))
        return [Execution.of(row) for row in connection.execute(begun.limit(most))]

    return database().run(read)


def pause(name: str) -> Job:
    """Start no more executions. One that is running goes on."""
    _suspend(database(), name, "paused")
    return status(name)


def resume(name: str) -> Job:
    """Make a paused or disabled job active. What it missed meanwhile is not made up."""
    db = database()

    def activate(connection: sa.Connection) -> None:
        if (job := _named(connection, name)).state != "active":
            chain.change(connection, job, state="active", due=None)
            if not chain.is_stopped(connection, job.scope):
                chain.arm(db, connection, job)

    job = db.run(lambda connection: _named(connection, name))
    if not db.run(lambda connection: chain.is_stopped(connection, job.scope)):
        _hand_over(db, job)
    db.run(activate)
    return status(name)


def kill(name: str) -> Job:
    """Disable the job, end its execution, and wait until the agent is gone."""
    db = database()
    killed = _suspend(db, name, "disabled")
    _mend(db)
    _await_end(db, killed)
    return status(name)


def remove(name: str, *, force: bool = False) -> None:
    """Delete the job and its executions. If one is running, `force` kills it first."""
    db = database()

    def delete(connection: sa.Connection) -> list[str]:
        job = _named(connection, name)
        ticks = chain.disarm(db, connection, job)
        if chain.unfinished(connection, job):
            raise ConfigError(f"the cron job {name} is running; --force kills and removes it")
        connection.execute(runs.delete().where(runs.c.job == job.id))
        connection.execute(jobs.delete().where(jobs.c.id == job.id))
        return ticks

    if force:
        kill(name)
    db.cancel(db.run(delete))


def start() -> list[Job]:
    """Undo `stop`. With SQLite, also start the worker and give it our environment for each job."""
    db = database()
    for job in db.rows(jobs.select().where(jobs.c.scope == _scope())):
        _hand_over(db, job)
    _mend(db)
    db.run(lambda connection: _switch_on(db, connection))
    return list_all()


def stop() -> list[Job]:
    """Start no executions until `start` or `add`. Running ones, and other kinds of job, go on."""
    db, scope = database(), _scope()

    def switch_off(connection: sa.Connection) -> list[str]:
        ours = chain.locked(connection, jobs.c.scope == scope)
        chain.set_stopped(connection, scope, True)
        return [tick for job in ours for tick in chain.disarm(db, connection, job)]

    with contextlib.suppress(sa.exc.IntegrityError):  # Another command has just stopped it.
        db.cancel(db.run(switch_off))
    return list_all()


aadd, alist_all, astatus = threaded(add), threaded(list_all), threaded(status)
aexecutions, apause, aresume = threaded(executions), threaded(pause), threaded(resume)
akill, aremove, astart, astop = threaded(kill), threaded(remove), threaded(start), threaded(stop)


def _scope() -> str:
    """Each cron directory stands for a set of jobs, though they are all in the database."""
    if (found := settings.setting("CRON_DIR")) is None:
        return ""
    return stored.storable(os.path.abspath(os.path.expanduser(found[1])))  # noqa: PTH100, PTH111


def _called(name: str) -> sa.ColumnElement[bool]:
    return (jobs.c.scope == _scope()) & (jobs.c.name == stored.storable(name))


def _named(connection: sa.Connection, name: str) -> Row:
    for job in chain.locked(connection, _called(name)):
        return job
    known = connection.scalars(sa.select(jobs.c.name).where(jobs.c.scope == _scope())).all()
    raise ConfigError(unknown("cron job", name, known) if known else "there are no cron jobs")


def _described(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Job]:
    is_stopped = chain.is_stopped(connection, _scope())
    brief = sa.select(runs.c.status, runs.c.started, runs.c.ended, runs.c.exit_code)
    brief = brief.order_by(runs.c.number.desc()).limit(3)
    return [
        Job.of(
            job, list(connection.execute(brief.where(runs.c.job == job.id))), is_stopped=is_stopped
        )
        for job in connection.execute(jobs.select().where(which).order_by(jobs.c.name)).all()
    ]


def _switch_on(db: Database, connection: sa.Connection) -> None:
    ours = chain.locked(connection, jobs.c.scope == _scope())
    chain.set_stopped(connection, _scope(), False)
    for job in ours:
        if job.state == "active" and not job.tick_id:
            chain.arm(db, connection, job, job.due)


def _mend(db: Database) -> None:
    def mend(connection: sa.Connection) -> None:
        for job in chain.locked(connection, jobs.c.scope == _scope()):
            chain.mend(db, connection, job, broken)

    if broken := db.broken():
        db.run(mend)


def _hand_over(db: Database, job: Row) -> None:
    """A shell that lacks one of the job's variables must not replace one that had it."""
    lacking = sorted(stored.variable_names(job.options) - os.environ.keys())
    if lacking and db.is_local:
        _log.warning("the cron job %s needs %s, not set here", job.name, ", ".join(lacking))
    ensure_worker(db, None if lacking else job.id)


def _suspend(db: Database, name: str, state: Literal["paused", "disabled"]) -> Row:
    def suspend(connection: sa.Connection) -> tuple[Row, list[str]]:
        job = _named(connection, name)
        ticks = chain.disarm(db, connection, job)
        chain.change(connection, job, state=state, due=None)
        if state == "disabled":
            running = runs.update().where(runs.c.job == job.id, runs.c.ended.is_(None))
            connection.execute(running.values(is_killed=True))
        return job, ticks

    job, ticks = db.run(suspend)
    db.cancel(ticks)
    return job


def _await_end(db: Database, killed: Row) -> None:
    workers = leases.table

    def is_over(connection: sa.Connection) -> bool:
        # A worker ends its agents when its lease lapses, and none may come to record that.
        living = sa.select(workers.c.id).where(workers.c.expires > db.now)
        for job in chain.locked(connection, jobs.c.id == killed.id):
            is_abandoned = runs.c.is_killed & runs.c.worker.not_in(living)
            chain.finish(db, connection, job, is_abandoned, chain.KILLED)
        dying = (runs.c.job == killed.id) & runs.c.is_killed & runs.c.ended.is_(None)
        return connection.execute(sa.select(runs.c.number).where(dying)).first() is None

    give_up_at = time.monotonic() + _KILL_SECONDS
    while not db.run(is_over):
        if time.monotonic() > give_up_at:
            raise DatabaseError(
                f"the cron job {killed.name} is disabled, but its worker has not ended the run"
            )
        ensure_worker(db)  # If it has died, the next one says so sooner than its lease would.
        time.sleep(0.2)
