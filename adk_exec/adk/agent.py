"""ExecAgent."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any, ClassVar, Literal, Self, Unpack

from google.adk.agents import InvocationContext
from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import BaseNode, Workflow
from pydantic import Field, PrivateAttr, ValidationError

from ..contract import time_limit
from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT
from ..errors import ConfigError, InvalidOutputError, unknown
from ..options import Option, Options, as_keywords
from ..options.types import Words
from ..results import Result
from ..runner import ExecRunner
from . import overrides, values
from .call import Call
from .fields import SHARED, OptionFields, as_field
from .keywords import AgentOptions, Callbacks
from .messages import text_of
from .placement import NodeEntry
from .warmth import WarmSessions
from .yaml_config import YamlConfig


class ExecAgent(OptionFields):
    """An ADK agent that runs a literal command, or a known CLI, and validates its answer.

        reviewer = ExecAgent("Reviewer", "Reviews a change", backend="claude", output_schema=Review)

    It takes every option of ExecRunner, as a keyword or as a `with_…` function, and those of
    `AgentOptions`. It keeps nothing between runs, so one instance can serve many at once.
    """

    config_type: ClassVar[Any] = YamlConfig

    output_key: str | None = None
    route: Callable[[Result], Any] | None = Field(default=None, exclude=True)
    escalate: Callable[[Result], Any] | None = Field(default=None, exclude=True)
    mode: Literal["single_turn"] | None = None
    disallow_transfer_to_parent: bool = True
    remember: bool = True
    keep_warm: float | None = None
    max_warm: int = Field(default=8, ge=1)
    fill_prompt: bool = True

    tools: list[Callable[..., Any] | BaseTool | BaseToolset] = Field(default=[], exclude=True)
    before_tool_callback: Callbacks = Field(default=None, exclude=True)
    after_tool_callback: Callbacks = Field(default=None, exclude=True)
    on_tool_error_callback: Callbacks = Field(default=None, exclude=True)

    _entry: NodeEntry | None = PrivateAttr(default=None)
    _warm: WarmSessions = PrivateAttr(default_factory=WarmSessions)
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
            key: as_field(key, value) if key in SHARED or key == "keep_warm" else value
            for key, value in given.items()
        }

    def clone(self, update: Mapping[str, Any] | None = None) -> Self:
        """A copy with these fields changed, and checked as the constructor checks them."""
        own_env = {"env": getattr(self, "env")}  # noqa: B009 - a generated field
        copy = super().clone(self._checked({**own_env, **(update or {})}))
        copy.runner()
        return copy

    def runner(self) -> ExecRunner:
        """An ExecRunner with this agent's options, for use outside ADK."""
        own = {name: getattr(self, name) for name in SHARED}
        own["tools"] = [] if self.tools else None  # Each run makes them; here they are only vetted.
        runner = ExecRunner(**own | dict(overrides.current.get()))
        if self.keep_warm:
            runner.session()  # It refuses what cannot be kept warm.
            if not self.remember or runner.options.session or runner.options.resume:
                raise ConfigError(
                    "keep_warm follows the ADK session: leave remember, session and resume unset"
                )
        return runner

    async def aclose(self) -> None:
        """End the idle processes now. They also end with their event loop, or with this program."""
        await self._warm.aclose()

    def as_tool(self) -> Workflow:
        """A tool for an LlmAgent, declared with this agent's schemas.

        A failed run reaches the calling model as `{"error": ..., "kind": ...}`.
        """
        options: Options = self.runner().options
        worker = self.clone({"mode": None})
        worker._is_tool = True
        gives = options.output_schema or DEFAULT_OUTPUT
        return Workflow(
            name=self.name,
            description=self.description,
            input_schema=(options.input_schema or DEFAULT_INPUT).document,
            output_schema=None if gives.is_default_for("output") else gives.document,
            edges=[("START", worker)],
        )

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        async with contextlib.aclosing(Call(self, ctx, self._entry).events()) as events:
            async for event in events:
                yield event
        if ctx.is_resumable and self._entry is None and not getattr(ctx, "is_aborted", False):
            # Or a resumed ParallelAgent would run this agent again.
            ctx.set_agent_state(self.name, end_of_agent=True)
            yield self._create_agent_state_event(ctx)

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        """BaseAgent's version drops the node's input, and gives the next node nothing."""
        entered = self.model_copy()
        is_single_turn = self.mode == "single_turn" and hasattr(self.parent_agent, "tools")
        entered._entry = NodeEntry(node_input, self._is_tool or is_single_turn)
        inherited = super(ExecAgent, entered)._run_impl(ctx=ctx, node_input=node_input)
        async with contextlib.aclosing(inherited) as events:
            async for event in events:
                yield event

    async def _handle_before_agent_callback(self, ctx: InvocationContext) -> Event | None:
        """What a callback says in place of a run is the answer, as it is for an LlmAgent."""
        event = await super()._handle_before_agent_callback(ctx)
        parts = (event and event.content and event.content.parts) or ()
        has_text = any(part.text is not None and not part.thought for part in parts)
        if not (event and has_text and (self.output_key or self._entry)):
            return event
        options, said = self.runner().options, text_of(event.content, separator="")
        schema = options.output_schema or DEFAULT_OUTPUT
        if not (said.strip() or schema.is_default_for("output")):
            return event
        subject = f"the answer of a callback of {self.name}"
        async with values.validating(subject, InvalidOutputError, options.timeout):
            value = await time_limit.off_loop(lambda: values.of_message(schema, said))
        if self._entry:
            event.output = value
        if self.output_key:
            event.actions.state_delta[self.output_key] = value
        return event

    # We validate both ways ourselves, on every path and for every kind of schema.

    def _validate_input_data(self, data: Any) -> Any:
        return data

    def _validate_output_data(self, data: Any) -> Any:
        return data
