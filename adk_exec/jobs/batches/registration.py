"""Storing a new batch, or finding the one that is to be resumed."""

from __future__ import annotations

import hashlib
import itertools
import os
from typing import Any

import sqlalchemy as sa

from ...errors import ConfigError
from .. import stored
from ..database import Database, Row
from .concurrency import lock_batch, stop_items
from .records import batches, items


def register(
    db: Database,
    settings: dict[str, Any],
    job: stored.StoredOptions,
    texts: list[str],
    restart: bool,
) -> Row:
    """Find the batch of this name, or create it with all its items. It is not started."""
    digest = hashlib.sha256("\0".join(texts).encode()).hexdigest()
    named, new_id = batches.c.name == settings["name"], os.urandom(8).hex()
    abandoned: list[str] = []

    def insert(connection: sa.Connection) -> Row:
        if (old := lock_batch(connection, named)) and not restart:
            changed = [
                key for key in old.job.keys() | job.keys() if old.job.get(key) != job.get(key)
            ]
            changed += ["prompt_template"] * (old.prompt_template != settings["prompt_template"])
            if changed := sorted(changed) + ["inputs"] * (old.inputs_digest != digest):
                raise ConfigError(
                    f"the batch {old.name} was begun with other {', '.join(changed)}; put that "
                    "back to resume it, give another --name, or --restart to discard its results"
                )
            return old
        if old:
            abandoned.extend(stop_items(connection, old))
            connection.execute(items.delete().where(items.c.batch == old.id))
            connection.execute(batches.delete().where(named))
        made = {"id": new_id, "job": job, "inputs_digest": digest, "total": len(texts)}
        connection.execute(
            batches.insert().values(**settings, **made, state="cancelled", created=db.now)
        )
        rows = ({"batch": new_id, "position": n, "input": text} for n, text in enumerate(texts))
        while chunk := list(itertools.islice(rows, 1000)):
            connection.execute(items.insert(), chunk)
        return connection.execute(batches.select().where(named)).one()

    try:
        row = db.run(insert)
    except sa.exc.IntegrityError:  # Another command has just made it.
        row = db.run(insert)
    db.cancel(abandoned)
    return row
