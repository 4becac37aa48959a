"""The local worker, which a SQLite database has one of: starting it, and sending it environments.

Jobs store no values of variables. So that a job still runs as its command would have, the
environment goes to the worker's memory, through a socket in a folder that only this user can enter.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from .. import settings
from ..errors import ConfigError, DatabaseError
from ..files import locked_now
from ..limits import MB
from ..options import Options
from ..records import read_record, write_record
from .database import Database
from .stored import variables_of

Environments = dict[str, Mapping[str, str]]

_START_SECONDS = 90
_MOST_LOG_BYTES = 5 * MB


def worker_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", f"{__package__}.worker_main", *arguments]


def ensure_worker(db: Database, key: str | None = None, options: Options | None = None) -> None:
    """With SQLite, start the worker if need be, and send it our environment for the jobs of `key`.

    Call it before enqueueing, and now and then while waiting, as it also replaces a dead worker.
    """
    given = variables_of(options) if options else {}
    if not db.is_local:
        for name in (name for name, value in given.items() if os.environ.get(name) != value):
            raise ConfigError(
                f"a job stores no value for {name}: set it for each worker and here, and give "
                "only its name"
            )
        return
    message = json.dumps({key: os.environ | given} if key else {}).encode() + b"\n"
    deadline, started = time.monotonic() + _START_SECONDS, None
    while not _send(message):
        if time.monotonic() > deadline or (started and started.returncode):
            raise DatabaseError(f"the worker does not start or answer; see {_path('log')}")
        if started is None or started.returncode is not None:
            with locked_now(_path("lock")) as lock:
                pass
            started = _spawn() if lock is not None else None
        time.sleep(0.05)


@contextlib.asynccontextmanager
async def listening(
    environments: Environments, on_message: Callable[[], None]
) -> AsyncIterator[None]:
    """In the worker, receive environments. The caller must hold the lock on `lock_path()`."""

    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            environments.update(json.loads(await reader.readline()))
            on_message()
            writer.write(b"ok")

    if stale := _socket_path():  # Its worker was killed.
        with contextlib.suppress(OSError):
            stale.unlink()
            stale.parent.rmdir()
    # Not in the state directory, as a socket's path may have only about 100 bytes.
    with tempfile.TemporaryDirectory(prefix="adk-exec-", dir="/tmp") as folder:
        listener = await asyncio.start_unix_server(receive, f"{folder}/worker", limit=16 * MB)
        write_record(_path("json"), {"pid": os.getpid(), "socket": f"{folder}/worker"})
        try:
            yield
        finally:
            _path("json").unlink(missing_ok=True)
            listener.close()


def lock_path() -> Path:
    return _path("lock")


def _path(suffix: str) -> Path:
    return settings.state_directory("jobs") / f"worker.{suffix}"


def _socket_path() -> Path | None:
    if record := read_record(_path("json"), "socket"):
        with contextlib.suppress(OSError):
            # After a reboot, anyone could have made a folder of that name.
            if (path := Path(record["socket"])).parent.lstat().st_uid == os.getuid():
                return path
    return None


def _send(message: bytes) -> bool:
    if path := _socket_path():
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as worker:
            worker.settimeout(10)
            worker.connect(str(path))
            worker.sendall(message)
            return worker.recv(2) == b"ok"
    return False


def _spawn() -> subprocess.Popen[bytes]:
    log = _path("log")
    if log.exists() and log.stat().st_size > _MOST_LOG_BYTES:
        log.replace(log.with_suffix(".log.1"))
    with log.open("ab") as file:
        worker = subprocess.Popen(
            worker_command("--on-demand"),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            cwd="/",
            env=os.environ | {"ADK_EXEC_HOME": str(settings.home())},
            start_new_session=True,
        )
    threading.Thread(target=worker.wait, daemon=True).start()  # So that it leaves no zombie.
    return worker
