"""Running one item, in a worker."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from ...history import asked_by
from ...results import Result
from .. import stored, transfer
from ..context import JobContext, check_starts
from ..database import Row
from ..leases import with_host
from ..submission import Submission
from . import template
from .concurrency import lock_batch, update_and_enqueue
from .records import batches, items, owner_of

# Built once: building a statement costs more than running it.
_IS_CURRENT = sa.and_(
    items.c.batch == sa.bindparam("of"),
    items.c.position == sa.bindparam("at"),
    items.c.job_id == sa.bindparam("by"),
    items.c.status == "active",
)
_BEGIN = items.update().where(_IS_CURRENT).values(starts=items.c.starts + 1)
_READ = sa.select(
    items.c.input,
    items.c.starts,
    *batches.c["id", "name", "job", "submission", "prompt_template", "max_cost", "cost"],
).where(_IS_CURRENT, batches.c.id == items.c.batch)
_END = items.update().where(_IS_CURRENT, items.c.worker == sa.bindparam("holder"))


async def run_item(context: JobContext, batch_id: str, position: int, job_id: str) -> None:
    which = {"of": batch_id, "at": position, "by": job_id}

    def begin(connection: sa.Connection) -> Row | None:
        connection.execute(_BEGIN, which | {"worker": context.worker})
        context.check_lease(connection)
        return connection.execute(_READ, which).first()

    if (item := await context.db.arun(begin)) is None:
        return
    outcome: dict[str, Any] = {"status": "waiting", "job_id": None}
    submission = Submission.from_json(item.submission)
    row = (items.name, {"batch": batch_id, "position": position})
    files = transfer.JobFiles(context.db, owner_of(batch_id), submission, row)
    # The cap may have been reached while the item waited for a worker's slot.
    if item.max_cost is None or item.cost < item.max_cost:
        async with context.job_environment(item.job, submission, batch_id):
            with asked_by(via="batch", job=item.name, item=str(position)):
                outcome = await _outcome(context, item, submission, files)
            outcome["run_id"] = files.run_id
    if result := files.result:
        outcome |= {"usage": result.usage.to_json(), "branch": files.branch}
    cost = result.usage.known_cost if result else 0

    def finish(connection: sa.Connection) -> None:
        if _finish(context, connection, which, outcome, cost):
            files.upload.record(connection)

    await context.db.arun(finish)


async def fail_item(
    context: JobContext, cause: str, batch_id: str, position: int, job_id: str
) -> None:
    which = {"of": batch_id, "at": position, "by": job_id}

    def fail(connection: sa.Connection) -> None:
        lock_batch(connection, batches.c.id == batch_id)  # Before the item, against deadlock.
        connection.execute(_BEGIN, which | {"worker": context.worker})
        _finish(context, connection, which, _failure("crash", cause), 0)

    await context.db.arun(fail)


async def _outcome(
    context: JobContext, item: Row, submission: Submission, files: transfer.JobFiles
) -> dict[str, Any]:
    try:
        result = await _run(context, item, submission, files)
    except Exception as error:
        kind, message = stored.kind_and_message(error)
        masked = stored.storable(stored.masker(item.job).masked(message))
        return _failure(kind, with_host(masked, context.db))
    return {"status": "ok", "output": stored.storable(result.output_json or "")}


def _failure(kind: str, message: str) -> dict[str, Any]:
    return {"status": "failed", "error": {"kind": kind, "message": message}}


def _finish(
    context: JobContext,
    connection: sa.Connection,
    which: dict[str, Any],
    outcome: dict[str, Any],
    cost: float,
) -> bool:
    """False if the item is no longer this worker's."""
    batch, status = lock_batch(connection, batches.c.id == which["of"]), outcome["status"]
    if status == "failed":  # A stalled worker may itself have caused the failure, by a timeout.
        context.check_lease(connection)
    if batch and connection.execute(_END, which | outcome | {"holder": context.worker}).rowcount:
        counted = {} if status == "waiting" else {status: getattr(batch, status) + 1}
        counted |= {"active": batch.active - 1, "cost": batch.cost + cost}
        if status == "waiting":  # It may be enqueued again, which needs a new job id.
            counted["round"] = batch.round + 1
        update_and_enqueue(context.db, connection, batch, **counted)
        return True
    return False


async def _run(
    context: JobContext, item: Row, submission: Submission, files: transfer.JobFiles
) -> Result:
    check_starts(item.starts)
    options: dict[str, Any] = stored.restore(item.job, submission)
    if item.max_cost is not None:  # No item may spend more than the batch has left.
        left = item.max_cost - item.cost
        options["max_cost"] = min(left, options.get("max_cost", left))
    task, options = template.task_of(item.prompt_template, item.input, options)
    return await files.run(
        options,
        lambda runner, _: runner._using(context.pool, leaves_files=False).arun(task),
    )
