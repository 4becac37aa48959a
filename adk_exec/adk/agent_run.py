"""One run of an ExecAgent, from ADK's context to ADK's events."""

from __future__ import annotations

import contextlib
import dataclasses
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.adk.agents import InvocationContext
from google.adk.events import Event, EventActions
from google.genai import types

from .. import events as cli
from .. import settings
from .._secrets import Masker
from .._sync import call_and_await
from ..contract import strict_json, time_limit
from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT
from ..errors import CrashError, ExecError, InputError, RunError
from ..history import asked_by
from ..places.location import is_disposable
from ..results import Result
from ..runner import ExecRunner, Invocation
from ..runner.checkpoint import Checkpoint
from ..runner.control import Control, for_next_run
from . import messages, paused_runs, questions, steering, templates, values
from .asking import Asker, require_pausable
from .context import NodeEntry, root_context, workspace_of_session
from .event_bridge import AbortableBridge
from .event_mapping import EventMapper
from .fields import AgentFields
from .private_api import calling_context
from .questions import Pause, Question
from .session_pool import SessionPool
from .session_state import SessionState
from .usage import record_usage
from .values import validating

if TYPE_CHECKING:
    from .tool_adapter import ToolAdapter


class AgentRun:
    def __init__(
        self,
        agent: AgentFields,
        runner: ExecRunner,
        pool: SessionPool,
        ctx: InvocationContext,
        entry: NodeEntry | None,
    ) -> None:
        self._agent, self._ctx, self._entry = agent, ctx, entry
        self._runner, self._pool = runner, pool
        self._options = self._runner.options
        self._output_schema = self._options.output_schema or DEFAULT_OUTPUT
        streams = ctx.run_config is not None and ctx.run_config.streaming_mode.value == "sse"
        self._masker = Masker(self._options.secrets, settings.environment())
        self._mapper = EventMapper(self._masker, streams=streams)
        self._bridge = AbortableBridge(self._is_aborted, agent.timeout if entry else None)
        self._session_state: SessionState | None = None
        self._has_started = False
        # State changes wait for the next event: one with state alone would be a final response.
        self._actions = EventActions()
        self._closing_actions: dict[str, Any] = {}
        self._control, self._stream = Control(), self._running()
        self._asker = Asker(self._control, self._masker, self._put_question)
        self._tools: ToolAdapter | None = None
        self._pause: Pause | None = None
        self._resumable_session: str | None = None
        self._is_resumable = not (is_disposable(self._options) or self._options.fork)

    async def or_the_paused_one(self) -> AgentRun:
        """The run to go on with: one that waits for the answer that has now come, or else this."""
        ctx = self._ctx
        self._pause = pause = questions.find_pause(ctx, self._agent.name)
        answered = pause.question.id if pause and pause.answer is not None else None
        invocation_id = pause.invocation_id if pause else root_context(ctx).invocation_id
        if (kept := await paused_runs.claim(ctx, answered, invocation_id)) is None:
            return self
        if kept._has_ended or not kept._asker.is_waiting:
            await kept.aclose()
            return self
        kept._ctx, kept._pause = ctx, pause
        kept._bridge.enter(self._agent.timeout if self._entry else None)
        if kept._tools:
            kept._tools.ctx = ctx
        return kept

    async def events(self) -> AsyncGenerator[Event, None]:
        """Up to the answer, a failure, or a question for the client."""
        try:
            async with contextlib.aclosing(self._progress()) as events:
                async for event in events:
                    yield event
        except ExecError as error:
            error.args = (self._masker.masked(str(error)),)
            failure = self._failure(error)
            if self._must_show_failure or failure.actions.state_delta:
                yield failure
            if not self._is_tool:
                raise

    async def _progress(self) -> AsyncGenerator[Event, None]:
        agent = self._agent
        async with contextlib.AsyncExitStack() as ending:
            ending.push_async_callback(self.aclose)
            if self._is_aborted():  # A SequentialAgent goes on to its next agent after an abort.
                return
            if pause := self._pause:
                if pause.answer is None:  # Unless it asks again, its parent would go on.
                    yield self._event(**pause.question.event_fields())
                    return
                yield self._event(**pause.question.closing_event_fields(pause.answer))
                self._asker.answer(pause.answer)
            async for event in self._stream:
                # It may have been made during a pause, and ADK orders events by their time.
                event.invocation_id, event.timestamp = self._ctx.invocation_id, time.time()
                if question := questions.question_in(event):
                    self._require_pausable(f"the tool {question.tool} must wait for an answer")
                    begun = question.first_response()
                    last = [event, self._event(begun)] if begun else [event]
                    ending.pop_all()
                    limits: dict[str, Any] = {
                        "seconds": agent.keep_paused,
                        "most": agent.max_paused,
                    }
                    await paused_runs.keep(self, self._ctx, agent.name, question.id, **limits)
                    for each in last:
                        yield each
                    return
                yield event
        if self._bridge.result is not None:
            for content, _ in self._mapper.flush():
                yield self._event(content, partial=True)
            yield await self._answer(self._bridge.result)

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def _running(self) -> AsyncGenerator[Event, None]:
        """It outlasts an entry into the agent, if the run pauses."""
        if self._can_be_steered and (console := steering.current.get()):
            console.follow(self._control)
        try:
            async with contextlib.aclosing(self._bridge.events(self._run_as_agent())) as events:
                async for event in events:
                    yield event
        finally:
            self._control.is_over = True

    @property
    def _has_ended(self) -> bool:
        return self._control.is_over

    @property
    def _can_be_steered(self) -> bool:
        return bool(self._options.backend) and not self._is_tool

    def _require_pausable(self, reason: str) -> None:
        require_pausable(reason, self._agent, self._ctx, self._entry)

    async def _put_question(self, question: Question) -> None:
        question = dataclasses.replace(question, session_id=self._resumable_session)
        if question.kind != "result" and (shown := self._mapper.open_call_id):
            question = dataclasses.replace(question, call_id=shown, is_shown=True)
        elif question.kind != "result":
            await self._bridge.put(self._event(question.original_call()))
        await self._bridge.put(self._event(**question.event_fields()))

    def _is_aborted(self) -> bool:
        return any(
            getattr(ctx, "is_aborted", False) for ctx in (self._ctx, root_context(self._ctx))
        )

    @property
    def _is_tool(self) -> bool:
        if self._entry:
            return self._entry.is_tool
        return calling_context(self._ctx) is not None and self._agent.parent_agent is None

    @property
    def _must_show_failure(self) -> bool:
        """ADK stores an event of its own when a node raises."""
        return self._is_tool or not self._entry

    @property
    def _is_parallel_worker(self) -> bool:
        """Its items are unrelated, so they must not share a session."""
        last_branch = (self._ctx.branch or "").rpartition(".")[2]
        is_own_branch = last_branch.startswith(f"{self._agent.name}@")
        return self._entry is not None and not self._is_tool and is_own_branch

    async def _run_as_agent(self) -> Result:
        ctx = root_context(self._ctx)
        asker = {"app": ctx.app_name, "user_id": ctx.user_id, "session_id": ctx.session.id}
        with asked_by(via="adk", agent=self._agent.name, invocation_id=ctx.invocation_id, **asker):
            return await self._run()

    async def _run(self) -> Result:
        agent, options = self._agent, self._options
        began = time.monotonic()
        input_json = await self._input()
        async with self._prepared(began) as (prompt, per_run):
            invocation = Invocation(system_prompt=prompt, input_json=input_json)
            for_next_run.set(self._control)
            if not agent.keep_warm:
                return await self._runner.arun(invocation, **per_run)
            limits: dict[str, Any] = {"idle_seconds": agent.keep_warm, "max_idle": agent.max_warm}
            if not (state := self._session_state):
                return await self._pool.pooled(self._runner, **limits).arun(invocation, **per_run)
            start = {name: per_run.pop(name, None) for name in ("resume", "fork", "fork_at")}
            runner = ExecRunner(**options.given() | start)
            async with self._pool.acquire(runner, state, **limits) as session:
                return await session.arun(invocation, **options.given() | per_run)

    @contextlib.asynccontextmanager
    async def _prepared(self, began: float) -> AsyncIterator[tuple[str | None, dict[str, Any]]]:
        """The prompt and this run's own options. The attached files last until the block ends."""
        agent, ctx, options = self._agent, self._ctx, self._options
        prompt = options.prompt
        if prompt and agent.fill_prompt:
            prompt = templates.filled(prompt, ctx.session.state, cli_may_expand=not options.backend)
        per_run: dict[str, Any] = {"on_event": self._on_event}
        if options.timeout and (spent := int(time.monotonic() - began)):
            # Checking the input counts towards the timeout.
            per_run["timeout"] = max(options.timeout - spent, 1)
        if options.backend and self._output_schema.is_default_for("output"):
            per_run["answer_by"] = options.answer_by or "prose"
        if options.workspace:
            per_run["workspace"], delta = workspace_of_session(ctx, options.workspace)
            self._actions.state_delta.update(delta)
        elif agent.changes_key and not options.worktree:
            per_run["track_changes"] = True
        if self._follows_adk_session:
            self._session_state = SessionState(ctx, agent.name, options)
            per_run |= await self._session_state.resuming(self._on_event)
        if options.on_permission == "ask":
            self._require_pausable('on_permission is "ask"')
            per_run["on_permission"] = self._asker.decide
        if agent.tools:
            from . import tool_adapter  # It imports the MCP SDK, which is slow.

            self._tools = tool_adapter.ToolAdapter(
                agent, ctx, self._record_tool_actions, self._asker
            )
            per_run["tools"] = await self._tools.tools()
            if instructions := await self._tools.instructions():
                per_run |= tool_adapter.with_instructions(
                    instructions, options.updated(prompt=prompt)
                )
        if self._pause:
            per_run |= await self._take_over(self._pause)
        with tempfile.TemporaryDirectory(prefix="adk-exec-") as folder:
            attached = await messages.save_files(self._task_context, self._entry, Path(folder))
            per_run["files"] = [*(options.files or ()), *attached] or None
            yield per_run.pop("prompt", prompt), per_run

    async def _take_over(self, pause: Pause) -> dict[str, Any]:
        """The options that go on from a question whose process is gone."""
        question, answer = pause.question, pause.answer or {}
        if not question.session_id:
            raise RunError(
                f"the process that waited at {question.tool} has ended, and one in a worktree, a "
                "container, a fork or a fallback cannot be resumed; send the task again"
            )
        self._resumable_session = question.session_id
        self._control.earlier = Checkpoint.from_json(question.checkpoint)
        results = await self._tools.finish(question, answer) if self._tools else []
        self._asker.take_over(question, answer, results)
        return {} if self._options.session else {"resume": question.session_id}

    @property
    def _task_context(self) -> InvocationContext:
        return questions.as_first_entered(self._ctx, self._pause)

    @property
    def _follows_adk_session(self) -> bool:
        """Whether the CLI's session is kept in ADK's state, for later turns to resume."""
        options = self._options
        if options.session or options.resume or is_disposable(options) or self._is_parallel_worker:
            return False
        return bool(options.backend) and self._agent.remember

    async def _input(self) -> str:
        name, schema = self._agent.name, self._options.input_schema or DEFAULT_INPUT
        async with validating("the input", InputError, self._options.timeout):
            return await time_limit.off_loop(
                lambda: messages.input_json(self._task_context, name, self._entry, schema)
            )

    async def _on_event(self, event: cli.Event) -> None:
        if self._options.on_event:
            await call_and_await(self._options.on_event, event)
        if isinstance(event, cli.Fallback):
            if event.session_lost and self._session_state:
                self._actions.state_delta.update(self._session_state.delta_to_forget())
            self._session_state = None  # Our backend cannot resume the fallback's session.
            self._is_resumable = False
        elif isinstance(event, cli.Started):
            self._has_started = True
            self._resumable_session = event.session_id if self._is_resumable else None
            self._remember(event.session_id)
        await self._show(event)

    async def _show(self, event: cli.Event) -> None:
        for content, is_partial in self._mapper.contents(event):
            await self._bridge.put(self._event(content, partial=is_partial or None))

    def _record_tool_actions(self, actions: EventActions) -> None:
        self._actions.state_delta.update(actions.state_delta)
        self._actions.artifact_delta.update(actions.artifact_delta)
        # These wait for the answer, as they would end this agent's turn while the CLI still runs.
        for name in ("escalate", "transfer_to_agent", "route"):
            if (value := getattr(actions, name)) is not None:
                self._closing_actions[name] = value

    def _remember(self, session_id: str | None) -> None:
        if self._session_state:
            self._actions.state_delta.update(self._session_state.delta_to_remember(session_id))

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
        value = await time_limit.off_loop(lambda: values.from_answer(schema, result.output, text))
        self._remember(result.session_id)
        event = self._event(_model_text(value if isinstance(value, str) else text))
        event.actions = event.actions.model_copy(update=self._closing_actions)
        record_usage(result, event)
        if self._entry:  # Elsewhere, a second agent's output under one node is an error.
            event.output = value
        if agent.output_key:
            event.actions.state_delta[agent.output_key] = value
        if agent.changes_key:
            changes = result.changes and result.changes.to_json()
            event.actions.state_delta[agent.changes_key] = changes
        if agent.route:
            event.actions.route = await call_and_await(agent.route, result)
        if agent.escalate and await call_and_await(agent.escalate, result):
            event.actions.escalate = True
        return event

    def _why_session_is_lost(self, state: SessionState, error: ExecError) -> str | None:
        """The end of a sentence about the CLI's session, or None if it can still be resumed."""
        if isinstance(error, RunError) and error.session_lost:
            return "cannot go on"
        # A subclass of CrashError names some other cause.
        if type(error) is CrashError and state.session_id and not self._has_started:
            return "did not resume"
        return None

    def _failure(self, error: ExecError) -> Event:
        if (state := self._session_state) and (loss := self._why_session_is_lost(state, error)):
            self._actions.state_delta.update(state.delta_to_forget())  # Or every turn fails.
            error.args = (f"{error}\nIts session {loss}; the next turn starts a new one.",)
        value = {"error": str(error), "kind": error.kind}
        content = _model_text(strict_json.dump(value)) if self._is_tool else None
        event = self._event(content, error_code=type(error).__name__, error_message=str(error))
        if self._is_tool and self._entry:
            event.output = value
        if isinstance(error, RunError) and error.result:
            record_usage(error.result, event)
        return event


def _model_text(text: str) -> types.Content:
    return types.Content(role="model", parts=[types.Part(text=text)])
