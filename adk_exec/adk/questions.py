"""What a run asks of ADK's client, and finding a question and its answer in a session's events.

A question is kept in its event and not in state, which a client can write and ADK copies.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from ..errors import ConfigError, InputError
from ..host import PermissionRequest

CONFIRMATION = "adk_request_confirmation"

_KEY = "adk_exec_question"
_TAKEN = "adk_exec_answered"
_FORMAT = 1
# A model words these anew when it repeats a call, and they do not change what the call does.
_COMMENTARY = ("description", "justification")

Answer = dict[str, Any]


def new_call_id() -> str:
    return f"exec-{uuid.uuid4()}"


def digest(*call: object) -> str:
    return hashlib.sha256(json.dumps(call, sort_keys=True, default=str).encode()).hexdigest()


def digest_of(request: PermissionRequest) -> str:
    """The same only for requests that would do the same."""
    given = {key: value for key, value in request.input.items() if key not in _COMMENTARY}
    return digest(request.kind, request.tool, request.paths, given)


@dataclass(frozen=True)
class Question:
    kind: Literal["permission", "confirmation", "result"]
    """About the CLI's own call, about a lent tool's, or for a long-running tool's result."""
    tool: str
    args: dict[str, Any]
    """With secrets masked."""
    digest: str
    """Of the call as it was made."""
    call_id: str = field(default_factory=new_call_id)
    confirmation_id: str = field(default_factory=new_call_id)
    request: dict[str, Any] = field(default_factory=dict)
    """A confirmation's hint and payload, or what a long-running tool said as it began."""
    session_id: str | None = None
    """The CLI's session, if a new process can resume it."""
    is_shown: bool = False
    """Whether `call_id` is that of the CLI's own event for the call."""
    checkpoint: dict[str, Any] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """That of the call that the client responds to."""
        return self.call_id if self.kind == "result" else self.confirmation_id

    @property
    def _call(self) -> types.FunctionCall:
        return types.FunctionCall(id=self.call_id, name=self.tool, args=self.args)

    def original_call(self) -> types.Content:
        """An LlmAgent of an older ADK fails on a confirmation whose call has no event."""
        part = types.Part(function_call=self._call, thought=True)
        return types.Content(role="model", parts=[part])

    def event_fields(self) -> dict[str, Any]:
        call = self._call
        if self.kind != "result":
            args = {
                "originalFunctionCall": call.model_dump(exclude_none=True, by_alias=True),
                "toolConfirmation": self.request | {"confirmed": False},
            }
            call = types.FunctionCall(id=self.id, name=CONFIRMATION, args=args)
        part = types.Part(function_call=call, thought=self.kind == "result" or None)
        # As text, since some session services change the numbers and the nulls in metadata.
        record = json.dumps({"format": _FORMAT, **dataclasses.asdict(self)})
        return {
            "content": types.Content(role="model", parts=[part]),
            "long_running_tool_ids": {self.id},
            "custom_metadata": {_KEY: record},
        }

    def first_response(self) -> types.Content | None:
        """What a long-running tool said as it began, such as the id of a ticket."""
        return self._response(self.request) if self.kind == "result" and self.request else None

    def closing_event_fields(self, answer: Answer) -> dict[str, Any]:
        """That event is stored before the call runs, so that no answer is taken twice."""
        verdict = {"output": "Approved." if confirmation_in(answer).confirmed else "Refused."}
        content = None if self.kind == "result" or self.is_shown else self._response(verdict)
        return {"content": content, "custom_metadata": {_TAKEN: self.id}}

    def _response(self, value: dict[str, Any]) -> types.Content:
        response = types.FunctionResponse(id=self.call_id, name=self.tool, response=value)
        part = types.Part(function_response=response, thought=True)
        return types.Content(role="user", parts=[part])


def question_in(event: Event) -> Question | None:
    if not (text := (event.custom_metadata or {}).get(_KEY)):
        return None
    record = json.loads(text)
    if record.pop("format") != _FORMAT:
        raise ConfigError("a newer adk-exec has paused this invocation; resume it with that one")
    return Question(**record)


def confirmation_in(answer: Answer) -> ToolConfirmation:
    """Anything that is not a plain yes is a no. Some clients send the JSON as text."""
    try:
        given = json.loads(answer["response"]) if answer.keys() == {"response"} else answer
        is_confirmed = given.get("confirmed") is True
    except (TypeError, ValueError, AttributeError):
        return ToolConfirmation(confirmed=False)
    return ToolConfirmation(confirmed=is_confirmed, payload=given.get("payload"))


@dataclass(frozen=True)
class Pause:
    """The question at which an agent last stopped."""

    question: Question
    answer: Answer | None
    invocation_id: str


def find_pause(ctx: InvocationContext, name: str) -> Pause | None:
    """The pause that this entry into the agent is to end, if the user has sent no new message.

    Raises InputError for an answer that has been taken already, or whose question is void.
    """
    responses: list[types.FunctionResponse] = []
    last: Event | None = None
    for event in _since_last_message(ctx):
        if event.author == "user":
            responses += [] if last else event.get_function_responses()
        elif not last and _is_own(event, ctx, name) and _is_milestone(event):
            last = event
    if last and (question := question_in(last)):
        final = (r for r in reversed(responses) if r.id == question.id and not r.will_continue)
        return Pause(question, next((r.response or {} for r in final), None), last.invocation_id)
    ours = (q.id for e in ctx.session.events if _is_own(e, ctx, name) and (q := question_in(e)))
    if responses and {response.id for response in responses} <= set(ours):
        raise InputError(f"{name} no longer waits for that answer; send a new message")
    return None


def _since_last_message(ctx: InvocationContext) -> Iterator[Event]:
    """Newest first."""
    for event in reversed(ctx.session.events):
        if _is_message(event) or event.actions.rewind_before_invocation_id:
            return
        yield event


def _is_message(event: Event) -> bool:
    return event.author == "user" and bool(event.content) and not event.get_function_responses()


def _is_own(event: Event, ctx: InvocationContext, name: str) -> bool:
    """An agent that ADK enters directly with an answer has no branch."""
    return event.author == name and (not ctx.branch or event.branch == ctx.branch)


def _is_milestone(event: Event) -> bool:
    """Whether it asks a question, takes an answer or ends a run."""
    return bool(
        event.error_code or (event.custom_metadata or {}).keys() & {_KEY, _TAKEN, "adk_exec"}
    )


def as_first_entered(ctx: InvocationContext, pause: Pause | None) -> InvocationContext:
    """On a resumption, ADK gives the answer as the user's message. The task is the one before."""
    parts = (ctx.user_content and ctx.user_content.parts) or ()
    message = next(filter(_is_message, reversed(ctx.session.events)), None)
    if not (message and any(part.function_response for part in parts)):
        return ctx
    invocation_id = pause.invocation_id if pause else ctx.invocation_id
    return ctx.model_copy(update={"user_content": message.content, "invocation_id": invocation_id})
