"""Holding opencode to an `allow` level. The rules go in variables, so no file is changed."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...host import SERVER_NAME, TOOL_SECONDS
from ...results import Denial
from ..config_files import read_text
from ..turn import Turn

_CONFIG, _RULES = "OPENCODE_CONFIG_CONTENT", "OPENCODE_PERMISSION"
# Its shell has no sandbox. A path outside is denied, as asking would end the run.
_DENIED = {"edit": ("bash",), "read-only": ("bash", "edit", "task")}
_WITHHELD_TOOLS = {"bash", "edit", "write", "apply_patch", "task"}
_NEED_A_PERSON = ("question", "plan_enter", "plan_exit")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_REFUSALS = ("The user has specified a rule", "The user rejected permission")
_NAMES_PLUGINS = re.compile(r'"plugins?"(?!\s*:\s*\[\s*\])')
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def unattended_rules(turn: Turn) -> dict[str, Any]:
    """For a run in which nobody answers its questions."""
    if turn.allow == "yolo":
        return {}
    readable = {f"{turn.attachments_dir}/*": "allow"} if turn.attachments_dir else {}
    outside = {"*": "deny"} | readable
    return dict.fromkeys(_DENIED[turn.allow], "deny") | {"external_directory": outside}


def variables(
    turn: Turn,
    rules: Mapping[str, Any],
    agents: Sequence[str] = ("build",),
    *,
    outlasts_refusals: bool = False,
) -> dict[str, str]:
    """Those that lend the turn's tools, and hold these agents to `rules`, if there are any."""
    last = _winning(rules) | _lent(turn)
    if not last:
        return {}
    config = _inherited(turn, _CONFIG)
    theirs = {tool: rule for tool, rule in _inherited(turn, _RULES).items() if tool not in rules}
    env = {_RULES: json.dumps(theirs | dict(rules) | _lent(turn))}
    if rules and turn.allow == "read-only":
        # A repository's config can run plugins and grant tools.
        _refuse_plugins(turn)
        env["OPENCODE_DISABLE_PROJECT_CONFIG"], config["default_agent"] = "1", "build"
    try:
        for name in agents:  # An agent's own rules win over the general ones.
            agent = config.setdefault("agent", {}).setdefault(name, {})
            own = agent.get("permission", {})
            agent["permission"] = ({"*": own} if isinstance(own, str) else own) | last
        if turn.tool_server:
            server = {"type": "local", "command": turn.tool_server, "enabled": True}
            config.setdefault("mcp", {})[SERVER_NAME] = server | {"timeout": TOOL_SECONDS * 1000}
        if outlasts_refusals:
            config.setdefault("experimental", {})["continue_loop_on_deny"] = True
    except (AttributeError, TypeError):
        raise ConfigError(f"{_CONFIG} must hold each agent and section as an object") from None
    return env | {_CONFIG: json.dumps(config)}


def without_questions(turn: Turn, env: Mapping[str, str]) -> dict[str, str]:
    """`opencode run` withholds these tools itself, but only in a session that it began."""
    rules = json.loads(env[_RULES]) if _RULES in env else _inherited(turn, _RULES)
    return {**env, _RULES: json.dumps(rules | _winning(dict.fromkeys(_NEED_A_PERSON, "deny")))}


def acp_variables(turn: Turn) -> dict[str, str]:
    """In ACP mode it talks to itself by HTTP, on a port that is open to every local user."""
    env = {
        "OPENCODE_SERVER_USERNAME": "opencode",
        "OPENCODE_SERVER_PASSWORD": secrets.token_hex(),
        "OPENCODE_ENABLE_QUESTION_TOOL": "0",  # ACP does not pass its questions on.
    }
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in turn.env):
        for name in ("no_proxy", "NO_PROXY"):
            theirs = turn.env.get(name) or turn.env.get(name.swapcase())
            env[name] = "*" if theirs == "*" else ",".join(filter(None, [theirs, *_LOOPBACK]))
    return env


def denial(tool: str, given: Mapping[str, Any], error: str) -> Denial | None:
    """What a failed call was denied, if that is why it failed."""
    if error.startswith(_REFUSALS):
        return Denial(tool, given.get("filePath", ""))
    is_withheld = tool in _WITHHELD_TOOLS and not given and "unavailable tool" in error
    return Denial(tool) if is_withheld else None


def _winning(rules: Mapping[str, Any]) -> dict[str, Any]:
    """The last match counts, and only a key that the user's config lacks is merged in last."""
    return {f"{tool[:-1]}?": rule for tool, rule in rules.items()}


def _lent(turn: Turn) -> dict[str, str]:
    tools = (turn.options.tools or ()) if turn.tool_server else ()
    names = (re.sub(r"[^A-Za-z0-9_-]", "_", tool.name) for tool in tools)
    return {f"{SERVER_NAME}_{name}": "allow" for name in names}


def _refuse_plugins(turn: Turn) -> None:
    if plugin := next(_repository_plugins(turn.run_dir, turn.home), None):
        raise ConfigError(
            f"opencode cannot be read-only here: it would run the plugin code in {plugin}; "
            "use another agent, or --allow edit if you trust the repository"
        )


def _inherited(turn: Turn, variable: str) -> dict[str, Any]:
    """The user's own value of a setting that we add to."""
    try:
        return dict(json.loads(turn.env.get(variable) or "{}"))
    except (ValueError, TypeError):
        raise ConfigError(f"{variable} must hold a JSON object") from None


def _repository_plugins(run_dir: Path, home: Path) -> Iterator[Path]:
    """Each plugin, and each config file that names some. Those in `home` are the user's own."""
    for folder in (run_dir, *run_dir.parents):
        if folder != home:
            yield from sorted(folder.glob(".opencode/plugin/*.[jt]s"))
            yield from sorted(folder.glob(".opencode/plugins/*.[jt]s"))
            for place in (folder, folder / ".opencode"):
                configs = (place / "opencode.json", place / "opencode.jsonc")
                yield from filter(_names_plugins, configs)
        if (folder / ".git/HEAD").exists():
            return


def _names_plugins(config: Path) -> bool:
    text = read_text(config)
    return bool(_NAMES_PLUGINS.search(_ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)))
