"""Running one item, in a worker."""

from __future__ import annotations

import contextlib
from typing import Any

import sqlalchemy as sa

from ...errors import CrashError, ExecError, RunError
from ...results import Result
from ...runner import ExecRunner, Invocation
from .. import stored
from ..database import Row
from ..shift import MOST_STARTS, Shift
from .records import batches, items
from .window import locked, refill


async def run_item(shift: Shift, batch_id: str, position: int, job_id: str) -> None:
    is_due = sa.and_(
        items.c.batch == batch_id,
        items.c.position == position,
        items.c.job_id == job_id,
        items.c.status == "active",
    )

    def begin(connection: sa.Connection) -> Row | None:
        connection.execute(
            items.update().where(is_due).values(worker=shift.worker, starts=items.c.starts + 1)
        )
        wanted = sa.select(
            items.c.input, items.c.starts, batches.c.job, batches.c.max_cost, batches.c.cost
        )
        return connection.execute(wanted.where(is_due, batches.c.id == batch_id)).first()

    if (due := await shift.db.arun(begin)) is None:
        return
    result: Result | None
    async with shift.environment_of(batch_id, due.job):
        try:
            result = await _run(due)
            outcome: dict[str, Any] = {
                "status": "ok",
                "output": _encodable(result.output_json or ""),
            }
        except Exception as error:
            result = error.result if isinstance(error, RunError) else None
            kind, words = (
                (error.kind, str(error)) if isinstance(error, ExecError) else ("error", repr(error))
            )
            outcome = {
                "status": "failed",
                "error": {"kind": kind, "message": stored.masked(words, due.job)},
            }
    if result:
        outcome |= {
            "usage": result.usage.to_json(),
            "branch": result.changes and result.changes.branch,
        }

    def finish(connection: sa.Connection) -> None:
        batch = locked(connection, batches.c.id == batch_id)
        is_still_ours = is_due & (items.c.worker == shift.worker)
        if (
            batch
            and connection.execute(items.update().where(is_still_ours).values(outcome)).rowcount
        ):
            counted = {outcome["status"]: getattr(batch, outcome["status"]) + 1}
            cost = batch.cost + (result.usage.known_cost if result else 0)
            refill(shift.db, connection, batch, active=batch.active - 1, cost=cost, **counted)

    await shift.db.arun(finish)


async def _run(due: Row) -> Result:
    if due.starts > MOST_STARTS:
        raise CrashError(f"its worker stopped under it {MOST_STARTS} times")
    options: dict[str, Any] = stored.restore(due.job) | {"private_io": True}
    if due.max_cost is not None:  # No single item may pass what is left of the batch's.
        left = max(0, due.max_cost - due.cost)
        options["max_cost"] = min(left, options.get("max_cost", left))
    result = await ExecRunner(**options).arun(Invocation(input_json=due.input))
    if result.output_file and result.output_file.parent.parent.name == ".adk-exec":
        with contextlib.suppress(OSError):  # Thousands would pile up. A failed item's stay.
            for name in ("input.json", "output.json"):
                result.output_file.with_name(name).unlink()
            result.output_file.parent.rmdir()
    return result


def _encodable(json_text: str) -> str:
    return json_text.encode(errors="backslashreplace").decode()
