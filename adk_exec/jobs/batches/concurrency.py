"""Keeping as many of a batch's items on the queue as its concurrency allows, and no more.

The rest wait in our table. So a long batch holds up no other job, its cost cap and cancellation act
at once, and the work for each item does not grow with the batch.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from ...errors import ConfigError, unknown
from ..database import Database, Row
from ..needs import needs_of
from ..stored import storable
from ..submission import Submission
from .records import batches, items, owner_of

# Built once: building a statement costs more than running it.
_NEXT = (
    sa.select(items.c.position)
    .where(items.c.batch == sa.bindparam("of"), items.c.status == "waiting")
    .order_by(items.c.position)
    .limit(sa.bindparam("room"))
)
_CHANGE_ITEM = items.update().where(
    items.c.batch == sa.bindparam("of"), items.c.position == sa.bindparam("at")
)
_CHANGE_BATCH = batches.update().where(batches.c.id == sa.bindparam("of"))


def lock_batch(connection: sa.Connection, which: sa.ColumnElement[bool]) -> Row | None:
    """The batch's row, locked until the transaction ends."""
    connection.execute(batches.update().where(which).values(state=batches.c.state))
    return connection.execute(batches.select().where(which)).first()


def lock_by_name(connection: sa.Connection, name: str) -> Row:
    lock_batch(connection, batches.c.name == storable(name))
    return find_by_name(connection, name)


def find_by_name(connection: sa.Connection, name: str) -> Row:
    if batch := connection.execute(
        batches.select().where(batches.c.name == storable(name))
    ).first():
        return batch
    known = connection.scalars(sa.select(batches.c.name)).all()
    raise ConfigError(unknown("batch", name, known) if known else "there are no batches")


def update_and_enqueue(db: Database, connection: sa.Connection, batch: Row, **changes: Any) -> None:
    """Apply changes to a locked batch, and enqueue what there is then room for."""
    current = dict(batch._mapping) | changes
    if current["state"] == "running":
        is_over_budget = current["max_cost"] is not None and current["cost"] >= current["max_cost"]
        room = 0 if is_over_budget else max(0, current["concurrency"] - current["active"])
        submission = Submission.from_json(batch.submission)
        needed = needs_of(batch.job, submission)
        # On one machine they take turns by the workspace's lock, which other machines cannot see.
        takes_turns = submission.start and batch.job.get("workspace") and not _only_reads(batch)
        partition = owner_of(batch.id) if takes_turns else None
        for position in connection.scalars(_NEXT, {"of": batch.id, "room": room}).all():
            job_id = f"item/{batch.id}/{position:09}/{current['round']}"
            started = {"status": "active", "job_id": job_id, "starts": 0}
            connection.execute(_CHANGE_ITEM, {"of": batch.id, "at": position} | started)
            db.enqueue(
                connection,
                job_id,
                "item",
                batch.id,
                position,
                job_id,
                partition=partition,
                needed=needed,
            )
            changes["active"] = current["active"] = current["active"] + 1
        if not current["active"]:
            is_complete = current["ok"] + current["failed"] == current["total"]
            changes["state"] = "finished" if is_complete else "over budget"
    if changes:
        connection.execute(_CHANGE_BATCH, {"of": batch.id} | changes)


def _only_reads(batch: Row) -> bool:
    return batch.job.get("allow") in ("none", "read-only")


def stop_items(connection: sa.Connection, batch: Row) -> list[str]:
    """Mark a locked batch's active items as waiting, and return the ids of their jobs."""
    active = (items.c.batch == batch.id) & (items.c.status == "active")
    job_ids = list(connection.scalars(sa.select(items.c.job_id).where(active)))
    connection.execute(items.update().where(active).values(status="waiting", job_id=None))
    if batch.state == "running":
        stopped = {"state": "cancelled", "active": 0}
        connection.execute(batches.update().where(batches.c.id == batch.id).values(stopped))
    return job_ids
