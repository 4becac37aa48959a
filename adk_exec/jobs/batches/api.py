"""The batch commands."""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import logging
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ..._sync import blocking, in_thread, threaded
from ...contract import Schema, time_limit
from ...errors import ConfigError, CrashError, unknown
from ...files import replacing
from ...options import Options, checks
from ...runner import ExecRunner, Invocation
from .. import stored, workers
from ..database import Database, Row, database
from ..local_worker import ensure_worker
from .concurrency import lock_batch, stop_items, update_and_enqueue
from .inputs import read_inputs
from .records import Batch, batches, items

OnProgress = Callable[[Batch], object]

_POLL_SECONDS = 0.2
_log = logging.getLogger("adk_exec")


async def arun(
    runner: ExecRunner,
    inputs: str | os.PathLike[str] | Iterable[Any],
    *,
    out: str | os.PathLike[str] | None = None,
    name: str | None = None,
    concurrency: int = 4,
    max_cost: float | None = None,
    restart: bool = False,
    on_progress: OnProgress | None = None,
) -> Batch:
    """Run each input, or resume the batch of this name, and wait for the end.

        batch = batches.run(runner, "tickets.csv", out="results.jsonl", concurrency=8)
        print(batch.ok, batch.failed)

    `inputs` is the path of a JSON Lines or CSV file, or the values themselves. With no `name`,
    `out` identifies the batch. No item starts once the batch has cost `max_cost` dollars, and
    `restart` discards its earlier results. Ctrl-C or cancellation stops the batch, which can be
    resumed.
    """
    source = Path(inputs) if isinstance(inputs, str | os.PathLike) else inputs
    results = _results_path(Path(out), source) if out is not None else None
    settings = _checked_settings(name, results, concurrency, max_cost)
    options = runner.options.updated(input_schema=runner.options.input_schema or {})
    for flag in options.given().keys() & {"session", "resume"}:
        raise ConfigError(f"{flag} is not for a batch, whose items run side by side")
    job, schema = stored.store(options), options.input_schema or Schema({})
    texts = await time_limit.off_loop(lambda: read_inputs(source, schema))
    if max_cost is not None and not options.backend:
        raise ConfigError("a cost cap needs a backend: a literal command reports no cost")
    # A mistake that would fail every item is reported once, now.
    first, checker = Invocation(input_json=texts[0]), ExecRunner(**options.given())
    await time_limit.off_loop(lambda: checker.check(first, max_cost=max_cost))
    db = await in_thread(database)
    row = await in_thread(_register, db, settings, job, texts, restart)
    return await _run_to_end(db, row, options, settings, on_progress)


async def aretry(name: str, *, on_progress: OnProgress | None = None) -> Batch:
    """Run the failed and unfinished items again, wait, and write the results file anew."""
    db = await in_thread(database)

    def reset(connection: sa.Connection) -> Row:
        batch = _lock_by_name(connection, name)
        failed = items.update().where(items.c.batch == batch.id, items.c.status == "failed")
        connection.execute(failed.values(status="waiting", error=sa.null(), usage=sa.null()))
        state = "cancelled" if batch.state == "finished" else batch.state
        connection.execute(
            batches.update().where(batches.c.id == batch.id).values(failed=0, state=state)
        )
        return batch

    return await _run_to_end(db, await db.arun(reset), None, {}, on_progress)


def status(name: str) -> Batch:
    """The batch of this name, with its progress so far."""
    db = database()
    return Batch.of(db, db.run(lambda connection: _lock_by_name(connection, name)))


def list_all() -> list[Batch]:
    """Every batch, the newest first."""
    db, query = database(), batches.select().order_by(batches.c.created.desc())
    return [Batch.of(db, row) for row in db.rows(query)]


def cancel(name: str) -> Batch:
    """Stop a batch's running items. Finished ones stay, and running the batch again resumes it."""
    db = database()
    db.cancel(db.run(lambda connection: stop_items(connection, _lock_by_name(connection, name))))
    return status(name)


run, retry = blocking(arun), blocking(aretry)
astatus, alist_all, acancel = threaded(status), threaded(list_all), threaded(cancel)


def _results_path(out: Path, source: object) -> Path:
    path = out.expanduser().resolve()
    if isinstance(source, Path) and path == source.expanduser().resolve():
        raise ConfigError(f"the results would replace the inputs in {path}; name another file")
    if (path.exists() and not path.is_file()) or not os.access(path.parent, os.W_OK):
        raise ConfigError(
            f"cannot write the results to {path}; name a file in a folder that exists"
        )
    return path


def _checked_settings(
    name: str | None, out: Path | None, concurrency: int, max_cost: float | None
) -> dict[str, Any]:
    if name is None and out is None:
        raise ConfigError("give out or name, by which the batch can be resumed")
    if name is None and out:
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", out.stem)[:40]
        name = f"{stem}-{hashlib.sha256(bytes(out)).hexdigest()[:6]}"
    workers.command(concurrency)  # Only to check the number, which has the same bounds.
    try:
        subject = "name"
        checks.name(name)
        subject = "max_cost"
        limit = None if max_cost is None else checks.amount(max_cost)
    except ValueError as problem:
        raise ConfigError(f"{subject} {problem}") from None
    return {"name": name, "out": out and str(out), "concurrency": concurrency, "max_cost": limit}


def _register(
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

    def register(connection: sa.Connection) -> Row:
        if (old := lock_batch(connection, named)) and not restart:
            changed = [
                key for key in old.job.keys() | job.keys() if old.job.get(key) != job.get(key)
            ]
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
        row = db.run(register)
    except sa.exc.IntegrityError:  # Another command has just made it.
        row = db.run(register)
    db.cancel(abandoned)
    return row


async def _run_to_end(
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
        await in_thread(_write_results, await acancel(row.name))
        raise
    await in_thread(_write_results, batch)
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
                await in_thread(_write_results, await acancel(row.name))
                raise CrashError(f"the batch {row.name} was stopped, as {cause}")
            checked = time.monotonic()
        await asyncio.sleep(_POLL_SECONDS)


def _why_stuck(db: Database, batch: Row) -> str | None:
    """The cause, if a worker gave up an active item and could not even mark it as failed."""
    if not (broken := db.broken(f"item/{batch.id}/")):
        return None
    active = sa.select(items.c.job_id).where(items.c.batch == batch.id, items.c.status == "active")
    return next((broken[job_id] for (job_id,) in db.rows(active) if job_id in broken), None)


def _write_results(batch: Batch) -> None:
    if batch.out is None:
        return
    try:
        with replacing(batch.out) as file:
            file.writelines(f"{item.to_line()}\n".encode() for item in batch.items(typed=False))
    except OSError as error:
        raise ConfigError(
            f"cannot write {batch.out}: {error.strerror}. The results are kept: run the batch again"
        ) from None


def _lock_by_name(connection: sa.Connection, name: str) -> Row:
    if batch := lock_batch(connection, batches.c.name == name):
        return batch
    known = connection.scalars(sa.select(batches.c.name)).all()
    raise ConfigError(unknown("batch", name, known) if known else "there are no batches")
