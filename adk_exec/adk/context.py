"""How an agent was invoked within an ADK application."""

from __future__ import annotations

import hashlib
import json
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


def session_digest(ctx: InvocationContext, *more: object) -> str:
    """The same for one user's session and these values. State, which gets copied, has no say."""
    session = root_context(ctx).session
    owner = [session.app_name, session.user_id, session.id, *more]
    return hashlib.sha256(json.dumps(owner).encode()).hexdigest()[:32]


def workspace_of_session(ctx: InvocationContext, name: str) -> str:
    """The agents of one ADK session share a workspace, and no other session has it."""
    return f"{name[:60]}-{session_digest(ctx, name)[:16]}"
