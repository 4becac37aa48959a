"""The lock by which runs take turns in a checkout whose changes they report."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from .._sync import waiting_thread
from ..changes import store
from ..contract import claims
from ..errors import RunDirError
from ..files import LOCK_POLL_SECONDS, locked_now

# For a run that a check function, a lent tool or a callback starts. Others inherit a variable.
_enclosing: ContextVar[tuple[Path, ...]] = ContextVar("enclosing_checkouts", default=())
_holding_threads: list[tuple[Path, int]] = []


class CheckoutLock:
    """A run that is nested in the holder cannot wait for it, and takes the next lock of a series.

    So it still takes turns with its siblings. Each holder writes how deeply it is nested.
    """

    def __init__(self, lock_id: str, checkout: Path) -> None:
        self._id, self._checkout = lock_id, checkout
        self._depth = claims.ancestors_inside(checkout) + _enclosing.get().count(checkout)
        self._release = contextlib.ExitStack()
        self.held: tuple[int, ...] = ()
        self.is_nested = False

    async def acquire(self, *, shared: bool, waits: bool = True) -> bool:
        for level in itertools.count():
            path = store.lock_path(f"{self._id}+{level}" if level else self._id)
            while not self._take(path, shared=shared):
                if self._is_inside_holder(path):
                    self.is_nested = True
                    break
                if not waits:
                    return False
                if (path, waiting_thread.get()) in _holding_threads:
                    raise RunDirError(
                        f"{self._checkout} is in use by a run on the event loop that this call "
                        "blocks; await arun() instead"
                    )
                await asyncio.sleep(LOCK_POLL_SECONDS)
            else:
                break
        return True

    def release(self) -> None:
        self.held = ()
        self._release.close()

    @contextlib.contextmanager
    def open_to_descendants(self) -> Iterator[None]:
        """A process that a check function starts gets no variable from us, yet is nested."""
        self._describe(os.getpid())
        try:
            yield
        finally:
            self._describe()

    def _take(self, path: Path, *, shared: bool) -> bool:
        with contextlib.ExitStack() as stack:
            descriptor = stack.enter_context(locked_now(path, shared=shared))
            if descriptor is None:
                return False
            self.held = (descriptor,)
            if not (shared and os.fstat(descriptor).st_size):
                self._describe()
            _holding_threads.append(holder := (path, threading.get_ident()))
            stack.callback(_holding_threads.remove, holder)
            stack.callback(_enclosing.set, _enclosing.get())
            _enclosing.set((*_enclosing.get(), self._checkout))
            self._release = stack.pop_all()
            return True

    def _describe(self, pid: int = 0) -> None:
        for descriptor in self.held:
            os.pwrite(descriptor, b"%10d %10d" % (self._depth, pid), 0)

    def _is_inside_holder(self, path: Path) -> bool:
        try:
            depth, pid = map(int, path.read_bytes().split())
        except (OSError, ValueError):
            return False
        if pid and pid in _ancestor_processes():
            self._depth = max(self._depth, depth + 1)
        return depth < self._depth


def _ancestor_processes() -> Iterator[int]:
    """Only the parent, on a system without /proc."""
    pid = os.getppid()
    with contextlib.suppress(OSError):
        while pid:
            yield pid
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
