"""ExecRunner, and its sessions."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar, Unpack, overload

from .._event_bridge import EventBridge
from .._sync import Portal
from ..backends import Steer
from ..errors import ConfigError, RunInterruptedError
from ..events import Emit, Event, Finished, Notice
from ..options import Option, Options, as_keywords
from ..options.functional import NeutralOption
from ..options.keywords import CallKeywords, RunnerKeywords, RunOptions
from ..options.types import SchemaSource, SchemaType, Words
from ..places.option_checks import checked_backend
from ..process import one_at_a_time
from ..results import OutputT, Result
from .attempts import AttemptLoop
from .control import Control
from .invocation import Invocation
from .live import AsyncLiveTurn, LiveTurn
from .plan import Plan
from .preview import Preview, preview
from .resources import SessionResources
from .session_checks import check_for_session, check_for_turn

T = TypeVar("T")

_log = logging.getLogger("adk_exec")


class _RunMethods(ABC, Generic[OutputT]):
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
        return await self._run(task, as_keywords(options, keywords))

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


class ExecRunner(_RunMethods[OutputT]):
    """Runs a literal command, or a known CLI. It holds no state, so one can serve many runs.

        reviewer = ExecRunner(backend="codex", output_schema=Review, allow="read-only")
        review = reviewer.run("Review the last commit").output  # A Review.

    Each option is a keyword, and some are also `with_…` functions.
    """

    @overload
    def __init__(
        self: ExecRunner[T],
        cmd: Words | None = None,
        *options: Option,
        output_schema: SchemaType[T],
        **keywords: Unpack[RunnerKeywords],
    ) -> None: ...
    @overload
    def __init__(
        self: ExecRunner[Any],
        cmd: Words | None = None,
        *options: Option,
        output_schema: SchemaSource | None = None,
        **keywords: Unpack[RunnerKeywords],
    ) -> None: ...
    def __init__(
        self,
        cmd: Words | None = None,
        *options: Option,
        output_schema: SchemaSource | None = None,
        **keywords: Unpack[RunnerKeywords],
    ) -> None:
        given = {"cmd": cmd, "output_schema": output_schema, **keywords}
        self.options = Options().updated(**as_keywords(options, given))
        checked_backend(self.options)

    def __repr__(self) -> str:
        return f"ExecRunner({self.options.backend or list(self.options.cmd or ())!r})"

    def preview(
        self, task: Invocation | str, *options: Option, **keywords: Unpack[RunOptions]
    ) -> Preview:
        """What `run` would start first. Nothing is started, and the run directory is untouched."""
        return preview(Plan(task, self._call_options(options, keywords)))

    def check(
        self, task: Invocation | str, *options: Option, **keywords: Unpack[RunOptions]
    ) -> None:
        """Raise the ConfigError that the options or the input would cause, and start nothing."""
        plan = Plan(task, self._call_options(options, keywords))
        plan.read_input()
        plan.candidates()

    @overload
    def session(
        self, *options: Option, output_schema: SchemaType[T], **keywords: Unpack[CallKeywords]
    ) -> Session[T]: ...
    @overload
    def session(
        self, *options: NeutralOption, output_schema: None = None, **keywords: Unpack[CallKeywords]
    ) -> Session[OutputT]: ...
    @overload
    def session(self, *options: Option, **keywords: Unpack[RunOptions]) -> Session: ...
    def session(self, *options: Option, **keywords: Unpack[RunOptions]) -> Session:
        """A conversation whose process is kept between turns, for `with` or `async with`.

        with runner.session() as session:
            session.run("Read the parser.")
            print(session.run("Where would it fail?").final_message)
        """
        return Session(self._call_options(options, keywords))

    def _portal(self) -> Portal:
        return Portal()

    async def _run(
        self,
        task: Invocation | str,
        given: Mapping[str, Any],
        listener: Emit | None = None,
        control: Control | None = None,
    ) -> Result:
        return await _run_once(task, self.options.updated(**given), listener, control)


class Session(_RunMethods[OutputT]):
    """Each turn continues the last. A process that has died, or no longer fits, is resumed."""

    def __init__(self, options: Options) -> None:
        check_for_session(options)
        if options.fork and not options.resume:
            raise ConfigError("a session that is a fork needs resume: the id of the original")
        self.options = self._opened_with = options
        self._resources = SessionResources(keeps_process=True)
        self._resources.session_id = None if options.fork else options.resume
        self._live_turns: set[asyncio.Task[Result]] = set()
        self._turn_lock = asyncio.Lock()
        self._own_portal: Portal | None = None
        self._is_open = False

    @property
    def session_id(self) -> str | None:
        """The CLI's own id for the conversation, once there is one to resume."""
        return self._resources.session_id

    def __enter__(self) -> Self:
        self._own_portal, self._is_open = Portal().__enter__(), True
        return self

    def __exit__(self, *_: object) -> None:
        assert self._own_portal
        try:
            self._own_portal.call(self.__aexit__())
        finally:
            self._own_portal.__exit__()

    async def __aenter__(self) -> Self:
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        for turn in self._live_turns:
            turn.cancel()
        await asyncio.gather(*self._live_turns, return_exceptions=True)
        async with self._turn_lock:
            await self._resources.aclose()

    @overload
    def start(
        self, task: Invocation[SchemaType[T]], *options: Option, **keywords: Unpack[RunOptions]
    ) -> LiveTurn[T]: ...
    @overload
    def start(
        self,
        task: str | Invocation[None],
        *options: Option,
        output_schema: SchemaType[T],
        **keywords: Unpack[CallKeywords],
    ) -> LiveTurn[T]: ...
    @overload
    def start(
        self,
        task: str | Invocation[None],
        *options: NeutralOption,
        output_schema: None = None,
        **keywords: Unpack[CallKeywords],
    ) -> LiveTurn[OutputT]: ...
    @overload
    def start(
        self, task: str | Invocation, *options: Option, **keywords: Unpack[RunOptions]
    ) -> LiveTurn: ...
    def start(
        self, task: str | Invocation, *options: Option, **keywords: Unpack[RunOptions]
    ) -> LiveTurn:
        """Begin a turn, and give a handle that can steer or interrupt it.

            turn = session.start("Build the parser")
            turn.steer("Use tabs")
            print(turn.result().final_message)

        Under `async with`, await it and the handle's methods. Leaving the session's block ends a
        turn that is still under way.
        """
        self._require_open()
        self._call_options(options, keywords)  # A wrong option is raised here, not by `result`.
        run = functools.partial(self._run, task, as_keywords(options, keywords))

        def begin() -> AsyncLiveTurn:
            turn = AsyncLiveTurn[Any](run)
            self._live_turns.add(turn._task)
            turn._task.add_done_callback(self._live_turns.discard)
            return turn

        async def begin_on_loop() -> AsyncLiveTurn:
            return begin()

        portal = self._own_portal
        return LiveTurn(portal.call(begin_on_loop()) if portal else begin(), portal)

    def _require_open(self) -> None:
        if not self._is_open:
            raise ConfigError("the session is not open; use it inside its `with` block")

    def _portal(self) -> contextlib.AbstractContextManager[Portal]:
        if self._own_portal is None or not self._is_open:
            raise ConfigError("run needs `with runner.session()`; under `async with`, await arun")
        return contextlib.nullcontext(self._own_portal)

    async def _run(
        self,
        task: Invocation | str,
        given: Mapping[str, Any],
        listener: Emit | None = None,
        control: Control | None = None,
    ) -> Result:
        if self._own_portal and not self._own_portal.is_current:
            raise ConfigError("arun and stream need `async with runner.session()`")
        control, resources = control or Control(), self._resources
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with control.deadline.enforced():
                    await stack.enter_async_context(self._turn_lock)
            except TimeoutError:
                raise RunInterruptedError("the turn was interrupted before it began") from None
            self._require_open()
            options = self._turn_options(given)
            if options.fork and not self.options.fork:  # The session stays with the original.
                return await _run_once(task, options, listener, control)
            control.steers[:0] = (Steer(s.text, is_earlier=True) for s in resources.undelivered)
            try:
                return await run_plan(Plan(task, options), resources, listener, control)
            finally:
                resources.undelivered = control.undelivered
                if self.options.fork and self.session_id:
                    self.options = dataclasses.replace(self.options, fork=None, fork_at=None)

    def _turn_options(self, given: Mapping[str, Any]) -> Options:
        options = self.options.updated(**given)
        check_for_turn(options, self._opened_with, self.session_id)
        self._opened_with = dataclasses.replace(self._opened_with, backend=options.backend)
        if options.session or self.options.fork:
            return options
        # The one that the session began with may have been lost since.
        for_this_turn = None if options.resume == self.options.resume else options.resume
        return dataclasses.replace(options, resume=self.session_id or for_this_turn)


async def _run_once(
    task: Invocation | str, options: Options, listener: Emit | None, control: Control | None
) -> Result:
    await one_at_a_time()
    async with contextlib.aclosing(SessionResources()) as resources:
        return await run_plan(Plan(task, options), resources, listener, control)


async def run_plan(
    plan: Plan, resources: SessionResources, listener: Emit | None, control: Control | None = None
) -> Result:
    on_event = plan.given.on_event

    async def emit(event: Event) -> None:
        if isinstance(event, Notice) and event.level == "warning":
            _log.warning("%s", event.text)
        if on_event and inspect.isawaitable(called := on_event(event)):
            await called
        if listener:
            await listener(event)

    result = await AttemptLoop(plan, resources, emit, control or Control()).result()
    await emit(Finished(result))
    return result
