"""Parallel runs that edited one file must do so in the same order again."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from ...runner.plan import Plan
from .edits import NotAsRecorded

_LEAST_SECONDS = 0.5  # For a run that is still checking its input.
_MOST_SECONDS = 30


class EditOrder:
    def __init__(self) -> None:
        self._is_stuck: dict[Plan, bool] = {}
        """For each run under way, whether its edits have failed since the last that were made."""

    @contextlib.contextmanager
    def under_way(self, plan: Plan) -> Iterator[None]:
        self._is_stuck[plan] = False
        try:
            yield
        finally:
            del self._is_stuck[plan]

    async def apply(self, plan: Plan, edit: Callable[[], None]) -> None:
        """If the files are not ready, try again while another run could yet edit them."""
        began = time.monotonic()
        while True:
            try:
                edit()
            except NotAsRecorded:
                self._is_stuck[plan], waited = True, time.monotonic() - began
                others = (stuck for p, stuck in self._is_stuck.copy().items() if p not in plan.race)
                if waited > (_LEAST_SECONDS if all(others) else _MOST_SECONDS):
                    raise
                await asyncio.sleep(0.02)
            else:
                self._is_stuck.update(dict.fromkeys([*self._is_stuck], False))
                return
