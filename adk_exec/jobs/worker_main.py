"""The worker's process: `python -m adk_exec.jobs.worker_main SLOTS|--on-demand [--again]`."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import resource
import signal
import sys
import time
from typing import NoReturn

import sqlalchemy as sa

from ..errors import DatabaseError, ExecError
from ..files import locked_now
from .database import Database, database
from .local_worker import lock_path, worker_command
from .workers import MOST_SLOTS

_log = logging.getLogger("adk_exec.worker")


async def main(argument: str, is_restart: bool) -> NoReturn:
    is_on_demand = argument == "--on-demand"
    db = _connect(retries=is_restart and not is_on_demand)
    with contextlib.ExitStack() as stack:
        is_local = db.is_local and stack.enter_context(locked_now(lock_path())) is not None
        if is_on_demand and not is_local:
            sys.exit()
        from .worker_loop import Worker  # Slow, and a process that lost the lock needs none.

        # On demand, each batch's own concurrency is the only limit.
        slots = MOST_SLOTS if is_on_demand else int(argument)
        worker = Worker(db, slots, is_local=is_local, exits_when_idle=is_on_demand)
        try:
            restarts = await worker.run() == "lease lost"
        except sa.exc.OperationalError as error:  # From DBOS, as it was starting.
            _log.warning("cannot start: %s", error.orig)
            if not (restarts := not db.is_local):
                os._exit(1)
            time.sleep(1)
    if restarts:  # With a new id, as the old one has been declared dead.
        os.execv(sys.executable, worker_command(argument, "--again"))
    os._exit(0)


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
        asyncio.run(main(sys.argv[1], "--again" in sys.argv))
    except ExecError as error:
        sys.exit(f"adk-exec worker: {error}")
