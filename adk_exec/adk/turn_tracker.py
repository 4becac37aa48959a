"""How a turn of any ADK agent ended: with an answer, a pause or a failure.

ADK ends the stream of events in the same way for all three, and often raises nothing.
"""

from __future__ import annotations

import json
from typing import Any

from google.adk.events import Event
from google.genai import types

from ..errors import NoAnswerError, RefusalError, RunError, TruncatedError, shorten
from .messages import text_of
from .questions import CONFIRMATION as CONFIRMATION
from .usage import ends_a_run

INPUT = "adk_request_input"
_CREDENTIAL = "adk_request_credential"
REQUESTS = (CONFIRMATION, INPUT, _CREDENTIAL)

_FINISHED = (None, types.FinishReason.STOP, types.FinishReason.FINISH_REASON_UNSPECIFIED)
_BLOCKED_REASONS = (
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "JAILBREAK",
    "ARMOR",
)


class TurnTracker:
    """Give it each event of a turn, and then ask how the turn ended."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._answer: Any = None
        self._failures: list[tuple[Event, RunError]] = []
        self._call_ids: set[str] = set()
        self._node_call_ids: set[str] = set()
        """The ids of the calls whose tool is an agent or a Workflow."""
        self._waiting: dict[str | None, types.FunctionCall] = {}

    def observe(self, event: Event) -> None:
        if event.partial:
            return
        callers = self._call_ids & {step.rpartition("@")[2] for step in _branch_path(event)}
        self._node_call_ids |= callers
        self._follow_calls(event)
        if failure := _failure(event):
            self._failures.append((event, failure))
        elif callers or event.long_running_tool_ids:
            return  # A tool's answer is for its caller.
        elif (answer := _answer(event)) is not None:
            self._answer = answer
            self._failures = [f for f in self._failures if not self._recovers(event, *f)]
        elif event.is_final_response() and event.content and event.content.role == "model":
            self._answer = None  # It said nothing, and an earlier step's answer is not its own.

    @property
    def waiting(self) -> list[types.FunctionCall]:
        """The calls that the client must answer before the agent can finish."""
        return list(self._waiting.values())

    def check(self, *, needs_answer: bool) -> None:
        """Raise if the turn failed. A pause is no failure where a client can resume it."""
        if self._failures:
            raise self._failures[-1][1]
        if needs_answer and self._answer is None and not self._waiting:
            raise NoAnswerError(f"{self._name} gave no answer")

    def answer(self) -> Any:
        """The text or the value with which the agent finished."""
        self.check(needs_answer=True)
        if self._waiting:
            raise paused_error(self._name, self.waiting)
        return self._answer

    def _follow_calls(self, event: Event) -> None:
        for call in event.get_function_calls():
            self._call_ids.add(call.id or "?")
            if call.id in (event.long_running_tool_ids or ()):
                self._waiting[call.id] = call
        # An older ADK marks a Workflow's call as long-running too. Any other long-running tool
        # responds only to say that it has begun.
        for response in event.get_function_responses():
            if response.id in self._node_call_ids:
                self._waiting.pop(response.id, None)

    def _recovers(self, answer: Event, failed: Event, failure: RunError) -> bool:
        """Whether this later answer cancels the failure.

        An answer from a parallel branch does not, nor does one built on a cut or blocked reply.
        """
        if _branch_path(failed)[: len(_branch_path(answer))] != _branch_path(answer):
            return False
        was_tool = any(step.rpartition("@")[2] in self._call_ids for step in _branch_path(failed))
        is_incomplete = isinstance(failure, TruncatedError | RefusalError)
        return was_tool or answer.author == failed.author or not is_incomplete


def paused_error(name: str, calls: list[types.FunctionCall]) -> NoAnswerError:
    needs = shorten("; and ".join(map(_describe_request, calls)), 2000)
    return NoAnswerError(f"{name} paused before it finished, and waits for {needs}")


def call_to_confirm(request: types.FunctionCall) -> str:
    call = (request.args or {}).get("originalFunctionCall") or {}
    return f"{call.get('name')} {json.dumps(call.get('args', {}), default=str)}"


def _describe_request(call: types.FunctionCall) -> str:
    if call.name == INPUT:
        question = (call.args or {}).get("message")
        return f"an answer to: {question}" if question else "input"
    if call.name == CONFIRMATION:
        return f"confirmation of the call {call_to_confirm(call)}"
    if call.name == _CREDENTIAL:  # Its arguments may hold a client's secret.
        return "a credential"
    return f"the result of the long-running tool {call.name}"


def _branch_path(event: Event) -> list[str]:
    return event.branch.split(".") if event.branch else []


def _failure(event: Event) -> RunError | None:
    reason = None if event.finish_reason in _FINISHED else event.finish_reason
    if not (event.error_code or event.error_message or reason):
        return None
    code = reason or event.error_code or ""
    code = str(getattr(code, "value", code))
    author, message = event.node_name or event.author, event.error_message
    if code == "MAX_TOKENS":
        return TruncatedError(f"the reply of {author} was cut at its token limit")
    if code.endswith(_BLOCKED_REASONS):
        return RefusalError(
            f"the reply of {author} was blocked: {code}{f', {message}' if message else ''}"
        )
    return RunError(f"{author} failed: {message or code}")


def _answer(event: Event) -> Any:
    text = text_of(event.content, separator="")
    is_blank_reply = event.content and event.content.role == "model" and not text.strip()
    if is_blank_reply and event.output in (None, text) and not ends_a_run(event):
        return None  # An empty reply is an answer only from an ExecAgent, which validated it.
    if event.output is not None:
        return event.output
    if not event.is_final_response() or not event.content:
        return None
    if responses := event.get_function_responses():  # Its tool set `skip_summarization`.
        value = responses[-1].response or None
        if event.actions.escalate or event.actions.transfer_to_agent:
            return None
        return value["result"] if value and value.keys() == {"result"} else value
    return text if text or ends_a_run(event) else None
