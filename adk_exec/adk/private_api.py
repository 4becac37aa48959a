"""Every use of ADK's private or undocumented members.

tests/adk/test_private_api.py fails when a version of ADK changes one of them. This module must
not import ADK's web server, which is slow to load.
"""

from __future__ import annotations

import abc
import contextlib
from collections.abc import AsyncGenerator
from typing import Any, Self

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.tools.base_tool import BaseTool


class HookedAgent(BaseAgent):
    """Overrides BaseAgent's private methods, and offers two hooks in their place."""

    @abc.abstractmethod
    def _copy_for_node(self, node_input: Any) -> Self:
        """The agent that runs when this one is entered as a node with this input."""

    @abc.abstractmethod
    async def _on_callback_event(self, event: Event) -> None:
        """May change the event of a `before_agent_callback` before ADK sends it."""

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        # BaseAgent's version drops the node's input.
        copy = self._copy_for_node(node_input)
        inherited = super(HookedAgent, copy)._run_impl(ctx=ctx, node_input=node_input)
        async with contextlib.aclosing(inherited) as events:
            async for event in events:
                yield event

    async def _handle_before_agent_callback(self, ctx: InvocationContext) -> Event | None:
        if event := await super()._handle_before_agent_callback(ctx):
            await self._on_callback_event(event)
        return event

    # We validate input and output ourselves, on every path and for every kind of schema.

    def _validate_input_data(self, data: Any) -> Any:
        return data

    def _validate_output_data(self, data: Any) -> Any:
        return data


def agent_state_event(agent: BaseAgent, ctx: InvocationContext) -> Event:
    """The event that stores what `ctx.set_agent_state` has set."""
    return agent._create_agent_state_event(ctx)


def calling_context(ctx: InvocationContext) -> InvocationContext | None:
    """Under AgentTool, which creates a session for each call, the context of the caller."""
    tool_context = getattr(ctx.artifact_service, "tool_context", None)
    return tool_context and tool_context.get_invocation_context()


def has_declaration(tool: BaseTool) -> bool:
    """False for a tool that is built into a model, such as Google Search."""
    return tool._get_declaration() is not None


class NoRuntimeConfigFile:
    """A mixin for ADK's ApiServer. Older versions write a file into their own installation."""

    def _setup_runtime_config(self, web_assets_dir: str) -> None:
        pass


def register_runner(server: Any, runner: Runner) -> None:
    """Make ADK's ApiServer close this runner when it shuts down."""
    server.runner_dict[runner.app_name] = runner


def clear_default_app(server: Any) -> None:
    """A default app, which ApiServer takes from the environment, adds paths that name no app."""
    server.default_app_name = None
