"""Giving gemini MCP servers, and finding out whether it has them."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from ...errors import ConfigError, shorten
from ...files import GrowingFile
from ...host import SERVER_NAME
from ...protocols.json_lines import Record, dict_at
from ..arguments import Arguments
from ..config_files import read_object
from ..equipment import McpServer
from ..turn import Turn
from . import settings

_FAILED = re.compile(
    r"\[MCP \w+\] (?:(?:Error during discovery for|Fatal error ensuring) MCP server '(.+?)'.*?: "
    r"|Error discovering tools from (\S+): |MCP server '(.+?)' (?=requires auth|rejected))(.*)"
)


def of(turn: Turn) -> list[McpServer]:
    lent = [McpServer(SERVER_NAME, turn.tool_server)] if turn.tool_server else []
    return [*lent, *turn.mcp_servers]


def escaped(header: str) -> str:
    """gemini expands variables in a header as it connects."""
    return header.replace("$", r"\$")


def as_settings(turn: Turn) -> Record:
    """The entries for `mcpServers`."""
    return {server.name: _entry(server) for server in of(turn)}


def _entry(server: McpServer) -> Record:
    if server.url:
        headers = {name: settings.literal(escaped(v)) for name, v in server.headers.items()}
        return {"httpUrl": settings.literal(server.url), "headers": headers}
    program, *arguments = map(settings.literal, server.command)
    return {"command": program, "args": arguments}


def check(arguments: Arguments, turn: Turn) -> None:
    """Refuse a server that gemini would leave out, or replace, without a word."""
    if not (names := [server.name for server in of(turn)]):
        return
    if turn.options.modal:
        raise ConfigError(
            "gemini cannot use mcp_servers under modal: we could not tell whether they started"
        )
    if arguments.given(flag := "--allowed-mcp-server-names") is not None:
        arguments.add(*(f"{flag}={name}" for name in names))
    folder = settings.own_folder(turn.options.environment())
    switches = folder / "mcp-server-enablement.json"
    for name in names:
        if dict_at(read_object(switches), name.lower()).get("enabled") is False:
            raise ConfigError(f"gemini would not start the MCP server {name!r}: see {switches}")
        for path in [own := folder / "settings.json", *settings.overriding(turn.env, turn.run_dir)]:
            found = settings.parsed(path)
            allowed, excluded = (dict_at(found, "mcp").get(k) for k in ("allowed", "excluded"))
            is_blocked = isinstance(allowed, list) and allowed and name not in allowed
            if is_blocked or (isinstance(excluded, list) and {name, "*"} & {*map(str, excluded)}):
                raise ConfigError(f"gemini would not start the MCP server {name!r}: see {path}")
            if path != own and name in dict_at(found, "mcpServers"):
                raise ConfigError(f"{path} has an MCP server {name!r} too; give yours another name")


class StartLog:
    """gemini goes on without a server that fails, and names it only in its debug log."""

    def __init__(self, turn: Turn) -> None:
        self._servers = {server.name: server for server in of(turn)}
        # A container cannot write to the scratch folder.
        self._path = Path(turn.home if turn.options.docker else turn.scratch, ".adk-exec-mcp.log")
        size = 0
        with contextlib.suppress(OSError):
            size = self._path.stat().st_size if self._servers else 0
        self._file = GrowingFile(self._path, size)

    @property
    def env(self) -> dict[str, str]:
        return {"GEMINI_DEBUG_LOG_FILE": str(self._path)} if self._servers else {}

    def problem(self) -> str | None:
        """What it has said against one of our servers since we last looked."""
        for line in self._file.new_lines() if self._servers else ():
            if not (found := _FAILED.search(line.decode(errors="replace"))):
                continue
            if server := self._servers.get(found[1] or found[2] or found[3]):
                cause = re.split(r" \w*Error: ", found[4])[0]  # Its stack follows.
                for secret in filter(None, [server.url, *server.headers.values()]):
                    cause = cause.replace(secret, "...")
                return f"the MCP server {server.name!r} did not start: {shorten(cause, 300)}"
        return None
