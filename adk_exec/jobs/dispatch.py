"""Calling a job's handler, so that a fault in one job costs no other job anything."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from ..errors import CrashError, ExecError, shorten
from .batches.work import fail_item, run_item
from .context import JobContext
from .cron.work import execute, tick
from .leases import LeaseLost
from .stored import storable
from .teams.work import deliver, fail_message

Handler = Callable[..., Awaitable[None]]

HANDLERS: dict[str, Handler] = {"item": run_item, "tick": tick, "cron": execute, "message": deliver}
"""`async def handler(context, *arguments)`, by the kind of job.

A handler is called again if its worker dies, so it must find out from our tables what is left to
do. It records its own failures. It is cancelled when its job is cancelled or its worker stops.
"""

FAILURE_HANDLERS: dict[str, Handler] = {"item": fail_item, "message": fail_message}
"""`async def handler(context, cause, *arguments)`, which records that a job's handler has raised.

For a kind that has none, the job's handler is called again. A job that goes on raising is given
up, and `Database.broken` has its cause.
"""

_RETRY_DELAYS = (0, 1, 4)
_log = logging.getLogger("adk_exec.worker")


async def run_job(context: JobContext, kind: str, arguments: list[Any]) -> None:
    """Handlers record an agent's failures, so an exception from one is a fault in adk-exec."""
    if kind not in HANDLERS:
        raise CrashError(f"the worker {context.worker} knows no job of the kind {kind}; upgrade it")
    cause = None
    for delay in _RETRY_DELAYS:
        await asyncio.sleep(delay)
        try:
            if cause and kind in FAILURE_HANDLERS:
                await FAILURE_HANDLERS[kind](context, cause, *arguments)
            else:
                await HANDLERS[kind](context, *arguments)
        except LeaseLost:
            raise
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            _log.exception("a job of the kind %s has failed", kind)
            message = str(error) if isinstance(error, ExecError) else repr(error)
            cause = cause or storable(
                f"the worker {context.worker} failed: {shorten(message, 500)}"
            )
        else:
            return
    raise CrashError(str(cause))
