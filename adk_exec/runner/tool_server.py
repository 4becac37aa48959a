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

from mcp.server.stdio import stdio_server

from ..contract import strict_json
from ..host import SERVER_NAME, Tool
from ..limits import DOCUMENT_BYTES
from .mcp_sdk import tool_result, tool_server

_BRIDGE = str(Path(__file__).with_name("bridge_main.py"))


class ToolServer:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self._server = tool_server(
            SERVER_NAME, lambda: list(map(_declared, self.tools)), self._call
        )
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

    async def _call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        tool = next((tool for tool in self.tools if tool.name == name), None)
        try:
            if tool is None:
                raise LookupError(f"there is no tool {name!r}")
            return tool_result(_as_text(await tool.call(arguments)))
        except Exception as error:
            return tool_result(f"{type(error).__name__}: {error}", is_error=True)


def _declared(tool: Tool) -> dict[str, Any]:
    # One schema without a type would spoil the whole list.
    schema = {"type": "object", "properties": {}} | tool.input_schema
    return {"name": tool.name, "description": tool.description, "inputSchema": schema}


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
