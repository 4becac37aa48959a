"""What a job's handler is given by the worker that runs it."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from .. import settings
from .database import Database
from .seat import Environments
from .stored import Stored, variable_names

HANDLERS = {
    "item": "batches.work:run_item",
    "tick": "cron.work:tick",
    "cron": "cron.work:execute",
    "message": "teams.work:deliver",
}
"""`async def handler(shift, *arguments)`, by kind.

A handler is called again if its worker dies, so it must find out from our tables what is left to
do, and it records its own failures. It is cancelled when its job is, or its worker stops.
"""

MOST_STARTS = 10
"""A job that has been interrupted this often may be what kills its workers."""

_HANDOVER_SECONDS = 3.0


@dataclass
class Shift:
    db: Database
    worker: str
    """Note it when a job starts, and record a result only if it still stands there."""
    environments: Environments = field(default_factory=dict)

    @contextlib.asynccontextmanager
    async def environment_of(self, owner: str, stored: Stored) -> AsyncIterator[None]:
        """Runs in this block see the environment of the command that made the job, or else ours."""
        if self.db.is_local and variable_names(stored) - os.environ.keys():
            with contextlib.suppress(TimeoutError):  # A waiting command will hand it over again.
                async with asyncio.timeout(_HANDOVER_SECONDS):
                    while owner not in self.environments:
                        await asyncio.sleep(0.05)
        with settings.using_environment(self.environments.get(owner, os.environ)):
            yield
