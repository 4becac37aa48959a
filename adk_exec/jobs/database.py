"""The database that DBOS and our own tables share."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa

from .. import settings
from .._sync import in_detached_thread, in_thread
from ..errors import ConfigError, DatabaseError, shorten
from ..limits import MB
from . import needs
from .migration import FORMAT, from_format_1

if TYPE_CHECKING:
    from dbos import DBOSClient

T = TypeVar("T")
Row = Any  # SQLAlchemy types a row by its columns, and ours are read by name.

APPLICATION = QUEUE = "adk-exec"
WORKFLOW = "job"
UNFINISHED = ["ENQUEUED", "PENDING", "DELAYED"]

_OUTAGE_SECONDS = 120
_SETUP_LOCK = 0x61646B65
_BUSY_SECONDS = 3  # Short, as a signal cannot interrupt SQLite's own wait for a lock.
_SQLITE_OUTAGES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_LEAST_FREE_BYTES = MB // 4
_log = logging.getLogger("adk_exec")

metadata = sa.MetaData()
facts = sa.Table(
    "adk_exec_facts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)


class Database:
    """Connections, transactions and the queue.

    A transaction that reads and then writes must begin with a write, as SQLite locks only then.
    """

    def __init__(self, url: sa.URL) -> None:
        self.url = url
        self.is_local = url.get_backend_name() == "sqlite"
        self.is_in_worker = False
        """A worker waits out any outage, as its lease limits how long it keeps its jobs."""
        self.lease_seconds = settings.seconds("LEASE_SECONDS", 30)
        self.engine = sa.create_engine(
            url,
            connect_args={"timeout": _BUSY_SECONDS} if self.is_local else {},
            pool_size=8,
            max_overflow=24,
            pool_pre_ping=not self.is_local,
            hide_parameters=True,
        )
        if self.is_local:
            sa.event.listen(self.engine, "connect", _configure_sqlite)
        else:
            from .postgres import limit_waits

            limit_waits(self.engine, self.lease_seconds)
        self.now = sa.literal_column(
            "((julianday('now') - 2440587.5) * 86400)"
            if self.is_local
            else "extract(epoch from clock_timestamp())",
            sa.Float,
        )
        """The database's clock, in seconds: machines disagree on the time."""
        self._tables: set[str] = set()
        self._reported_outage: str | None = None
        self._file: os.stat_result | None = None
        # With no wait for a server, as its address may be wrong.
        self._retrying(self._set_up, waits=self.is_local)

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        """Call `work` in one transaction. It must be safe to repeat, as an outage retries it."""

        def transact() -> T:
            self._add_tables()
            with self.engine.begin() as connection:
                return work(connection)

        return self._retrying(transact)

    async def arun(self, work: Callable[[sa.Connection], T]) -> T:
        # A worker's threads are limited in number, and a command's must not delay its exit.
        return await (in_thread if self.is_in_worker else in_detached_thread)(self.run, work)

    async def arows(self, query: sa.Executable) -> Sequence[Row]:
        return await self.arun(lambda connection: connection.execute(query).all())

    def rows(self, query: sa.Executable) -> Sequence[Row]:
        return self.run(lambda connection: connection.execute(query).all())

    def enqueue(
        self,
        connection: sa.Connection,
        id: str,
        kind: str,
        *arguments: Any,
        partition: str | None = None,
        delay: float | None = None,
        needed: Sequence[needs.Need] = (),
    ) -> None:
        """Have a worker that has what is `needed` call the handler for `kind`, after the commit.

        A second job with one id is dropped. Jobs in one partition run one at a time, in the order
        of their ids.
        """
        options: Any = {
            "queue_name": QUEUE,
            "workflow_name": WORKFLOW,
            "workflow_id": id,
            "app_version": needs.to_version(needed),
            "queue_partition_key": partition or id,
        } | ({"delay_seconds": delay} if delay and delay > 0 else {})
        self.client.enqueue_in_transaction(connection, options, kind, list(arguments))

    def cancel(self, ids: list[str]) -> None:
        """Cancel these jobs. Call it outside any transaction.

        A running job is told within a second, but the next in its partition may start at once.
        """
        if ids:
            self._retrying(lambda: self.client.cancel_workflows(ids))

    def cancel_all(self, prefixes: list[str]) -> None:
        """Cancel the unfinished jobs whose ids start with any of these."""

        def find() -> list[str]:
            found = self.client.list_workflows(
                workflow_id_prefix=prefixes, status=UNFINISHED, load_input=False, load_output=False
            )
            return [job.workflow_id for job in found]

        self.cancel(self._retrying(find) if prefixes else [])

    def broken(self, prefix: str = "") -> dict[str, str]:
        """The cause, by id, of each job that a worker gave up without recording an outcome."""
        found = self._retrying(
            lambda: self.client.list_workflows(
                name=WORKFLOW, status="ERROR", workflow_id_prefix=prefix or None, load_input=False
            )
        )
        return {job.workflow_id: str(job.error) for job in found}

    @functools.cached_property
    def client(self) -> DBOSClient:
        from dbos import DBOSClient, DBOSPortableJSONSerializer  # Slow; listing needs no DBOS.

        return DBOSClient(
            system_database_url=self.address,
            system_database_engine=self.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    @property
    def address(self) -> str:
        return self.url.render_as_string(hide_password=False)

    @property
    def is_removed(self) -> bool:
        """SQLite goes on using a file that is gone, where no other process would see its work."""
        try:
            return bool(self._file and not os.path.samestat(self._file, self._path.stat()))
        except FileNotFoundError:
            return True

    def full_disk(self) -> str | None:
        """A sentence that says so, if SQLite's disk is full."""
        with contextlib.suppress(OSError):
            if self.is_local and shutil.disk_usage(self._path.parent).free < _LEAST_FREE_BYTES:
                return f"the disk that holds {self._path.parent} is full"
        return None

    @property
    def _path(self) -> Path:
        return Path(str(self.url.database))

    def _retrying(self, call: Callable[[], T], *, waits: bool = True) -> T:
        began = time.monotonic()
        while True:
            if self.is_removed:
                raise DatabaseError(f"the database {self._path} has been removed, with its jobs")
            try:
                result = call()
            except sa.exc.IntegrityError:
                raise
            except sa.exc.DBAPIError as error:
                failure, waited = self._database_error(error.orig), time.monotonic() - began
                is_over = waited > _OUTAGE_SECONDS and not self.is_in_worker
                if is_over or not (waits and self._is_outage(error)):
                    raise failure from None
                if waited > 1 and self._reported_outage != str(failure):
                    self._reported_outage = str(failure)
                    _log.warning("waiting: %s", failure)
                time.sleep(0.5)
            else:
                return result

    def _is_outage(self, error: sa.exc.DBAPIError) -> bool:
        if self.is_local:
            return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _SQLITE_OUTAGES
        return error.connection_invalidated or isinstance(
            error, sa.exc.OperationalError | sa.exc.InterfaceError
        )

    def _set_up(self) -> None:
        with self._setup_lock() as connection:
            facts.create(connection, checkfirst=True)
            connection.commit()
            stored = connection.scalar(sa.select(facts.c.value).where(facts.c.name == "format"))
            connection.commit()
            if stored is None:
                from dbos import DBOS

                DBOS.migrate(self.address)
                connection.execute(facts.insert().values(name="format", value=str(FORMAT)))
            elif stored == "1":
                # First, as SQLite's transaction begins only with a write.
                connection.execute(
                    facts.update().where(facts.c.name == "format").values(value=str(FORMAT))
                )
                from_format_1(connection)
            elif stored != str(FORMAT):
                raise ConfigError(
                    f"{self._safe_url} has format {stored}, from a newer adk-exec; upgrade"
                )

    def _add_tables(self) -> None:
        """Each kind of job declares its tables when its module is imported."""
        if (declared := set(metadata.tables)) - self._tables:
            with self._setup_lock() as connection:
                metadata.create_all(connection)
            self._tables = declared

    @contextlib.contextmanager
    def _setup_lock(self) -> Iterator[sa.Connection]:
        """A connection, while no other process is creating tables."""
        with contextlib.ExitStack() as stack:
            if self.is_local:
                try:
                    descriptor = os.open(f"{self._path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
                    stack.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                    if not self._path.exists():
                        self._path.touch(0o600)
                    self._file = self._file or self._path.stat()
                except OSError as error:
                    raise self._database_error(error) from None
            connection = stack.enter_context(self.engine.connect())
            if not self.is_local:
                stack.callback(connection.invalidate)  # Closing it releases the lock.
                # Polled, as a blocked query holds a snapshot, which would stall index creation.
                while not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_SETUP_LOCK))):
                    connection.commit()
                    time.sleep(0.05)
            yield connection
            connection.commit()

    @property
    def _safe_url(self) -> str:
        return self.url.set(query={}).render_as_string()

    def _database_error(self, error: BaseException | None) -> DatabaseError:
        cause = self.full_disk() or shorten(str(error).strip().partition("\n")[0])
        return DatabaseError(f"cannot use the database {self._safe_url}: {cause}")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def configured_address() -> str:
    return os.environ.get("ADK_EXEC_DATABASE_URL", "").strip()


def database() -> Database:
    """The database that ADK_EXEC_DATABASE_URL names, or else SQLite in the state directory."""
    if not (address := configured_address()):
        path = settings.state_directory("jobs") / "jobs.sqlite"
        if (db := _open(local := sa.URL.create("sqlite", database=str(path)))).is_removed:
            if db.is_in_worker:  # It is about to leave.
                return db
            _open.cache_clear()
        return _open(local)
    url = None
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(address)
    is_postgres = url and url.get_backend_name() in ("postgres", "postgresql") and url.database
    # After a bare @, the rest of a password would be taken for the host, and shown.
    if url and is_postgres and address.count("@") < 2:
        with contextlib.suppress(sa.exc.ArgumentError, UnicodeError):
            return _open(url.set(drivername="postgresql+psycopg"))
    raise ConfigError(
        "ADK_EXEC_DATABASE_URL must have the form postgresql://user:password@host:port/database, "
        "with %40 for any other @"
    )


@functools.lru_cache(maxsize=4)
def _open(url: sa.URL) -> Database:
    return Database(url)
