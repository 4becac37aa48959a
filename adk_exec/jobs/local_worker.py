"""The local worker, which a SQLite database has one of: starting it, and sending it environments.

Jobs store no values of variables. So that a job still runs as its command would have, the
environment goes to the worker's memory, through a socket in a folder that only this user can enter.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import settings
from ..errors import ConfigError, DatabaseError
from ..files import locked_now
from ..limits import MB
from ..process.attributes import ProcessAttributes
from ..records import read_record
from .database import Database

Environments = dict[str, Mapping[str, str]]

_START_SECONDS = 90
_QUIET_SECONDS = 10
_RESPAWN_SECONDS = 3
_MOST_LOG_BYTES = 5 * MB
_log = logging.getLogger("adk_exec")


def worker_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", f"{__package__}.worker_main", *arguments]


def environment_with(db: Database, variables: Mapping[str, str]) -> Mapping[str, str]:
    """The environment for a job that was given these variables."""
    for name, value in variables.items():
        if not db.is_local and os.environ.get(name) != value:
            raise ConfigError(
                f"a job stores no value for {name}: set it for each worker and here, and give "
                "only its name"
            )
    return {**os.environ, **variables}


def ensure_worker(db: Database, environments: Environments) -> None:
    """With SQLite, start the worker if need be, and send it these. Call it before enqueueing."""
    if not db.is_local or db.is_in_worker:
        return
    worker, began, has_warned = LocalWorker(environments), time.monotonic(), False
    while not worker.reach(may_replace=True):
        waited = time.monotonic() - began
        if waited > _START_SECONDS or worker.has_failed:
            cause = db.full_disk() or f"see {file_of_worker('log')}"
            raise DatabaseError(f"the worker does not start or answer; {cause}")
        if waited > min(_QUIET_SECONDS, db.lease_seconds) and not has_warned:
            has_warned = True
            _log.warning("waiting, as %s", db.full_disk() or why_absent())
        time.sleep(0.05)
    if worker.restrictions:
        _log.warning(
            "the worker was started with a stricter %s than this command has, and gives this job "
            "that too; stop it when it is idle, and the next command starts another",
            " and ".join(worker.restrictions),
        )


class LocalWorker:
    """The worker as a command sees it."""

    def __init__(self, environments: Environments) -> None:
        self._environments = dict(environments)
        self._started: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        self.restrictions: list[str] = []
        """Which of this process's attributes the worker cannot give to a job."""

    @property
    def has_failed(self) -> bool:
        return bool(self._started and self._started.returncode)

    def reach(self, *, may_replace: bool = False) -> bool:
        """Try once to send the environments, and start a worker if there is none.

        With `may_replace`, an idle worker that would restrict our jobs makes way for another.
        """
        with contextlib.suppress(OSError, ValueError, ConfigError):
            # A worker of format 1 records no attributes. It leaves once it sees the new format.
            if (record := worker_record()) and "process" in record:
                its_own = ProcessAttributes.parse(record["process"])
                self.restrictions = ProcessAttributes.of_this_process().beyond(its_own)
                is_unfit = bool(may_replace and self.restrictions)
                request = {"environments": self._environments, "is_unfit": is_unfit}
                if "environments" not in (reply := _ask(record["socket"], request)):
                    return True
                self._environments = reply["environments"] | self._environments  # It is leaving.
        is_starting = self._started and self._started.returncode is None
        is_too_soon = self.has_failed and time.monotonic() - self._started_at < _RESPAWN_SECONDS
        with contextlib.suppress(OSError, ConfigError):  # Such as on a full disk.
            if not (is_starting or is_too_soon or _is_running()):
                self._started, self._started_at = _spawn(), time.monotonic()
        return False


def why_absent() -> str:
    """Why no local worker has a lease."""
    with contextlib.suppress(OSError, ConfigError):
        if _is_running():
            which = f", process {record['pid']}," if (record := worker_record()) else ""
            return f"the worker{which} does not answer; see {file_of_worker('log')}"
    return (
        "no worker is running; a command that waits for a job starts one, as does "
        f"`adk-exec cron start`, and {file_of_worker('log')} has its errors"
    )


def file_of_worker(suffix: str) -> Path:
    return settings.state_directory("jobs") / f"worker.{suffix}"


def worker_record() -> dict[str, Any] | None:
    """What the latest local worker has written of itself."""
    with contextlib.suppress(OSError, ConfigError):  # The worker writes a damaged one again.
        record = read_record(file_of_worker("json"), "socket", "pid")
        # After a reboot, anyone could have made a folder of that name.
        if record and Path(record["socket"]).parent.lstat().st_uid == os.getuid():
            return record
    return None


def _is_running() -> bool:
    with locked_now(file_of_worker("lock")) as lock:
        return lock is None


def _ask(path: str, request: Mapping[str, Any]) -> Any:
    with socket.socket(socket.AF_UNIX) as worker:
        worker.settimeout(_QUIET_SECONDS)
        worker.connect(path)
        worker.sendall(json.dumps(request).encode() + b"\n")
        with worker.makefile("rb") as replies:
            return json.loads(replies.readline())


def _spawn() -> subprocess.Popen[bytes]:
    log = file_of_worker("log")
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
