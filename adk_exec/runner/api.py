"""ExecRunner."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from ..events import Emit, Event, Finished
from ..options import Option, Options, as_keywords
from ..results import Result
from .attempts import Run
from .compatibility import checked_backend
from .invocation import Invocation
from .plan import Plan
from .portal import Portal
from .preview import Preview, preview

_EVENTS_AHEAD = 64


class ExecRunner:
    """Runs a literal command, or a known CLI. It holds no state, so one can serve many runs.

    Every method takes options too, which win over the runner's for that call.
    """

    def __init__(self, cmd: Sequence[str] | None = None, *options: Option, **keywords: Any) -> None:
        self.options = Options().updated(**as_keywords(options, {"cmd": cmd, **keywords}))
        checked_backend(self.options)

    def __repr__(self) -> str:
        return (
            f"ExecRunner({list(self.options.cmd) if self.options.cmd else self.options.backend!r})"
        )

    def run(self, task: Invocation | str, *options: Option, **keywords: Any) -> Result:
        """Run to the end. A string is a plain prompt or, if there is a schema, the input."""
        with Portal() as portal:
            return portal.call(self.arun(task, *options, **keywords))

    async def arun(self, task: Invocation | str, *options: Option, **keywords: Any) -> Result:
        """Like `run`. Cancelling it ends the agent's whole process tree."""
        return await self._run(task, as_keywords(options, keywords), None)

    async def stream(
        self, task: Invocation | str, *options: Option, **keywords: Any
    ) -> AsyncGenerator[Event, None]:
        """Yield the run's events, the last being `Finished`, or raise. Closing it ends the run."""
        queue: asyncio.Queue[Event] = asyncio.Queue(_EVENTS_AHEAD)
        running = asyncio.create_task(self._run(task, as_keywords(options, keywords), queue.put))
        try:
            while not (running.done() and queue.empty()):
                if not queue.empty():
                    yield queue.get_nowait()
                    continue
                getting = asyncio.create_task(queue.get())
                try:
                    await asyncio.wait([getting, running], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    is_empty_handed = getting.cancel()
                if not is_empty_handed:
                    yield getting.result()
            running.result()
        finally:
            running.cancel()
            # Awaited directly, so that a second cancellation reaches it and kills at once.
            await asyncio.gather(running, return_exceptions=True)

    def preview(self, task: Invocation | str, *options: Option, **keywords: Any) -> Preview:
        """What `run` would start first. Nothing is started, and the run directory is untouched."""
        plan = self._plan(task, as_keywords(options, keywords))
        return preview(plan.task, plan.backend, plan.completed()[0], plan.run_dir)

    def _plan(self, task: Invocation | str, keywords: dict[str, Any]) -> Plan:
        return Plan(task, self.options.updated(**keywords))

    async def _run(
        self, task: Invocation | str, keywords: dict[str, Any], also: Emit | None
    ) -> Result:
        plan = self._plan(task, keywords)
        on_event = plan.given.on_event

        async def emit(event: Event) -> None:
            if on_event and inspect.isawaitable(called := on_event(event)):
                await called
            if also:
                await also(event)

        result = await Run(plan, emit).result()
        await emit(Finished(result))
        return result
