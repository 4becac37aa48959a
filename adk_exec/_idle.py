"""Keeping things that hold a process for later use, for a limited time."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class IdleSet(Generic[T]):
    """A task closes each member, so that it also ends with its event loop."""

    def __init__(self, close: Callable[[T], Awaitable[object]]) -> None:
        self._close = close
        self._members: dict[T, tuple[asyncio.Task[None], asyncio.Event]] = {}

    def members(self) -> list[T]:
        """Those of this event loop, the oldest first. One that is being closed is among them."""
        loop = asyncio.get_running_loop()
        return [each for each, (task, _) in list(self._members.items()) if task.get_loop() is loop]

    async def add(self, member: T, seconds: float | None) -> None:
        is_over = asyncio.Event()
        self._members[member] = asyncio.create_task(self._keep(member, is_over, seconds)), is_over
        await asyncio.sleep(0)  # A task that is cancelled before it starts runs no `finally`.

    def claim(self, member: T) -> bool:
        """Take a member out, unless it is already being closed."""
        if is_free := member in self._members and not self._members[member][1].is_set():
            self._members.pop(member)[1].set()
        return is_free

    async def close(self, members: Iterable[T]) -> None:
        entries = [self._members[member] for member in members if member in self._members]
        for _, is_over in entries:
            is_over.set()
        if entries:
            await asyncio.wait([task for task, _ in entries])

    async def _keep(self, member: T, is_over: asyncio.Event, seconds: float | None) -> None:
        alarm = seconds is not None and asyncio.get_running_loop().call_later(seconds, is_over.set)
        try:
            await is_over.wait()
        finally:
            is_over.set()
            if alarm:
                alarm.cancel()
            if member in self._members and self._members[member][1] is is_over:
                try:
                    await self._close(member)
                finally:
                    del self._members[member]
