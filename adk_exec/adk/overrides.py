"""Options for every ExecAgent that runs in a block, wherever it sits in an agent tree."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, Unpack

from ..options import Options
from ..options.keywords import RunOptions

current: ContextVar[Mapping[str, Any]] = ContextVar("overrides", default=MappingProxyType({}))


@contextlib.contextmanager
def overriding(**options: Unpack[RunOptions]) -> Iterator[None]:
    """Make these options win over each agent's own.

        with overriding(run_dir="checkout", timeout="10m"):
            answer = await ask(pipeline, "Fix the date parser")

    That holds in the block, and in the tasks that it starts.
    """
    token = current.set({**current.get(), **Options().updated(**options).given()})
    try:
        yield
    finally:
        current.reset(token)
