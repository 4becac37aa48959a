"""What the calling program offers an agent: tools, and decisions on its requests."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from .frozen import frozen

__all__ = ["PermissionRequest", "Tool"]

SERVER_NAME = "host"
"""A CLI shows a lent tool under a name such as `mcp__host__add`."""
TOOL_SECONDS = 24 * 3600
"""In place of the CLIs' short limits on a tool call. The run's own timeout still applies."""


@frozen
class Tool:
    """A function that the CLI may call. What it raises reaches the CLI's model as an error."""

    name: str
    description: str
    input_schema: dict[str, Any]
    call: Callable[[dict[str, Any]], Awaitable[Any]]


@frozen
class PermissionRequest:
    """A tool call that the CLI will make only if it is allowed to."""

    tool: str
    """The CLI's own name or title for it."""
    input: dict[str, Any]
    kind: str
    """In ACP's terms: read, search, edit, execute, fetch, other and so on.

    For "execute", `input["command"]` is the shell's line, where the CLI tells it.
    """
    paths: tuple[str, ...] = ()
    """The files that it would touch, as far as the CLI tells."""
