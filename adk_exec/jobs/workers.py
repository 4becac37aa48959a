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
from .database import database
from .local_worker import worker_command

MOST_SLOTS = 1024


@dataclass(frozen=True)
class WorkerInfo:
    host: str
    pid: int
    slots: int


def command(concurrency: int = 8) -> list[str]:
    """The command line of a worker that runs this many jobs at once."""
    if not 1 <= concurrency <= MOST_SLOTS:
        raise ConfigError(f"concurrency must be from 1 to {MOST_SLOTS}, not {concurrency}")
    return worker_command(str(concurrency))


async def arun(concurrency: int = 8) -> None:
    """Run a worker, in a process of its own, until this call is cancelled."""
    log = Capture(sys.stderr)
    async with Child.start(
        Command(command(concurrency)), Path.cwd(), os.environ, log, log
    ) as child:
        await child.drain()
    if child.status:
        raise CrashError(f"the worker ended with status {child.status}: {log.text()[-1000:]}")


def list_all() -> list[WorkerInfo]:
    """Those whose lease holds."""
    db, table = database(), leases.table
    query = sa.select(table.c.host, table.c.pid, table.c.slots).where(table.c.expires > db.now)
    return [WorkerInfo(*row) for row in db.rows(query.order_by(table.c.id))]


def list_broken() -> dict[str, str]:
    """The cause, by id, for each job that a worker has had to give up."""
    return database().broken()


run = blocking(arun)
alist_all, alist_broken = threaded(list_all), threaded(list_broken)
