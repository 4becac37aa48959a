"""What ExecAgent and RaceAgent share: the ways in which ADK enters an agent."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Self

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.workflow import BaseNode, Workflow
from pydantic import PrivateAttr, ValidationError

from ..contract import time_limit
from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT
from ..errors import ConfigError, InvalidOutputError
from ..options import Options
from ..options.declared import unknown_option
from . import values
from .agent_run import AgentRun
from .context import NodeEntry
from .fields import DURATIONS, SHARED_OPTIONS, AgentFields, as_field
from .messages import text_of
from .private_api import agent_state_event


class BaseExecAgent(AgentFields):
    _entry: NodeEntry | None = PrivateAttr(default=None)
    _is_tool: bool = PrivateAttr(default=False)

    def __init__(self, given: Mapping[str, Any]) -> None:
        try:
            super().__init__(**self._checked(given))
        except ValidationError as error:
            first = error.errors()[0]
            raise ConfigError(f"{first['loc'][0]} is not valid: {first['msg']}") from None
        self.run_options()

    @abc.abstractmethod
    def run_options(self) -> Options:
        """The checked options of a run that would start now. Raises ConfigError."""

    @abc.abstractmethod
    def _new_run(self, ctx: InvocationContext) -> AgentRun: ...

    @classmethod
    def _checked(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        for key in given.keys() - cls.model_fields.keys():
            raise ConfigError(unknown_option(key, cls.model_fields))
        if not (name := str(given.get("name", "unchanged") or "")).isidentifier():
            fault = f"{name!r} is not an identifier" if name.strip() else "is blank"
            raise ConfigError(f'name {fault}; give one such as "CodexAssistant"')
        if not str(given.get("description", "unchanged") or "").strip():
            raise ConfigError("description is blank; say what the agent does, for other agents")
        if any(isinstance(tool, BaseNode) for tool in given.get("tools") or ()):
            raise ConfigError(
                "tools holds an agent or a workflow; lend an agent as AgentTool(agent)"
            )
        checked = {
            key: as_field(key, value) if key in SHARED_OPTIONS or key in DURATIONS else value
            for key, value in given.items()
        }
        may_pause = checked.get("on_permission") == "ask" or checked.get("tools")
        # Or a Workflow would take the client's answer for this node's output.
        return ({"rerun_on_resume": True} if may_pause else {}) | checked

    def clone(self, update: Mapping[str, Any] | None = None) -> Self:
        """A copy with these fields changed, and checked as the constructor checks them."""
        # Checking `env` copies it, so that the two agents do not share it.
        copy = super().clone(self._checked({"env": self.env, **(update or {})}))
        copy.run_options()
        return copy

    # Not `-> Workflow`: LlmAgent's `tools` accepts one, but its annotation says otherwise.
    def as_tool(self) -> Any:
        """A Workflow that is a tool for an LlmAgent, declared with this agent's schemas.

        A failed run reaches the calling model as `{"error": ..., "kind": ...}`.
        """
        options = self.run_options()
        worker = self.clone({"mode": None})
        worker._is_tool = True
        output_schema = options.output_schema or DEFAULT_OUTPUT
        return Workflow(
            name=self.name,
            description=self.description,
            input_schema=(options.input_schema or DEFAULT_INPUT).document,
            output_schema=None
            if output_schema.is_default_for("output")
            else output_schema.document,
            edges=[("START", worker)],
        )

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        run = await self._new_run(ctx).or_the_paused_one()
        is_paused = False
        async with contextlib.aclosing(run.events()) as events:
            async for event in events:
                is_paused |= bool(event.long_running_tool_ids)
                yield event
        if is_paused:
            return
        if ctx.is_resumable and self._entry is None and not getattr(ctx, "is_aborted", False):
            # Without this, a resumed ParallelAgent would run this agent again.
            ctx.set_agent_state(self.name, end_of_agent=True)
            yield agent_state_event(self, ctx)

    def _copy_for_node(self, node_input: Any) -> Self:
        copy = self.model_copy()
        is_single_turn = self.mode == "single_turn" and hasattr(self.parent_agent, "tools")
        copy._entry = NodeEntry(node_input, self._is_tool or is_single_turn)
        return copy

    async def _on_callback_event(self, event: Event) -> None:
        """Text that a callback returns in place of a run is the answer, as for an LlmAgent."""
        parts = (event.content and event.content.parts) or ()
        has_text = any(part.text is not None and not part.thought for part in parts)
        if not (has_text and (self.output_key or self._entry)):
            return
        options, text = self.run_options(), text_of(event.content, separator="")
        schema = options.output_schema or DEFAULT_OUTPUT
        if not (text.strip() or schema.is_default_for("output")):
            return
        subject = f"the answer of a callback of {self.name}"
        async with values.validating(subject, InvalidOutputError, options.timeout):
            value = await time_limit.off_loop(lambda: values.from_callback(schema, text))
        if self._entry:
            event.output = value
        if self.output_key:
            event.actions.state_delta[self.output_key] = value
