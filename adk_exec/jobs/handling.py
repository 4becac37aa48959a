"""Calling a job's handler, so that a fault in one job costs no other job anything."""

from __future__ import annotations

import asyncio
import logging
import pkgutil
from typing import Any

from ..errors import CrashError, ExecError, shorten
from .leases import LeaseLost
from .shift import HANDLERS, LAST_RESORTS, Shift
from .stored import storable

_PAUSES = (0, 1, 4)
_log = logging.getLogger("adk_exec.worker")


async def perform(shift: Shift, kind: str, arguments: list[Any]) -> None:
    """Handlers record an agent's failures, so what one raises is a fault of ours."""
    if kind not in HANDLERS:
        raise CrashError(f"the worker {shift.worker} knows no job of the kind {kind}; upgrade it")
    cause = None
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            if cause and kind in LAST_RESORTS:
                await _call(LAST_RESORTS[kind], shift, cause, *arguments)
            else:
                await _call(HANDLERS[kind], shift, *arguments)
        except LeaseLost:
            raise
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            _log.exception("a job of the kind %s has failed", kind)
            words = str(error) if isinstance(error, ExecError) else repr(error)
            cause = cause or storable(f"the worker {shift.worker} failed: {shorten(words, 500)}")
        else:
            return
    raise CrashError(str(cause))


async def _call(name: str, *arguments: Any) -> None:
    await pkgutil.resolve_name(f"{__package__}.{name}")(*arguments)
