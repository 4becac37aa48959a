"""Running a batch, and retrying one.

A template's `{{name}}` keeps its braces, and a name that is no column is refused. A backend sees
only the columns that the template names, while a literal command still gets the whole row. A plain
prompt stays as typed, with a warning if it has a column's name in braces.

An item that answers by file has its own input.json and output.json under `.adk-exec/`, which are
removed unless it fails. A literal command must find them through `ADK_EXEC_INPUT` and
`ADK_EXEC_OUTPUT`, or through the prompt.

A batch that is resumed may have another concurrency and cost cap, and new values of its variables
with `--update-env`. If a worker cannot record an item's result, the item fails with the cause. If
it cannot record that either, the waiting command stops the batch and names the cause.

Each item gets what is left of the cost cap as its own `max_cost`. What an interrupted item had
spent is not counted.

A results file in CSV has each row's index, its inputs, the answer's fields, and then the status,
error, cost, branch and host. It is UTF-8 with a byte order mark, and has commas. A cell that a
spreadsheet could take for a formula gets a `'` in front.
"""

from __future__ import annotations

import hashlib
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ..._sync import blocking, in_detached_thread
from ...contract import Schema, time_limit
from ...errors import ConfigError
from ...options import checks
from ...runner import ExecRunner
from .. import stored, workers
from ..database import Row, database
from ..local_worker import environment_with
from . import template
from .concurrency import find_by_name, lock_by_name
from .inputs import checked_layout, read_inputs
from .records import Batch, Format, batches, items
from .registration import register, take_over
from .results_file import results_path
from .waiting import OnProgress, run_to_end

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
    prompt_template: str | None = None,
    format: Format | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_rows: int | None = None,
    quotes: bool | None = None,
    update_env: bool = False,
) -> Batch:
    """Run each input, or resume the batch of this name, and wait for the end.

        batch = batches.run(runner, "tickets.csv", out="results.jsonl", concurrency=8)
        print(batch.ok, batch.failed)

    `inputs` is the path of a JSON or CSV file, or the values themselves. With no `name`,
    `out` identifies the batch. No item starts once the batch has cost `max_cost` dollars, and
    `restart` discards its earlier results. Ctrl-C or cancellation stops the batch, which can be
    resumed.

    `prompt_template` gets each row's values in place of `{column}`. `format` is that of `out`.
    `encoding`, `delimiter`, `skip_rows` and `quotes` say how to read a file that is ambiguous.
    `update_env` lets a batch go on with other values of its variables.
    """
    source = Path(inputs) if isinstance(inputs, str | os.PathLike) else inputs
    results = results_path(Path(out), source) if out is not None else None
    settings = _checked_settings(name, results, concurrency, max_cost)
    settings |= {"prompt_template": prompt_template, "format": _checked_format(format, results)}
    layout = checked_layout(encoding, delimiter, skip_rows, quotes)
    options = runner.options.updated(input_schema=runner.options.input_schema or {})
    for flag in options.given().keys() & {"session", "resume"}:
        raise ConfigError(f"{flag} is not for a batch, whose items run side by side")
    job, schema = stored.store(options), options.input_schema or Schema({})
    texts = await time_limit.off_loop(lambda: read_inputs(source, schema, layout))
    if max_cost is not None and not options.backend:
        raise ConfigError("a cost cap needs a backend: a literal command reports no cost")
    # A mistake that would fail every item is reported once, now.
    if prompt_template is not None:
        prompt_template = settings["prompt_template"] = stored.storable(prompt_template)
    await time_limit.off_loop(
        lambda: template.check(prompt_template, options.prompt, texts, schema)
    )
    first, keywords = template.task_of(prompt_template, texts[0], options.given())
    await time_limit.off_loop(lambda: ExecRunner(**keywords).check(first, max_cost=max_cost))
    db, variables = await in_detached_thread(database), stored.variables_of(options)
    environment = environment_with(db, variables)
    row = await register(
        db, settings, job, variables, texts, restart=restart, update_env=update_env
    )
    return await run_to_end(db, row, environment, options.output_schema, settings, on_progress)


async def aretry(
    name: str, *, on_progress: OnProgress | None = None, update_env: bool = False
) -> Batch:
    """Run the failed and unfinished items again, wait, and write the results file anew.

    The batch's variables must have the values that it was begun with, unless you give `update_env`.
    """
    db = await in_detached_thread(database)
    row = await db.arun(lambda connection: find_by_name(connection, name))
    if row.ok < row.total:
        variables = (
            stored.values_here(row.job, f"the batch {name}") if db.is_local or update_env else None
        )
        await take_over(db, row, variables, update_env=update_env, is_retry=True)

    def reset(connection: sa.Connection) -> Row:
        batch = lock_by_name(connection, name)
        failed = items.update().where(items.c.batch == batch.id, items.c.status == "failed")
        outcome = dict.fromkeys(("error", "usage", "branch"), sa.null())
        connection.execute(failed.values(status="waiting", **outcome))
        state = "cancelled" if batch.state == "finished" and batch.failed else batch.state
        connection.execute(
            batches.update().where(batches.c.id == batch.id).values(failed=0, state=state)
        )
        return find_by_name(connection, name)

    return await run_to_end(db, await db.arun(reset), dict(os.environ), None, {}, on_progress)


run, retry = blocking(arun), blocking(aretry)


def _checked_format(format: Format | None, out: Path | None) -> Format:
    if format not in (None, "jsonl", "csv"):
        raise ConfigError(f"format must be jsonl or csv, not {format!r}")
    if format is None and out and out.suffix.lower() == ".csv":
        _log.warning("%s will hold JSON Lines; --format csv writes a spreadsheet", out.name)
    return format or "jsonl"


def _checked_settings(
    name: str | None, out: Path | None, concurrency: int, max_cost: float | None
) -> dict[str, Any]:
    if name is None and out is None:
        raise ConfigError("give out or name, by which the batch can be resumed")
    if name is None and out:
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", out.stem)[:40]
        name = f"{stem}-{hashlib.sha256(bytes(out)).hexdigest()[:6]}"
    workers.command(concurrency)  # Only to check the number, which has the same bounds.
    stored.checked_name("name", name)
    try:
        limit = None if max_cost is None else checks.amount(max_cost)
    except ValueError as problem:
        raise ConfigError(f"max_cost {problem}") from None
    return {"name": name, "out": out and str(out), "concurrency": concurrency, "max_cost": limit}
