"""Where in an ADK application an agent finds itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from google.adk.agents import InvocationContext


@dataclass(frozen=True)
class NodeEntry:
    """The agent was entered as a node: in a Workflow, by a transfer or as a tool."""

    input: Any
    is_tool: bool


def calling_context(ctx: InvocationContext) -> InvocationContext | None:
    """Under AgentTool, which makes up a session for each call, the context of the caller."""
    tool_context = getattr(ctx.artifact_service, "tool_context", None)
    return tool_context and tool_context.get_invocation_context()


def outermost(ctx: InvocationContext) -> InvocationContext:
    return outermost(caller) if (caller := calling_context(ctx)) else ctx
