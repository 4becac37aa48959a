"""Starting a batch, and waiting for its end."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from ..._sync import in_thread
from ...errors import ConfigError, CrashError
from ...options import Options
from .. import transfer, workers
from ..database import Database, Row
from ..local_worker import ensure_worker
from .concurrency import lock_batch, update_and_enqueue
from .management import acancel
from .records import Batch, batches, items
from .results_file import write_results

OnProgress = Callable[[Batch], object]

_POLL_SECONDS = 0.2
_log = logging.getLogger("adk_exec")


async def run_to_end(
    db: Database,
    row: Row,
    options: Options | None,
    settings: dict[str, Any],
    on_progress: OnProgress | None,
) -> Batch:
    """Start or resume the batch, wait for it, and write its results."""
    ours = batches.c.id == row.id

    def start(connection: sa.Connection) -> None:
        if batch := lock_batch(connection, ours):
            update_and_enqueue(
                db, connection, batch, **settings, state="running", round=batch.round + 1
            )

    if row.state != "finished" or not settings:
        await in_thread(ensure_worker, db, row.id, options)
    starting = asyncio.ensure_future(db.arun(start))
    try:
        await asyncio.shield(starting)
        batch = await _wait(db, row, options, on_progress)
    except asyncio.CancelledError:
        await starting
        await in_thread(write_results, await acancel(row.name))
        raise
    await in_thread(transfer.collect, db, f"batch/{row.id}")
    await in_thread(write_results, batch)
    return batch


async def _wait(
    db: Database, row: Row, options: Options | None, on_progress: OnProgress | None
) -> Batch:
    query, checked = batches.select().where(batches.c.id == row.id), time.monotonic()
    has_warned = db.is_local
    while True:
        if (current := await db.arun(lambda connection: connection.execute(query).first())) is None:
            raise ConfigError(f"the batch {row.name} was restarted by another command")
        batch = Batch.of(db, current, options.output_schema if options else None)
        if on_progress:
            on_progress(batch)
        if batch.state != "running":
            return batch
        if time.monotonic() - checked > 1:
            await in_thread(ensure_worker, db, row.id, options)
            if not has_warned and (has_warned := not await workers.alist_all()):
                _log.warning("no worker is running; the batch waits for `adk-exec worker`")
            if cause := await in_thread(_why_stuck, db, row):
                await in_thread(write_results, await acancel(row.name))
                raise CrashError(f"the batch {row.name} was stopped, as {cause}")
            checked = time.monotonic()
        await asyncio.sleep(_POLL_SECONDS)


def _why_stuck(db: Database, batch: Row) -> str | None:
    """The cause, if a worker gave up an active item and could not even mark it as failed."""
    if not (broken := db.broken(f"item/{batch.id}/")):
        return None
    active = sa.select(items.c.job_id).where(items.c.batch == batch.id, items.c.status == "active")
    return next((broken[job_id] for (job_id,) in db.rows(active) if job_id in broken), None)
