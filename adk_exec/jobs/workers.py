"""Running a worker, and seeing which ones run."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from .._sync import blocking, threaded
from ..errors import ConfigError, CrashError
from ..process import Capture, Child, Command
from . import leases
from .database import configured_address, database
from .local_worker import worker_command

__all__ = [
    "WorkerInfo",
    "alist_all",
    "alist_broken",
    "arun",
    "command",
    "list_all",
    "list_broken",
    "run",
    "starts_on_demand",
]

MOST_SLOTS = 1024


@dataclass(frozen=True)
class WorkerInfo:
    """A worker that is running."""

    host: str
    pid: int
    slots: int
    """How many jobs it runs at once."""


def command(concurrency: int = 8) -> list[str]:
    """The command line of a worker that runs this many jobs at once."""
    if not 1 <= concurrency <= MOST_SLOTS:
        raise ConfigError(f"concurrency must be from 1 to {MOST_SLOTS}, not {concurrency}")
    return worker_command(str(concurrency))


async def arun(concurrency: int = 8) -> None:
    """Run a worker, in a process of its own, until Ctrl-C or cancellation."""
    log = Capture(sys.stderr)
    async with Child.start(
        Command(command(concurrency)), Path.cwd(), os.environ, log, log
    ) as child:
        await child.drain()
    if child.status:
        raise CrashError(f"the worker ended with status {child.status}: {log.text()[-1000:]}")


def starts_on_demand() -> bool:
    """Whether a command that needs a worker starts one: true with SQLite, false with PostgreSQL."""
    return not configured_address()


def list_all() -> list[WorkerInfo]:
    """The workers that are running, on any machine that shares the database."""
    db, table = database(), leases.table
    query = sa.select(table.c.host, table.c.pid, table.c.slots).where(table.c.expires > db.now)
    return [WorkerInfo(*row) for row in db.rows(query.order_by(table.c.id))]


def list_broken() -> dict[str, str]:
    """The cause, by id, of each job that a worker has had to give up."""
    return database().broken()


run = blocking(arun)
alist_all, alist_broken = threaded(list_all), threaded(list_broken)
