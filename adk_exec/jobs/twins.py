"""The sync and async forms of a function, from whichever one is written."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from ..runner.portal import Portal

P = ParamSpec("P")
T = TypeVar("T")


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        with Portal() as portal:
            return portal.call(function(*args, **kwargs))

    twin.__doc__ = function.__doc__
    return twin


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    async def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        # Not to_thread, whose context would make DBOS take an enqueue for part of the step.
        call = functools.partial(function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(None, call)

    twin.__doc__ = function.__doc__
    return twin
