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

from ..._sync import run_blocking, threaded
from ...errors import ChangesError, ConfigError, DatabaseError
from ...runner import ExecRunner, Invocation
from .. import leases, stored, transfer
from ..database import Database, Row, database
from ..local_worker import Environments, LocalWorker, ensure_worker
from ..obstacles import Obstacles
from ..submission import Submission
from . import handover, transitions
from .lookup import describe, find_by_name, has_name, lock_by_name, scope
from .records import CronExecution, CronJob, history, jobs, owner_of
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
    made_up = f"{options.backend or 'exec'}-{job_id[:6]}"
    name = stored.checked_name("name", made_up if name is None else name)
    for flag in options.given().keys() & {"session", "resume"}:
        raise ConfigError(f"--{flag} cannot be used in a cron job, which starts afresh each time")
    for variable, value in (variables := stored.variables_of(options)).items():
        if os.environ.get(variable) != value:
            raise ConfigError(
                f"a cron job stores no value for {variable}: export it, and give only its name"
            )
    job = stored.store(options)
    row = {"id": job_id, "scope": scope(), "name": name, "options": job}
    row |= {"task": dataclasses.asdict(stored_task), "timing": dataclasses.asdict(timing)}
    # A mistake that would fail every execution is reported now.
    ExecRunner(**options.given()).check(stored_task.load(stored_task.prompt_path))
    db = database()

    def register(connection: sa.Connection) -> None:
        if not transitions.lock_jobs(connection, jobs.c.id == job_id):
            connection.execute(
                jobs.insert().values(state="active", submission=submission.to_json(), **row)
            )
            upload.record(connection)
        _schedule_all(db, connection)

    taken = ConfigError(f"there is already a cron job named {name}; remove it, or choose another")
    if db.rows(sa.select(jobs.c.id).where(has_name(name))):
        raise taken
    submission = Submission.of_this_process(variables, is_local=db.is_local)
    sending = transfer.send(db, owner_of(job_id), job, submission, stored_task.prompt_file)
    submission, upload = run_blocking(sending)
    ensure_worker(db, {job_id: dict(os.environ)})
    try:
        db.run(register)
    except sa.exc.IntegrityError:
        raise taken from None
    return status(name)


def list_all() -> list[CronJob]:
    """Every cron job, sorted by name."""
    db, query = database(), jobs.select().where(jobs.c.scope == scope()).order_by(jobs.c.name)
    obstacles = Obstacles(db)
    return [describe(db, job, obstacles) for job in db.rows(query)]


def status(name: str) -> CronJob:
    """The cron job of this name, with its state and its next and last runs."""
    db = database()
    return describe(db, db.run(lambda connection: find_by_name(connection, name)), Obstacles(db))


def executions(name: str, last: int = transitions.KEPT_EXECUTIONS) -> list[CronExecution]:
    """A job's `last` executions, the newest first, including one that is running."""
    db = database()
    job = db.run(lambda connection: find_by_name(connection, name))
    begun = history.select().where(history.c.job == job.id, history.c.status != "queued")
    most = max(0, min(last, transitions.KEPT_EXECUTIONS))
    found = db.rows(begun.order_by(history.c.number.desc()).limit(most))
    if Submission.from_json(job.submission).start:
        run_blocking(transfer.collect_or_warn(db, owner_of(job.id)))
    return [CronExecution.of(row) for row in found]


def pause(name: str) -> CronJob:
    """Start no more executions of a job. One that is running goes on."""
    _suspend(database(), name, "paused")
    return status(name)


def resume(name: str) -> CronJob:
    """Make a paused or disabled job active. The times that it missed are skipped."""
    db = database()

    def activate(connection: sa.Connection) -> None:
        if (job := lock_by_name(connection, name)).state != "active":
            transitions.update_job(connection, job, state="active", due=None)
            if not transitions.is_stopped(connection, job.scope):
                transitions.schedule_tick(db, connection, job)

    job = db.run(lambda connection: lock_by_name(connection, name))
    if not db.run(lambda connection: transitions.is_stopped(connection, job.scope)):
        ensure_worker(db, handover.environment_for(db, job))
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
    """Delete the job and its executions. If one is running, `force` kills it first.

    Without `force`, it also refuses a job whose changes have no branch yet.
    """
    db = database()

    def delete(connection: sa.Connection) -> list[str]:
        job = lock_by_name(connection, name)
        ticks = transitions.unschedule(db, connection, job)
        if transitions.unfinished_execution(connection, job):
            raise ConfigError(f"the cron job {name} is running; --force kills and removes it")
        connection.execute(history.delete().where(history.c.job == job.id))
        connection.execute(jobs.delete().where(jobs.c.id == job.id))
        return ticks

    if force:
        kill(name)
    job = db.run(lambda connection: find_by_name(connection, name))
    start = Submission.from_json(job.submission).start
    run_blocking(transfer.collect_before_removal(db, owner_of(job.id), start, force=force))
    db.cancel(db.run(delete))
    run_blocking(transfer.forget(db, owner_of(job.id), start))


def start(*, update_env: bool = False) -> list[CronJob]:
    """Undo `stop`, and give the workers our environment (SQLite) or our files (PostgreSQL) anew.

    With `update_env`, each job's variables get the values that they have here, if those are others.
    """
    db, environments = database(), Environments()
    for job in (ours := db.rows(jobs.select().where(jobs.c.scope == scope()))):
        try:
            job = run_blocking(handover.refresh(db, job, update_env=update_env))
        except (ConfigError, ChangesError) as error:  # The other jobs must start all the same.
            _log.warning("the cron job %s keeps its earlier files: %s", job.name, error)
        environments |= handover.environment_for(db, job)
    if ours:
        ensure_worker(db, environments)
    _recover_broken(db)
    db.run(lambda connection: _schedule_all(db, connection))
    return list_all()


def stop() -> list[CronJob]:
    """Start no executions until `start` or `add`. Running ones, and other kinds of job, go on."""
    db = database()

    def unschedule_all(connection: sa.Connection) -> list[str]:
        ours = transitions.lock_jobs(connection, jobs.c.scope == scope())
        transitions.set_stopped(connection, scope(), True)
        return [tick for job in ours for tick in transitions.unschedule(db, connection, job)]

    with contextlib.suppress(sa.exc.IntegrityError):  # Another command has just stopped it.
        db.cancel(db.run(unschedule_all))
    return list_all()


aadd, alist_all, astatus = threaded(add), threaded(list_all), threaded(status)
aexecutions, apause, aresume = threaded(executions), threaded(pause), threaded(resume)
akill, aremove, astart, astop = threaded(kill), threaded(remove), threaded(start), threaded(stop)


def _schedule_all(db: Database, connection: sa.Connection) -> None:
    ours = transitions.lock_jobs(connection, jobs.c.scope == scope())
    transitions.set_stopped(connection, scope(), False)
    for job in ours:
        if job.state == "active" and not job.tick_id:
            transitions.schedule_tick(db, connection, job, job.due)


def _recover_broken(db: Database) -> None:
    def recover(connection: sa.Connection) -> None:
        for job in transitions.lock_jobs(connection, jobs.c.scope == scope()):
            transitions.recover(db, connection, job, broken)

    if broken := db.broken():
        db.run(recover)


def _suspend(db: Database, name: str, state: Literal["paused", "disabled"]) -> Row:
    def suspend(connection: sa.Connection) -> tuple[Row, list[str]]:
        job = lock_by_name(connection, name)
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

    deadline, worker = time.monotonic() + _KILL_SECONDS, LocalWorker({})
    while not db.run(has_ended):
        if time.monotonic() > deadline:
            raise DatabaseError(
                f"the cron job {killed.name} is disabled, but its worker has not ended the run"
            )
        if db.is_local:
            worker.reach()  # If it has died, its replacement ends its lease early.
        time.sleep(0.2)
