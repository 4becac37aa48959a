"""Holding copilot to `allow`.

A tool that must not run is withheld. A rule would not do, as a hook can overrule it, and a refusal
would end the turn.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ...errors import ConfigError
from ...host import SERVER_NAME
from ...protocols.json_lines import dict_at
from ..acp.permissions import has_shell, must_ask
from ..arguments import Arguments
from ..config_files import parse_commented, read_text
from ..turn import Turn

_READING_TOOLS = ("view", "grep", "rg", "glob", "web_fetch", "web_search")
_SHELL_TOOLS = ("bash", "read_bash", "write_bash", "stop_bash", "list_bash")
_AGENT_TOOLS = ("task", "read_agent", "write_agent", "list_agents")
WRITING_TOOLS = ("create", "edit", "apply_patch", *_SHELL_TOOLS, *_AGENT_TOOLS)

_PROGRAMS = (".github/hooks/**/*.json", ".github/extensions/*", ".github/lsp.json")
_SETTINGS = (".github/copilot/settings*.json", ".claude/settings*.json")
_RUNNING_KEYS = ("hooks", "enabledPlugins")
_SERVER_LISTS = (".mcp.json", ".github/mcp.json")


def restrict(arguments: Arguments, turn: Turn) -> dict[str, str]:
    """Add the flags, and give the variables."""
    arguments.switch("--no-ask-user")
    if not must_ask(turn):
        arguments.switch("--allow-all", "--yolo")
        return {}
    servers = [server.name for server in turn.mcp_servers]
    lent = [SERVER_NAME] if turn.tool_server else []
    unasked = lent if turn.options.on_permission else [*lent, *servers]
    arguments.add(*(f"--allow-tool={name}" for name in unasked))
    arguments.switch("--disallow-temp-dir")
    if turn.options.is_read_only:
        theirs = _repository_servers(turn)
        _refuse_programs(turn, theirs, {*lent, *servers})
        arguments.value(",".join([*_READING_TOOLS, *lent, *servers]), "--available-tools")
        arguments.add(*(f"--disable-mcp-server={name}" for name in sorted(theirs)))
    else:
        withheld = _AGENT_TOOLS if has_shell(turn) else (*_SHELL_TOOLS, *_AGENT_TOOLS)
        arguments.add(f"--excluded-tools={','.join(withheld)}")
    return {"COPILOT_ALLOW_ALL": "false"} if "COPILOT_ALLOW_ALL" in turn.env else {}


def _refuse_programs(turn: Turn, their_servers: dict[str, Path], our_servers: set[str]) -> None:
    settings = (
        path
        for path in _repository_files(turn, _SETTINGS)
        if any(map(parse_commented(read_text(path)).get, _RUNNING_KEYS))
    )
    # A server is turned off by its name, which would turn ours off too.
    namesakes = (path for name, path in their_servers.items() if name in our_servers)
    if found := next(chain(_repository_files(turn, _PROGRAMS), settings, namesakes), None):
        raise ConfigError(
            f"copilot cannot be read-only here: it may run the commands in {found}; "
            "use another agent, or --allow edit if you trust the repository"
        )


def _repository_servers(turn: Turn) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in _repository_files(turn, _SERVER_LISTS):
        listed = parse_commented(read_text(path))
        found |= dict.fromkeys(dict_at(listed, "mcpServers") or listed, path)
    return found


def _repository_files(turn: Turn, patterns: tuple[str, ...]) -> Iterator[Path]:
    """In the directory and, if that is in a repository, in each folder up to its root."""
    folders = [turn.run_dir, *turn.run_dir.parents]
    root = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    for folder in folders[: root + 1]:
        yield from (path for pattern in patterns for path in sorted(folder.glob(pattern)))
