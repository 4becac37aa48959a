"""An MCP server for one CLI, whose tools run in this process.

The CLI sees a stdio server, which every CLI supports and none sandboxes. That is a bridge to a
socket in a folder that only this user can enter, so no port is opened and no token can leak.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ..contract import strict_json
from ..host import SERVER_NAME, Tool
from ..limits import DOCUMENT_BYTES

_BRIDGE = str(Path(__file__).with_name("bridge_main.py"))


class ToolServer:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self._server = Server(SERVER_NAME, on_list_tools=self._list, on_call_tool=self._call)
        self._connections: list[asyncio.Task[None]] = []

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[tuple[str, ...]]:
        """Yields the command that a CLI is to start. Leaving cancels the calls under way."""
        # Not in TMPDIR, as a socket's path may have only about 100 bytes.
        with tempfile.TemporaryDirectory(prefix="adk-exec-", dir="/tmp") as folder:
            path = f"{folder}/tools"
            listener = await asyncio.start_unix_server(self._accept, path, limit=DOCUMENT_BYTES)
            try:
                yield (sys.executable, "-I", "-S", _BRIDGE, path)
            finally:
                listener.close()
                for connection in self._connections:
                    connection.cancel()
                await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.append(asyncio.create_task(self._serve(_Lines(reader, writer))))

    async def _serve(self, lines: Any) -> None:
        with contextlib.closing(lines):
            async with stdio_server(lines, lines) as (incoming, outgoing):
                options = self._server.create_initialization_options()
                await self._server.run(incoming, outgoing, options)

    async def _list(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    # One schema without a type would spoil the whole list.
                    input_schema={"type": "object", "properties": {}} | tool.input_schema,
                )
                for tool in self.tools
            ]
        )

    async def _call(self, _: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        tool = next((tool for tool in self.tools if tool.name == call.name), None)
        try:
            if tool is None:
                raise LookupError(f"there is no tool {call.name!r}")
            text, is_error = _as_text(await tool.call(call.arguments or {})), False
        except Exception as error:
            text, is_error = f"{type(error).__name__}: {error}", True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


def _as_text(value: Any) -> str:
    """Prose or a JSON object. gemini fails on a result that is any other JSON."""
    text = value if isinstance(value, str) else strict_json.dump(value)
    with contextlib.suppress(ValueError, RecursionError):
        if not isinstance(json.loads(text), dict):
            return strict_json.dump({"result": value})
    return text


class _Lines:
    """A connection, as the two text files that the SDK's stdio transport expects."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.flush, self.close = writer.drain, writer.close

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self._reader:
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())
