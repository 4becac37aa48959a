"""What a job's handler is given by the worker that runs it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from .. import settings
from ..errors import CrashError
from ..process import attributes
from ..runner.pool import ProcessPool
from . import leases
from .database import Database
from .local_worker import Environments
from .needs import Need, is_met
from .stored import StoredOptions, variable_names
from .submission import Submission

_MOST_STARTS = 10
"""A job that has been interrupted this often may be what kills its workers."""

_HANDOVER_SECONDS = 3.0
_POOL_IDLE_SECONDS = 3.0


def check_starts(starts: int) -> None:
    """`starts` includes this one."""
    if starts > _MOST_STARTS:
        raise CrashError(f"its worker stopped under it {_MOST_STARTS} times")


@dataclass
class JobContext:
    """The database, and the worker's id and environments."""

    db: Database
    worker: str
    """Its id. Write it to a job's row at the start, and record a result only if it is unchanged."""
    environments: Environments = field(default_factory=dict)
    """Those that commands have sent to the local worker, by a batch's, job's or sender's key."""
    is_local: bool = False
    """The local worker takes every job, as it runs each in the environment of its command."""
    pool: ProcessPool = field(default_factory=lambda: ProcessPool(_POOL_IDLE_SECONDS), init=False)
    """The processes on which batch items start."""
    _started: float = field(default_factory=time.monotonic, init=False)

    def lacks(self, needed: Sequence[Need]) -> list[Need]:
        return [] if self.is_local else [need for need in needed if not is_met(need)]

    def check_lease(self, connection: sa.Connection) -> None:
        """Raise LeaseLost if this worker has been declared dead.

        Call it after writing `worker` to a job's row. Otherwise a worker that wakes from a stall
        could take the row back from the one that has replaced it.
        """
        if self.worker not in leases.live_workers(connection):
            raise leases.LeaseLost

    @contextlib.asynccontextmanager
    async def job_environment(
        self, stored: StoredOptions, submission: Submission, *keys: str
    ) -> AsyncIterator[None]:
        """Runs in this block get the environment that was sent under the first key, or ours."""

        def sent() -> Mapping[str, str] | None:
            return next((self.environments[key] for key in keys if key in self.environments), None)

        # If this worker has just replaced another, a waiting command is about to send it again.
        is_needed = variable_names(stored) - os.environ.keys() or submission.differing(os.environ)
        deadline = (time.monotonic() if is_needed else self._started) + _HANDOVER_SECONDS
        while self.db.is_local and sent() is None and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        process = {attributes.VARIABLE: submission.process} if submission.process else {}
        with settings.using_environment({**(sent() or os.environ), **process}):
            yield
