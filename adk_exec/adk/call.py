"""One run of an ExecAgent, from ADK's context to ADK's events."""

from __future__ import annotations

import contextlib
import inspect
import tempfile
import time
from collections.abc import AsyncGenerator, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.adk.agents import InvocationContext
from google.adk.events import Event, EventActions
from google.genai import types

from .. import events as cli
from .. import settings
from .._secrets import Masker
from ..contract import strict_json, time_limit
from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT
from ..errors import CrashError, ExecError, InputError, RunError
from ..places.location import is_disposable
from ..results import Result
from ..runner import ExecRunner, Invocation
from . import messages, templates, values
from .accounting import account
from .activity import Activity
from .conversation import Conversation
from .outbox import Outbox
from .placement import NodeEntry, calling_context, outermost
from .values import validating

if TYPE_CHECKING:
    from .agent import ExecAgent


class Call:
    def __init__(self, agent: ExecAgent, ctx: InvocationContext, entry: NodeEntry | None) -> None:
        self._agent, self._ctx, self._entry = agent, ctx, entry
        self._runner = agent.runner()
        self._options = self._runner.options
        self._output_schema = self._options.output_schema or DEFAULT_OUTPUT
        streams = ctx.run_config is not None and ctx.run_config.streaming_mode.value == "sse"
        self._masker = Masker(self._options.secrets, settings.environment())
        self._activity = Activity(self._masker, streams=streams)
        self._outbox = Outbox(self._is_aborted, agent.timeout if entry else None)
        self._conversation: Conversation | None = None
        self._has_started = False
        # An event with state alone would count as a final response, so changes ride on the next.
        self._actions = EventActions()
        self._closing_actions: dict[str, Any] = {}

    async def events(self) -> AsyncGenerator[Event, None]:
        if self._is_aborted():  # A SequentialAgent goes on to its next agent after an abort.
            return
        try:
            async with contextlib.aclosing(self._outbox.events(self._run())) as passing:
                async for event in passing:
                    yield event
        except ExecError as error:
            error.args = (self._masker.masked(str(error)),)
            failure = self._failure(error)
            # ADK stores an event of its own when a node raises.
            if self._is_tool or not self._entry or failure.actions.state_delta:
                yield failure
            if not self._is_tool:
                raise
        else:
            if self._outbox.result is not None:
                for content, _ in self._activity.held_back():
                    yield self._event(content, partial=True)
                yield await self._answer(self._outbox.result)

    def _is_aborted(self) -> bool:
        return any(getattr(ctx, "is_aborted", False) for ctx in (self._ctx, outermost(self._ctx)))

    @property
    def _is_tool(self) -> bool:
        if self._entry:
            return self._entry.is_tool
        return calling_context(self._ctx) is not None and self._agent.parent_agent is None

    @property
    def _is_one_of_many(self) -> bool:
        """A parallel worker, whose items have nothing to do with each other."""
        last_branch = (self._ctx.branch or "").rpartition(".")[2]
        is_own_branch = last_branch.startswith(f"{self._agent.name}@")
        return self._entry is not None and not self._is_tool and is_own_branch

    async def _run(self) -> Result:
        agent, ctx, options = self._agent, self._ctx, self._options
        began = time.monotonic()
        given = await self._input()
        prompt = options.prompt
        if prompt and agent.fill_prompt:
            prompt = templates.filled(prompt, ctx.session.state, cli_may_expand=not options.backend)
        more: dict[str, Any] = {"on_event": self._relay}
        if options.timeout and (spent := int(time.monotonic() - began)):
            more["timeout"] = max(options.timeout - spent, 1)  # One limit covers both.
        if options.backend and self._output_schema.is_default_for("output"):
            more["answer_by"] = options.answer_by or "prose"
        has_own_session = options.session or options.resume or is_disposable(options)
        if options.backend and agent.remember and not (has_own_session or self._is_one_of_many):
            self._conversation = Conversation(ctx, agent.name, options)
            more["resume"] = self._conversation.session_id
        if agent.tools:
            from .lent_tools import Lender  # It imports the MCP SDK, which is slow.

            more["tools"] = await Lender(agent, ctx, self._record_tool_actions).tools()
        with tempfile.TemporaryDirectory(prefix="adk-exec-") as folder:
            attached = await messages.save_files(ctx, self._entry, Path(folder))
            more["files"] = [*(options.files or ()), *attached] or None
            invocation = Invocation(system_prompt=prompt, input_json=given)
            if not (agent.keep_warm and (talk := self._conversation)):
                return await self._runner.arun(invocation, **more)
            resuming: dict[str, Any] = {**options.given(), "resume": talk.session_id}
            runner = ExecRunner(**resuming)
            turns, limits = (talk.last_turn, talk.turn), (agent.keep_warm, agent.max_warm)
            async with agent._warm.borrowed(runner, talk.owner, turns, *limits) as session:
                return await session.arun(invocation, **options.given() | more)

    async def _input(self) -> str:
        name, schema = self._agent.name, self._options.input_schema or DEFAULT_INPUT
        async with validating("the input", InputError, self._options.timeout):
            return await time_limit.off_loop(
                lambda: messages.input_json(self._ctx, name, self._entry, schema)
            )

    async def _relay(self, event: cli.Event) -> None:
        if self._options.on_event:
            await _called(self._options.on_event, event)
        if isinstance(event, cli.Fallback):
            self._conversation = None  # Its session is not one that our backend can resume.
        elif isinstance(event, cli.Started):
            self._has_started = True
            self._remember(event.session_id)
        for content, is_partial in self._activity.shown(event):
            await self._outbox.put(self._event(content, partial=is_partial or None))

    def _record_tool_actions(self, actions: EventActions) -> None:
        self._actions.state_delta.update(actions.state_delta)
        self._actions.artifact_delta.update(actions.artifact_delta)
        # These would end our part while the CLI is still at work.
        for name in ("escalate", "transfer_to_agent", "route"):
            if (value := getattr(actions, name)) is not None:
                self._closing_actions[name] = value

    def _remember(self, session_id: str | None) -> None:
        if self._conversation:
            self._actions.state_delta.update(self._conversation.delta(session_id))

    def _event(self, content: types.Content | None, **fields: Any) -> Event:
        if not fields.get("partial"):  # A partial event's actions are not stored.
            fields["actions"], self._actions = self._actions, EventActions()
        ctx = self._ctx
        return Event(
            invocation_id=ctx.invocation_id,
            author=self._agent.name,
            branch=ctx.branch,
            content=content,
            **fields,
        )

    async def _answer(self, result: Result) -> Event:
        agent, schema, text = self._agent, self._output_schema, (result.output_json or "").strip()
        value = await time_limit.off_loop(lambda: values.of_answer(schema, result.output, text))
        self._remember(result.session_id)
        event = self._event(_said(value if isinstance(value, str) else text))
        event.actions = event.actions.model_copy(update=self._closing_actions)
        account(result, event)
        if self._entry:  # Elsewhere, a second agent's output under one node is an error.
            event.output = value
        if agent.output_key:
            event.actions.state_delta[agent.output_key] = value
        if agent.route:
            event.actions.route = await _called(agent.route, result)
        if agent.escalate and await _called(agent.escalate, result):
            event.actions.escalate = True
        return event

    def _loss(self, talk: Conversation, error: ExecError) -> str | None:
        """What became of the CLI's session, if it is of no more use."""
        if isinstance(error, RunError) and error.session_lost:
            return "cannot go on"
        # The subclasses name another cause.
        if type(error) is CrashError and talk.session_id and not self._has_started:
            return "did not resume"
        return None

    def _failure(self, error: ExecError) -> Event:
        if (talk := self._conversation) and (loss := self._loss(talk, error)):
            self._actions.state_delta.update(talk.forgetting())  # Or every turn would fail.
            error.args = (f"{error}\nIts session {loss}; the next turn starts a new one.",)
        value = {"error": str(error), "kind": error.kind}
        content = _said(strict_json.dump(value)) if self._is_tool else None
        event = self._event(content, error_code=type(error).__name__, error_message=str(error))
        if self._is_tool and self._entry:
            event.output = value
        if isinstance(error, RunError) and error.result:
            account(error.result, event)
        return event


def _said(text: str) -> types.Content:
    return types.Content(role="model", parts=[types.Part(text=text)])


async def _called(function: Callable[[Any], Any], argument: Any) -> Any:
    return await value if inspect.isawaitable(value := function(argument)) else value
