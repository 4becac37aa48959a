"""What `allow="none"` adds to the rules: no servers, no skills and a short system prompt."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...files import write_atomically
from ...protocols.json_lines import dict_at
from ..arguments import Arguments
from ..config_files import home_of, parse_commented, read_text
from ..turn import Turn

VARIABLES = {"OPENCODE_DISABLE_CLAUDE_CODE": "1", "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1"}

_GIVING_TOOLS = ("--agent", "--attach", "--auto", "--command", "--dangerously-skip-permissions")

# No setting takes away the user's instructions, or a server that is not in one of their files.
_PLUGIN = """
export default {
  id: "adk-exec-none",
  server: async () => ({
    config: async (config) => {
      Object.assign(config, { mcp: {}, instructions: [] })
    },
    "experimental.chat.system.transform": async (_, { system }) => {
      if (system.some((part) => part.includes(PROMPT))) system.splice(0, Infinity, PROMPT)
    },
  }),
}
"""


def check_arguments(arguments: Arguments) -> None:
    for flag in _GIVING_TOOLS:
        if arguments.given(flag) is not None:
            raise ConfigError(f"opencode's own {flag} would cancel allow none; keep one of them")


def settings(turn: Turn) -> dict[str, Any]:
    env = turn.options.environment()
    config: dict[str, Any] = {
        "mcp": {name: {"enabled": False} for name in _servers(env)},
        # It merges this older section after `agent`, so the user's rules there would come last.
        "mode": {"build": {"permission": {"**?": "deny"}}},
    }
    if turn.has_short_prompt:
        text = turn.system_prompt.encode(errors="replace").decode().strip()
        prompt, plugin = turn.scratch / "system.md", turn.scratch / "no-tools.mjs"
        write_atomically(prompt, text.encode(), 0o600)
        # It expands `{env:X}` in its config, but not in a file that the config names.
        config["mode"]["build"]["prompt"] = f"{{file:{prompt}}}"
        if turn.schema:
            config["mode"]["build"]["options"] = {"response_format": turn.response_format}
        if not turn.options.is_remote and _loads_plugins_at_once(env):
            source = f"const PROMPT = {json.dumps(text)}\n{_PLUGIN}"
            write_atomically(plugin, source.encode(), 0o600)
            config["plugin"] = [plugin.as_uri()]
    return config


def _loads_plugins_at_once(env: Mapping[str, str]) -> bool:
    """Any plugin waits for its install from npm into each folder, which can take a minute."""
    first, *others = _config_folders(env)
    return all(
        "@opencode-ai/plugin" in read_text(folder / "package-lock.json")
        and (folder / "node_modules").is_dir()
        for folder in (first, *filter(Path.is_dir, others))
    )


def _config_folders(env: Mapping[str, str]) -> list[Path]:
    home = home_of(env)
    folders = [Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode"), home / ".opencode"]
    return [*folders, *map(Path, filter(None, [env.get("OPENCODE_CONFIG_DIR")]))]


def _servers(env: Mapping[str, str]) -> Iterator[str]:
    """The names of the user's own."""
    names = ("config.json", "opencode.json", "opencode.jsonc")
    paths = [folder / name for folder in _config_folders(env) for name in names]
    paths += map(Path, filter(None, [env.get("OPENCODE_CONFIG")]))
    for text in (*map(read_text, paths), env.get("OPENCODE_CONFIG_CONTENT", "")):
        if '"mcp"' in text:
            yield from dict_at(parse_commented(text), "mcp")
