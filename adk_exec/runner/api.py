"""ExecRunner."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar, Unpack, overload

from .._sync import Portal
from ..events import Emit
from ..options import Option, Options, as_keywords
from ..options.functional import NeutralOption
from ..options.keywords import CallKeywords, RunnerKeywords, RunOptions
from ..options.types import SchemaSource, SchemaType, Words
from ..places.option_checks import checked_backend
from ..results import OutputT, Result
from .control import Control
from .invocation import Invocation
from .plan import Plan
from .preview import Preview, preview
from .run_methods import RunMethods, run_once
from .warm_session import Session as Session

T = TypeVar("T")


class ExecRunner(RunMethods[OutputT]):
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
        return await run_once(task, self.options.updated(**given), listener, control)
