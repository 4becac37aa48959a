"""ExecAgent: an ExecRunner as an ADK agent."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, Mapping
from typing import Any, ClassVar, Self, Unpack

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.workflow import BaseNode, Workflow
from pydantic import PrivateAttr, ValidationError

from ..contract import time_limit
from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT
from ..errors import ConfigError, InvalidOutputError, unknown
from ..options import Option, Options, as_keywords
from ..options.types import Words
from ..runner import ExecRunner
from . import overrides, values
from .agent_run import AgentRun
from .context import NodeEntry
from .fields import SHARED_OPTIONS, AgentFields, as_field
from .keywords import AgentOptions
from .messages import text_of
from .private_api import agent_state_event
from .session_pool import SessionPool
from .yaml_config import YamlConfig


class ExecAgent(AgentFields):
    """An ADK agent that runs a literal command, or a known CLI, and validates its answer.

        reviewer = ExecAgent("Reviewer", "Reviews a change", backend="claude", output_schema=Review)

    It takes every option of ExecRunner, as a keyword or as a `with_…` function, and those of
    `AgentOptions`. It keeps nothing between runs, so one instance can serve many at once.
    """

    config_type: ClassVar[Any] = YamlConfig

    _entry: NodeEntry | None = PrivateAttr(default=None)
    _pool: SessionPool = PrivateAttr(default_factory=SessionPool)
    _is_tool: bool = PrivateAttr(default=False)

    def __init__(
        self,
        name: str = "",
        description: str = "",
        cmd: Words | None = None,
        *options: Option,
        **keywords: Unpack[AgentOptions],
    ) -> None:
        given = as_keywords(
            options, {"name": name, "description": description, "cmd": cmd, **keywords}
        )
        try:
            super().__init__(**self._checked(given))
        except ValidationError as error:
            first = error.errors()[0]
            raise ConfigError(f"{first['loc'][0]} is not valid: {first['msg']}") from None
        self.runner()

    @classmethod
    def _checked(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        for key in given.keys() - cls.model_fields.keys():
            raise ConfigError(unknown("option", key, cls.model_fields))
        if not (name := str(given.get("name", "unchanged") or "")).isidentifier():
            fault = f"{name!r} is not an identifier" if name.strip() else "is blank"
            raise ConfigError(f'name {fault}; give one such as "CodexAssistant"')
        if not str(given.get("description", "unchanged") or "").strip():
            raise ConfigError("description is blank; say what the agent does, for other agents")
        if any(isinstance(tool, BaseNode) for tool in given.get("tools") or ()):
            raise ConfigError(
                "tools holds an agent or a workflow; lend an agent as AgentTool(agent)"
            )
        return {
            key: as_field(key, value) if key in SHARED_OPTIONS or key == "keep_warm" else value
            for key, value in given.items()
        }

    def clone(self, update: Mapping[str, Any] | None = None) -> Self:
        """A copy with these fields changed, and checked as the constructor checks them."""
        # Checking `env` copies it, so that the two agents do not share it.
        copy = super().clone(self._checked({"env": self.env, **(update or {})}))
        copy.runner()
        return copy

    def runner(self) -> ExecRunner:
        """An ExecRunner with this agent's options, for use outside ADK."""
        own = {name: getattr(self, name) for name in SHARED_OPTIONS}
        # Each run builds its own tools. An empty list checks that the backend can take any.
        own["tools"] = [] if self.tools else None
        runner = ExecRunner(**own | dict(overrides.current.get()))
        if self.changes_key and self.track_changes is False:
            raise ConfigError("changes_key needs the changes; leave track_changes unset")
        if self.keep_warm:
            runner.session()  # It refuses what cannot be kept warm.
            if not self.remember or runner.options.session or runner.options.resume:
                raise ConfigError(
                    "keep_warm follows the ADK session: leave remember, session and resume unset"
                )
        return runner

    async def aclose(self) -> None:
        """End the idle processes now. They also end with their event loop, or with this program."""
        await self._pool.aclose()

    # Not `-> Workflow`: LlmAgent's `tools` accepts one, but its annotation says otherwise.
    def as_tool(self) -> Any:
        """A Workflow that is a tool for an LlmAgent, declared with this agent's schemas.

        A failed run reaches the calling model as `{"error": ..., "kind": ...}`.
        """
        options: Options = self.runner().options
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
        run = AgentRun(self, self.runner(), self._pool, ctx, self._entry)
        async with contextlib.aclosing(run.events()) as events:
            async for event in events:
                yield event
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
        options, text = self.runner().options, text_of(event.content, separator="")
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
