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
from .seat import lock_path, worker_command
from .workers import MOST_SLOTS

_log = logging.getLogger("adk_exec.worker")


async def main(argument: str, is_again: bool) -> NoReturn:
    is_on_demand = argument == "--on-demand"
    db = _reached(is_patient=is_again and not is_on_demand)
    with contextlib.ExitStack() as stack:
        is_seated = db.is_local and stack.enter_context(locked_now(lock_path())) is not None
        if is_on_demand and not is_seated:
            sys.exit()
        from .worker import Worker

        # On demand, each batch's own concurrency is the only limit.
        slots = MOST_SLOTS if is_on_demand else int(argument)
        worker = Worker(db, slots, is_seated=is_seated, leaves_when_idle=is_on_demand)
        try:
            goes_on = await worker.run() == "lease lost"
        except sa.exc.OperationalError as error:  # From DBOS, as it was starting.
            _log.warning("cannot start: %s", error.orig)
            if not (goes_on := not db.is_local):
                os._exit(1)
            time.sleep(1)
    if goes_on:  # As a new worker, since its old name is given up for dead.
        os.execv(sys.executable, worker_command(argument, "--again"))
    os._exit(0)


def _reached(*, is_patient: bool) -> Database:
    """A worker that has been running outlasts any outage. A new one may have a wrong address."""
    said = None
    while True:
        try:
            return database()
        except DatabaseError as error:
            if not is_patient:
                raise
            if said != (said := str(error)):
                _log.warning("waiting: %s", said)
        time.sleep(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until it has jobs to hand back.
    logging.basicConfig(format="%(asctime)s %(message)s")
    _log.setLevel(logging.INFO)
    with contextlib.suppress(ValueError, OSError):  # Each agent takes several descriptors.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10240) if most > 0 else 10240, most))
    try:
        asyncio.run(main(sys.argv[1], "--again" in sys.argv))
    except ExecError as error:
        sys.exit(f"adk-exec worker: {error}")
