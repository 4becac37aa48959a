"""The worker's process: `python -m adk_exec.jobs.worker_main SLOTS|--on-demand`."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import resource
import sys

from ..errors import ExecError
from ..files import locked_now
from .database import database
from .seat import lock_path, worker_command
from .workers import MOST_SLOTS


async def main(argument: str) -> None:
    is_on_demand = argument == "--on-demand"
    with contextlib.ExitStack() as stack:
        db = database()
        is_seated = db.is_local and stack.enter_context(locked_now(lock_path())) is not None
        if is_on_demand and not is_seated:
            return
        from .worker import Worker

        # On demand, each batch's own concurrency is the only limit.
        slots = MOST_SLOTS if is_on_demand else int(argument)
        ending = await Worker(db, slots, is_seated=is_seated, leaves_when_idle=is_on_demand).run()
    if (
        ending == "lease lost"
    ):  # It goes on as a new worker, since its old name is given up for dead.
        os.execv(sys.executable, worker_command(argument))
    os._exit(0)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("adk_exec.worker").setLevel(logging.INFO)
    with contextlib.suppress(ValueError, OSError):  # Each agent takes several descriptors.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10240) if most > 0 else 10240, most))
    try:
        asyncio.run(main(sys.argv[1]))
    except ExecError as error:
        sys.exit(f"adk-exec worker: {error}")
