"""ExecRunner."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from .._sync import Portal, run_blocking
from ..errors import ExecError
from ..events import Emit
from ..options import Option, Options, as_keywords
from ..options.functional import NeutralOption
from ..options.keywords import CallKeywords, RunnerKeywords, RunOptions
from ..options.types import SchemaSource, SchemaType, Words
from ..places.location import StartingFiles
from ..places.option_checks import checked_backend
from ..process import one_at_a_time
from ..results import OutputT, Result
from .control import Control
from .invocation import Invocation
from .plan import Plan
from .preview import Preview, preview
from .run_methods import RunMethods, run_once, run_plan
from .warm_session import Session as Session

if TYPE_CHECKING:
    from .pool import ProcessPool

T = TypeVar("T")


class ExecRunner(RunMethods[OutputT]):
    """Runs a literal command, or a known CLI. It holds no state, so one can serve many runs.

        reviewer = ExecRunner(backend="codex", output_schema=Review, allow="read-only")
        review = reviewer.run("Review the last commit").output  # A Review.

    Each option is a keyword, and some are also `with_…` functions.
    """

    _pool: ProcessPool | None = None
    _leaves_files = True
    _start = StartingFiles()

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

        The options apply to each of its turns.
        """
        session: Session = Session(self._call_options(options, keywords))
        session._pool = self._pool
        return session

    @overload
    def map(
        self,
        inputs: Iterable[Any],
        *options: Option,
        concurrency: int = ...,
        output_schema: SchemaType[T],
        **keywords: Unpack[CallKeywords],
    ) -> list[Result[T] | ExecError]: ...
    @overload
    def map(
        self,
        inputs: Iterable[Any],
        *options: NeutralOption,
        concurrency: int = ...,
        output_schema: None = None,
        **keywords: Unpack[CallKeywords],
    ) -> list[Result[OutputT] | ExecError]: ...
    @overload
    def map(
        self,
        inputs: Iterable[Any],
        *options: Option,
        concurrency: int = ...,
        **keywords: Unpack[RunOptions],
    ) -> list[Result | ExecError]: ...
    def map(
        self,
        inputs: Iterable[Any],
        *options: Option,
        concurrency: int = 4,
        **keywords: Unpack[RunOptions],
    ) -> list[Result | ExecError]:
        """Run each input in a new conversation, on kept processes, and give the outcomes in order.

            outcomes = labeller.map(tickets, concurrency=8)

        An input is a string or an Invocation, as for `run`, or any other value for a typed run.
        Each has its own timeout, budget and usage. An item that fails gives its error in place of
        a Result, and does not stop the others.
        """
        return run_blocking(self.amap(inputs, *options, concurrency=concurrency, **keywords))

    @overload
    async def amap(
        self,
        inputs: Iterable[Any],
        *options: Option,
        concurrency: int = ...,
        output_schema: SchemaType[T],
        **keywords: Unpack[CallKeywords],
    ) -> list[Result[T] | ExecError]: ...
    @overload
    async def amap(
        self,
        inputs: Iterable[Any],
        *options: NeutralOption,
        concurrency: int = ...,
        output_schema: None = None,
        **keywords: Unpack[CallKeywords],
    ) -> list[Result[OutputT] | ExecError]: ...
    @overload
    async def amap(
        self,
        inputs: Iterable[Any],
        *options: Option,
        concurrency: int = ...,
        **keywords: Unpack[RunOptions],
    ) -> list[Result | ExecError]: ...
    async def amap(
        self,
        inputs: Iterable[Any],
        *options: Option,
        concurrency: int = 4,
        **keywords: Unpack[RunOptions],
    ) -> list[Result | ExecError]:
        """Like `map`. Cancelling it ends every process."""
        from .mapping import check_for_map, run_all  # A one-shot command needs neither.
        from .pool import ProcessPool

        async with contextlib.aclosing(ProcessPool()) as pool:
            runner = self._using(pool, leaves_files=False)
            runner.options = self._call_options(options, keywords)
            check_for_map(inputs, runner.options, concurrency)
            Plan(Invocation(input=0), runner.options).candidates()  # Or every item would fail so.
            return await run_all(runner.arun, inputs, concurrency)

    def _using(self, pool: ProcessPool, *, leaves_files: bool = True) -> Self:
        """A copy whose conversations start on the pool's processes."""
        runner = copy.copy(self)
        runner._pool, runner._leaves_files = pool, leaves_files
        return runner

    def _starting_from(self, start: StartingFiles) -> Self:
        runner = copy.copy(self)
        runner._start = start
        return runner

    def _portal(self) -> Portal:
        return Portal()

    async def _run(
        self,
        task: Invocation | str,
        given: Mapping[str, Any],
        listener: Emit | None = None,
        control: Control | None = None,
    ) -> Result:
        options = self.options.updated(**given) if given else self.options
        if self._pool is None:
            return await run_once(task, options, listener, control, self._start)
        await one_at_a_time()
        plan = Plan(task, options, leaves_files=self._leaves_files)
        plan.location.start = self._start
        async with self._pool.resources(options) as resources:
            try:
                return await run_plan(plan, resources, listener, control)
            except ExecError as error:  # The process may be none the worse for it.
                failure = error
        raise failure
