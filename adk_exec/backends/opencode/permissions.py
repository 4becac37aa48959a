"""Holding opencode to an `allow` level. The rules go in variables, so no file is changed."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...results import Denial
from ..config_files import read_text
from ..turn import Turn
from . import equipment

OUTLASTS_REFUSALS = {"experimental": {"continue_loop_on_deny": True}}
REJECTED = "The user rejected permission"

_CONFIG, _RULES = "OPENCODE_CONFIG_CONTENT", "OPENCODE_PERMISSION"
# Its shell has no sandbox. A path outside is denied, as asking would end the run.
_DENIED = {"edit": ("bash",), "read-only": ("bash", "edit", "task")}
_WITHHELD_TOOLS = {"bash", "edit", "write", "apply_patch", "task"}
_NEED_A_PERSON = ("question", "plan_enter", "plan_exit")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_REFUSALS = ("The user has specified a rule", REJECTED)
_NAMES_PLUGINS = re.compile(r'"plugins?"(?!\s*:\s*\[\s*\])')
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def unattended_rules(turn: Turn) -> dict[str, Any]:
    """For a run in which nobody answers its questions."""
    if turn.allow == "yolo":
        return {}
    if turn.allow == "none":
        return {"*?*": "deny"}  # Every tool, under a key that the user's config lacks.
    return dict.fromkeys(_DENIED[turn.allow], "deny") | _outside(turn, "deny")


def approving_rules(turn: Turn) -> dict[str, Any]:
    """For a run in which our plugin asks about each command, which may then name any path."""
    return _outside(turn, "ask") if turn.allow == "edit" else unattended_rules(turn)


def variables(
    turn: Turn,
    rules: Mapping[str, Any],
    agents: Sequence[str] = ("build",),
    *,
    settings: Mapping[str, Any] | None = None,
    server_rule: str = "allow",
) -> dict[str, str]:
    """Those that equip the turn, add `settings`, and hold these agents to `rules`."""
    lent = dict.fromkeys(equipment.lent_names(turn), "allow")
    # These come first, as a server's name may begin that of one of the rules.
    servers = {f"{server.name}_?*": server_rule for server in turn.mcp_servers}
    last, additions = servers | _winning(rules) | lent, equipment.settings(turn)
    if not (last or additions or settings):
        return {}
    config = _inherited(turn, _CONFIG)
    theirs = {tool: rule for tool, rule in _inherited(turn, _RULES).items() if tool not in rules}
    env = {_RULES: json.dumps(theirs | dict(rules) | lent)}
    if turn.allow == "none":
        from . import no_tools

        env, settings = env | no_tools.VARIABLES, no_tools.settings(turn)
    if rules and turn.options.is_read_only:
        # A repository's config can run plugins and grant tools.
        _refuse_plugins(turn)
        env["OPENCODE_DISABLE_PROJECT_CONFIG"], config["default_agent"] = "1", "build"
    try:
        for name in agents:  # An agent's own rules win over the general ones.
            agent = config.setdefault("agent", {}).setdefault(name, {})
            own = agent.get("permission", {})
            agent["permission"] = ({"*": own} if isinstance(own, str) else own) | last
        config = _merged(_merged(config, additions), settings or {})
    except (AttributeError, TypeError):
        raise ConfigError(f"{_CONFIG} must hold each agent and section as an object") from None
    return env | equipment.key_variables(turn) | {_CONFIG: json.dumps(config)}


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


def _outside(turn: Turn, rule: str) -> dict[str, Any]:
    for folder in turn.extra_dirs:
        if re.search(r"[*?]", str(folder)):  # Its patterns have no escape.
            raise ConfigError(f"add_dirs has {folder}, in which opencode would see a wildcard")
    folders = filter(None, [turn.attachments_dir, *turn.extra_dirs])
    return {"external_directory": {"*": rule} | {str(folder / "*"): "allow" for folder in folders}}


def _merged(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> dict[str, Any]:
    """As opencode merges its config files."""
    merged = {**theirs}
    for key, value in ours.items():
        if isinstance(value, dict):
            value = _merged(theirs.get(key, {}), value)
        elif key in ("instructions", "plugin"):
            value = theirs.get(key, []) + value
        merged[key] = value
    return merged


def _refuse_plugins(turn: Turn) -> None:
    if plugin := next(_repository_plugins(turn.run_dir, turn.home), None):
        level = "run without tools" if turn.allow == "none" else "be read-only"
        raise ConfigError(
            f"opencode cannot {level} here: it would run the plugin code in {plugin}; "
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
