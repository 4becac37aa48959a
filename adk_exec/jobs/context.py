"""What a job's handler is given by the worker that runs it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import sqlalchemy as sa

from .. import settings
from . import leases
from .database import Database
from .local_worker import Environments
from .stored import StoredOptions, variable_names

HANDLERS = {
    "item": "batches.work:run_item",
    "tick": "cron.work:tick",
    "cron": "cron.work:execute",
    "message": "teams.work:deliver",
}
"""`async def handler(context, *arguments)`, by kind.

A handler is called again if its worker dies, so it must find out from our tables what is left to
do, and it records its own failures. It is cancelled when its job is, or its worker stops.
"""

FAILURE_HANDLERS = {"item": "batches.work:fail_item", "message": "teams.work:give_up"}
"""`async def last_resort(context, cause, *arguments)`, which records that the handler has raised.

A kind with none has its handler called again. A job that goes on raising is given up, and
`Database.broken` has its cause.
"""

MOST_STARTS = 10
"""A job that has been interrupted this often may be what kills its workers."""

_HANDOVER_SECONDS = 3.0


@dataclass
class JobContext:
    db: Database
    worker: str
    """Note it when a job starts, and record a result only if it still stands there."""
    environments: Environments = field(default_factory=dict)
    _started: float = field(default_factory=time.monotonic, init=False)

    def check_lease(self, connection: sa.Connection) -> None:
        """Call it after noting `worker`, or one that wakes late could take the job's row back."""
        if self.worker not in leases.live_workers(connection):
            raise leases.LeaseLost

    @contextlib.asynccontextmanager
    async def job_environment(self, owner: str, stored: StoredOptions) -> AsyncIterator[None]:
        """Runs in this block see the environment of the command that made the job, or else ours."""
        # A command that is waiting hands it over again, to a worker that has just replaced one.
        since = time.monotonic() if variable_names(stored) - os.environ.keys() else self._started
        while self.db.is_local and time.monotonic() < since + _HANDOVER_SECONDS:
            if owner in self.environments:
                break
            await asyncio.sleep(0.05)
        with settings.using_environment(self.environments.get(owner, os.environ)):
            yield
