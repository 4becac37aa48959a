"""Calling our coroutines from synchronous code, even inside a running event loop."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

from ..contract.claims import waiting_thread

T = TypeVar("T")


class Portal:
    """An event loop in a thread of its own. Leaving the block cancels what runs, and waits."""

    def __enter__(self) -> Self:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._serve, name="adk-exec", daemon=True)
        self._thread.start()
        return self

    def _serve(self) -> None:
        with self._runner:
            self._loop.run_forever()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        context = contextvars.copy_context()
        context.run(waiting_thread.set, threading.get_ident())
        future = context.run(asyncio.run_coroutine_threadsafe, coroutine, self._loop)
        # Timed waits, because a signal that lands on another thread does not wake this one.
        try:
            while not future.done():
                concurrent.futures.wait([future], timeout=0.2)
        finally:
            future.cancel()  # After Ctrl-C.
        return future.result()

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
