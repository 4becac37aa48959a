"""A job's ticks and executions, in a worker."""

from __future__ import annotations

import asyncio
import json
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ...errors import ConfigError, exit_code_for, shorten
from ...events import CheckFinished, Event, Notice
from ...history import asked_by
from ...results import Result
from ...runner import ExecRunner
from .. import stored, transfer
from ..context import JobContext, check_starts
from ..database import Database, Row
from ..leases import with_host
from ..submission import Submission
from . import transitions
from .log import MOST_CHARACTERS, ExecutionLog
from .records import history, jobs, owner_of
from .task import StoredTask
from .timing import Timing

_POLL_SECONDS = 1.0


async def tick(context: JobContext, job_id: str, tick_id: str) -> None:
    db = context.db

    def fire(connection: sa.Connection) -> None:
        for job in transitions.lock_jobs(
            connection, (jobs.c.id == job_id) & (jobs.c.tick_id == tick_id)
        ):
            now = transitions.clock(db, connection)
            try:
                due = Timing(**job.timing).after(now, job.due)
            except ConfigError as error:  # This machine lacks the time zone.
                transitions.disable(db, connection, job, error)
                return
            transitions.request_execution(db, connection, job)
            transitions.schedule_tick(db, connection, job, due)

    await db.arun(fire)


async def execute(context: JobContext, job_id: str, number: int) -> None:
    db, this = context.db, (history.c.job == job_id) & (history.c.number == number)
    is_ours = this & (history.c.worker == context.worker)

    def begin(connection: sa.Connection) -> tuple[Row, int] | None:
        for job in transitions.lock_jobs(connection, jobs.c.id == job_id):
            # It was killed while its last worker was gone.
            transitions.finish_execution(
                db, connection, job, this & history.c.is_killed, transitions.KILLED
            )
            due = history.update().where(this, history.c.ended.is_(None))
            begun = {"status": "running", "worker": context.worker, "started": db.now, "log": ""}
            if connection.execute(due.values(starts=history.c.starts + 1, **begun)).rowcount:
                context.check_lease(connection)
                return job, connection.execute(sa.select(history.c.starts).where(this)).scalar_one()
        return None

    if (begun := await db.arun(begin)) is None:
        return
    job, starts = begun
    submission = Submission.from_json(job.submission)
    row = (history.name, {"job": job_id, "number": number})
    files = transfer.JobFiles(db, owner_of(job_id), submission, row, follows_edits=True)
    async with context.job_environment(job.options, submission, job_id):
        log = ExecutionLog(stored.masker(job.options))
        with asked_by(via="cron", job=job.name, item=str(number)):
            running = asyncio.create_task(_outcome(db, job, starts, log, files))
        try:
            await _watch(context, running, is_ours, log)
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
    outcome = (transitions.KILLED if running.cancelled() else running.result()) | {
        "log": log.text()
    }

    def finish_execution(connection: sa.Connection) -> None:
        for now in transitions.lock_jobs(connection, jobs.c.id == job_id):
            if transitions.finish_execution(db, connection, now, is_ours, outcome):
                files.upload.record(connection)

    await db.arun(finish_execution)


async def _watch(
    context: JobContext,
    running: asyncio.Task[Any],
    is_ours: sa.ColumnElement[bool],
    log: ExecutionLog,
) -> None:
    """Save the log as it grows, until the run ends or is no longer wanted.

    `kill` does not cancel the DBOS job, which would free its partition while the agent still lived.
    """
    saved = ""

    def is_wanted(connection: sa.Connection) -> bool:
        if text != saved:
            connection.execute(history.update().where(is_ours).values(log=text))
        return connection.scalar(sa.select(history.c.is_killed).where(is_ours)) is False

    while not (await asyncio.wait([running], timeout=_POLL_SECONDS))[0]:
        text = log.text()
        if not await context.db.arun(is_wanted):
            return
        saved = text


async def _outcome(
    db: Database, job: Row, starts: int, log: ExecutionLog, files: transfer.JobFiles
) -> dict[str, Any]:
    def masked(text: str) -> str:
        return shorten(stored.storable(log.masker.masked(text)), MOST_CHARACTERS)

    task = StoredTask(**job.task)
    result: Result | None
    outcome: dict[str, Any] = {"status": "ok", "exit_code": 0}
    try:
        result = await _run(job, task, starts, log, files)
    except Exception as error:
        result = files.result
        kind, text = stored.kind_and_message(error)
        outcome = {"status": "failed", "exit_code": exit_code_for(error)}
        outcome |= {"error": with_host(masked(text), db), "error_kind": kind}
        if result:  # Its last message is progress, and not an answer.
            outcome["final_message"] = masked(result.final_message)
        log.line(f"adk-exec: {text}")
    else:
        if not task.logs_trace:
            log.line(result.output_json or result.final_message)
        outcome["final_message"] = stored.storable(result.final_message)
        outcome["output_json"] = result.output_json and stored.storable(result.output_json)
    if result:
        outcome["usage"] = result.usage.to_json()
        outcome["branch"] = files.branch
        if task.logs_usage:
            log.line(json.dumps({"usage": outcome["usage"]}))
    return outcome | {"run_id": files.run_id}


async def _run(
    job: Row, task: StoredTask, starts: int, log: ExecutionLog, files: transfer.JobFiles
) -> Result:
    def show(event: Event) -> None:
        if isinstance(event, Notice) and event.level == "warning":
            log.line(f"adk-exec: {event.text}")
        elif isinstance(event, CheckFinished):
            log.line(f"adk-exec: {event.check.summary}")

    check_starts(starts)
    if starts > 1:
        log.line("adk-exec: its worker stopped, so this execution has started again")
    submission = Submission.from_json(job.submission)
    if submission.start and not files.is_live:
        taken = f"as they were on {submission.host} at {submission.start.taken}"
        log.line(f"adk-exec: the job's files are {taken}")

    async def work(runner: ExecRunner, prompt_file: Path | None) -> Result:
        return await runner.arun(
            task.load(prompt_file),
            on_event=show,
            stdout=log.stream() if task.logs_trace or task.logs_debug else None,
            stderr=log.stream() if task.logs_debug else None,
        )

    try:
        return await files.run(stored.restore(job.options, submission), work, task.prompt_path)
    finally:
        log.end_streams()
