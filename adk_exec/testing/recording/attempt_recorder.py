"""Taking down one real attempt: its events, its calls of the caller's functions and its edits."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ...backends import Failure
from ...contract import DocumentError
from ...contract.files import ContractFiles
from ...errors import ExecError
from ...events import Event, Reasoning, Text
from ...host import PermissionRequest, Tool
from ...options import Options
from ...runner.control import Control
from ...runner.execution import Execution, Watch
from ...runner.plan import Candidate, Plan
from ...runner.recovery import Step
from . import callbacks
from .editors import Editors
from .edits import Directories, EditError, States
from .format import EXECUTION_FLAGS, Callback, Edit, Ending, Error, EventStep, SteerStep, plain
from .portable import Portable, add_dirs
from .problems import Problems
from .request import asked_of

if TYPE_CHECKING:
    from ...runner.interception import Launch, Launched

_PRINTED = ("tool_result", "notice", "unknown")
_STRUCTURE = ("type", "id", "name", "level", "kind", "outcome", "routes", "label")


@dataclasses.dataclass(eq=False)
class AttemptRecorder:
    plan: Plan
    control: Control
    portable: Portable
    editors: Editors
    problems: Problems
    steers_seen: int
    contract_files: Callable[[], Collection[Path]]
    """Those of every run that is under way, which are no edits."""

    def __post_init__(self) -> None:
        self._steps: list[Event | Edit | Callback | SteerStep] = []
        self._asked: dict[str, Any] = {}
        self._ending: Ending | Error | None = None
        roots = [self.plan.location.run_dir, *add_dirs(self.plan)]
        self._directories = Directories(roots, self.portable)
        self._before: States | None = None
        self._may_edit = False
        self._open_callbacks = 0
        self._watching_since = float("inf")

    async def run(
        self, launch: Launch, agent: Candidate, step: Step, options: Options, watch: Watch
    ) -> Launched:
        self._asked, self._may_edit = asked_of(agent, step), not options.is_read_only
        try:
            await self._begin_editing()
            launched = await launch(
                agent, step, self._with_callbacks(options), functools.partial(self._watch, watch)
            )
            self._ending = self._ended(*launched)
        except ExecError as error:
            self._ending = Error(kind=error.kind, message=str(error))
            raise
        finally:
            self._note_steers()
            self._may_edit = False
            self._end_editing()
        return launched

    async def _watch(self, watch: Watch, event: Event) -> Failure | None:
        self._note_steers()
        last = self._steps[-1] if self._steps else None
        # A CLI cuts its text anywhere, even inside a secret or a path.
        if isinstance(last, Text | Reasoning) and isinstance(event, type(last)):
            self._steps[-1] = type(last)(last.text + event.text)
        else:
            self._steps.append(event)
        self._watching_since = time.monotonic()
        try:
            return await watch(event)
        finally:
            self._watching_since = float("inf")

    def _note_steers(self) -> None:
        new, self.steers_seen = self.control.steers[self.steers_seen :], len(self.control.steers)
        self._steps += (SteerStep(type="steer", text=steer.text) for steer in new)

    def _with_callbacks(self, options: Options) -> Options:
        async def call(tool: Tool, arguments: dict[str, Any]) -> Any:
            step = Callback(type="lent_call", tool=tool.name, input=arguments).model_copy(deep=True)
            async with self._calling(step):
                try:
                    value = await tool.call(arguments)
                except Exception as error:
                    step.reply = callbacks.raised(error)
                    raise
                step.reply = callbacks.returned(value)
                return value

        async def decide(request: PermissionRequest) -> bool:
            step = Callback(type="permission", **dataclasses.asdict(request))
            async with self._calling(step):
                verdict = await callbacks.is_approved(options, request)
                step.reply = callbacks.returned(verdict)
                return verdict

        tools = options.tools and tuple(
            dataclasses.replace(tool, call=functools.partial(call, tool)) for tool in options.tools
        )
        decider = decide if callable(options.on_permission) else options.on_permission
        return dataclasses.replace(options, tools=tools, on_permission=decider)

    @contextlib.asynccontextmanager
    async def _calling(self, step: Callback) -> AsyncIterator[None]:
        """A replay makes the call again, so what a lent tool writes is no edit of the agent's."""
        self._note_steers()
        self._end_editing()
        self._steps.append(step)
        self._open_callbacks += 1
        try:
            yield
        finally:
            self._open_callbacks -= 1
        if not self._open_callbacks:
            await self._begin_editing()

    async def _begin_editing(self) -> None:
        if not self._may_edit:
            return
        roots = self._directories.roots
        with self.control.deadline.paused():
            while not self.editors.admit(self, roots, lambda: self._watching_since):
                await asyncio.sleep(0.02)
        if not self._may_edit or self._open_callbacks:
            self.editors.release(self)
        elif self._before is None:
            with self._refusing():
                self._before = self._directories.states()

    def _end_editing(self) -> None:
        before, self._before = self._before, None
        try:
            with self._refusing():
                if before is not None:
                    self._steps += self._directories.edits(before, self.contract_files())
        finally:
            self.editors.release(self)

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (EditError, OSError) as problem:
            raise self.problems.add(f"the run cannot be recorded: {problem}") from None

    def _ended(self, execution: Execution, step: Step, routes: tuple[str, ...]) -> Ending:
        report, failure = execution.report, execution.failure
        error = {k: v for k, v in vars(failure).items() if k != "error"} if failure else {}
        is_plain = not report.has_started  # A protocol's own stream is in the events.
        return Ending(
            outcome=cast(Any, report.outcome.name.lower()),
            label=execution.label,
            message=report.message,
            output_file=self._output_file(),
            error=Error(kind=failure.error.kind, **error) if failure else None,
            exit_code=execution.exit_code,
            stdout=execution.stdout if is_plain else "",
            stderr=execution.stderr if is_plain or failure else "",
            session_id=report.session_id,
            continued_session=step.session_id,
            charges=report.charges,
            denials=report.denials,
            routes=[*routes],
            delivered_steers=[n for n, s in enumerate(self.control.steers) if s.is_delivered],
            called_a_tool=report.called_a_tool,
            **{name: getattr(execution, name) for name in EXECUTION_FLAGS},
        )

    def _output_file(self) -> str | None:
        if not (files := self.plan.task.contract_files):
            return None
        try:
            return ContractFiles(files[0].parent).read_output()
        except DocumentError as problem:
            raise self.problems.add(f"the run cannot be recorded: output.json {problem}") from None

    def to_json(self) -> dict[str, Any]:
        for kind in (Text, Reasoning):
            pieces = [step.text for step in self._steps if isinstance(step, kind)]
            masked = self.portable.masker.masked
            if masked(whole := "".join(map(masked, pieces))) != whole:
                raise self.problems.add("the run cannot be recorded: its events split a secret")
        ending = self._scrubbed(plain(self._ending)) if self._ending else "cancelled"
        steps = [*map(self._step_json, self._steps)]
        return {"asked": self._asked, "steps": steps, "ending": ending}

    def _step_json(self, step: Event | Edit | Callback | SteerStep) -> Any:
        if isinstance(step, Edit):
            return plain(step)
        try:
            data = plain(EventStep.of(step) if isinstance(step, Event) else step)
        except ValueError:
            raise self.problems.add(f"the event {step!r} cannot be recorded") from None
        return self._scrubbed(data, is_output=data["type"] in _PRINTED)

    def _scrubbed(self, data: dict[str, Any], *, is_output: bool = False) -> dict[str, Any]:
        def member(key: str, value: Any) -> Any:
            if key == "error":
                return self._scrubbed(value, is_output=True)
            if key in _STRUCTURE:
                return value
            return self.portable.scrub_data(value, is_output=is_output or key == "stderr")

        return {key: member(key, value) for key, value in data.items()}
