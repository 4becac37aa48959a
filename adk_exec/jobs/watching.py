"""What a command does while it waits for a job: it keeps a worker alive, and reports obstacles."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator

from .._sync import in_detached_thread
from .database import Database
from .local_worker import Environments, LocalWorker

POLL_SECONDS = 0.2
CLEAN_UP_SECONDS = 5
"""How long Ctrl-C waits for the database."""

_PERSISTENCE_SECONDS = 2  # Most obstacles pass at once, such as a worker that is starting.
_log = logging.getLogger("adk_exec")


@contextlib.asynccontextmanager
async def keeping_worker(db: Database, environments: Environments) -> AsyncIterator[None]:
    """With SQLite, replace a worker that dies, and send the new one these environments."""

    async def keep() -> None:
        worker = LocalWorker(environments)
        while True:
            await asyncio.sleep(1 if await in_detached_thread(worker.reach) else POLL_SECONDS)

    keeping = asyncio.create_task(keep()) if db.is_local and not db.is_in_worker else None
    try:
        yield
    finally:
        if keeping:
            keeping.cancel()


class ObstacleReporter:
    """Warns once of each obstacle that lasts."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._since: float | None = None
        self._reported: set[str] = set()

    def see(self, obstacle: str | None) -> None:
        self._since = (self._since or time.monotonic()) if obstacle else None
        has_lasted = self._since and time.monotonic() - self._since >= _PERSISTENCE_SECONDS
        if obstacle and has_lasted and obstacle not in self._reported:
            self._reported.add(obstacle)
            _log.warning("%s is waiting, as %s", self._subject, obstacle)
