"""How an agent was invoked within an ADK application."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from google.adk.agents import InvocationContext

from .private_api import calling_context


@dataclass(frozen=True)
class NodeEntry:
    """The agent was entered as a node: in a Workflow, by a transfer or as a tool."""

    input: Any
    is_tool: bool


def root_context(ctx: InvocationContext) -> InvocationContext:
    """The context of the user's own session, outside every AgentTool."""
    return root_context(caller) if (caller := calling_context(ctx)) else ctx
