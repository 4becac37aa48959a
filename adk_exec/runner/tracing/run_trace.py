"""One run as spans, in the terms of OpenTelemetry's conventions for generative AI.

Every span's kind is `INTERNAL`.

- The run's span has `gen_ai.operation.name`, `gen_ai.agent.name`, `gen_ai.output.type`,
  `gen_ai.usage.input_tokens`, `gen_ai.usage.output_tokens`, `adk_exec.run_id`,
  `adk_exec.run.attempts` and `adk_exec.run.USAGE`.
- An attempt's span has `adk_exec.attempt.number`, `adk_exec.attempt.reason`,
  `adk_exec.attempt.route`, `adk_exec.attempt.USAGE` and `process.exit.code`.
- Both have `adk_exec.backend`, `gen_ai.provider.name`, `gen_ai.request.model`,
  `gen_ai.response.model` and `gen_ai.conversation.id`.
- A tool call's span has `gen_ai.operation.name`, `gen_ai.agent.name`, `gen_ai.conversation.id`,
  `gen_ai.tool.name` and `gen_ai.tool.call.id`.
- A check's span has `adk_exec.check.name`, `adk_exec.check.passed` and `process.exit.code`.

`USAGE` stands for `input_tokens`, `output_tokens`, `cache_read_tokens`, `cache_write_tokens`,
`reasoning_tokens`, `cost` in dollars, and `cost_basis`. Input includes cached tokens, and output
includes reasoning. An unknown value is left out, except that under ADK an unknown conversation id
is empty, because `adk web` requires one. Under an ExecAgent, `gen_ai.usage.*` is on the agent's
span and not on the run's, so that a sum counts nothing twice.

`error.type` is the error's `kind`, `cancelled`, `check_failed`, `tool_error`, `no_result` for a
tool call that never finished, or another exception's class name.

With content turned on, the run's span adds `gen_ai.input.messages`, `gen_ai.output.messages`, and
`append_system_prompt` as `gen_ai.system_instructions`. A tool call adds
`gen_ai.tool.call.arguments` and `gen_ai.tool.call.result`, a check adds `adk_exec.check.output`,
and a failed span has the error's message in its status. `SPAN_AND_EVENT` works like `SPAN_ONLY`,
and so does the older variable `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT`.
"""

from __future__ import annotations

import asyncio
import dataclasses
import sys

from opentelemetry import context, trace
from opentelemetry.trace import Span, Tracer

from ...errors import ExecError
from ...events import CheckFinished, CheckStarted, Event, Started, ToolCall, ToolResult, UsageUpdate
from ...options import Options
from ...results import Attempt, Check, Reason, Result
from ...usage import Usage
from ..checkpoint import Checkpoint
from ..observer import Observer
from ..plan import Plan
from ..resources import SessionResources
from ..tasks import TypedTask
from .current_span import CurrentSpan, current_span_of
from .span_writer import SpanWriter
from .usage_attributes import add_to_agent, is_adk_agent, model_of, own_totals, standard_counts

_CONVERSATION = "gen_ai.conversation.id"


class RunTrace(Observer):
    def __init__(
        self, tracer: Tracer, plan: Plan, resources: SessionResources, earlier: Checkpoint
    ) -> None:
        self._plan, self._earlier, self._writer = plan, earlier.charges, SpanWriter(tracer)
        self._writer.mask(plan.options.secrets)
        self._backend = plan.options.backend or "exec"
        self._conversation: str | None = None
        self._usages: list[Usage] = []
        """One for each attempt, that under way included."""
        self._attempt: Span | None = None
        self._check: Span | None = None
        self._calls: dict[str, list[Span]] = {}
        parent = trace.get_current_span()
        self._parent = parent.target if isinstance(parent, CurrentSpan) else parent
        self._wants_json = isinstance(plan.task, TypedTask) and plan.options.answer_by != "prose"
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": self._backend,
            "gen_ai.request.model": plan.options.model,
            "gen_ai.output.type": "json" if self._wants_json else "text",
            "adk_exec.run_id": plan.run_id,
        }
        if "google.adk" in sys.modules:
            # The conventions would leave it out, but `adk web` rejects such a span without it.
            attributes[_CONVERSATION] = ""
        # Its kind is INTERNAL, as the conventions keep CLIENT for remote agent services.
        self._run = self._writer.start(f"invoke_agent {self._backend}", self._parent, attributes)
        self._set_input(plan.text)
        instructions = _parts(plan.options.append_system_prompt)
        self._writer.set_content(self._run, "gen_ai.system_instructions", instructions)
        self._current = current_span_of(resources)
        self._current.target = self._run
        self._token = context.attach(trace.set_span_in_context(self._current))

    def input_read(self, input_json: str | None) -> None:
        self._set_input(input_json)

    def _set_input(self, given: str | None) -> None:
        if parts := _parts(self._plan.options.prompt, given):
            messages = [{"role": "user", "parts": parts}]
            self._writer.set_content(self._run, "gen_ai.input.messages", messages)

    def attempt_started(
        self, backend: str, reason: Reason, options: Options, is_simulated: bool
    ) -> None:
        with self._writer.guarded():
            self._writer.mask(options.secrets)  # A fallback may have its own.
        self._backend, self._conversation = backend, None
        self._usages.append(Usage(backend))
        attributes = {
            "gen_ai.request.model": options.model,
            "adk_exec.backend": backend,
            "adk_exec.attempt.number": len(self._usages),
            "adk_exec.attempt.reason": reason,
        }
        name = "attempt" if reason == "start" else f"attempt ({reason})"
        self._current.target = self._attempt = self._writer.start(name, self._run, attributes)

    def event(self, event: Event) -> None:
        with self._writer.guarded():
            match event:
                case Started(session_id):
                    self._conversation = session_id
                case UsageUpdate(usage) if self._attempt:
                    # It is the whole run's so far, and all that a cancelled attempt leaves.
                    before = len(self._earlier) + sum(len(u.charges) for u in self._usages[:-1])
                    self._usages[-1] = Usage(self._backend, usage.charges[before:])
                case ToolCall():
                    self._start_call(event)
                case ToolResult():
                    self._end_call(event)
                case CheckStarted(name):
                    span = self._writer.start(
                        f"check {name}", self._run, {"adk_exec.check.name": name}
                    )
                    self._current.target = self._check = span
                case CheckFinished(check):
                    self._end_check(check)

    def _start_call(self, call: ToolCall) -> None:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.agent.name": self._backend,
            _CONVERSATION: self._conversation,
        }
        parent = self._attempt or self._run
        span = self._writer.start(f"execute_tool {call.name}", parent, attributes)
        self._calls.setdefault(call.id, []).append(span)
        self._writer.set_content(span, "gen_ai.tool.call.arguments", call.input)

    def _end_call(self, result: ToolResult) -> None:
        if not (waiting := self._calls.get(result.id)):
            return
        span = waiting.pop(0)
        if not waiting:
            del self._calls[result.id]
        if result.is_error:
            self._writer.end(span, "tool_error", result.output)
        else:
            self._writer.set_content(span, "gen_ai.tool.call.result", {"value": result.output})
            self._writer.end(span)

    def _end_open_calls(self) -> None:
        calls, self._calls = self._calls, {}
        for span in (span for waiting in calls.values() for span in waiting):
            self._writer.end(span, "no_result")

    def _end_check(self, check: Check) -> None:
        if (span := self._check) is None:
            return
        self._check, self._current.target = None, self._run
        outcome = {"adk_exec.check.passed": check.passed, "process.exit.code": check.exit_code}
        self._writer.set(span, outcome)
        self._writer.set_content(span, "adk_exec.check.output", check.output)
        self._writer.end(span, None if check.passed else "check_failed")

    def attempt_ended(self, attempt: Attempt, error: str | None) -> None:
        if self._attempt:
            self._usages[-1], self._conversation = attempt.usage, attempt.session_id
            ending = {
                "adk_exec.attempt.route": attempt.route,
                "process.exit.code": attempt.exit_code,
            }
            self._writer.set(self._attempt, ending)
            self._end_attempt(attempt.failure, error)

    def _end_attempt(self, error_type: str | None, message: str | None) -> None:
        self._end_open_calls()
        if (span := self._attempt) is None:
            return
        self._attempt, self._current.target = None, self._run
        with self._writer.guarded():
            if span.is_recording():  # The first price takes long to look up.
                self._writer.set(span, {_CONVERSATION: self._conversation})
                self._writer.set(span, model_of(self._usages[-1]))
                self._writer.set(span, own_totals("adk_exec.attempt", self._usages[-1]))
        self._writer.end(span, error_type, message)

    def ended(self, result: Result | None, error: BaseException | None) -> None:
        error_type, message = None if error is None else _type_of(error), None
        with self._writer.guarded():
            message = None if error is None else str(error)
        self._end_attempt(error_type, message)
        if self._check:
            self._writer.end(self._check, error_type, message)
        with self._writer.guarded():
            if self._run.is_recording():
                self._describe_run(result)
        if result and error is None:
            parts = _parts(result.output_json if self._wants_json else result.final_message)
            messages = [{"role": "assistant", "parts": parts, "finish_reason": "stop"}]
            self._writer.set_content(self._run, "gen_ai.output.messages", messages)
        self._writer.end(self._run, error_type, message)
        self._current.target = self._run
        context.detach(self._token)

    def _describe_run(self, result: Result | None) -> None:
        attributes = {
            _CONVERSATION: self._conversation,
            "adk_exec.backend": self._backend,
            "adk_exec.run.attempts": len(self._usages),
        }
        self._writer.set(self._run, attributes)
        if self._usages:
            self._writer.set(self._run, model_of(self._usages[-1]))
        charges = tuple(charge for usage in self._usages for charge in usage.charges)
        own = Usage(self._backend, charges, result.usage.billed if result else ())
        if is_adk_agent(self._parent):
            # A run that goes on from a pause in another process brings that one's tokens along.
            whole = dataclasses.replace(own, charges=self._earlier + charges)
            add_to_agent(self._parent, self._plan.run_id, whole)
        elif charges:
            self._writer.set(self._run, standard_counts(own.tokens))
        totals = own_totals("adk_exec.run", own)
        if result is None and not all(usage.charges for usage in self._usages):
            # An attempt's cost is unknown, so the sum of the others would understate the run's.
            totals |= {"adk_exec.run.cost": None, "adk_exec.run.cost_basis": None}
        self._writer.set(self._run, totals)


def _parts(*texts: str | None) -> list[dict[str, str]]:
    return [{"type": "text", "content": text} for text in texts if text]


def _type_of(error: BaseException) -> str:
    if isinstance(error, ExecError):
        return error.kind
    is_cancelled = isinstance(error, asyncio.CancelledError | KeyboardInterrupt | GeneratorExit)
    return "cancelled" if is_cancelled else type(error).__qualname__
