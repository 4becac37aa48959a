"""ADK tools, called for a CLI as ADK calls them for an LlmAgent."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.events import EventActions
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.mcp_tool.conversion_utils import adk_to_mcp_tool_type
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from ..backends import get_backend
from ..config import Config
from ..contract import strict_json
from ..errors import ConfigError
from ..host import Tool
from ..options import Options
from .asking import Asker
from .fields import AgentFields
from .private_api import has_declaration
from .questions import Answer, Question, confirmation_in, digest, new_call_id


class ToolAdapter:
    """`record` receives the actions of each call, such as its changes of state."""

    def __init__(
        self,
        agent: AgentFields,
        ctx: InvocationContext,
        record: Callable[[EventActions], None],
        asker: Asker,
    ) -> None:
        self._agent, self._record, self._asker = agent, record, asker
        self.ctx = ctx
        """After a pause, that of the resumed invocation."""
        self._by_name: dict[str, BaseTool] = {}
        self._results: dict[str, Any] = {}

    async def tools(self) -> list[Tool]:
        found: list[BaseTool] = []
        for given in self._agent.tools:
            if isinstance(given, BaseToolset):
                found += await given.get_tools_with_prefix(ReadonlyContext(self.ctx))
            else:
                found.append(given if isinstance(given, BaseTool) else FunctionTool(given))
        self._by_name = {tool.name: tool for tool in found}
        return [self._adapt(tool) for tool in found]

    async def instructions(self) -> str:
        """What the toolsets would add to an LlmAgent's system instruction."""
        request = LlmRequest(config=types.GenerateContentConfig())
        for given in self._agent.tools:
            if isinstance(given, BaseToolset):
                await given.process_llm_request(
                    tool_context=ToolContext(self.ctx), llm_request=request
                )
        return str(request.config.system_instruction or "").strip()

    async def finish(self, question: Question, answer: Answer) -> list[Any]:
        """The result of a call whose process did not last until its answer came.

        Empty if it cannot be had here, as a secret in its arguments was not stored. A model that
        repeats the call gets the same result, so that the tool does not run twice.
        """
        if question.kind == "permission":
            return []
        result: Any = answer
        if question.kind == "confirmation":
            tool = self._by_name.get(question.tool)
            if tool is None or digest(question.tool, question.args) != question.digest:
                return []
            try:
                result = await self._run(
                    tool, question.args, question.call_id, confirmation_in(answer)
                )
            except Exception as error:
                result = {"error": f"{type(error).__name__}: {error}"}
        self._results[question.digest] = result
        return [result]

    def _adapt(self, tool: BaseTool) -> Tool:
        if not has_declaration(tool):
            raise ConfigError(f"the tool {tool.name} is built into a model, and cannot be lent")
        schema = adk_to_mcp_tool_type(tool).model_dump(by_alias=True)["inputSchema"]
        return Tool(tool.name, tool.description, schema, functools.partial(self._call, tool))

    async def _call(self, tool: BaseTool, args: dict[str, Any]) -> Any:
        if (key := digest(tool.name, args)) in self._results:
            return self._results.pop(key)
        granted = ToolConfirmation(confirmed=True) if self._asker.take_grant(key) else None
        return await self._run(tool, args, new_call_id(), granted)

    async def _run(
        self,
        tool: BaseTool,
        args: dict[str, Any],
        call_id: str,
        confirmation: ToolConfirmation | None,
    ) -> Any:
        """Run it again after each confirmation that it asks for, and wait if it is long-running."""
        call = (tool.name, args, digest(tool.name, args), call_id)
        while True:
            context = ToolContext(
                self.ctx, function_call_id=call_id, tool_confirmation=confirmation
            )
            response = await self._invoke(tool, copy.deepcopy(args), context)
            if not (wanted := context.actions.requested_tool_confirmations.get(call_id)):
                break
            request = wanted.model_dump(mode="json", exclude_none=True)
            answer = await self._asker.ask(Question("confirmation", *call, request=request))
            confirmation = confirmation_in(answer)
        has_failed = isinstance(response, dict) and "error" in response
        if not tool.is_long_running or has_failed:
            return response
        begun = strict_json.parse(strict_json.dump(response))
        begun = begun if isinstance(begun, dict) else {} if begun is None else {"result": begun}
        return await self._asker.ask(Question("result", *call, request=begun))

    async def _invoke(self, tool: BaseTool, args: dict[str, Any], context: ToolContext) -> Any:
        agent, plugins = self._agent, self.ctx.plugin_manager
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


def with_instructions(text: str, options: Options) -> dict[str, str]:
    """The option that adds the text to the system prompt or, where a backend cannot, the prompt."""
    complete = Config.load().applied(options, get_backend(options.backend or ""))
    backends = map(get_backend, [options.backend or "", *(complete.fallback or ())])
    if all("append_system_prompt" in backend.capabilities.options for backend in backends):
        name, own = "append_system_prompt", complete.append_system_prompt
    else:
        name, own = "prompt", options.prompt
    return {name: "\n\n".join(filter(None, [own, text]))}
