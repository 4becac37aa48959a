"""Any ADK agent behind a console, ADK's web UI or HTTP API, A2A or MCP.

    await serve(api_app(agent, timeout="10m"), port=8080)

Every function takes an agent, a tree of agents, a Workflow or an App. Other keywords, such as
`run_dir` and `timeout`, are options that win over those of each ExecAgent inside.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .a2a_tasks import a2a_app
    from .auth import AuthMiddleware, Gate
    from .chat import console
    from .mcp_tool import mcp_server, serve_mcp
    from .rest import api_app, web_app
    from .server import serve

__all__ = [
    "AuthMiddleware",
    "Gate",
    "a2a_app",
    "api_app",
    "console",
    "mcp_server",
    "serve",
    "serve_mcp",
    "web_app",
]

# Loaded on first use, since each protocol's library takes about a second to import.
_MODULES = {
    "AuthMiddleware": "auth",
    "Gate": "auth",
    "a2a_app": "a2a_tasks",
    "api_app": "rest",
    "console": "chat",
    "mcp_server": "mcp_tool",
    "serve": "server",
    "serve_mcp": "mcp_tool",
    "web_app": "rest",
}

if not TYPE_CHECKING:  # Or type checkers would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
