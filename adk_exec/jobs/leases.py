"""Which workers are alive. DBOS itself never notices one that does not return.

A worker renews its lease every 2 seconds. Once a lease has lapsed, any other worker puts its jobs
back on the queue. An item that has been interrupted 10 times fails.

- On SIGTERM or Ctrl-C, a worker ends its agents and hands its jobs back at once.
- If it is killed, its agents end with it. Its jobs move when the lease lapses, or at once to a new
  on-demand worker.
- If it stalls for longer than its lease, it ends its agents on waking and carries on as a new
  worker. Only one result of each job is kept.
- If a process stalls inside a transaction, PostgreSQL drops that connection after the length of a
  lease, which frees its rows.
- If SQLite's disk is full, jobs wait until there is room. If its file is removed, the worker ends
  its agents and waiting commands fail with that cause. A socket or a lock that is removed is made
  anew.
- PostgreSQL counts as away once it is silent for half a lease. For the length of a lease the agents
  go on, and their results are recorded when it returns. After that, workers end their agents and
  wait for it. A waiting command gives up after 2 minutes, and Ctrl-C ends its wait within 5
  seconds.
- If adk-exec itself fails in a job, other jobs go on. A batch's item fails with the cause. Other
  jobs get three tries, and one that is given up shows in `worker --list` for 30 days.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

import sqlalchemy as sa

from .database import Database, metadata
from .machine import host_name
from .needs import Need

table = sa.Table(
    "adk_exec_workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("slots", sa.Integer, nullable=False),
    sa.Column("is_seated", sa.Boolean, nullable=False),  # Whether it is the local worker.
    sa.Column("expires", sa.Float, nullable=False),
    sa.Column("lacks", sa.JSON),  # What waiting jobs need, and it does not have.
    sa.Column("is_full", sa.Boolean),
)


class LeaseLost(Exception):
    """This worker has been declared dead, so its jobs belong to other workers."""


class Lease:
    def __init__(self, db: Database, slots: int, *, is_local: bool) -> None:
        self.id = f"{host_name()}-{os.getpid()}-{os.urandom(4).hex()}"
        self.seconds = db.lease_seconds
        self._db, self._slots, self._is_local = db, slots, is_local

    def acquire(self, connection: sa.Connection) -> None:
        # Only one process can hold the local worker's lock, so the previous one is dead.
        previous = table.c.is_seated if self._is_local else sa.false()
        connection.execute(table.delete().where(previous | (table.c.id == self.id)))
        where = {"host": host_name(), "pid": os.getpid(), "is_seated": self._is_local}
        expires = self._db.now + self.seconds
        connection.execute(
            table.insert().values(id=self.id, slots=self._slots, expires=expires, **where)
        )

    def renew(self, connection: sa.Connection, lacks: Sequence[Need], *, is_full: bool) -> bool:
        """Extend our lease and delete expired ones. False if another worker has deleted ours."""
        ours = table.update().where(table.c.id == self.id).values(lacks=lacks, is_full=is_full)
        if not connection.execute(ours.values(expires=self._db.now + self.seconds)).rowcount:
            return False
        # A worker that stalled while renewing still has its row locked.
        expired = sa.select(table.c.id).where(table.c.expires < self._db.now)
        connection.execute(
            table.delete().where(table.c.id.in_(expired.with_for_update(skip_locked=True)))
        )
        return True

    def release(self, connection: sa.Connection) -> None:
        connection.execute(table.delete().where(table.c.id == self.id))


def host_of(worker: str | None) -> str | None:
    """The name of the machine of the worker with this id."""
    return worker and worker.rsplit("-", 2)[0]


def with_host(message: str, db: Database) -> str:
    """An error's message, which says where it happened if that could be any of several machines."""
    return message if db.is_local else f"{message} (on {host_name()})"


def live_workers(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(table.c.id)))
