"""Storing a new batch, or taking over the one that is to be resumed."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from ..._sync import in_detached_thread
from ...errors import ChangesError, ConfigError
from .. import stored, transfer
from ..database import Database, Row
from ..submission import Submission
from .concurrency import lock_batch, stop_items
from .management import delete, forget_files
from .records import batches, items, owner_of


async def register(
    db: Database,
    settings: dict[str, Any],
    job: stored.StoredOptions,
    variables: Mapping[str, str],
    texts: list[str],
    *,
    restart: bool,
    update_env: bool,
) -> Row:
    """Find the batch of this name, or create it with all its items. It is not started."""
    digest = hashlib.sha256("\0".join(texts).encode()).hexdigest()
    named, new_id = batches.c.name == settings["name"], os.urandom(8).hex()
    old = next(iter(await db.arows(batches.select().where(named))), None)
    if old and not restart:
        _refuse_other_batch(old, job, settings["prompt_template"], digest)
        return await take_over(db, old, variables, update_env=update_env)
    submission = Submission.of_this_process(variables, is_local=db.is_local)
    submission, upload = await transfer.send(db, owner_of(new_id), job, submission)
    made = {"id": new_id, "job": job, "inputs_digest": digest, "total": len(texts)}
    made |= {"submission": submission.to_json(), "state": "cancelled", "created": db.now}
    abandoned: list[str] = []

    def insert(connection: sa.Connection) -> Row:
        if current := lock_batch(connection, named):
            if current.id == new_id or not restart:
                return current
            abandoned.extend(delete(connection, current))
        connection.execute(batches.insert().values(**settings, **made))
        rows = ({"batch": new_id, "position": n, "input": text} for n, text in enumerate(texts))
        while chunk := list(itertools.islice(rows, 1000)):
            connection.execute(items.insert(), chunk)
        upload.record(connection)
        return connection.execute(batches.select().where(named)).one()

    if old:
        try:
            await transfer.collect(db, owner_of(old.id))
        except ChangesError as error:
            raise ChangesError(f"{error}; `adk-exec batch rm --force` deletes them") from None
    try:
        row = await db.arun(insert)
    except sa.exc.IntegrityError:  # Another command has just made it.
        row = await db.arun(insert)
    await in_detached_thread(db.cancel, abandoned)
    if old:
        await forget_files(db, old)
    if row.id != new_id:
        _refuse_other_batch(row, job, settings["prompt_template"], digest)
        return await take_over(db, row, variables, update_env=update_env)
    return row


async def take_over(
    db: Database,
    batch: Row,
    variables: Mapping[str, str] | None,
    *,
    update_env: bool,
    is_retry: bool = False,
) -> Row:
    """Make this command the batch's own. With no `variables`, it has no values to give."""
    old = Submission.from_json(batch.submission)
    differing = [] if variables is None else old.differing(variables)
    if differing and not update_env:
        raise ConfigError(
            f"the batch {batch.name} was begun with another value of {', '.join(differing)}; give "
            "that value again, or --update-env to run the rest with this one"
        )
    new = Submission.of_this_process(variables or {}, is_local=db.is_local)
    if batch.submission is None:  # Of format 1.
        new, upload = await transfer.send(db, owner_of(batch.id), batch.job, new)
    else:
        await transfer.adopt(db, owner_of(batch.id), old.start)
        digests, upload = new.digests if differing else old.digests, transfer.Upload(db)
        new = dataclasses.replace(old, digests=digests, process=new.process)
        is_starting = batch.state != "running" and (is_retry or batch.state != "finished")
        if is_starting and old.is_from_here:  # The user may have mended a file meanwhile.
            await transfer.collect(db, owner_of(batch.id), waits=True)
            new, upload = await transfer.send(db, owner_of(batch.id), batch.job, new)
    abandoned: list[str] = []

    def update(connection: sa.Connection) -> Row:
        if not (current := lock_batch(connection, ours := batches.c.id == batch.id)):
            raise ConfigError(f"the batch {batch.name} was removed or restarted by another command")
        if differing:  # Their jobs wait for a worker with the old values.
            abandoned.extend(stop_items(connection, current))
        connection.execute(batches.update().where(ours).values(submission=new.to_json()))
        upload.record(connection)
        return connection.execute(batches.select().where(ours)).one()

    row = await db.arun(update)
    await in_detached_thread(db.cancel, abandoned)
    return row


def _refuse_other_batch(
    old: Row, job: stored.StoredOptions, template: str | None, digest: str
) -> None:
    changed = [key for key in old.job.keys() | job.keys() if old.job.get(key) != job.get(key)]
    changed += ["prompt_template"] * (old.prompt_template != template)
    if changed := sorted(changed) + ["inputs"] * (old.inputs_digest != digest):
        raise ConfigError(
            f"the batch {old.name} was begun with other {', '.join(changed)}; put that back to "
            "resume it, give another --name, or --restart to discard its results"
        )
