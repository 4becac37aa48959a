"""The settings that give codex a turn's tools, servers, instructions, images and endpoint."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Sequence

from ...errors import ConfigError
from ...host import SERVER_NAME, TOOL_SECONDS
from ...protocols.json_lines import Record, dict_at
from ..arguments import Arguments
from ..config_files import read_bytes
from ..equipment import KEY_VARIABLE, Endpoint
from ..turn import Turn
from .settings import ENDPOINT, Config, repository_folders, toml

INSTRUCTIONS = "developer_instructions"
ROOTS = "sandbox_workspace_write.writable_roots"
NO_LOGIN = {"cli_auth_credentials_store": "ephemeral"}
"""Codex then neither reads nor writes the stored one."""
_OTHER_PROVIDERS = ("--oss", "--local-provider", "--remote", "--cloud")
_STARTUP_SECONDS = 120


def flags(settings: Record) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={toml(value)}")]


def settings(turn: Turn) -> Record:
    """Those that hold no secret. They belong after the user's flags, which could undo them."""
    found = _endpoint(turn, turn.endpoint) if turn.endpoint else {}
    if turn.allow == "none":
        from . import no_tools

        return found | no_tools.settings(turn)
    if turn.tool_server:
        found[f"mcp_servers.{SERVER_NAME}"] = _server(_stdio(turn.tool_server), is_asked=False)
    for server in turn.mcp_servers:
        if Config(turn.options, turn.env).values("mcp_servers", server.name):
            raise ConfigError(
                f"codex's own settings have an MCP server {server.name!r} too, and it would mix "
                "the two; give the one in mcp_servers another name"
            )
        if server.command:
            table = _server(_stdio(server.command), is_asked=asks_caller(turn))
            found[f"mcp_servers.{server.name}"] = table
    return found


def secret_settings(turn: Turn) -> Record:
    """Those that must stay out of a command line."""
    return {
        f"mcp_servers.{server.name}": _server(
            {"url": server.url, "http_headers": dict(server.headers)}, is_asked=asks_caller(turn)
        )
        for server in turn.mcp_servers
        if server.url
    }


def asks_caller(turn: Turn) -> bool:
    return bool(turn.options.on_permission) and not turn.options.is_read_only


def _stdio(command: Sequence[str]) -> Record:
    return {"command": command[0], "args": command[1:]}


def _server(transport: Record, *, is_asked: bool) -> Record:
    return transport | {
        "enabled": True,
        "required": True,  # Or codex would go on without a server that fails to start.
        "default_tools_approval_mode": "prompt" if is_asked else "approve",
        "startup_timeout_sec": _STARTUP_SECONDS,
        "tool_timeout_sec": TOOL_SECONDS,
    }


def _endpoint(turn: Turn, endpoint: Endpoint) -> Record:
    options = turn.options
    given, config = (
        Arguments(options.cmd or (), options.extra_args or ()).given,
        Config(options, turn.env),
    )
    clashes = [flag for flag in _OTHER_PROVIDERS if given(flag) is not None]
    clashes += ["model_provider"] * config.has_flag_for("model_provider")
    clashes += ["--model"] * (config.model != options.model)
    if clashes:
        raise ConfigError(f"base_url and model cannot be used with codex's own {clashes[0]}")
    provider = {"name": ENDPOINT, "base_url": endpoint.versioned, "env_key": KEY_VARIABLE}
    found: Record = dict(NO_LOGIN)
    if config.values("agents", "default_subagent_model"):  # No flag can unset it.
        found["agents.default_subagent_model"] = options.model
    return found | {
        "model_provider": ENDPOINT,
        f"model_providers.{ENDPOINT}": provider | {"wire_api": "responses"},
        "features.memories": False,  # It would send other conversations there, to other models.
    }


def additions(turn: Turn, in_force: Record, *, resets_roots: bool = False) -> Record:
    """The settings in which ours follow the user's: those `in_force`, or else their files'."""
    found: Record = {}
    if text := turn.options.append_system_prompt:
        own = "" if turn.has_short_prompt else in_force.get(INSTRUCTIONS)
        if own is None:
            own = next(iter(Config(turn.options, turn.env).values(INSTRUCTIONS)), "")
        found[INSTRUCTIONS] = f"{own}\n\n{text}" if own else text
    if turn.extra_dirs or resets_roots:
        roots = in_force.get(ROOTS)
        if roots is None:
            roots = Config(turn.options, turn.env).configured_roots
        found[ROOTS] = [*roots, *map(str, turn.extra_dirs)]
    return found


def in_force(config: Record) -> Record:
    """For `additions`, from the settings that an app server has read."""
    roots = dict_at(config, "sandbox_workspace_write").get("writable_roots")
    return {INSTRUCTIONS: config.get(INSTRUCTIONS) or "", ROOTS: roots or []}


def may_hide_repository_settings(turn: Turn, *, resets_roots: bool) -> bool:
    """Whether to ask codex for those, as only it knows whether it trusts the repository."""
    keys = [INSTRUCTIONS.encode()] if turn.options.append_system_prompt else []
    keys += [b"writable_roots"] if turn.extra_dirs or resets_roots else []
    if not keys or turn.options.is_remote or turn.allow == "none":
        return False
    files = (read_bytes(folder / "config.toml") for folder in repository_folders(turn))
    return any(key in content for content in files for key in keys)


def image_flags(turn: Turn) -> Iterator[str]:
    for number, image in enumerate(turn.images):
        path = image.path
        if "," in path.name:  # Codex would look for two files, and go on without them.
            path = shutil.copyfile(path, turn.scratch / f"image-{number}{path.suffix}")
        yield f"--image={path}"


def without_addresses(message: str, turn: Turn) -> str:
    """Codex names the address of a server that does not start."""
    has_any = any(server.url for server in turn.mcp_servers)
    return re.sub(r"https?://[^\s)\]]+", "its address", message) if has_any else message
