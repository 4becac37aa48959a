"""Calling a job's handler, so that a fault in one job costs no other job anything."""

from __future__ import annotations

import asyncio
import logging
import pkgutil
from typing import Any

from ..errors import CrashError, ExecError, shorten
from .context import FAILURE_HANDLERS, HANDLERS, JobContext
from .leases import LeaseLost
from .stored import storable

_RETRY_DELAYS = (0, 1, 4)
_log = logging.getLogger("adk_exec.worker")


async def run_job(context: JobContext, kind: str, arguments: list[Any]) -> None:
    """Handlers record an agent's failures, so what one raises is a fault of ours."""
    if kind not in HANDLERS:
        raise CrashError(f"the worker {context.worker} knows no job of the kind {kind}; upgrade it")
    cause = None
    for delay in _RETRY_DELAYS:
        await asyncio.sleep(delay)
        try:
            if cause and kind in FAILURE_HANDLERS:
                await _call(FAILURE_HANDLERS[kind], context, cause, *arguments)
            else:
                await _call(HANDLERS[kind], context, *arguments)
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


async def _call(name: str, *arguments: Any) -> None:
    await pkgutil.resolve_name(f"{__package__}.{name}")(*arguments)
