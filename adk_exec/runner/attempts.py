"""The loop that takes a run through its attempts, under one deadline and one budget."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..backends import Backend, Failure, Outcome, Report
from ..backends.turn import NATIVE_ROUTE
from ..contract.time_limit import off_loop
from ..errors import BudgetError, RunError, RunInterruptedError
from ..events import Emit, Event, Notice, Started, Text, ToolCall, UsageUpdate
from ..options import Options
from ..places import piped
from ..places.base import CloseResult
from ..results import Attempt, Result
from ..usage import Usage
from . import error_messages, short_prompt
from .attempt_log import Answer, AttemptLog
from .budget import Budget
from .checkpoint import Checkpoint
from .control import Control
from .execution import Execution, Watch, execute
from .interception import refuse_under_replay
from .observer import Observer
from .plan import Candidate, Plan
from .recovery import (
    FailedAttempt,
    Step,
    has_fix_left,
    next_step,
    short_prompt_refusal,
)
from .resources import SessionResources
from .tasks import TypedTask
from .turn_builder import TurnBuilder

if TYPE_CHECKING:
    from .interception import Launch, Launched
    from .verification import Verifier

_LAST_CHECK_SECONDS = 2


class AttemptLoop:
    def __init__(
        self,
        plan: Plan,
        resources: SessionResources,
        emit: Emit,
        control: Control,
        observers: Sequence[Observer],
    ) -> None:
        self._plan, self._task, self._resources, self._emit = plan, plan.task, resources, emit
        self._log, self._budget = AttemptLog(plan.run_id, control.earlier), Budget(plan.options)
        self._observers = observers
        self._history: list[FailedAttempt] = []
        self._unsaved_session: str | None = None
        self._candidates: list[Candidate] = []
        self._step = Step()
        self._turns = TurnBuilder(plan, resources, control, self._history, self._log)
        self._verifier: Verifier | None = None
        self._control = control
        self._launch: Launch = self._launch_agent
        control.deadline.start(plan.options.timeout)
        control.checkpoint = self._checkpoint
        plan.location.earlier_commits = control.earlier.commits

    async def result(self) -> Result:
        await self._control.in_time(off_loop(self._plan.read_input), "while checking its input")
        for observer in self._observers if isinstance(self._task, TypedTask) else ():
            observer.input_read(self._task.input_json)
        async with contextlib.AsyncExitStack() as stack:
            if interceptor := self._plan.interceptor:
                run = (self._plan, self._resources, self._control, self._launch)
                self._launch = stack.enter_context(interceptor.following(*run))
            await self._control.in_time(
                stack.enter_async_context(self._plan.session_lock.acquired()),
                "waiting for another run in its session",
            )
            self._candidates = self._plan.candidates()
            if any(
                c.options.on_permission == "ask" and not c.options.is_read_only
                for c in self._candidates
            ):
                from . import terminal_prompt

                terminal_prompt.require()
            if self._plan.session_lock.last_used != self._resources.last_used:
                await self._resources.end_process()
            try:
                result = await self._run_in_place()
            except BaseException as error:
                self._control.is_over = True
                closed = await self._close_place(succeeded=False)
                if isinstance(error, RunError) and error.result:
                    error.result = self._completed(error.result, closed)
                raise
            return self._completed(result, await self._close_place(succeeded=True))

    async def _checkpoint(self) -> Checkpoint:
        commits = await self._plan.location.commits_in_place()
        return Checkpoint(self._log.usage("").charges, self._log.tool_calls, commits)

    def _completed(self, result: Result, closed: CloseResult) -> Result:
        checks = tuple(self._verifier.checks) if self._verifier else ()
        return dataclasses.replace(result, changes=closed.changes, checks=checks)

    async def _run_in_place(self) -> Result:
        location, options = self._plan.location, self._plan.options
        scratch = self._resources.scratch(options)
        reading = piped.save(options.files or (), scratch, self._plan.piped)
        await self._control.in_time(reading, "waiting for the end of stdin or of an attached pipe")
        await self._control.in_time(
            location.wait_for_turn(), "waiting for another run in its checkout"
        )
        await self._control.in_time(location.open(scratch), "before its place was ready")
        if options.verify or options.protect or options.workspace_setup:
            from .verification import Verifier  # A plain run's start-up is a benchmark target.

            self._verifier = Verifier(options, location, scratch, self._emit, self._control)
            await self._verifier.set_up(self._held)
        async with contextlib.AsyncExitStack() as stack:
            await self._control.in_time(
                stack.enter_async_context(self._task.opened(location.run_dir)),
                f"waiting for another run in {location.run_dir}; private_io runs at once",
            )
            location.reserve(self._task.contract_files)
            if self._verifier:
                protecting = self._verifier.protecting(self._task.contract_files)
                await stack.enter_async_context(protecting)
            return await self._attempt_until_done()

    @property
    def _held(self) -> tuple[int, ...]:
        """The locks that must last as long as anything of this run's could write."""
        plan = self._plan
        return (*self._task.held, *plan.session_lock.held, *plan.location.held)

    async def _close_place(self, *, succeeded: bool) -> CloseResult:
        closed = await self._plan.location.close(succeeded=succeeded)
        for note in closed.notes:
            await self._emit(Notice(note, "warning"))
        return closed

    async def _attempt_until_done(self) -> Result:
        first = self._candidates[0]
        self._step = Step(session_id=None if first.fork else first.options.resume)
        labels: list[str] = []
        while True:
            result, label, failed = await self._attempt()
            if failed is None:
                if not (self._control.undelivered or self._control.is_interrupted):
                    self._control.is_over = True
                    return result
                await self._go_on_to_steers(result, label)
                continue
            self._history.append(failed)
            labels.append(label)
            if failed.failure.spoils_session and failed.step.agent == 0:
                await self._forget_session()  # At once, as a fallback may yet answer.
            step = next_step(self._plan.rules, self._history)
            if step is None or self._budget.is_exhausted(result.usage):
                raise error_messages.final_error(
                    self._history, labels, result, is_exhausted=bool(step)
                )
            for event in error_messages.announce(
                step, self._history, label, self._candidates[step.agent].name
            ):
                await self._emit(event)
            when = f"before another attempt; {label} {failed.failure.message}"
            await self._control.in_time(asyncio.sleep(step.delay), when, result)
            self._step = step

    async def _go_on_to_steers(self, result: Result, label: str) -> None:
        """The agent has answered without the latest of them, so that answer does not count."""
        if self._control.is_interrupted:
            raise RunInterruptedError(f"{label} was interrupted", result)
        if self._budget.is_exhausted(result.usage):
            raise BudgetError(f"{label} has answered, but no budget is left for the steer", result)
        self._step = Step("steer", self._step.agent, self._step.route, result.session_id, "steer")
        await self._emit(Notice(f"{label} gets the steer as its next message"))

    async def _attempt(self) -> tuple[Result, str, FailedAttempt | None]:
        step, log = self._step, self._log
        agent = self._candidates[step.agent]
        if not (agent.is_simulated or self._plan.interceptor):
            refuse_under_replay()
        for warning in agent.warnings if step.reason in ("start", "fallback") else ():
            await self._emit(Notice(warning, "warning"))
        options = self._budget.remaining_in(agent.options, log.usage(agent.name))
        for observer in self._observers:
            observer.attempt_started(agent.name, step.reason, options, agent.is_simulated)
        execution, step, routes = await self._launch(agent, step, options, self._on_event)
        report, usage = execution.report, Usage(agent.name, tuple(execution.report.charges))
        answer = await self._read_answer(execution, usage, options)
        await self._emit_notices()
        attempt = Attempt(
            backend=agent.name,
            reason=step.reason,
            route=routes[min(step.route, len(routes) - 1)],
            exit_code=execution.exit_code,
            session_id=report.session_id,
            usage=usage,
            seconds=execution.seconds,
            failure=execution.failure.error.kind if execution.failure else None,
        )
        switched_because = (
            self._history[-1].failure.subscription_limit_reason
            if step.reason == "billing"
            else None
        )
        result = log.add_attempt(attempt, switched_because, execution, answer)
        cause = f"{execution.label} {execution.failure.message}" if execution.failure else None
        for observer in self._observers:
            observer.attempt_ended(attempt, cause)
        if execution.collect_error:
            execution.collect_error.result = result
            raise execution.collect_error
        if report.denials:
            denied = error_messages.denied(report.denials, options)
            await self._emit(Notice(f"{agent.name} {denied}", "warning"))
        if self._control.is_interrupted and report.has_ended:  # It has saved the conversation.
            self._remember(result.session_id)
        if execution.failure is None:
            self._remember(result.session_id)
            execution.failure = await self._verify(result)
            if execution.failure is None:
                return result, execution.label, None
            attempts = log.fail_last_attempt(execution.failure.error.kind)
            result = dataclasses.replace(result, attempts=attempts)
        failed = FailedAttempt(
            step,
            execution.failure,
            report.session_id,
            worked=report.called_a_tool,
            has_paid_route=step.route + 1 < len(routes),
            found_process_dead=execution.found_process_dead,
            had_native_schema=execution.had_native_schema,
            had_short_prompt=execution.had_short_prompt,
            lost_pooled_process=execution.lost_pooled_process,
        )
        return result, execution.label, failed

    async def _launch_agent(
        self, agent: Candidate, step: Step, options: Options, watch: Watch
    ) -> Launched:
        routes: tuple[str, ...] = (NATIVE_ROUTE,)
        env = self._plan.location.environment(agent.backend, options)
        try:
            routes = agent.billing_routes(options, env)
            turn = await self._turns.blank(agent, step, options, env, routes[step.route])
        except RunError as error:
            failure = Failure(type(error), f"cannot start: {error}")
            execution = Execution(agent.name, Report(session_id=step.session_id), failure)
        else:
            step = dataclasses.replace(step, session_id=turn.session_id)
            feedback = self._verifier.feedback if self._verifier else ""
            try:
                backend = self._turns.backend(agent, step, turn, feedback)
            finally:
                await self._emit_notices()
            execution = await self._execute(backend, watch)
        return execution, step, routes

    async def _verify(self, result: Result) -> Failure | None:
        if self._verifier is None or self._control.undelivered:
            return None
        may_fix = has_fix_left(self._plan.rules, self._history)
        may_ask_again = may_fix and not self._budget.is_exhausted(result.usage)
        try:
            return await self._verifier.verdict(result, self._held, may_ask_again=may_ask_again)
        except RunError as error:
            error.result = result
            raise

    async def _execute(self, backend: Backend, watch: Watch) -> Execution:
        place, held = self._plan.location.place, self._held
        try:
            execution = await execute(backend, place, self._resources, watch, self._control, held)
        except BaseException:
            with contextlib.suppress(RunError):
                await place.collect()
            raise
        try:
            await place.collect()
        except RunError as error:
            execution.collect_error = error
        if execution.lost_pooled_process:
            await self._resources.leave_pool(backend.turn)
            self._control.deadline.start(self._plan.options.timeout)  # That time was not its own.
        if backend.report.outcome is Outcome.ANSWERED:
            await self._warn_of_own_prompt(backend)
            for steer in backend.turn.steers:
                steer.is_delivered = True
        # Plain output would not show a tool call.
        execution.report.called_a_tool |= backend.is_plain and execution.was_started
        return execution

    async def _warn_of_own_prompt(self, backend: Backend) -> None:
        refusal = short_prompt_refusal(self._history, self._step.agent)
        if refusal and short_prompt.note_refusal(backend.options):
            await self._emit(error_messages.own_prompt(backend.name, refusal))

    async def _read_answer(self, execution: Execution, usage: Usage, options: Options) -> Answer:
        """The answer, even of a failed attempt. It can still fail by its answer or its budget."""
        answer, self._log.current = Answer(), usage
        if execution.failure is None:
            total, calls = self._log.usage(usage.agent), self._log.tool_calls
            exceeded = self._budget.exceeded(total, calls, cost_is_pending=False)
            execution.failure = exceeded or self._budget.unmeasured(usage)
        # A turn that used all of its time may still have left an answer.
        soon = asyncio.get_running_loop().time() + _LAST_CHECK_SECONDS
        deadline = self._control.deadline.when
        try:
            async with asyncio.timeout_at(deadline and max(deadline, soon)):
                answer = await self._task.answer(execution)
        except TimeoutError:
            late = self._control.expiry
            late = dataclasses.replace(late, message=f"{late.message} while its answer was checked")
            execution.failure = execution.failure or late
        except RunError as problem:
            execution.failure = execution.failure or error_messages.explained(
                problem, execution, options
            )
        return answer

    async def _emit_notices(self) -> None:
        while self._task.notices:
            await self._emit(self._task.notices.pop(0))

    async def _on_event(self, event: Event) -> Failure | None:
        agent, log = self._candidates[self._step.agent], self._log
        log.add_event(event)
        if isinstance(event, Started):
            self._unsaved_session = event.session_id
            await self._plan.session_lock.release_original()
        elif isinstance(event, Text | ToolCall) and self._unsaved_session:
            self._remember(self._unsaved_session)  # There is now something to resume.
        if not isinstance(event, UsageUpdate | ToolCall):
            await self._emit(event)
            return None
        usage = log.usage(agent.name)
        await self._emit(UsageUpdate(usage) if isinstance(event, UsageUpdate) else event)
        cost_is_pending = agent.backend.capabilities.reports_cost
        return self._budget.exceeded(usage, log.tool_calls, cost_is_pending=cost_is_pending)

    async def _forget_session(self) -> None:
        await self._resources.end_process()
        self._plan.session_lock.forget()
        self._resources.session_id, self._resources.last_used = (
            None,
            self._plan.session_lock.last_used,
        )

    def _remember(self, session_id: str | None) -> None:
        self._unsaved_session = None
        if self._step.agent == 0:  # A fallback's session is not the one that the caller resumes.
            self._plan.session_lock.remember(session_id, self._candidates[0].options)
            self._resources.session_id, self._resources.last_used = (
                session_id,
                self._plan.session_lock.last_used,
            )
