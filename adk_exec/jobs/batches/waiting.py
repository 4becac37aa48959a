"""Starting a batch, and waiting for its end."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa

from ..._sync import ends_within, in_detached_thread
from ...contract import Schema
from ...errors import ChangesError, ConfigError, CrashError
from .. import transfer
from ..database import Database, Row
from ..local_worker import ensure_worker
from ..obstacles import GIVEN_UP, Obstacles
from ..watching import CLEAN_UP_SECONDS, POLL_SECONDS, ObstacleReporter, keeping_worker
from .concurrency import lock_batch, stop_items, update_and_enqueue
from .management import acancel, obstacle_of, status
from .records import Batch, batches, owner_of
from .results_file import write_results

OnProgress = Callable[[Batch], object]

_RESULTS_SECONDS = 30
_log = logging.getLogger("adk_exec")


async def run_to_end(
    db: Database,
    row: Row,
    environment: Mapping[str, str],
    schema: Schema | None,
    settings: dict[str, Any],
    on_progress: OnProgress | None,
) -> Batch:
    """Start or resume the batch, wait for it, and write its results."""
    ours, environments = batches.c.id == row.id, {row.id: environment}
    is_stopped = threading.Event()

    def start(connection: sa.Connection) -> None:
        # Its thread may get the lock only after `stop` has had it.
        if (batch := lock_batch(connection, ours)) and not is_stopped.is_set():
            update_and_enqueue(
                db, connection, batch, **settings, state="running", round=batch.round + 1
            )

    def stop(connection: sa.Connection) -> list[str]:
        return stop_items(connection, batch) if (batch := lock_batch(connection, ours)) else []

    if row.state != "finished":
        await in_detached_thread(ensure_worker, db, environments)
    try:
        await db.arun(start)
        async with keeping_worker(db, environments):
            batch = await _wait(db, row, schema, on_progress)
    except asyncio.CancelledError:
        is_stopped.set()
        if not await ends_within(CLEAN_UP_SECONDS, lambda: db.cancel(db.run(stop))):
            _log.warning(
                "the database does not answer, so the batch may go on; `adk-exec batch cancel %s` "
                "stops it",
                row.name,
            )
        elif not await ends_within(_RESULTS_SECONDS, lambda: write_results(status(row.name))):
            _log.warning("the results are not written; run the batch again to get them")
        raise
    try:
        await transfer.collect(db, owner_of(row.id), waits=True)  # It may change an item's branch.
    finally:
        await in_detached_thread(write_results, batch)
    return batch


async def _wait(
    db: Database, row: Row, schema: Schema | None, on_progress: OnProgress | None
) -> Batch:
    query, checked = batches.select().where(batches.c.id == row.id), time.monotonic()
    reporter, obstacle = ObstacleReporter(f"the batch {row.name}"), None
    while True:
        if not (found := await db.arows(query)):
            raise ConfigError(f"the batch {row.name} was removed or restarted by another command")
        is_running = found[0].state == "running"
        if is_running and time.monotonic() - checked > 1:
            obstacle = await in_detached_thread(obstacle_of, db, found[0], Obstacles(db))
            if obstacle and obstacle.startswith(GIVEN_UP):
                await in_detached_thread(write_results, await acancel(row.name))
                raise CrashError(f"the batch {row.name} was stopped, as {obstacle}")
            reporter.see(obstacle)
            with contextlib.suppress(ChangesError):  # It is tried again at the end.
                await transfer.collect(db, owner_of(row.id))
            checked = time.monotonic()
        batch = Batch.of(db, found[0], schema, obstacle if is_running else None)
        if on_progress:
            on_progress(batch)
        if not is_running:
            return batch
        await asyncio.sleep(POLL_SECONDS)
