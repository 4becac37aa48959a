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
from ..runner.pool import ProcessPool
from . import leases
from .database import Database
from .local_worker import Environments
from .stored import StoredOptions, variable_names

MOST_STARTS = 10
"""A job that has been interrupted this often may be what kills its workers."""

_HANDOVER_SECONDS = 3.0
_POOL_IDLE_SECONDS = 3.0


@dataclass
class JobContext:
    """The database, and the worker's id and environments."""

    db: Database
    worker: str
    """Its id. Write it to a job's row at the start, and record a result only if it is unchanged."""
    environments: Environments = field(default_factory=dict)
    """Those that commands have sent to the local worker, by a batch's, job's or sender's key."""
    pool: ProcessPool = field(default_factory=lambda: ProcessPool(_POOL_IDLE_SECONDS), init=False)
    """The processes on which batch items start."""
    _started: float = field(default_factory=time.monotonic, init=False)

    def check_lease(self, connection: sa.Connection) -> None:
        """Raise LeaseLost if this worker has been declared dead.

        Call it after writing `worker` to a job's row. Otherwise a worker that wakes from a stall
        could take the row back from the one that has replaced it.
        """
        if self.worker not in leases.live_workers(connection):
            raise leases.LeaseLost

    @contextlib.asynccontextmanager
    async def job_environment(self, key: str, stored: StoredOptions) -> AsyncIterator[None]:
        """Runs in this block get the environment of the command that made the job, or ours."""
        # If this worker has just replaced another, a waiting command is about to send it again.
        since = time.monotonic() if variable_names(stored) - os.environ.keys() else self._started
        while self.db.is_local and time.monotonic() < since + _HANDOVER_SECONDS:
            if key in self.environments:
                break
            await asyncio.sleep(0.05)
        with settings.using_environment(self.environments.get(key, os.environ)):
            yield
