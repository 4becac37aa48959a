"""Playing one recorded attempt in place of the agent."""

from __future__ import annotations

import asyncio
import dataclasses
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pydantic

from ...backends import Backend, Capabilities, Failure, Report, Turn
from ...contract import native, strict_json
from ...contract.schema import DEFAULT_OUTPUT
from ...errors import RunError, RunInterruptedError
from ...host import PermissionRequest
from ...options import Options
from ...runner.control import Control
from ...runner.execution import Execution, Watch
from ...runner.follow_up import FollowUp
from ...runner.plan import Plan
from ...runner.recovery import Step
from . import callbacks
from .edit_order import EditOrder
from .edits import Directories, EditError
from .format import (
    ERRORS,
    EXECUTION_FLAGS,
    Attempt,
    Callback,
    Edit,
    Ending,
    Error,
    EventStep,
    SteerStep,
    canonical,
    plain,
)
from .portable import Portable, add_dirs
from .problems import Problems, difference

if TYPE_CHECKING:
    from ...runner.interception import Launched

Part = TypeVar("Part", bound=pydantic.BaseModel)

PATIENCE_SECONDS = 30
"""How long a replay waits for a steer, an interrupt or a cancellation that was recorded."""


@dataclasses.dataclass(eq=False)
class AttemptPlayer:
    """An instance plays the attempts of one run."""

    plan: Plan
    control: Control
    portable: Portable
    scratch: Path
    problems: Problems
    order: EditOrder
    steers_seen: int = 0

    async def play(self, attempt: Attempt, step: Step, options: Options, watch: Watch) -> Launched:
        ending, stop = attempt.ending, None
        self._prepare_task(options, isinstance(ending, Ending) and ending.had_native_schema)
        for are_edits, group in itertools.groupby(attempt.steps, lambda s: isinstance(s, Edit)):
            steps = [*group]
            if are_edits:
                await self._edit([edit for edit in steps if isinstance(edit, Edit)])
            for each in steps:
                await asyncio.sleep(0)  # As a real agent would, let other tasks run.
                if isinstance(each, EventStep):
                    stop = await watch(self._filled(each).event) or stop
                elif isinstance(each, Callback):
                    await self._call(each, options)
                elif isinstance(each, SteerStep):
                    await self._take_steer(each)
        if isinstance(ending, Error):
            raise ERRORS[ending.kind](self._filled(ending).message)
        if not isinstance(ending, Ending):
            await self.until(lambda: False, "cancelled")
        assert isinstance(ending, Ending)
        return await self._end(self._filled(ending), step, stop)

    def _prepare_task(self, options: Options, had_native_schema: bool) -> None:
        """The task learns here whether to expect its answer in a wrapper, and writes input.json."""
        schema = (options.output_schema or DEFAULT_OUTPUT).document
        dialects: tuple[native.Dialect, ...] = ("open", "strict") if had_native_schema else ()
        dialect = next((each for each in dialects if native.adapt(schema, each)), None)
        backend = type("Replayed", (Backend,), {"capabilities": Capabilities(dialect)})
        turn = Turn("", options, self.plan.location.run_dir, self.scratch, {})
        self.plan.task.build_turn(turn, backend, FollowUp())
        self.plan.task.reset()

    def _filled(self, part: Part) -> Part:
        try:
            return part.model_validate(self.portable.fill_data(plain(part)))
        except LookupError as name:
            raise self._unknown(name) from None

    def _unknown(self, name: LookupError) -> Exception:
        return self.problems.add(f"the recording needs a path for {name}; give it in `paths`")

    async def until(self, condition: Callable[[], object], what: str) -> None:
        end = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.problems.found:
                raise self.problems.found[0]
            if time.monotonic() > end:
                raise self.problems.add(f"the recorded run was {what}, and this one was not")
            await asyncio.sleep(0.005)

    async def _edit(self, edits: list[Edit]) -> None:
        directories = Directories([self.plan.location.run_dir, *add_dirs(self.plan)], self.portable)
        try:
            await self.order.apply(self.plan, lambda: directories.apply(edits))
        except EditError as problem:
            raise self.problems.add(str(problem)) from None
        except LookupError as name:
            raise self._unknown(name) from None

    async def _call(self, recorded: Callback, options: Options) -> None:
        step = self._filled(recorded)
        if step.type == "permission":
            request = PermissionRequest(step.tool, step.input, step.kind, tuple(step.paths))
            reply = callbacks.returned(await callbacks.is_approved(options, request))
        else:
            try:
                tools = {tool.name: tool for tool in options.tools or ()}
                reply = callbacks.returned(await tools[step.tool].call(step.input))
            except Exception as error:
                reply = callbacks.raised(error)
        who = "on_permission" if step.type == "permission" else f"the lent tool {step.tool}"
        if recorded.reply is not None:
            self._require_same(f"{who} gave another reply", recorded.reply, reply)

    async def _take_steer(self, recorded: SteerStep) -> None:
        steers = self.control.steers
        await self.until(lambda: len(steers) > self.steers_seen, f"steered: {recorded.text!r}")
        now, self.steers_seen = steers[self.steers_seen].text, self.steers_seen + 1
        self._require_same("the run got another steer", {"steer": recorded.text}, {"steer": now})

    def _require_same(self, message: str, recorded: Any, now: Any) -> None:
        now, here = self.portable.scrub_data(now), self.portable.here(recorded)
        if canonical(now) not in (canonical(recorded), canonical(here)):
            raise self.problems.add(f"{message}:\n{difference(here, now)}")

    async def _end(self, ending: Ending, step: Step, stop: Failure | None) -> Launched:
        failure = ending.error and self._failure(ending.error)
        if failure and failure.error is RunInterruptedError:
            await self.until(lambda: self.control.is_interrupted, "interrupted")
        elif self.control.is_interrupted:
            raise self.problems.add("the run was interrupted, and the recorded one was not")
        for number, steer in enumerate(self.control.steers):
            steer.is_delivered |= number in ending.delivered_steers
        if ending.output_file is not None and (files := self.plan.task.contract_files):
            files[1].unlink(missing_ok=True)
            files[1].write_bytes(strict_json.encode(ending.output_file))
        report = Report(
            ending.session_id,
            called_a_tool=ending.called_a_tool,
            charges=ending.charges,
            denials=ending.denials,
            outcome=ending.as_outcome,
        )
        report.message = ending.message
        printed = (ending.exit_code, ending.stdout, ending.stderr)
        flags = {name: getattr(ending, name) for name in EXECUTION_FLAGS}
        execution = Execution(ending.label, report, failure or stop, *printed, **flags)
        step = dataclasses.replace(step, session_id=ending.continued_session)
        return execution, step, tuple(ending.routes)

    def _failure(self, error: Error) -> Failure:
        kind = ERRORS[error.kind]
        if not issubclass(kind, RunError):
            raise self.problems.add(f"the recording is damaged: no agent fails with {error.kind}")
        return Failure(kind, **error.model_dump(exclude={"kind"}))
