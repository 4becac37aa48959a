"""Crossing between synchronous and asynchronous code."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Self, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

waiting_thread: contextvars.ContextVar[int | None] = contextvars.ContextVar(
    "waiting_thread", default=None
)
"""The thread that can do nothing else until this coroutine has ended."""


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

    @property
    def is_closed(self) -> bool:
        return not self._thread.is_alive()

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


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but it works inside a running event loop too."""
    with Portal() as portal:
        return portal.call(coroutine)


def blocking(function: Callable[P, Coroutine[Any, Any, T]], name: str = "") -> Callable[P, T]:
    """The sync form of an async function. By default, that of `arun` is named `run`."""

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(function(*args, **kwargs))

    note = f"This call blocks. Its async form is `{function.__name__}`."
    _describe(call, function, name or function.__name__.removeprefix("a"), note)
    return call


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The async form of a sync function. That of `status` is named `astatus`."""

    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await in_detached_thread(function, *args, **kwargs)

    note = f"This is the async form of `{function.__name__}`. Cancelling it does not stop the work."
    _describe(call, function, f"a{function.__name__}", note)
    return call


def _describe(form: Callable[..., Any], function: Callable[..., Any], name: str, note: str) -> None:
    """Give `form` the signature and documentation of `function`, under a name of its own."""
    functools.update_wrapper(form, function)
    form.__name__ = form.__qualname__ = name
    form.__doc__ = f"{inspect.getdoc(function) or ''}\n\n{note}".lstrip()


async def call_and_await(function: Callable[[Any], Any], argument: Any) -> Any:
    """For a function of the caller's, which may be sync or async."""
    return await value if inspect.isawaitable(value := function(argument)) else value


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but without the caller's context variables.

    With those, DBOS would take an enqueue for a part of the step that is running.
    """
    bound = functools.partial(function, *args, **kwargs)
    return await asyncio.get_running_loop().run_in_executor(None, bound)


async def in_detached_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `in_thread`, for a function that may never return: nothing but the caller waits."""
    bound = functools.partial(function, *args, **kwargs)
    return await in_daemon_thread(contextvars.Context().run, bound)


async def ends_within(seconds: float, function: Callable[[], object]) -> bool:
    """Clean up after a cancellation. Only the time limit ends the wait, and a second one does not.

    False if the function has failed, or is still running.
    """
    succeeded, deadline = threading.Event(), time.monotonic() + seconds

    def call() -> None:
        with contextlib.suppress(Exception):
            function()
            succeeded.set()

    (thread := threading.Thread(target=call, daemon=True)).start()
    while thread.is_alive() and time.monotonic() < deadline:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0.01)
    return succeeded.is_set()


async def in_daemon_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but after a cancellation nothing waits for the function.

    A loop that closes, and Python as it exits, both wait for the threads of an executor.
    """
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def call() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*args, **kwargs))
            except StopIteration as error:  # An asyncio future refuses it, and would never end.
                outcome.set_exception(RuntimeError(f"{function!r} raised {error!r}"))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
