"""The commands that show, stop and delete batches."""

from __future__ import annotations

import sqlalchemy as sa

from ..._sync import run_blocking, threaded
from ...errors import ConfigError
from .. import transfer
from ..database import Database, Row, database
from ..needs import needs_of
from ..obstacles import Obstacles
from ..submission import Submission
from .concurrency import find_by_name, lock_batch, lock_by_name, stop_items
from .records import Batch, batches, items, owner_of


def status(name: str) -> Batch:
    """The batch of this name, with its progress so far."""
    db = database()
    row = db.run(lambda connection: find_by_name(connection, name))
    if Submission.from_json(row.submission).start:
        run_blocking(transfer.collect_or_warn(db, owner_of(row.id)))
    return Batch.of(db, row, obstacle=obstacle_of(db, row, Obstacles(db)))


def list_all() -> list[Batch]:
    """Every batch, the newest first."""
    db, query = database(), batches.select().order_by(batches.c.created.desc())
    obstacles = Obstacles(db)
    return [Batch.of(db, row, obstacle=obstacle_of(db, row, obstacles)) for row in db.rows(query)]


def cancel(name: str) -> Batch:
    """Stop a batch's running items. Finished ones stay, and running the batch again resumes it."""
    db = database()
    db.cancel(db.run(lambda connection: stop_items(connection, lock_by_name(connection, name))))
    return status(name)


def remove(name: str, *, force: bool = False) -> None:
    """Delete a batch's inputs and results from the database. Its file and its branches stay.

    Without `force`, it refuses a batch that is running, or has changes with no branch yet.
    """
    db = database()

    def find(connection: sa.Connection) -> Row:
        if (batch := lock_by_name(connection, name)).state == "running" and not force:
            raise ConfigError(f"the batch {name} is running; --force stops and removes it")
        return batch

    row = db.run(find)
    start = Submission.from_json(row.submission).start
    run_blocking(transfer.collect_before_removal(db, owner_of(row.id), start, force=force))

    def delete_same(connection: sa.Connection) -> list[str]:
        batch = lock_batch(connection, batches.c.id == row.id)
        return delete(connection, find(connection)) if batch else []

    db.cancel(db.run(delete_same))
    run_blocking(forget_files(db, row))


astatus, alist_all = threaded(status), threaded(list_all)
acancel, aremove = threaded(cancel), threaded(remove)


def delete(connection: sa.Connection, batch: Row) -> list[str]:
    """Delete a locked batch, and return the ids of its jobs."""
    job_ids = stop_items(connection, batch)
    connection.execute(items.delete().where(items.c.batch == batch.id))
    connection.execute(batches.delete().where(batches.c.id == batch.id))
    return job_ids


async def forget_files(db: Database, batch: Row) -> None:
    await transfer.forget(db, owner_of(batch.id), Submission.from_json(batch.submission).start)


def obstacle_of(db: Database, batch: Row, obstacles: Obstacles) -> str | None:
    if batch.state != "running":
        return None
    query = sa.select(items.c.job_id, items.c.worker, items.c.starts)
    if not (active := db.rows(query.where(items.c.batch == batch.id, items.c.status == "active"))):
        return None  # It has just ended.
    needed = needs_of(batch.job, Submission.from_json(batch.submission))
    holders = {item.worker for item in active if item.starts}
    return obstacles.of([item.job_id for item in active], holders, needed, batch.job)
