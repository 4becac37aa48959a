"""A turn's tools, instructions and endpoint, as additions to opencode's config."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...files import write_atomically
from ...host import SERVER_NAME, TOOL_SECONDS
from ...settings import state_directory
from ..arguments import Arguments
from ..equipment import KEY_VARIABLE, Endpoint
from ..turn import Turn

_OWN_AGENTS = ("build", "plan", "general", "explore", "compaction", "summary", "title")


def settings(turn: Turn) -> dict[str, Any]:
    config = _endpoint_settings(turn, turn.endpoint) if turn.endpoint else {}
    if turn.allow == "none" or turn.is_pooled:
        # A title is one more request to the model for each conversation.
        config.setdefault("agent", {})["title"] = {"disable": True}
        if turn.options.is_read_only:  # It would run git at each step, with nothing to undo.
            config["snapshot"] = False
    if turn.tool_server:
        server = {"type": "local", "command": turn.tool_server, "enabled": True}
        config["mcp"] = {SERVER_NAME: server | {"timeout": TOOL_SECONDS * 1000}}
    if turn.mcp_servers:
        config["experimental"] = {"mcp_timeout": TOOL_SECONDS * 1000}
    if not turn.has_short_prompt and (text := _instructions(turn)):
        # It expands `{env:X}` in its config, but not in this file.
        config["instructions"] = [str(_saved(turn, text.encode(errors="replace")))]
    return config


def lent_names(turn: Turn) -> list[str]:
    tools = (turn.options.tools or ()) if turn.tool_server else ()
    return [f"{SERVER_NAME}_{re.sub(r'[^A-Za-z0-9_-]', '_', tool.name)}" for tool in tools]


def model(turn: Turn) -> str | None:
    """With its provider, as opencode names it."""
    return f"{_provider(turn)}/{turn.options.model}" if turn.endpoint else turn.options.model


def key_variables(turn: Turn) -> dict[str, str]:
    """A repository's config could put a variable whose name it knows into an address."""
    return {KEY_VARIABLE: "", _key_variable(turn): turn.endpoint.key} if turn.endpoint else {}


def check_arguments(turn: Turn, arguments: Arguments) -> None:
    """Refuse the user's flags that would cancel an option."""
    if turn.allow == "none":
        from . import no_tools

        no_tools.check_arguments(arguments)
    cancelled = {
        "base_url": ("--attach", "--model", "-m"),
        "add_dirs": ("--attach",),
        "append_system_prompt": ("--attach",),
        "fork": ("--attach", "--session", "-s", "--continue", "-c"),
    }
    for option, flags in cancelled.items():
        for flag in flags if getattr(turn.options, option) else ():
            if arguments.given(flag) is not None:
                raise ConfigError(f"opencode's own {flag} would cancel {option}; keep one of them")


def _instructions(turn: Turn) -> str:
    folders = [f"- {folder}" for folder in turn.extra_dirs]
    listing = "\n".join(["These directories are open to you too:", *folders]) if folders else ""
    return "\n\n".join(filter(None, [listing, turn.options.append_system_prompt]))


def _saved(turn: Turn, instructions: bytes) -> Path:
    """The model is told the path, so a temporary one would defeat the provider's cache."""
    import hashlib

    folder = turn.scratch if turn.options.is_remote else state_directory("opencode")
    path = folder / f"instructions-{hashlib.sha256(instructions).hexdigest()[:16]}.md"
    write_atomically(path, instructions, 0o600)
    return path


def _endpoint_settings(turn: Turn, endpoint: Endpoint) -> dict[str, Any]:
    # It withholds images from a model that is not said to take them.
    abilities: dict[str, Any] = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
    if effort := turn.options.reasoning_effort:
        abilities["variants"] = {effort: {"reasoningEffort": effort}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "env": [_key_variable(turn)],
        "options": {"baseURL": endpoint.versioned},
        "models": {turn.options.model: abilities},
    }
    return {
        "provider": {_provider(turn): provider},
        "enabled_providers": [_provider(turn)],
        "model": model(turn),
        "small_model": model(turn),
        "agent": {name: {"model": model(turn)} for name in _OWN_AGENTS},
    }


def _provider(turn: Turn) -> str:
    """Random, so that no config file or stored login can add an address, a header or a key."""
    return turn.scratch.name


def _key_variable(turn: Turn) -> str:
    return re.sub(r"\W", "_", _provider(turn)).upper() + "_KEY"
