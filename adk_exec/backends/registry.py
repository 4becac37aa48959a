"""Finding a backend by name, importing only that one."""

from __future__ import annotations

import contextlib
import pkgutil
from collections.abc import Iterator
from typing import Any

from ..errors import ConfigError, unknown
from .base import Backend

ENTRY_POINT_GROUP = "adk_exec.backends"

# With no agent named, the first of these that is installed is taken.
BUILT_IN = {
    "codex": "codex:Codex",
    "claude": "claude:Claude",
    "pi": "pi:Pi",
    "opencode": "opencode:OpenCode",
    "gemini": "gemini:Gemini",
    "antigravity": "antigravity:Antigravity",
    "cursor": "cursor:Cursor",
    "copilot": "copilot:Copilot",
    "qwen": "qwen:Qwen",
    "acp": "acp:Acp",
}
_ACP_QUIRKS = (
    "opencode.quirks:OpenCodeQuirks",
    "gemini.quirks:GeminiQuirks",
    "copilot.quirks:CopilotQuirks",
    "qwen.quirks:QwenQuirks",
    "codex.quirks:CodexQuirks",
    "claude.quirks:ClaudeQuirks",
)
_known: dict[str, str | type[Backend]] = {
    name: f"{__package__}.{target}" for name, target in BUILT_IN.items()
}


def acp_quirks() -> list[Any]:
    """The `AgentQuirks` of the CLIs that can also be run as plain ACP agents."""
    return [pkgutil.resolve_name(f"{__package__}.{target}") for target in _ACP_QUIRKS]


def register_backend(backend: type[Backend]) -> None:
    """Add a backend to this process. A package adds one through the entry point group."""
    _known[backend.name] = backend


@contextlib.contextmanager
def registered(backend: type[Backend]) -> Iterator[None]:
    """Add a backend, or replace one, for the length of a block."""
    replaced = _known.get(backend.name)
    register_backend(backend)
    try:
        yield
    finally:
        if replaced:
            _known[backend.name] = replaced
        else:
            del _known[backend.name]


def backend_names() -> list[str]:
    from importlib.metadata import entry_points  # Slow, and a built-in name never needs it.

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        _known.setdefault(entry.name, entry.value)
    return list(_known)


def is_backend(name: str) -> bool:
    return name in _known or name in backend_names()


def get_backend(name: str) -> type[Backend]:
    if not is_backend(name):
        raise ConfigError(unknown("backend", name, backend_names()))
    found = _known[name]
    try:
        return pkgutil.resolve_name(found) if isinstance(found, str) else found
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"the backend {name!r} cannot be loaded: {error}") from error
