"""Bringing a database of an earlier format up to today's.

The format's version is 2, and is kept in the table `adk_exec_facts`. Our tables are all named
`adk_exec_*`. DBOS has its own, which on PostgreSQL are in the schema `dbos`. A database in a newer
format is refused.

The first command that opens a database of format 1 migrates it, with its queued jobs, in one
transaction. A worker of the older version then hands its jobs back, says that it must be upgraded
and stops. Jobs from format 1 have no digests and carry no files, so any worker may take them.
"""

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
