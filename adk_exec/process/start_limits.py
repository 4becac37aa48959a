"""Keeping an event loop responsive when hundreds of runs begin at once."""

from __future__ import annotations

import asyncio
import contextlib
import os
import weakref
from collections.abc import AsyncIterator

_semaphores: weakref.WeakValueDictionary[tuple[int, str], asyncio.Semaphore] = (
    weakref.WeakValueDictionary()
)


def _semaphore(name: str, limit: int) -> asyncio.Semaphore:
    """One semaphore for each loop, for as long as anything holds it or waits for it."""
    return _semaphores.setdefault((id(asyncio.get_running_loop()), name), asyncio.Semaphore(limit))


async def one_at_a_time() -> None:
    """Let one caller through for each pass of the loop, so that their first steps do not add up."""
    async with _semaphore("begin", 1):
        await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def launch_slot() -> AsyncIterator[None]:
    """No more guards start at once than there are cores, or they would starve the loop."""
    async with _semaphore("launch", os.cpu_count() or 1):
        yield
