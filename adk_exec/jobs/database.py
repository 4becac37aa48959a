"""The database that DBOS and our own tables share."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa

from .. import settings
from .._sync import in_thread
from ..errors import ConfigError, DatabaseError, shorten
from .migration import FORMAT, from_format_1

if TYPE_CHECKING:
    from dbos import DBOSClient

T = TypeVar("T")
Row = Any  # SQLAlchemy types a row by its columns, and ours are read by name.

APPLICATION = QUEUE = "adk-exec"
WORKFLOW = "job"
APPLICATION_VERSION = "1"
"""Pinned, or DBOS would strand the jobs that an older release had started."""

_OUTAGE_SECONDS = 120
_SETUP_LOCK = 0x61646B65
# With the system's defaults, a server that has vanished is waited for during hours.
_NETWORK_TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5}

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
        self.lease_seconds = settings.seconds("LEASE_SECONDS", 30)
        timeouts = {"timeout": 60} if self.is_local else _NETWORK_TIMEOUTS
        self.engine = sa.create_engine(
            url,
            connect_args={
                name: seconds for name, seconds in timeouts.items() if name not in url.query
            },
            pool_size=8,
            max_overflow=24,
            pool_pre_ping=not self.is_local,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", self._configure_connection)
        self.now = sa.literal_column(
            "((julianday('now') - 2440587.5) * 86400)"
            if self.is_local
            else "extract(epoch from clock_timestamp())",
            sa.Float,
        )
        """The database's clock, in seconds: machines disagree on the time."""
        self._tables: set[str] = set()
        try:
            self._set_up()
        except sa.exc.DBAPIError as error:
            raise self._database_error(error) from None

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        """Call `work` in one transaction. It must be safe to repeat, as an outage retries it."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                self._add_tables()
                with self.engine.begin() as connection:
                    return work(connection)
            except sa.exc.IntegrityError:
                raise
            except sa.exc.DBAPIError as error:
                is_outage = error.connection_invalidated or isinstance(
                    error, sa.exc.OperationalError | sa.exc.InterfaceError
                )
                if self.is_local or not is_outage or time.monotonic() > deadline:
                    raise self._database_error(error) from None
                time.sleep(0.5)

    async def arun(self, work: Callable[[sa.Connection], T]) -> T:
        return await in_thread(self.run, work)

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
    ) -> None:
        """Have a worker call the handler for `kind`, once this transaction commits.

        A second job with one id is dropped. Jobs in one partition run one at a time, in the order
        of their ids.
        """
        options: Any = {
            "queue_name": QUEUE,
            "workflow_name": WORKFLOW,
            "workflow_id": id,
            "app_version": APPLICATION_VERSION,
            "queue_partition_key": partition or id,
        } | ({"delay_seconds": delay} if delay and delay > 0 else {})
        self.client.enqueue_in_transaction(connection, options, kind, list(arguments))

    def cancel(self, ids: list[str]) -> None:
        """Cancel these jobs. Call it outside any transaction.

        A running job is told within a second, but the next in its partition may start at once.
        """
        if ids:
            self.client.cancel_workflows(ids)

    def broken(self, prefix: str = "") -> dict[str, str]:
        """The cause, by id, of each job that a worker gave up without recording an outcome."""
        found = self.client.list_workflows(
            name=WORKFLOW, status="ERROR", workflow_id_prefix=prefix or None, load_input=False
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
        )

    @property
    def address(self) -> str:
        return self.url.render_as_string(hide_password=False)

    def _configure_connection(self, connection: Any, _: object) -> None:
        if self.is_local:
            connection.isolation_level = "IMMEDIATE"
            for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON"):
                connection.execute(f"PRAGMA {pragma}")
            return
        # Otherwise a process that stalls in a transaction would keep its rows locked.
        milliseconds = int(min(max(self.lease_seconds, 1), 3600) * 1000)
        connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
        connection.commit()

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
                descriptor = os.open(f"{self.url.database}.lock", os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                if not os.path.exists(str(self.url.database)):  # noqa: PTH110
                    os.close(os.open(str(self.url.database), os.O_CREAT, 0o600))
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

    def _database_error(self, error: sa.exc.DBAPIError) -> DatabaseError:
        cause = shorten(str(error.orig).strip().partition("\n")[0])
        return DatabaseError(f"cannot use the database {self._safe_url}: {cause}")


def configured_address() -> str:
    return os.environ.get("ADK_EXEC_DATABASE_URL", "").strip()


def database() -> Database:
    """The database that ADK_EXEC_DATABASE_URL names, or else SQLite in the state directory."""
    if not (address := configured_address()):
        path = settings.state_directory("jobs") / "jobs.sqlite"
        return _open(sa.URL.create("sqlite", database=str(path)))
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
