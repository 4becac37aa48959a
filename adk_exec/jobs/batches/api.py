"""Running a batch, and retrying one."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ..._sync import blocking, in_thread
from ...contract import Schema, time_limit
from ...errors import ConfigError
from ...options import checks
from ...runner import ExecRunner
from .. import stored, transfer, workers
from ..database import Row, database
from . import template
from .concurrency import lock_by_name
from .inputs import read_inputs
from .records import Batch, batches, items
from .registration import register
from .results_file import results_path
from .waiting import OnProgress, run_to_end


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
    results = results_path(Path(out), source) if out is not None else None
    settings = _checked_settings(name, results, concurrency, max_cost)
    settings |= {"prompt_template": None, "format": None}
    options = runner.options.updated(input_schema=runner.options.input_schema or {})
    for flag in options.given().keys() & {"session", "resume"}:
        raise ConfigError(f"{flag} is not for a batch, whose items run side by side")
    job, schema = stored.store(options), options.input_schema or Schema({})
    texts = await time_limit.off_loop(lambda: read_inputs(source, schema))
    if max_cost is not None and not options.backend:
        raise ConfigError("a cost cap needs a backend: a literal command reports no cost")
    # A mistake that would fail every item is reported once, now.
    first, checker = template.invocation(None, texts[0]), ExecRunner(**options.given())
    await time_limit.off_loop(lambda: checker.check(first, max_cost=max_cost))
    db = await in_thread(database)
    row = await in_thread(register, db, settings, job, texts, restart)
    await in_thread(transfer.send, db, f"batch/{row.id}", options)
    return await run_to_end(db, row, options, settings, on_progress)


async def aretry(name: str, *, on_progress: OnProgress | None = None) -> Batch:
    """Run the failed and unfinished items again, wait, and write the results file anew."""
    db = await in_thread(database)

    def reset(connection: sa.Connection) -> Row:
        batch = lock_by_name(connection, name)
        failed = items.update().where(items.c.batch == batch.id, items.c.status == "failed")
        connection.execute(failed.values(status="waiting", error=sa.null(), usage=sa.null()))
        state = "cancelled" if batch.state == "finished" else batch.state
        connection.execute(
            batches.update().where(batches.c.id == batch.id).values(failed=0, state=state)
        )
        return batch

    return await run_to_end(db, await db.arun(reset), None, {}, on_progress)


run, retry = blocking(arun), blocking(aretry)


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
