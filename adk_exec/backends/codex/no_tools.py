"""The settings for `allow="none"`.

The documented ones leave `apply_patch`, which the read-only sandbox refuses. With the short prompt
comes a model catalog that takes that away too.
"""

from __future__ import annotations

from ...errors import ConfigError
from ...protocols.json_lines import Record
from ..arguments import Arguments
from ..turn import Turn
from . import catalog, short_prompt
from .settings import Config

_FEATURES = (
    *("shell_tool", "unified_exec", "shell_snapshot", "view_image", "image_generation", "goals"),
    *("sleep_tool", "apps", "plugins", "tool_suggest", "hooks", "memories", "multi_agent"),
    *("multi_agent_v2", "code_mode", "code_mode_only", "browser_use", "computer_use"),
    "incremental_tools",  # It sends an `additional_tools` item, which llama.cpp refuses.
)
_OFF = (
    *(f"features.{name}" for name in _FEATURES),
    *(f"include_{part}_instructions" for part in ("permissions", "apps", "collaboration_mode")),
    *("include_environment_context", "skills.include_instructions", "agents.enabled"),
    *("tools.update_plan.enabled", "tools.experimental_request_user_input.enabled"),
)
_REFUSED_FLAGS = (
    *("--enable", "--search", "--yolo", "--dangerously-bypass-approvals-and-sandbox", "--cloud"),
    *("--full-auto", "--approve-for-me", "--dangerously-bypass-hook-trust", "--trust", "--remote"),
    *("--add-dir", "--worktree"),
)
_REFUSED_SETTINGS = (
    *("features", "tools", "mcp_servers", "agents", "hooks", "plugins", "apps", "skills"),
    *("web_search", "projects", "sandbox_mode", "approval_policy", "permissions"),
    "default_permissions",
)


def check_flags(turn: Turn) -> None:
    options, config = turn.options, Config(turn.options, turn.env)
    given = Arguments(options.cmd or (), options.extra_args or ()).given
    found = [flag for flag in _REFUSED_FLAGS if given(flag) is not None]
    found += ["--cd" for _ in config.flag_values("--cd", "-C")]
    found += [f"--sandbox {m}" for m in config.flag_values("--sandbox", "-s") if m != "read-only"]
    for setting in config.flag_values("-c", "--config"):
        key, _, value = (part.strip() for part in setting.partition("="))
        if key.partition(".")[0] in _REFUSED_SETTINGS and value != "false":
            found.append(f"-c {key}")
    if found:
        raise ConfigError(
            f"codex's own {found[0]} cannot be used with allow none, as it could give tools back"
        )


def settings(turn: Turn) -> Record:
    found: Record = dict.fromkeys(_OFF, False) | disabled_servers(turn)
    found |= {"web_search": "disabled", "project_doc_max_bytes": 0}
    if short_prompt.is_used(turn):
        found |= short_prompt.settings(turn)
        if (path := catalog.path_without_tools(turn)).exists():
            found["model_catalog_json"] = str(path)
    return found


def disabled_servers(turn: Turn) -> Record:
    """Each must be named, as an empty table changes nothing."""
    # Codex wants a transport even so, and not every process reads the file that has it.
    servers = {
        name: {"enabled": False}
        | ({"url": "http://disabled.invalid"} if "url" in keys else {"command": "false"})
        for name, keys in Config(turn.options, turn.env).server_keys().items()
    }
    return {"mcp_servers": servers} if servers else {}
