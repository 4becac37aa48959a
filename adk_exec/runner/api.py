"""ExecRunner, and its sessions."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from typing import Any, Self

from ..errors import ConfigError
from ..events import Emit, Event, Finished, Notice
from ..options import Option, Options, as_keywords
from ..process import one_at_a_time
from ..results import Result
from .attempts import Run
from .compatibility import check_for_session, check_for_turn, checked_backend
from .invocation import Invocation
from .plan import Plan
from .portal import Portal
from .preview import Preview, preview
from .station import Station

_EVENTS_AHEAD = 64
_log = logging.getLogger("adk_exec")


class _Runs(ABC):
    """Every method takes options too, which win for that call."""

    options: Options

    @abstractmethod
    async def _run(self, task: Invocation | str, options: Options, also: Emit | None) -> Result: ...

    async def arun(self, task: Invocation | str, *options: Option, **keywords: Any) -> Result:
        """Like `run`. Cancelling it ends the agent's whole process tree."""
        return await self._run(task, self._with(options, keywords), None)

    async def stream(
        self, task: Invocation | str, *options: Option, **keywords: Any
    ) -> AsyncGenerator[Event, None]:
        """Yield the run's events, the last being `Finished`, or raise. Closing it ends the run."""
        queue: asyncio.Queue[Event] = asyncio.Queue(_EVENTS_AHEAD)
        running = asyncio.create_task(self._run(task, self._with(options, keywords), queue.put))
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
            while not queue.empty():  # The run may have last words, and must not wait for room.
                queue.get_nowait()
            # Awaited directly, so that a second cancellation reaches it and kills at once.
            await asyncio.gather(running, return_exceptions=True)

    def _with(self, options: Sequence[Option], keywords: dict[str, Any]) -> Options:
        return self.options.updated(**as_keywords(options, keywords))


class ExecRunner(_Runs):
    """Runs a literal command, or a known CLI. It holds no state, so one can serve many runs."""

    def __init__(self, cmd: Sequence[str] | None = None, *options: Option, **keywords: Any) -> None:
        self.options = Options().updated(**as_keywords(options, {"cmd": cmd, **keywords}))
        checked_backend(self.options)

    def __repr__(self) -> str:
        return f"ExecRunner({self.options.backend or list(self.options.cmd or ())!r})"

    def run(self, task: Invocation | str, *options: Option, **keywords: Any) -> Result:
        """Run to the end. A string is a plain prompt or, if there is a schema, the input."""
        with Portal() as portal:
            return portal.call(self.arun(task, *options, **keywords))

    def preview(self, task: Invocation | str, *options: Option, **keywords: Any) -> Preview:
        """What `run` would start first. Nothing is started, and the run directory is untouched."""
        return preview(Plan(task, self._with(options, keywords)))

    def check(self, task: Invocation | str, *options: Option, **keywords: Any) -> None:
        """Raise the ConfigError that the options or the input would cause, and start nothing."""
        plan = Plan(task, self._with(options, keywords))
        plan.read_input()
        plan.agents()

    def session(self, *options: Option, **keywords: Any) -> Session:
        """A conversation whose process is kept between turns, for `with` or `async with`."""
        return Session(self._with(options, keywords))

    async def _run(self, task: Invocation | str, options: Options, also: Emit | None) -> Result:
        await one_at_a_time()
        async with contextlib.aclosing(Station()) as station:
            return await _carry_out(Plan(task, options), station, also)


class Session(_Runs):
    """Each turn continues the last. A process that has died, or no longer fits, is resumed."""

    def __init__(self, options: Options) -> None:
        check_for_session(options)
        self.options = self._opened_with = options
        self._station = Station(keeps_process=True)
        self._station.session_id = options.resume
        self._turn = asyncio.Lock()
        self._portal: Portal | None = None
        self._is_open = False

    @property
    def session_id(self) -> str | None:
        return self._station.session_id

    def __enter__(self) -> Self:
        self._portal, self._is_open = Portal().__enter__(), True
        return self

    def __exit__(self, *_: object) -> None:
        assert self._portal
        try:
            self._portal.call(self.__aexit__())
        finally:
            self._portal.__exit__()

    async def __aenter__(self) -> Self:
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        async with self._turn:
            await self._station.aclose()

    def run(self, task: Invocation | str, *options: Option, **keywords: Any) -> Result:
        """Take a turn, as `ExecRunner.run` does."""
        if self._portal is None or not self._is_open:
            raise ConfigError("run needs `with runner.session()`; under `async with`, await arun")
        return self._portal.call(self.arun(task, *options, **keywords))

    async def _run(self, task: Invocation | str, options: Options, also: Emit | None) -> Result:
        if self._portal and not self._portal.is_current:
            raise ConfigError("arun and stream need `async with runner.session()`")
        async with self._turn:
            if not self._is_open:
                raise ConfigError("the session is not open; use it inside its `with` block")
            check_for_turn(options, self._opened_with, self.session_id)
            self._opened_with = dataclasses.replace(self.options, backend=options.backend)
            if not options.session:
                # The one that the session began with may have been lost since.
                for_this_turn = None if options.resume == self.options.resume else options.resume
                options = dataclasses.replace(options, resume=self.session_id or for_this_turn)
            return await _carry_out(Plan(task, options), self._station, also)


async def _carry_out(plan: Plan, station: Station, also: Emit | None) -> Result:
    on_event = plan.given.on_event

    async def emit(event: Event) -> None:
        if isinstance(event, Notice) and event.level == "warning":
            _log.warning("%s", event.text)
        if on_event and inspect.isawaitable(called := on_event(event)):
            await called
        if also:
            await also(event)

    result = await Run(plan, station, emit).result()
    await emit(Finished(result))
    return result
