"""MCP servers in the `mcpServers` shape that most clients share, from a dict or a JSON file.

A server speaks stdio or streamable HTTP, and the older SSE transport is refused. Its name must
differ from those in the CLI's own config. A server that does not start fails the run, except under
the `acp` backend, which cannot tell.

`${NAME}` and `${NAME:-default}` stand for variables. A job stores no secret, so in a batch, a cron
job or a team each value of `env` and `headers` must have that form, or the servers must be in a
file.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..contract import strict_json
from ..errors import unknown
from ..host import SERVER_NAME
from . import checks

Servers = dict[str, dict[str, Any]]
"""By name, each with `command`, `args`, `env` and perhaps `cwd`, or with `url` and `headers`."""

REFERENCE = r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}"
"""`${NAME}` or `${NAME:-default}`, which stands for a variable's value."""

_URL_KEYS = ("url", "httpUrl", "serverUrl")
_KEYS = {"stdio": ("command", "args", "env", "cwd"), "http": (*_URL_KEYS, "headers")}
_SWITCHES = ("type", "transport", "disabled", "enabled")
# They say what a client may do unasked, or how long it waits. Here other options say that.
_IGNORED = ("description", "autoApprove", "alwaysAllow", "trust", "timeout")


def check(value: object) -> Path | Servers:
    """A file stays a path, so that a job stores none of the secrets in it."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        raise ValueError("must be a dict or the path of a JSON file, not JSON text")
    if isinstance(value, str | os.PathLike):
        path = Path(os.path.expanduser(checks.path(value))).absolute()  # noqa: PTH111 - never raises
        load(path)
        return path
    return _servers(value)


def load(given: Path | Servers) -> Servers:
    """Raises ValueError, as a check does."""
    if not isinstance(given, Path):
        return given
    try:
        return _servers(strict_json.parse(strict_json.read_path(given)))
    except (strict_json.DocumentError, ValueError) as problem:
        raise ValueError(f"{given} {problem}") from None


def expanded(given: Path | Servers, env: Mapping[str, str]) -> Servers:
    """With each reference replaced by its value. Raises ValueError."""

    def value_of(found: re.Match[str]) -> str:
        if (value := env.get(found[1]) or found[2]) is None and found[1] not in env:
            raise ValueError(f"needs the variable {found[1]}, which is not set")
        return value or ""

    def expand(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: expand(inner) for key, inner in item.items()}
        return [*map(expand, item)] if isinstance(item, list) else re.sub(REFERENCE, value_of, item)

    return _servers(expand(load(given)))


def referenced_variables(given: Path | Servers) -> set[str]:
    """Those that have no default."""
    with contextlib.suppress(ValueError):  # The run will report it.
        return {m[1] for m in re.finditer(REFERENCE, repr(load(given))) if m[2] is None}
    return set()


def secrets(given: Path | Servers, env: Mapping[str, str]) -> list[str]:
    """The values of the servers' variables and headers, and of the variables that they name."""
    with contextlib.suppress(ValueError):
        written = [*literal_secrets(load(given))]
        tokens = [value.removeprefix("Bearer ") for value in written]
        return [*written, *tokens, *(env.get(name, "") for name in referenced_variables(given))]
    return []


def literal_secrets(servers: Servers) -> Iterator[str]:
    """The values of variables and headers that are written out, and not given by `${NAME}`."""
    for server in servers.values():
        for value in (server.get("env") or server.get("headers") or {}).values():
            if not re.search(REFERENCE, value):
                yield value


def _servers(value: object) -> Servers:
    if not isinstance(value, Mapping):
        raise ValueError('must hold servers by name, such as {"docs": {"command": "docs-mcp"}}')
    for wrapper in ("mcpServers", "servers"):
        inner = value.get(wrapper)
        if isinstance(inner, Mapping) and all(isinstance(s, Mapping) for s in inner.values()):
            value = inner
            break
    servers = {}
    for name, server in value.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
            raise ValueError(f"names a server {name!r}; use up to 40 letters, digits, '_' and '-'")
        if name == SERVER_NAME:
            raise ValueError(f"names a server {name!r}, which is kept for lent tools; rename it")
        try:
            if checked := _server(server):
                servers[name] = checked
        except ValueError as problem:
            raise ValueError(f"has a server {name!r} {problem}") from None
    return servers


def _server(given: object) -> dict[str, Any] | None:
    """None for one that is turned off. No message repeats a value, which may be a secret."""
    if not isinstance(given, Mapping):
        raise ValueError("that is not an object")
    if given.get("disabled") is True or given.get("enabled") is False:
        return None
    urls = [given[key] for key in _URL_KEYS if key in given]
    if len(urls) + ("command" in given) != 1:
        raise ValueError("that needs either a command or a url")
    transport = "http" if urls else "stdio"
    declared = str(given.get("type") or given.get("transport") or transport).lower()
    if not declared.endswith(transport):  # As in "streamable-http".
        raise ValueError(f"of the type {declared!r}; give stdio with a command, or http with a url")
    known = (*_KEYS[transport], *_SWITCHES, *_IGNORED)
    for key in given.keys() - set(known):
        raise ValueError(f"with an {unknown('key', str(key), known)}")
    if urls:
        if not (isinstance(urls[0], str) and urls[0].startswith(("http://", "https://", "${"))):
            raise ValueError("whose url does not start with http:// or https://")
        return {"url": urls[0], "headers": _table(given, "headers", r"[\w-]+")}
    try:
        words = checks.command([given["command"]]) + checks.arguments(given.get("args") or ())
        folder = {"cwd": str(checks.path(given["cwd"]))} if given.get("cwd") else {}
    except ValueError as problem:
        raise ValueError(f"whose command, args or cwd {problem}") from None
    variables = _table(given, "env", r"[A-Za-z_]\w*")
    return {"command": words[0], "args": list(words[1:]), "env": variables, **folder}


def _table(server: Mapping[str, Any], key: str, name_pattern: str) -> dict[str, str]:
    try:
        table = checks.variables(server.get(key) or {})
    except ValueError as problem:
        raise ValueError(f"whose {key} {problem}") from None
    for name in table:
        if not re.fullmatch(name_pattern, name, re.ASCII):
            raise ValueError(f"whose {key} has the invalid name {name!r}")
    return table
