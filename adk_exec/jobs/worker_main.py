"""The worker's process: `python -m adk_exec.jobs.worker_main SLOTS|--on-demand [--again …]`."""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import os
import resource
import signal
import subprocess
import sys
import time
from typing import NoReturn

import sqlalchemy as sa

from ..errors import DatabaseError, ExecError
from .database import Database, database
from .local_worker import Environments, LocalWorker, worker_command
from .worker_socket import WorkerLock
from .workers import MOST_SLOTS

_HANDOVER_SECONDS = 30
_log = logging.getLogger("adk_exec.worker")


async def main(argument: str, is_restart: bool, environments: Environments) -> NoReturn:
    is_on_demand = argument == "--on-demand"
    db = _connect(retries=is_restart)
    db.is_in_worker, lock = True, WorkerLock()
    try:
        is_local = db.is_local and lock.hold()
        if environments and not is_local:  # Another has taken our place.
            _hand_over(environments)
        if is_on_demand and not is_local:
            os._exit(0)
        from .worker_loop import Worker  # Slow, and a process that lost the lock needs none.

        # On demand, each batch's own concurrency is the only limit.
        slots = MOST_SLOTS if is_on_demand else int(argument)
        held = lock if is_local else None
        reason = await Worker(db, slots, held, environments, exits_when_idle=is_on_demand).run()
    except (sa.exc.OperationalError, OSError, ExecError) as error:  # As it was starting.
        _log.warning("cannot start: %s", getattr(error, "orig", error))
        if db.is_local and not (is_restart or db.full_disk()):
            os._exit(1)
        time.sleep(1)
        reason = "lease lost"
    if reason == "lease lost" or (reason == "database removed" and not is_on_demand):
        _restart(argument, environments)
    os._exit(0)


def _restart(argument: str, environments: Environments) -> NoReturn:
    """With a new id, as the old one has been declared dead.

    The environments may be on no disk, and do not fit in a pipe, so a child holds them meanwhile.
    """
    copy = "import sys; sys.stdout.write(sys.stdin.read())"
    child = subprocess.Popen(
        [sys.executable, "-ISc", copy], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert child.stdin and child.stdout
    with child.stdin:
        child.stdin.write(json.dumps(environments).encode())
    os.set_inheritable(descriptor := child.stdout.fileno(), True)
    os.execv(sys.executable, worker_command(argument, "--again", str(descriptor), str(child.pid)))


def _receive(descriptor: str, child: str) -> Environments:
    with os.fdopen(int(descriptor), "rb") as pipe:
        environments: Environments = json.loads(pipe.read() or "{}")
    os.waitpid(int(child), 0)
    return environments


def _hand_over(environments: Environments) -> None:
    successor, deadline = LocalWorker(environments), time.monotonic() + _HANDOVER_SECONDS
    while not successor.reach() and time.monotonic() < deadline:
        time.sleep(0.05)


def _connect(*, retries: bool) -> Database:
    """With `retries`, wait out an outage. A new worker does not, as its address may be wrong."""
    logged = None
    while True:
        try:
            return database()
        except DatabaseError as error:
            if not retries:
                raise
            if logged != (logged := str(error)):
                _log.warning("waiting: %s", logged)
        time.sleep(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until it has jobs to requeue.
    logging.basicConfig(format="%(asctime)s %(message)s")
    _log.setLevel(logging.INFO)
    with contextlib.suppress(ValueError, OSError):  # Each agent takes several descriptors.
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(
            resource.RLIMIT_NOFILE,
            (min(hard_limit, 10240) if hard_limit > 0 else 10240, hard_limit),
        )
    try:
        inherited = _receive(*sys.argv[3:]) if sys.argv[3:] else {}
        asyncio.run(main(sys.argv[1], "--again" in sys.argv, inherited))
    except ExecError as error:
        sys.exit(f"adk-exec worker: {error}")
