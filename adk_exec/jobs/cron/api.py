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
from .. import leases, stored, transfer
from ..database import Database, Row, database
from ..local_worker import ensure_worker
from . import transitions
from .records import CronExecution, CronJob, history, jobs
from .task import split_task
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
) -> CronJob:
    """Have `runner.run(task)` done at an interval or on a schedule, and start cron.

        cron.add(ExecRunner(backend="codex"), "Sort the inbox", every="1h", name="inbox")

    Give `every`, such as "90s", or `schedule`, such as "0 9 * * mon-fri". `prompt_file` is read at
    each execution. It is the task or, with an Invocation, the instructions. The `log_` switches are
    the command's --json, --debug and --usage.
    """
    timing, job_id = Timing.of(every, schedule), os.urandom(8).hex()
    options, stored_task = split_task(
        runner.options, task, prompt_file, (log_trace, log_debug, log_usage)
    )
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
    row |= {"task": dataclasses.asdict(stored_task), "timing": dataclasses.asdict(timing)}
    # A mistake that would fail every execution is reported now.
    ExecRunner(**options.given()).check(stored_task.load(stored_task.prompt_path))
    db = database()

    def register(connection: sa.Connection) -> None:
        if not transitions.lock_jobs(connection, jobs.c.id == job_id):
            connection.execute(jobs.insert().values(state="active", **row))
        _schedule_all(db, connection)

    taken = ConfigError(f"there is already a cron job named {name}; remove it, or choose another")
    if db.rows(sa.select(jobs.c.id).where(_has_name(name))):
        raise taken
    transfer.send(db, f"cron/{job_id}", options, stored_task.prompt_path)
    ensure_worker(db, job_id)
    try:
        db.run(register)
    except sa.exc.IntegrityError:
        raise taken from None
    return status(name)


def list_all() -> list[CronJob]:
    """Every cron job, sorted by name."""
    return database().run(lambda connection: _read_jobs(connection, jobs.c.scope == _scope()))


def status(name: str) -> CronJob:
    """The cron job of this name, with its state and its next and last runs."""

    def read(connection: sa.Connection) -> CronJob:
        return _read_jobs(connection, jobs.c.id == _lock_by_name(connection, name).id)[0]

    return database().run(read)


def executions(name: str, last: int = transitions.KEPT_EXECUTIONS) -> list[CronExecution]:
    """A job's `last` executions, the newest first, including one that is running."""

    def read(connection: sa.Connection) -> list[CronExecution]:
        begun = history.select().where(history.c.job == _lock_by_name(connection, name).id)
        begun = begun.where(history.c.status != "queued").order_by(history.c.number.desc())
        most = max(0, min(last, transitions.KEPT_EXECUTIONS))
        return [CronExecution.of(row) for row in connection.execute(begun.limit(most))]

    db = database()
    found = db.run(read)
    transfer.collect(db, f"cron/{db.run(lambda connection: _lock_by_name(connection, name)).id}")
    return found


def pause(name: str) -> CronJob:
    """Start no more executions of a job. One that is running goes on."""
    _suspend(database(), name, "paused")
    return status(name)


def resume(name: str) -> CronJob:
    """Make a paused or disabled job active. The times that it missed are skipped."""
    db = database()

    def activate(connection: sa.Connection) -> None:
        if (job := _lock_by_name(connection, name)).state != "active":
            transitions.update_job(connection, job, state="active", due=None)
            if not transitions.is_stopped(connection, job.scope):
                transitions.schedule_tick(db, connection, job)

    job = db.run(lambda connection: _lock_by_name(connection, name))
    if not db.run(lambda connection: transitions.is_stopped(connection, job.scope)):
        _send_environment(db, job)
    db.run(activate)
    return status(name)


def kill(name: str) -> CronJob:
    """Disable the job, end its execution, and wait until the agent is gone."""
    db = database()
    killed = _suspend(db, name, "disabled")
    _recover_broken(db)
    _wait_until_killed(db, killed)
    return status(name)


def remove(name: str, *, force: bool = False) -> None:
    """Delete the job and its executions. If one is running, `force` kills it first."""
    db = database()

    def delete(connection: sa.Connection) -> list[str]:
        job = _lock_by_name(connection, name)
        ticks = transitions.unschedule(db, connection, job)
        if transitions.unfinished_execution(connection, job):
            raise ConfigError(f"the cron job {name} is running; --force kills and removes it")
        connection.execute(history.delete().where(history.c.job == job.id))
        connection.execute(jobs.delete().where(jobs.c.id == job.id))
        return ticks

    if force:
        kill(name)
    db.cancel(db.run(delete))


def start() -> list[CronJob]:
    """Undo `stop`. With SQLite, also start the worker and give it our environment for each job."""
    db = database()
    for job in db.rows(jobs.select().where(jobs.c.scope == _scope())):
        _send_environment(db, job)
    _recover_broken(db)
    db.run(lambda connection: _schedule_all(db, connection))
    return list_all()


def stop() -> list[CronJob]:
    """Start no executions until `start` or `add`. Running ones, and other kinds of job, go on."""
    db, scope = database(), _scope()

    def unschedule_all(connection: sa.Connection) -> list[str]:
        ours = transitions.lock_jobs(connection, jobs.c.scope == scope)
        transitions.set_stopped(connection, scope, True)
        return [tick for job in ours for tick in transitions.unschedule(db, connection, job)]

    with contextlib.suppress(sa.exc.IntegrityError):  # Another command has just stopped it.
        db.cancel(db.run(unschedule_all))
    return list_all()


aadd, alist_all, astatus = threaded(add), threaded(list_all), threaded(status)
aexecutions, apause, aresume = threaded(executions), threaded(pause), threaded(resume)
akill, aremove, astart, astop = threaded(kill), threaded(remove), threaded(start), threaded(stop)


def _scope() -> str:
    """The cron directory's path, which selects a set of jobs in the database."""
    if (found := settings.setting("CRON_DIR")) is None:
        return ""
    return stored.storable(os.path.abspath(os.path.expanduser(found[1])))  # noqa: PTH100, PTH111


def _has_name(name: str) -> sa.ColumnElement[bool]:
    return (jobs.c.scope == _scope()) & (jobs.c.name == stored.storable(name))


def _lock_by_name(connection: sa.Connection, name: str) -> Row:
    for job in transitions.lock_jobs(connection, _has_name(name)):
        return job
    known = connection.scalars(sa.select(jobs.c.name).where(jobs.c.scope == _scope())).all()
    raise ConfigError(unknown("cron job", name, known) if known else "there are no cron jobs")


def _read_jobs(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[CronJob]:
    is_stopped = transitions.is_stopped(connection, _scope())
    latest = sa.select(history.c.status, history.c.started, history.c.ended, history.c.exit_code)
    latest = latest.order_by(history.c.number.desc()).limit(3)
    return [
        CronJob.of(
            job,
            list(connection.execute(latest.where(history.c.job == job.id))),
            is_stopped=is_stopped,
        )
        for job in connection.execute(jobs.select().where(which).order_by(jobs.c.name)).all()
    ]


def _schedule_all(db: Database, connection: sa.Connection) -> None:
    ours = transitions.lock_jobs(connection, jobs.c.scope == _scope())
    transitions.set_stopped(connection, _scope(), False)
    for job in ours:
        if job.state == "active" and not job.tick_id:
            transitions.schedule_tick(db, connection, job, job.due)


def _recover_broken(db: Database) -> None:
    def recover(connection: sa.Connection) -> None:
        for job in transitions.lock_jobs(connection, jobs.c.scope == _scope()):
            transitions.recover(db, connection, job, broken)

    if broken := db.broken():
        db.run(recover)


def _send_environment(db: Database, job: Row) -> None:
    """Send ours unless it lacks one of the job's variables, which the worker's copy may have."""
    missing = sorted(stored.variable_names(job.options) - os.environ.keys())
    if missing and db.is_local:
        _log.warning("the cron job %s needs %s, not set here", job.name, ", ".join(missing))
    ensure_worker(db, None if missing else job.id)


def _suspend(db: Database, name: str, state: Literal["paused", "disabled"]) -> Row:
    def suspend(connection: sa.Connection) -> tuple[Row, list[str]]:
        job = _lock_by_name(connection, name)
        ticks = transitions.unschedule(db, connection, job)
        transitions.update_job(connection, job, state=state, due=None)
        if state == "disabled":
            running = history.update().where(history.c.job == job.id, history.c.ended.is_(None))
            connection.execute(running.values(is_killed=True))
        return job, ticks

    job, ticks = db.run(suspend)
    db.cancel(ticks)
    return job


def _wait_until_killed(db: Database, killed: Row) -> None:
    workers = leases.table

    def has_ended(connection: sa.Connection) -> bool:
        # A worker whose lease has expired has ended its agents, but cannot record that.
        alive = sa.select(workers.c.id).where(workers.c.expires > db.now)
        for job in transitions.lock_jobs(connection, jobs.c.id == killed.id):
            is_abandoned = history.c.is_killed & history.c.worker.not_in(alive)
            transitions.finish_execution(db, connection, job, is_abandoned, transitions.KILLED)
        still_running = (
            (history.c.job == killed.id) & history.c.is_killed & history.c.ended.is_(None)
        )
        return connection.execute(sa.select(history.c.number).where(still_running)).first() is None

    deadline = time.monotonic() + _KILL_SECONDS
    while not db.run(has_ended):
        if time.monotonic() > deadline:
            raise DatabaseError(
                f"the cron job {killed.name} is disabled, but its worker has not ended the run"
            )
        ensure_worker(db)  # If it has died, its replacement ends its lease early.
        time.sleep(0.2)
