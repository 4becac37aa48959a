"""Codex's own configuration files."""

from __future__ import annotations

import contextlib
import json
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...errors import ConfigError, unknown
from ...host import SERVER_NAME, TOOL_SECONDS
from ..turn import Turn

_PROFILE = ".config.toml"


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))


def check_profile(env: Mapping[str, str], name: str) -> None:
    """Codex would run without a missing profile, and say nothing."""
    home = codex_home(env)
    known = [path.name.removesuffix(_PROFILE) for path in home.glob(f"*{_PROFILE}")]
    if name not in known:
        problem = unknown("profile", name, known) if known else f"unknown profile {name!r}"
        raise ConfigError(f"{problem} (codex would read {home / (name + _PROFILE)})")


def distrust(turn: Turn) -> Iterator[str]:
    """The setting that keeps out the config, and so the MCP servers, of a trusted repository."""
    folders = (turn.run_dir, *turn.run_dir.parents)  # Each can be trusted on its own.
    own = codex_home(turn.env).resolve()
    # It costs the model AGENTS.md too, so it is given only where there is config to keep out.
    if any((path := folder / ".codex").is_dir() and path != own for folder in folders):
        names = (json.dumps(str(folder), ensure_ascii=False) for folder in folders)
        yield "projects={" + ",".join(f'{name}={{trust_level="untrusted"}}' for name in names) + "}"


def lend(server: Sequence[str]) -> str:
    """The setting that adds the MCP server of the lent tools."""
    table = {
        "command": server[0],
        "args": server[1:],
        "enabled": True,
        "required": True,  # Or codex would go on without a server that fails to start.
        "default_tools_approval_mode": "approve",
        "tool_timeout_sec": TOOL_SECONDS,
    }
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in table.items())
    return f"mcp_servers.{SERVER_NAME}={{{','.join(pairs)}}}"


def configured_provider(env: Mapping[str, str], profile: str | None) -> str:
    for name in [profile + _PROFILE, "config.toml"] if profile else ["config.toml"]:
        with contextlib.suppress(OSError, ValueError, KeyError):
            return str(tomllib.loads((codex_home(env) / name).read_text())["model_provider"])
    return "openai"
