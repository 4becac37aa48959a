"""The loop that takes an invocation through its attempts, under one deadline and one budget."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import Awaitable

from ..backends import Backend, Failure, Report, Turn
from ..backends.turn import NATIVE_ROUTE
from ..contract import claims
from ..contract.time_limit import off_loop
from ..errors import BillingError, InvalidOutputError, RunError
from ..events import Emit, Event, Notice, Started, Text, ToolCall, UsageUpdate
from ..options import Options
from ..places import piped
from ..places.base import Aftermath
from ..results import Attempt, Result
from ..usage import Usage
from . import wording
from .budget import Budget
from .execution import Execution, execute, timed_out
from .ledger import Ledger
from .plan import Agent, Plan
from .recovery import Outcome, Step, is_native_schema_refused, next_step
from .station import Station
from .tasks import Answer, Cue

_LAST_CHECK_SECONDS = 2


class Run:
    def __init__(self, plan: Plan, station: Station, emit: Emit) -> None:
        self._plan, self._task, self._station, self._emit = plan, plan.task, station, emit
        self._ledger, self._budget = Ledger(), Budget(plan.options)
        self._history: list[Outcome] = []
        self._unsaved_session: str | None = None
        self._agents: list[Agent] = []
        self._step = Step()
        timeout = plan.options.timeout
        self._deadline = asyncio.get_running_loop().time() + timeout if timeout else None

    async def result(self) -> Result:
        await self._before_deadline(off_loop(self._plan.read_input), "while checking its input")
        async with contextlib.AsyncExitStack() as stack:
            await self._before_deadline(
                stack.enter_async_context(self._plan.sitting.taken()),
                "waiting for another run in its session",
            )
            self._agents = self._plan.agents()
            if self._plan.sitting.stamp != self._station.stamp:
                await self._station.end_process()
            try:
                result = await self._on_site()
            except BaseException as error:
                left = await self._leave(succeeded=False)
                if isinstance(error, RunError) and error.result:
                    error.result = dataclasses.replace(error.result, changes=left.changes)
                raise
            return dataclasses.replace(result, changes=(await self._leave(succeeded=True)).changes)

    async def _on_site(self) -> Result:
        site, options = self._plan.site, self._plan.options
        scratch = self._station.scratch(options)
        reading = piped.save(options.files or (), scratch)
        await self._before_deadline(reading, "waiting for the end of stdin or of an attached pipe")
        await self._before_deadline(site.open(scratch), "before its place was ready")
        async with contextlib.AsyncExitStack() as stack:
            await self._before_deadline(
                stack.enter_async_context(self._task.opened(site.run_dir)),
                f"waiting for another run in {site.run_dir}; private_io runs at once",
            )
            return await self._attempt_until_settled()

    async def _leave(self, *, succeeded: bool) -> Aftermath:
        left = await self._plan.site.close(succeeded=succeeded, ours=self._task.contract_files)
        for note in left.notes:
            await self._emit(Notice(note, "warning"))
        return left

    async def _before_deadline(
        self, wait: Awaitable[None], when: str, result: Result | None = None
    ) -> None:
        try:
            async with asyncio.timeout_at(self._deadline):
                await wait
        except TimeoutError:
            failure = timed_out(self._plan.options.timeout)
            raise failure.error(f"{failure.message} {when}", result) from None

    async def _attempt_until_settled(self) -> Result:
        self._step = Step(session_id=self._agents[0].options.resume)
        labels: list[str] = []
        while True:
            result, label, outcome = await self._attempt()
            if outcome is None:
                self._remember(result.session_id)
                return result
            self._history.append(outcome)
            labels.append(label)
            step = next_step(self._plan.rules, self._history)
            if step is None or self._budget.is_spent(result.usage):
                error = wording.final_error(self._history, labels, result, is_spent=bool(step))
                if error.session_lost:
                    await self._forget_session()
                raise error
            for event in wording.announce(
                step, self._history, label, self._agents[step.agent].name
            ):
                await self._emit(event)
            when = f"before another attempt; {label} {outcome.failure.message}"
            await self._before_deadline(asyncio.sleep(step.delay), when, result)
            self._step = step

    async def _attempt(self) -> tuple[Result, str, Outcome | None]:
        step, ledger = self._step, self._ledger
        agent = self._agents[step.agent]
        for warning in agent.warnings if step.reason in ("start", "fallback") else ():
            await self._emit(Notice(warning, "warning"))
        options = self._budget.left_in(agent.options, ledger.usage(agent.name))
        routes: tuple[str, ...] = (NATIVE_ROUTE,)
        site = self._plan.site
        env = site.environment(agent.backend, options)
        try:
            routes = agent.backend.billing_routes(options, env)
        except BillingError as error:
            failure = Failure(BillingError, f"cannot start: {error}")
            execution = Execution(agent.name, Report(session_id=step.session_id), failure)
        else:
            blank = await self._station.blank_turn(options, site.run_dir, env)
            turn = dataclasses.replace(blank, session_id=step.session_id, route=routes[step.route])
            try:
                backend = self._pose(agent, turn)
            finally:
                await self._pass_on_notices()
            execution = await self._execute(backend)
        report, usage = execution.report, Usage(agent.name, tuple(execution.report.charges))
        answer = await self._settle(execution, usage, options)
        await self._pass_on_notices()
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
        why = self._history[-1].failure.ends_subscription if step.reason == "billing" else None
        result = ledger.close(attempt, why, execution, answer)
        if execution.uncollected:
            execution.uncollected.result = result
            raise execution.uncollected
        if report.denials:
            denied = wording.denied(report.denials, options)
            await self._emit(Notice(f"{agent.name} {denied}", "warning"))
        if execution.failure is None:
            return result, execution.label, None
        outcome = Outcome(
            step,
            execution.failure,
            report.session_id,
            worked=report.worked,
            has_paid_route=step.route + 1 < len(routes),
            found_process_dead=execution.was_reused and not report.began,
            had_native_schema=execution.had_native_schema,
        )
        return result, execution.label, outcome

    async def _execute(self, backend: Backend) -> Execution:
        place, held = self._plan.site.place, (*self._task.held, *self._plan.sitting.held)
        try:
            execution = await execute(
                backend, place, self._station, self._watch, self._deadline, held
            )
        except BaseException:
            with contextlib.suppress(RunError):
                await place.collect()
            raise
        try:
            await place.collect()
        except RunError as error:
            execution.uncollected = error
        # Plain output would not show a tool call.
        execution.report.worked |= backend.is_plain and execution.was_started
        return execution

    def _pose(self, agent: Agent, blank: Turn) -> Backend:
        warm = agent.backend.warm_variant(blank.options) if self._station.keeps_process else None
        is_refused = is_native_schema_refused(self._history, self._step.agent)
        cue = dataclasses.replace(self._cue(), may_use_native_schema=not is_refused)
        turn = self._task.pose(blank, warm or agent.backend, cue)
        self._task.reset()
        if warm is None:
            return agent.backend(turn)
        # The same for every turn, or the process would have to start again.
        env, readable = {**blank.env, **claims.ancestry(turn.run_dir)}, turn.scratch / "files"
        readable.mkdir(exist_ok=True)
        return warm(dataclasses.replace(turn, is_warm=True, env=env, readable=readable))

    def _cue(self) -> Cue:
        step, history = self._step, self._history
        if step.says == "repair":
            last = next(
                p for p in reversed(history) if issubclass(p.failure.error, InvalidOutputError)
            )
            return Cue(complaint=f"You {last.failure.message.splitlines()[0]}")
        if step.says == "continue":
            # In an older session, a CLI may have dropped the prompt of a turn that never began.
            is_untouched = not any(past.worked or past.step.says == "repair" for past in history)
            return Cue(continues=True, restates=is_untouched and bool(history[0].step.session_id))
        has_begun = any(past.worked for past in history)
        return Cue(work_done=self._ledger.work_done() if has_begun else None)

    async def _settle(self, execution: Execution, usage: Usage, options: Options) -> Answer:
        """The answer, even of a failed attempt. It can still fail by its answer or its budget."""
        answer, self._ledger.current = Answer(), usage
        if execution.failure is None:
            total, calls = self._ledger.usage(usage.agent), self._ledger.tool_calls
            passed = self._budget.passed(total, calls, more_is_due=False)
            execution.failure = passed or self._budget.unmeasured(usage)
        # A turn that used all of its time may still have left an answer.
        soon = asyncio.get_running_loop().time() + _LAST_CHECK_SECONDS
        try:
            async with asyncio.timeout_at(self._deadline and max(self._deadline, soon)):
                answer = await self._task.answer(execution)
        except TimeoutError:
            late = timed_out(options.timeout)
            late = dataclasses.replace(late, message=f"{late.message} while its answer was checked")
            execution.failure = execution.failure or late
        except RunError as problem:
            execution.failure = execution.failure or wording.explained(problem, execution, options)
        return answer

    async def _pass_on_notices(self) -> None:
        while self._task.notices:
            await self._emit(self._task.notices.pop(0))

    async def _watch(self, event: Event) -> Failure | None:
        agent, ledger = self._agents[self._step.agent], self._ledger
        ledger.note(event)
        if isinstance(event, Started):
            self._unsaved_session = event.session_id
        elif isinstance(event, Text | ToolCall) and self._unsaved_session:
            self._remember(self._unsaved_session)  # There is now something to resume.
        if not isinstance(event, UsageUpdate | ToolCall):
            await self._emit(event)
            return None
        usage = ledger.usage(agent.name)
        await self._emit(UsageUpdate(usage) if isinstance(event, UsageUpdate) else event)
        more_is_due = agent.backend.capabilities.reports_cost
        return self._budget.passed(usage, ledger.tool_calls, more_is_due=more_is_due)

    async def _forget_session(self) -> None:
        await self._station.end_process()
        self._plan.sitting.forget()
        self._station.session_id, self._station.stamp = None, self._plan.sitting.stamp

    def _remember(self, session_id: str | None) -> None:
        self._unsaved_session = None
        if self._step.agent == 0:  # A stand-in's session is not the one that the caller resumes.
            self._plan.sitting.remember(session_id, self._agents[0].options)
            self._station.session_id, self._station.stamp = session_id, self._plan.sitting.stamp
