"""Turning the options that equip an agent into the parts of a `Turn`, or refusing them."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..backends import Backend, Turn
from ..backends.equipment import KEY_VARIABLE, Endpoint, McpServer
from ..errors import ConfigError
from ..files import write_atomically
from ..options import Options, mcp_config
from ..process import find_program

_NO_KEY = "no-key"


def check(options: Options, run_dir: Path) -> None:
    """Raise the ConfigError that `equipped` would, before anything is started."""
    _extra_dirs(options)
    _endpoint(options)
    for name, server in _servers(options).items():
        if "command" in server and not options.is_remote:
            folder, env = run_dir / server.get("cwd", ""), options.environment() | server["env"]
            try:
                if not os.path.isdir(folder):  # noqa: PTH112 - Path's own can raise
                    raise ConfigError(f"the MCP server {name!r} has no directory {folder}")
                find_program(server["command"], folder, env)
            except FileNotFoundError:
                missing = f"{server['command']} was not found"
                raise ConfigError(f"the MCP server {name!r} cannot start: {missing}") from None


def equipped(turn: Turn, backend: type[Backend]) -> Turn:
    options, env = turn.options, turn.env
    if endpoint := _endpoint(options):
        usual = backend.installation.credential_variables + backend.installation.endpoint_variables
        env = {name: env[name] for name in env if name not in usual} | {KEY_VARIABLE: endpoint.key}
    servers = tuple(_server(*each, turn.scratch) for each in _servers(options).items())
    return dataclasses.replace(
        turn, env=env, endpoint=endpoint, mcp_servers=servers, extra_dirs=_extra_dirs(options)
    )


def _extra_dirs(options: Options) -> tuple[Path, ...]:
    folders = [os.path.realpath(os.path.expanduser(path)) for path in options.add_dirs or ()]  # noqa: PTH111
    for folder in folders:
        if not os.path.isdir(folder):  # noqa: PTH112 - Path's own can raise
            raise ConfigError(f"add_dirs has {folder}, which is not a directory")
    return tuple(map(Path, dict.fromkeys(folders)))


def _endpoint(options: Options) -> Endpoint | None:
    if not options.base_url:
        return None
    if not options.model:
        raise ConfigError("base_url needs model: the name under which that server has its model")
    if not (name := options.api_key_env):
        return Endpoint(options.base_url, _NO_KEY)
    if not (key := options.environment().get(name, "").strip()):
        shown = name if name.isupper() else "a variable"  # It may be the key, given by mistake.
        raise ConfigError(f"api_key_env names {shown}, which is not set or is empty")
    return Endpoint(options.base_url, key)


def _servers(options: Options) -> mcp_config.Servers:
    if not options.mcp_servers:
        return {}
    try:
        return mcp_config.expanded(options.mcp_servers, options.environment())
    except ValueError as problem:
        raise ConfigError(f"mcp_servers {problem}") from None


def _server(name: str, server: Mapping[str, Any], scratch: Path) -> McpServer:
    """A script starts it, as the CLIs differ in which variables they pass on and expand."""
    if "url" in server:
        if any(re.search(r"[\r\n]", value) for value in server["headers"].values()):
            raise ConfigError(f"the MCP server {name!r} has a line break in a header")
        return McpServer(name, url=server["url"], headers=server["headers"])
    import hashlib  # It loads OpenSSL.

    lines = [f"export {key}={shlex.quote(value)}" for key, value in server["env"].items()]
    if "cwd" in server:
        lines.append(f"cd -- {shlex.quote(server['cwd'])} || exit")
    lines.append(f"exec {shlex.join([server['command'], *server['args']])}\n")
    script = os.fsencode("\n".join(lines))
    # Named after its content, so that a kept process restarts when that changes.
    path = scratch / f"mcp-{hashlib.sha256(script).hexdigest()[:16]}.sh"
    write_atomically(path, script, 0o600)
    return McpServer(name, command=("/bin/sh", str(path)))
