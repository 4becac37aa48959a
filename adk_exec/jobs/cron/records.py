"""Cron's tables, and the public classes that describe their rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from ..database import Row, metadata
from ..leases import host_of
from .timing import Timing

jobs = sa.Table(
    "adk_exec_cron_jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("options", sa.JSON, nullable=False),
    sa.Column("task", sa.JSON, nullable=False),
    sa.Column("timing", sa.JSON, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("due", sa.Float),
    sa.Column("tick_id", sa.Text),  # Its next tick. A tick with another id does nothing.
    sa.Column("ticks", sa.Integer, nullable=False, default=0),
    sa.Column("newest", sa.Integer, nullable=False, default=0),  # Its last execution's number.
    sa.Column("is_pending", sa.Boolean, nullable=False, default=False),
    sa.Column("submission", sa.JSON),
    sa.UniqueConstraint("scope", "name"),
)
history = sa.Table(
    "adk_exec_cron_executions",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),  # As in CronExecution, or "queued".
    sa.Column("is_killed", sa.Boolean, nullable=False, default=False),
    sa.Column("worker", sa.Text),
    sa.Column("starts", sa.Integer, nullable=False, default=0),
    sa.Column("started", sa.Float),
    sa.Column("ended", sa.Float),
    sa.Column("exit_code", sa.Integer),
    *(
        sa.Column(name, sa.Text)
        for name in ("final_message", "output_json", "error", "error_kind", "branch", "log")
    ),
    sa.Column("usage", sa.JSON),
    sa.Column("run_id", sa.Text),
)


def owner_of(job_id: str) -> str:
    return f"cron/{job_id}"


@dataclass(frozen=True)
class CronJob:
    """A cron job, as it was when it was read."""

    name: str
    state: Literal["active", "paused", "disabled", "stopped"]
    """It is "stopped" if it would be active, but cron as a whole is stopped."""
    timing: str
    """Such as "every 1h", or "0 9 * * * (Europe/Paris)"."""
    is_running: bool
    is_pending: bool
    next_run: datetime | None
    last_run: datetime | None
    last_exit_code: int | None
    options: dict[str, Any] = field(repr=False)
    """The runner's options, with only the names of its variables."""
    text: str | None = field(repr=False)
    input_json: str | None = field(repr=False)
    prompt_file: Path | None
    obstacle: str | None = None
    """What keeps a job that is due from making progress."""

    @classmethod
    def of(cls, row: Row, recent: list[Row], obstacle: str | None, *, is_stopped: bool) -> CronJob:
        """`recent` has its executions, the newest first."""
        statuses = {run.status for run in recent}
        return cls(
            name=row.name,
            state="stopped" if is_stopped and row.state == "active" else row.state,
            timing=str(Timing(**row.timing)),
            is_running="running" in statuses,
            is_pending=row.is_pending or "queued" in statuses,
            next_run=_datetime(row.due) if row.tick_id else None,
            last_run=next((_datetime(run.started) for run in recent if run.started), None),
            last_exit_code=next((run.exit_code for run in recent if run.ended), None),
            options=row.options,
            text=row.task["text"],
            input_json=row.task["input_json"],
            prompt_file=row.task["prompt_file"] and Path(row.task["prompt_file"]),
            obstacle=obstacle,
        )


@dataclass(frozen=True)
class CronExecution:
    """One run of a cron job."""

    number: int
    status: Literal["running", "ok", "failed", "killed"]
    started: datetime
    ended: datetime | None
    exit_code: int | None
    """What the same one-shot command would have exited with."""
    final_message: str | None
    output_json: str | None
    """A typed job's validated answer."""
    error: str | None
    error_kind: str | None
    usage: dict[str, Any] | None
    branch: str | None
    log: str = field(repr=False)
    host: str | None = None
    """The machine that ran it."""
    run_id: str | None = None
    """Its name in that machine's history, once it has ended."""

    @classmethod
    def of(cls, row: Row) -> CronExecution:
        stored = cls.__dataclass_fields__.keys() - {"host"}
        values: dict[str, Any] = {name: getattr(row, name) for name in stored}
        values.update(started=_datetime(row.started), ended=_datetime(row.ended))
        return cls(**values, host=host_of(row.worker))


def _datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
