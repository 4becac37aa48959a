"""The methods that a runner and a session share, and running one plan."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Generic, TypeVar, Unpack, overload

from .._event_bridge import EventBridge
from .._sync import Portal, call_and_await
from ..errors import ExecError, RunError
from ..events import Emit, Event, Finished, Notice
from ..history.recorder import Recorder
from ..options import Option, Options, as_keywords
from ..options.functional import NeutralOption
from ..options.keywords import CallKeywords, RunOptions
from ..options.types import SchemaType
from ..places.location import StartingFiles
from ..process import one_at_a_time
from ..results import OutputT, Result
from .attempts import AttemptLoop
from .control import Control, for_next_run
from .invocation import Invocation
from .observer import Observer
from .plan import Plan
from .resources import SessionResources
from .tracing import tracers

T = TypeVar("T")

_log = logging.getLogger("adk_exec")


class RunMethods(ABC, Generic[OutputT]):
    """What a runner and a session share. Options that a method is given win for that call."""

    options: Options

    @abstractmethod
    async def _run(
        self,
        task: Invocation | str,
        given: Mapping[str, Any],
        listener: Emit | None = None,
        control: Control | None = None,
    ) -> Result: ...

    @abstractmethod
    def _portal(self) -> contextlib.AbstractContextManager[Portal]: ...

    @overload
    def run(
        self, task: Invocation[SchemaType[T]], *options: Option, **keywords: Unpack[RunOptions]
    ) -> Result[T]: ...
    @overload
    def run(
        self,
        task: str | Invocation[None],
        *options: Option,
        output_schema: SchemaType[T],
        **keywords: Unpack[CallKeywords],
    ) -> Result[T]: ...
    @overload
    def run(
        self,
        task: str | Invocation[None],
        *options: NeutralOption,
        output_schema: None = None,
        **keywords: Unpack[CallKeywords],
    ) -> Result[OutputT]: ...
    @overload
    def run(
        self, task: str | Invocation, *options: Option, **keywords: Unpack[RunOptions]
    ) -> Result: ...
    def run(
        self, task: str | Invocation, *options: Option, **keywords: Unpack[RunOptions]
    ) -> Result:
        """Run to the end and give the result, or raise an ExecError that names the cause.

            print(runner.run("Review the last commit", timeout="10m").output)

        A string is a plain prompt or, if there is a schema, the input. It works inside a running
        event loop too.
        """
        with self._portal() as portal:
            return portal.call(self._run(task, as_keywords(options, keywords)))

    @overload
    async def arun(
        self, task: Invocation[SchemaType[T]], *options: Option, **keywords: Unpack[RunOptions]
    ) -> Result[T]: ...
    @overload
    async def arun(
        self,
        task: str | Invocation[None],
        *options: Option,
        output_schema: SchemaType[T],
        **keywords: Unpack[CallKeywords],
    ) -> Result[T]: ...
    @overload
    async def arun(
        self,
        task: str | Invocation[None],
        *options: NeutralOption,
        output_schema: None = None,
        **keywords: Unpack[CallKeywords],
    ) -> Result[OutputT]: ...
    @overload
    async def arun(
        self, task: str | Invocation, *options: Option, **keywords: Unpack[RunOptions]
    ) -> Result: ...
    async def arun(
        self, task: str | Invocation, *options: Option, **keywords: Unpack[RunOptions]
    ) -> Result:
        """Like `run`. Cancelling it ends the agent's whole process tree."""
        control = for_next_run.get()
        for_next_run.set(None)
        return await self._run(task, as_keywords(options, keywords), control=control)

    async def stream(
        self, task: Invocation | str, *options: Option, **keywords: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """Yield the run's events, the last being `Finished`, or raise. Closing it ends the run."""
        bridge: EventBridge[Event, Result] = EventBridge()
        events = bridge.events(self._run(task, as_keywords(options, keywords), bridge.put))
        async with contextlib.aclosing(events):
            async for event in events:
                yield event

    def _call_options(self, options: Sequence[Option], keywords: Mapping[str, Any]) -> Options:
        return self.options.updated(**as_keywords(options, keywords))


async def run_once(
    task: Invocation | str,
    options: Options,
    listener: Emit | None,
    control: Control | None,
    start: StartingFiles | None = None,
) -> Result:
    await one_at_a_time()
    plan = Plan(task, options)
    plan.location.start = start or plan.location.start
    async with contextlib.aclosing(SessionResources()) as resources:
        return await run_plan(plan, resources, listener, control)


async def run_plan(
    plan: Plan, resources: SessionResources, listener: Emit | None, control: Control | None = None
) -> Result:
    on_event, control = plan.given.on_event, control or Control()
    recorder = Recorder(
        plan.run_id,
        plan.text,
        plan.options,
        plan.run_dir,
        plan.config,
        len(control.earlier.charges),
    )
    observers: list[Observer] = [recorder, *tracers(plan, resources, control.earlier)]

    async def emit(event: Event) -> None:
        event = dataclasses.replace(event, run_id=plan.run_id)
        for observer in () if isinstance(event, Finished) else observers:
            observer.event(event)
        if isinstance(event, Notice) and event.level == "warning":
            _log.warning("%s", event.text)
        if on_event:
            await call_and_await(on_event, event)
        if listener:
            await listener(event)

    try:
        result = await AttemptLoop(plan, resources, emit, control, observers).result()
    except BaseException as error:
        if isinstance(error, ExecError):
            error.run_id = plan.run_id
        for observer in observers:
            observer.ended(error.result if isinstance(error, RunError) else None, error)
        raise
    for observer in observers:
        observer.ended(result, None)
    await emit(Finished(result))
    return result
