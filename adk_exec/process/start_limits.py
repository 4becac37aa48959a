"""Keeping an event loop responsive when hundreds of runs begin at once."""

from __future__ import annotations

import asyncio
import contextlib
import os
import weakref
from collections.abc import AsyncIterator

_gates: weakref.WeakValueDictionary[tuple[int, str], asyncio.Semaphore] = (
    weakref.WeakValueDictionary()
)


def _gate(name: str, width: int) -> asyncio.Semaphore:
    """One for each loop, for as long as anything holds it or waits for it."""
    return _gates.setdefault((id(asyncio.get_running_loop()), name), asyncio.Semaphore(width))


async def one_at_a_time() -> None:
    """Let one caller through for each turn of the loop, so that their first steps do not add up."""
    async with _gate("begin", 1):
        await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def launching() -> AsyncIterator[None]:
    """No more guards start at once than there are cores, or they would starve the loop."""
    async with _gate("launch", os.cpu_count() or 1):
        yield
