"""Giving claude MCP servers, directories, instructions, images and another endpoint."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from ...errors import ConfigError, CrashError
from ...files import read_regular, write_atomically
from ...host import SERVER_NAME, TOOL_SECONDS
from ...protocols.json_lines import Record
from ..arguments import Arguments
from ..equipment import Endpoint, McpServer
from ..turn import Failure, Turn

# Without alwaysLoad, the model would see only the tools' names until it searched for them.
_SERVER_SETTINGS = {"timeout": TOOL_SECONDS * 1000, "alwaysLoad": True}
_APPEND, _APPEND_FILE = "--append-system-prompt", "--append-system-prompt-file"
_MODEL_VARIABLES = (
    *(f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in ("FABLE", "OPUS", "SONNET", "HAIKU")),
    *(f"CLAUDE_CODE_{use}_MODEL" for use in ("SUBAGENT", "WORKFLOW_SUBAGENT", "WEB_SEARCH")),
    "ANTHROPIC_SMALL_FAST_MODEL",
)
_OTHER_ACCESS = (
    *("ANTHROPIC_UNIX_SOCKET", "ANTHROPIC_PROFILE", "CLAUDE_CODE_USE_GATEWAY"),
    *("CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR", "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR"),
)
_IMAGE_FAULT = "[Image could not be processed: "


def add_flags(turn: Turn, arguments: Arguments) -> None:
    # With "=", as these flags would take the user's next words too.
    if turn.tool_server:
        program, *words = turn.tool_server
        lent = {SERVER_NAME: {"command": program, "args": words} | _SERVER_SETTINGS}
        arguments.add(f"--mcp-config={json.dumps({'mcpServers': lent})}")
    if turn.mcp_servers:
        config = {"mcpServers": {server.name: _entry(server) for server in turn.mcp_servers}}
        write_atomically(path := turn.scratch / "mcp.json", json.dumps(config).encode(), 0o600)
        arguments.add(f"--mcp-config={path}")
    for folder in filter(None, (turn.attachments_dir, *turn.extra_dirs)):
        arguments.add(f"--add-dir={folder}")


def _entry(server: McpServer) -> Record:
    """claude expands `${NAME}` in each value, more than once, and has no escape for it."""
    if server.command:
        return {"command": server.command[0], "args": server.command[1:]} | _SERVER_SETTINGS
    if any("${" in value for value in server.headers.values()):
        raise ConfigError(
            f'a header of the MCP server {server.name!r} holds "${{", which claude would expand'
        )
    url = server.url.replace("${", "$%7B")
    return {"type": "http", "url": url, "headers": dict(server.headers)} | _SERVER_SETTINGS


def append_system_prompt(text: str, turn: Turn, arguments: Arguments) -> None:
    """claude takes one such text, so the user's own joins ours."""
    theirs = (arguments.given(_APPEND) or "").encode(errors="replace")
    if name := arguments.given(_APPEND_FILE):
        try:
            theirs = read_regular(turn.run_dir / name)
        except OSError as error:
            raise ConfigError(f"cannot read {_APPEND_FILE} {name}: {error.strerror}") from None
    for flag in (_APPEND, _APPEND_FILE):
        arguments.withdraw(flag, has_value=True)
    whole = b"\n\n".join(filter(None, [theirs, text.encode(errors="replace")]))
    write_atomically(path := turn.scratch / "instructions.md", whole, 0o600)
    arguments.add(f"{_APPEND_FILE}={path}")
    # Or a resumed conversation would keep the system prompt that it began with.
    arguments.value("off", "--system-prompt-snapshot")


def endpoint_variables(endpoint: Endpoint, model: str) -> Mapping[str, str | None]:
    return {
        **dict.fromkeys(_OTHER_ACCESS),
        **dict.fromkeys(_MODEL_VARIABLES, model),
        "ANTHROPIC_BASE_URL": endpoint.root,
        "ANTHROPIC_AUTH_TOKEN": endpoint.key,
        # No settings file may then give an address, a proxy, a key, a header or a model's alias.
        "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
        "CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def content(prompt: str, turn: Turn) -> str | list[Record]:
    """A user message's content. claude shrinks an image that the provider would refuse."""
    sources = [
        {"type": "base64", "media_type": image.media_type, "data": image.base64()}
        for image in turn.images
    ]
    images = [{"type": "image", "source": source} for source in sources]
    return [*images, {"type": "text", "text": prompt}] if images else prompt


def image_failure(echo: object, turn: Turn) -> Failure | None:
    """From claude's echo of the prompt, where a note stands for an image that it cannot use."""
    for image, block in zip(turn.images, echo if isinstance(echo, list) else (), strict=False):
        if (note := block.get("text", "")).startswith(_IMAGE_FAULT):
            reason = note.removeprefix(_IMAGE_FAULT).removesuffix("]")
            return Failure(CrashError, f"it cannot use the image {image.path.name}: {reason}")
    return None


def server_failure(states: Iterable[Record], turn: Turn) -> Failure | None:
    """From claude's list of its servers. It would go on without one that is not connected."""
    by_name = {state.get("name"): state for state in states}
    for server in turn.mcp_servers:
        state = by_name.get(server.name, {"status": "claude did not load it"})
        if state.get("status") not in ("connected", "pending"):
            cause = str(state.get("error") or state.get("status"))
            cause = cause.replace(server.url, "its url") if server.url else cause
            return Failure(CrashError, f"the MCP server {server.name!r} did not start: {cause}")
    return None
