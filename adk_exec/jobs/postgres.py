"""Connections to PostgreSQL that do not wait for ever."""

from __future__ import annotations

import time
from collections.abc import Generator
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa

T = TypeVar("T")


class _Silence(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[Any]):
    """TCP's keepalives do not notice a frozen server, as its kernel still answers them."""

    silence_limit: float

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(self._limited(gen), *args, **kwargs)
        except _Silence:
            self.close()
            raise

    def _limited(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """psycopg resumes it with the socket's readiness or, ten times a second, with none."""
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.silence_limit:
                    raise _Silence(f"it has not answered for {self.silence_limit:g} s")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]


def limit_waits(engine: sa.Engine, lease_seconds: float) -> None:
    """Have each side drop a connection once the other has gone silent."""
    silence_limit = max(lease_seconds / 2, 2)
    defaults: dict[str, Any] = {
        "connect_timeout": min(int(silence_limit), 10),
        "keepalives_idle": 10,
        "keepalives_interval": 5,
    }

    @sa.event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, args: Any, parameters: dict[str, Any]) -> _Connection:
        connection = _Connection.connect(*args, **defaults | parameters)
        connection.silence_limit = silence_limit
        # Otherwise a process that stalls in a transaction would keep its rows locked.
        milliseconds = int(min(max(lease_seconds, 1), 3600) * 1000)
        connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
        connection.commit()
        return connection
