"""A server of tools on either major version of the `mcp` SDK, as older ADKs take only version 1.

The versions name fields differently in Python, so tools and results are given in the wire's form.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server


def tool_server(
    name: str,
    tools: Callable[[], list[dict[str, Any]]],
    call: Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]],
) -> Server[Any]:
    """`call` gets a tool's name and its arguments, unchecked, and returns a `tool_result`."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": tools()})

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        return types.CallToolResult.model_validate(await call(params.name, params.arguments or {}))

    if not hasattr(Server, "call_tool"):
        return Server(name, on_list_tools=list_tools, on_call_tool=call_tool)
    server: Any = Server(name)
    server.request_handlers[types.ListToolsRequest] = list_tools
    server.request_handlers[types.CallToolRequest] = lambda sent: call_tool(None, sent.params)
    return server  # type: ignore[no-any-return]


def tool_result(text: str, *, is_error: bool = False) -> dict[str, Any]:
    text = text.encode(errors="backslashreplace").decode()
    return {"content": [{"type": "text", "text": text}], "isError": is_error}
