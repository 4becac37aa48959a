"""ADK tools, called for a CLI as ADK calls them for an LlmAgent."""

from __future__ import annotations

import functools
import inspect
import uuid
from collections.abc import Callable
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.events import EventActions
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.mcp_tool.conversion_utils import adk_to_mcp_tool_type
from google.adk.tools.tool_context import ToolContext

from ..errors import ConfigError
from ..host import Tool
from .fields import AgentFields
from .private_api import has_declaration


class ToolAdapter:
    """`record` receives the actions of each call, such as its changes of state."""

    def __init__(
        self, agent: AgentFields, ctx: InvocationContext, record: Callable[[EventActions], None]
    ) -> None:
        self._agent, self._ctx, self._record = agent, ctx, record

    async def tools(self) -> list[Tool]:
        found: list[BaseTool] = []
        for given in self._agent.tools:
            if isinstance(given, BaseToolset):
                found += await given.get_tools_with_prefix(ReadonlyContext(self._ctx))
            else:
                found.append(given if isinstance(given, BaseTool) else FunctionTool(given))
        return [self._adapt(tool) for tool in found]

    def _adapt(self, tool: BaseTool) -> Tool:
        if not has_declaration(tool):
            raise ConfigError(f"the tool {tool.name} is built into a model, and cannot be lent")
        schema = adk_to_mcp_tool_type(tool).model_dump(by_alias=True)["inputSchema"]
        return Tool(tool.name, tool.description, schema, functools.partial(self._call, tool))

    async def _call(self, tool: BaseTool, args: dict[str, Any]) -> Any:
        context = ToolContext(self._ctx, function_call_id=f"exec-{uuid.uuid4()}")
        agent, plugins = self._agent, self._ctx.plugin_manager
        for_plugins: dict[str, Any] = {"tool": tool, "tool_args": args, "tool_context": context}

        async def first_answer(by_plugin: Any, callbacks: Any, **extra: Any) -> Any:
            """The first answer that is not None, from the plugins or else the callbacks."""
            answer = await by_plugin
            for callback in callbacks if isinstance(callbacks, list) else filter(None, [callbacks]):
                if answer is None:
                    answer = callback(tool=tool, args=args, tool_context=context, **extra)
                    answer = await answer if inspect.isawaitable(answer) else answer
            return answer

        try:
            before = plugins.run_before_tool_callback(**for_plugins)
            if (response := await first_answer(before, agent.before_tool_callback)) is None:
                try:
                    response = await tool.run_async(args=args, tool_context=context)
                except Exception as error:
                    on_error = plugins.run_on_tool_error_callback(**for_plugins, error=error)
                    response = await first_answer(
                        on_error, agent.on_tool_error_callback, error=error
                    )
                    if response is None:
                        raise
            after = plugins.run_after_tool_callback(**for_plugins, result=response)
            altered = await first_answer(after, agent.after_tool_callback, tool_response=response)
            return response if altered is None else altered
        finally:
            self._record(context.actions)
