"""The commands that show, stop and delete batches."""

from __future__ import annotations

from ..._sync import threaded
from ..database import database
from .concurrency import lock_by_name, stop_items
from .records import Batch, batches


def status(name: str) -> Batch:
    """The batch of this name, with its progress so far."""
    db = database()
    return Batch.of(db, db.run(lambda connection: lock_by_name(connection, name)))


def list_all() -> list[Batch]:
    """Every batch, the newest first."""
    db, query = database(), batches.select().order_by(batches.c.created.desc())
    return [Batch.of(db, row) for row in db.rows(query)]


def cancel(name: str) -> Batch:
    """Stop a batch's running items. Finished ones stay, and running the batch again resumes it."""
    db = database()
    db.cancel(db.run(lambda connection: stop_items(connection, lock_by_name(connection, name))))
    return status(name)


astatus, alist_all, acancel = threaded(status), threaded(list_all), threaded(cancel)
