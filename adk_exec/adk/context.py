"""How an agent was invoked within an ADK application."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from google.adk.agents import InvocationContext

from .private_api import calling_context

_FIRST_EVENT_KEY = "adk_exec_first_event"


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


def workspace_of_session(ctx: InvocationContext, name: str) -> tuple[str, dict[str, str]]:
    """The name that only this ADK session's agents share, and the change of state that keeps it.

    A later session may get the same id, so its first event counts too. That is kept in state,
    because a session can be loaded without its earliest events.
    """
    root = root_context(ctx)
    stored = root.session.state.get(_FIRST_EVENT_KEY)
    first = stored or next((event.id for event in root.session.events), root.invocation_id)
    delta = {} if stored else {_FIRST_EVENT_KEY: first}
    return f"{name[:60]}-{session_digest(ctx, name, first)[:16]}", delta
