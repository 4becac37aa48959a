"""A batch's tables, and the public classes that describe their rows."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from ...contract import Schema
from ...errors import ConfigError
from ..database import Database, Row, metadata
from ..leases import host_of

State = Literal["running", "finished", "cancelled", "over budget"]
Format = Literal["jsonl", "csv"]

batches = sa.Table(
    "adk_exec_batches",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("job", sa.JSON, nullable=False),
    sa.Column("inputs_digest", sa.Text, nullable=False),
    sa.Column("out", sa.Text),
    sa.Column("concurrency", sa.Integer, nullable=False),
    sa.Column("max_cost", sa.Float),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("round", sa.Integer, nullable=False, default=0),  # Gives a resume new job ids.
    *(
        sa.Column(count, sa.Integer, nullable=False, default=0)
        for count in ("total", "active", "ok", "failed")
    ),
    sa.Column("cost", sa.Float, nullable=False, default=0),
    sa.Column("created", sa.Float, nullable=False),
    sa.Column("submission", sa.JSON),
    sa.Column("prompt_template", sa.Text),
    sa.Column("format", sa.Text),  # Of the results file. Null is JSON Lines.
)
items = sa.Table(
    "adk_exec_items",
    metadata,
    sa.Column("batch", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("input", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, default="waiting"),  # Then active, ok or failed.
    sa.Column("job_id", sa.Text),
    sa.Column("worker", sa.Text),
    sa.Column("starts", sa.Integer, nullable=False, default=0),
    sa.Column("output", sa.Text),
    sa.Column("error", sa.JSON),
    sa.Column("usage", sa.JSON),
    sa.Column("branch", sa.Text),
    sa.Column("run_id", sa.Text),
    sa.Index("adk_exec_items_by_status", "batch", "status", "position"),
)

_PAGE = 500


def owner_of(batch_id: str) -> str:
    return f"batch/{batch_id}"


@dataclass(frozen=True)
class Item:
    """The outcome of one input."""

    index: int
    status: Literal["ok", "failed"]
    output: Any
    """An instance of the output schema, if the batch was run with a type."""
    output_json: str | None
    error: str | None
    error_kind: str | None
    usage: dict[str, Any] | None
    branch: str | None
    host: str | None = None
    """The machine that ran it."""
    run_id: str | None = None
    """Its name in that machine's history."""

    def to_line(self) -> str:
        """Its line in the results file. The answer's numbers keep their digits."""
        rest = {"usage": self.usage, "host": self.host}
        rest |= {name: value for name in ("run_id", "branch") if (value := vars(self)[name])}
        if self.output_json is None:
            outcome = json.dumps({"error": self.error, "error_kind": self.error_kind})[1:-1]
        else:  # In JSON text, a line break can only be spacing.
            outcome = '"output": ' + self.output_json.strip().replace("\n", " ").replace("\r", "")
        return (
            f'{{"index": {self.index}, "status": "{self.status}", {outcome}, {json.dumps(rest)[1:]}'
        )


@dataclass(frozen=True)
class Batch:
    """A batch's state and counts, as they were when it was read."""

    name: str
    state: State
    total: int
    active: int
    ok: int
    failed: int
    cost: float
    """Dollars, for the items that have a cost."""
    out: Path | None
    _id: str = field(repr=False)
    _db: Database = field(repr=False, compare=False)
    _schema: Schema | None = field(default=None, repr=False, compare=False)
    obstacle: str | None = None
    """What keeps a running batch from making progress."""
    format: Format = "jsonl"
    """That of the results file."""

    @classmethod
    def of(
        cls, db: Database, row: Row, schema: Schema | None = None, obstacle: str | None = None
    ) -> Batch:
        counts = (row.total, row.active, row.ok, row.failed, round(row.cost, 10))
        rest = (row.out and Path(row.out), row.id, db, schema, obstacle)
        return cls(row.name, row.state, *counts, *rest, format=row.format or "jsonl")

    def inputs(self) -> Iterator[str]:
        """Each row as JSON text, in order."""
        return (row.input for row in self._rows(sa.select(items.c.input)))

    def items(self, *, typed: bool = True) -> Iterator[Item]:
        """The outcomes, in input order. An unfinished item has failed, with the kind `not_run`."""
        wanted = sa.select(*(column for column in items.c if column.name != "input"))
        return (self._item(row, self._schema if typed else None) for row in self._rows(wanted))

    def _rows(self, wanted: sa.Select[Any]) -> Iterator[Row]:
        for start in range(0, self.total, _PAGE):
            page = wanted.where(
                items.c.batch == self._id, items.c.position.between(start, start + _PAGE - 1)
            )
            if not (rows := self._db.rows(page.order_by(items.c.position))):
                raise ConfigError(f"the batch {self.name} has been removed or restarted")
            yield from rows

    def _item(self, row: Row, schema: Schema | None) -> Item:
        has_ended = row.status in ("ok", "failed")
        host, run_id = (host_of(row.worker), row.run_id) if has_ended else (None, None)
        rest = (row.usage, row.branch, host, run_id)
        if row.status == "ok":
            value = schema.load(row.output) if schema else json.loads(row.output)
            return Item(row.position, "ok", value, row.output, None, None, *rest)
        not_run = {"message": f"not finished: the batch is {self.state}", "kind": "not_run"}
        error = row.error if row.status == "failed" else not_run
        return Item(row.position, "failed", None, None, error["message"], error["kind"], *rest)
