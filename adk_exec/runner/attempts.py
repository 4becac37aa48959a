"""The loop that takes an invocation through its attempts."""

from __future__ import annotations

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

from ..backends import Failure, Turn
from ..errors import InvalidOutputError, NoAnswerError, PermissionDeniedError, RunError
from ..events import Emit, Event, Notice, Started, Text, ToolCall, UsageUpdate
from ..options import Options
from ..results import Attempt, Denial, Result
from ..usage import Usage
from .execution import Execution, execute, timed_out
from .plan import Plan
from .tasks import Answer

_BACKEND_REPAIRS = 2


class Run:
    def __init__(self, plan: Plan, emit: Emit) -> None:
        self._plan, self._task, self._backend = plan, plan.task, plan.backend
        self._run_dir, self._emit = plan.run_dir, emit
        self._attempts: list[Attempt] = []
        self._denials: list[Denial] = []
        self._unsaved_session: str | None = None
        now = asyncio.get_running_loop().time()
        self._deadline = now + plan.timeout if plan.timeout else None

    async def result(self) -> Result:
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with asyncio.timeout_at(self._deadline):
                    waiting = "waiting for another run in its session"
                    await stack.enter_async_context(self._plan.sitting.taken())
                    waiting = f"waiting for another run in {self._run_dir}; private_io runs at once"
                    await stack.enter_async_context(self._task.opened())
            except TimeoutError:
                failure = timed_out(self._plan.timeout)
                raise failure.error(f"{failure.message} {waiting}") from None
            self._options, warnings = self._plan.completed()
            for warning in warnings:
                await self._emit(Notice(warning, "warning"))
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="adk-exec-"))
            tool_server = None
            if self._options.tools:
                from .lending import ToolServer

                tool_server = await stack.enter_async_context(
                    ToolServer(self._options.tools).serving()
                )
            return await self._attempt_until_settled(Path(scratch).resolve(), tool_server)

    async def _attempt_until_settled(
        self, scratch: Path, tool_server: tuple[str, ...] | None
    ) -> Result:
        options = self._options
        env = os.environ | dict(options.env or {})
        session_id, complaint = options.resume, None
        while True:
            blank = Turn(
                "", options, self._run_dir, scratch, env, session_id, tool_server=tool_server
            )
            turn = self._task.pose(blank, self._backend, complaint)
            self._task.reset()
            held = (*self._task.held, *self._plan.sitting.held)
            execution = await execute(self._backend(turn), self._relay, self._deadline, held)
            answer = self._settle(execution)
            result = await self._record(execution, answer, "repair" if complaint else "start")
            if (failure := execution.failure) is None:
                self._plan.sitting.remember(result.session_id, options)
                return result
            if not self._should_repair(execution, failure):
                raise failure.error(f"{execution.label} {failure.message}", result)
            session_id, complaint = result.session_id, f"You {failure.message.splitlines()[0]}"
            await self._emit(Notice(f"asking again: {execution.label} {failure.message}"))

    def _settle(self, execution: Execution) -> Answer:
        """The answer, even of a failed run; its absence is the failure if there is no other."""
        try:
            return self._task.answer(execution)
        except RunError as problem:
            execution.failure = execution.failure or _explained(problem, execution)
            return Answer()

    def _should_repair(self, execution: Execution, failure: Failure) -> bool:
        options, report = self._options, execution.report
        usual = _BACKEND_REPAIRS if options.backend else 0
        allowed = usual if options.max_repairs is None else options.max_repairs
        return (
            self._task.can_be_repaired
            and issubclass(failure.error, InvalidOutputError)
            and len(self._attempts) <= allowed
            and (options.backend is None or report.session_id is not None)
        )

    async def _record(self, execution: Execution, answer: Answer, reason: str) -> Result:
        report, name = execution.report, self._backend.name
        usage = Usage(name, tuple(report.charges))
        kind = execution.failure.error.kind if execution.failure else None
        self._attempts.append(
            Attempt(
                name, reason, execution.exit_code, report.session_id, usage, execution.seconds, kind
            )
        )
        self._denials += report.denials
        if report.denials:
            await self._emit(Notice(f"{name} {_denied(report.denials, self._options)}", "warning"))
        return Result(
            output=answer.output,
            output_json=answer.output_json,
            final_message=(report.message or "") if report.ended or not report.began else "",
            exit_code=execution.exit_code,
            stdout=execution.stdout,
            stderr=execution.stderr,
            usage=self._usage(),
            session_id=report.session_id,
            attempts=tuple(self._attempts),
            denials=tuple(self._denials),
            backend=name,
        )

    def _usage(self, *current: Usage) -> Usage:
        return Usage.of(self._backend.name, [*(past.usage for past in self._attempts), *current])

    async def _relay(self, event: Event) -> None:
        if isinstance(event, UsageUpdate):
            event = UsageUpdate(self._usage(event.usage))
        elif isinstance(event, Started):
            self._unsaved_session = event.session_id
        elif isinstance(event, Text | ToolCall) and self._unsaved_session:
            # Now the CLI has something to resume, however this run ends.
            self._plan.sitting.remember(self._unsaved_session, self._options)
            self._unsaved_session = None
        await self._emit(event)


def _explained(problem: RunError, execution: Execution) -> Failure:
    if not isinstance(problem, NoAnswerError):
        return Failure(type(problem), str(problem))
    if denials := execution.report.denials:
        return Failure(PermissionDeniedError, f"{problem}, and {_denied(denials, None)}")
    return Failure(NoAnswerError, f"{problem}{execution.last_words}")


def _denied(denials: list[Denial], options: Options | None) -> str:
    calls = dict.fromkeys(d.tool + (d.detail and f" ({d.detail})") for d in denials)
    is_read_only = options is not None and options.allow == "read-only"
    remedy = "--allow edit permits edits, and " if is_read_only else ""
    return f"was denied {', '.join(calls)}; {remedy}--allow yolo permits everything"
