"""An agent as the one tool of an MCP server."""

from __future__ import annotations

import json
import re
from typing import Any, Unpack

from mcp.server.lowlevel import Server

from ..adk import ask, overriding, schemas_of
from ..adk.apps import AgentLike, as_app
from ..adk.run_once import check_input
from ..contract import strict_json
from ..errors import ConfigError, ExecError, InputError, unknown
from ..options.keywords import RunOptions
from ..runner.mcp_sdk import tool_result, tool_server
from .mcp_stdio import stdio_streams
from .runner import checked_options

_LOCAL_POINTER = re.compile(r"#(/.*)?")


def mcp_server(agent: AgentLike, **options: Unpack[RunOptions]) -> Server[Any]:
    """A server of the `mcp` SDK. Each call of its tool runs the agent in a new session."""
    app, checked = as_app(agent), checked_options(options)
    input_schema, output_schema = schemas_of(app)
    root: Any = app.root_agent
    tool = {
        "name": app.name,
        "description": root.description,
        "inputSchema": _as_object(input_schema.document),
        "outputSchema": _as_object(output_schema.document),
    }

    async def answer(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if name != app.name:
            raise ConfigError(unknown("tool", name, [app.name]))
        if not _is_object(input_schema.document) and "value" not in arguments:
            raise InputError("the input is missing: give it as the argument `value`")
        try:
            given = strict_json.dump(
                arguments if _is_object(input_schema.document) else arguments["value"]
            )
        except strict_json.DocumentError as problem:
            raise InputError(f"the input {problem}") from None
        with overriding(**checked):
            await check_input(app, given, input_schema)
            text = await ask(app, given)
        if not _is_object(output_schema.document):
            text = f'{{"value": {text}}}'
        return tool_result(text) | {"structuredContent": json.loads(text)}

    async def call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return await answer(name, arguments)
        except ExecError as error:
            return tool_result(f"{error.kind}: {error}", is_error=True)

    return tool_server(app.name, lambda: [tool], call)


async def serve_mcp(agent: AgentLike, **options: Unpack[RunOptions]) -> None:
    """Speak MCP on stdin and stdout, until stdin closes or this is cancelled."""
    server = mcp_server(agent, **options)
    async with stdio_streams() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _is_object(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "object"


def _as_object(schema: Any) -> dict[str, Any]:
    """MCP's arguments and results are objects, so any other value travels under `value`."""
    if _is_object(schema):
        return dict(schema)
    if isinstance(schema, bool):
        schema = {} if schema else {"not": {}}
    inner = _with_rebased_refs(schema)
    dialect = {"$schema": inner.pop("$schema")} if "$schema" in inner else {}
    return {**dialect, "type": "object", "properties": {"value": inner}, "required": ["value"]}


def _with_rebased_refs(part: Any) -> Any:
    """Point local references under `value`. Those under an `$id` are relative to it, and stay."""
    if isinstance(part, list):
        return [_with_rebased_refs(item) for item in part]
    if not isinstance(part, dict):
        return part
    if isinstance(part.get("$id"), str):
        return dict(part)
    moved = {key: _with_rebased_refs(value) for key, value in part.items()}
    if isinstance(target := part.get("$ref"), str) and _LOCAL_POINTER.fullmatch(target):
        moved["$ref"] = f"#/properties/value{target[1:]}"
    return moved
