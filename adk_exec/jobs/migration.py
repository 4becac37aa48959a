"""Bringing a database of an earlier format up to today's."""

from __future__ import annotations

import sqlalchemy as sa

FORMAT = 2

_COLUMNS_OF_FORMAT_2 = {
    "adk_exec_batches": ("submission JSON", "prompt_template TEXT", "format TEXT"),
    "adk_exec_cron_jobs": ("submission JSON",),
    "adk_exec_cron_executions": ("run_id TEXT",),
    "adk_exec_items": ("run_id TEXT",),
    "adk_exec_nodes": ("submission JSON",),
    "adk_exec_messages": ("submission JSON",),
    "adk_exec_workers": ("lacks JSON", "is_full BOOLEAN"),
}


def from_format_1(connection: sa.Connection) -> None:
    """Call it in the transaction that changes the format's number. No row of a job changes."""
    tables = sa.inspect(connection).get_table_names()
    if "adk_exec_workers" in tables:
        # A worker that finds its lease gone starts again, and only then reads the format.
        connection.execute(sa.text("DELETE FROM adk_exec_workers"))
    for table in _COLUMNS_OF_FORMAT_2.keys() & tables:
        for column in _COLUMNS_OF_FORMAT_2[table]:
            connection.execute(sa.text(f"ALTER TABLE {table} ADD COLUMN {column}"))
