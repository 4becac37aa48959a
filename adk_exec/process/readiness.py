"""Waiting for descriptors on an event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence


async def readable(descriptors: Sequence[int], seconds: float | None = None) -> None:
    """Return when one of the descriptors can be read, or after that long."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    timer = None if seconds is None else loop.call_later(seconds, ready.set)
    for descriptor in descriptors:
        loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        if timer:
            timer.cancel()
        for descriptor in descriptors:
            loop.remove_reader(descriptor)
