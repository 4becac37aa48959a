"""Session: a conversation whose process is kept between turns.

codex runs as `app-server`, claude with stream-json input, pi in RPC mode, and the other CLIs that
can be kept through ACP. A turn starts a process of its own on any other backend, or if its options
do not suit the warm mode, as one-shot `extra_args` do not.

A turn takes options too, but not `worktree`, `docker` or `modal`, and it cannot name another
backend or conversation than that of the turns before it.

The process is replaced by a resumed one when it has died, after a timeout or a cancellation, when
an option that it was started with changes, and when another process has had a turn in its session.
It ends with the block, with an agent's event loop or `await agent.aclose()`, and with the program,
even on SIGKILL. What a turn left running in the background lasts as long as the process.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from .._sync import Portal
from ..backends import Steer
from ..errors import ConfigError, RunInterruptedError
from ..events import Emit
from ..options import Option, Options, as_keywords
from ..options.functional import NeutralOption
from ..options.keywords import CallKeywords, RunOptions
from ..options.types import SchemaType
from ..results import OutputT, Result
from .control import Control
from .invocation import Invocation
from .live import AsyncLiveTurn, LiveTurn
from .plan import Plan
from .resources import SessionResources
from .run_methods import RunMethods, run_once, run_plan
from .session_checks import check_for_session, check_for_turn

if TYPE_CHECKING:
    from .pool import ProcessPool

T = TypeVar("T")


class Session(RunMethods[OutputT]):
    """Each turn continues the last. A process that has died, or no longer fits, is resumed."""

    def __init__(self, options: Options) -> None:
        check_for_session(options)
        if options.fork and not options.resume:
            raise ConfigError("a session that is a fork needs resume: the id of the original")
        self.options = self._opened_with = options
        self._resources = SessionResources(keeps_process=True)
        self._resources.session_id = None if options.fork else options.resume
        self._pool: ProcessPool | None = None
        self._lease = contextlib.AsyncExitStack()
        self._returns_process = False
        """Whether the pool is to keep the process for another conversation."""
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
        if self._pool and not self.options.resume:
            lease = self._pool.resources(self.options, is_session=True)
            self._resources = await self._lease.enter_async_context(lease)
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        for turn in self._live_turns:
            turn.cancel()
        await asyncio.gather(*self._live_turns, return_exceptions=True)
        async with self._turn_lock, self._lease:
            if not (self._returns_process and self._pool and not self.options.resume):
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
                return await run_once(task, options, listener, control)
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
