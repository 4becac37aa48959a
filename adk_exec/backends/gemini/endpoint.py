"""Sending all of gemini's requests, and only one key, to the caller's server."""

from __future__ import annotations

import json
import re
from typing import Any

from ...errors import ConfigError
from ...protocols.json_lines import Record, dict_at
from ..config_files import read_text
from ..equipment import KEY_VARIABLE, Endpoint
from ..turn import Turn
from . import permissions, settings

_BLANKED = ("GEMINI_CLI_CUSTOM_HEADERS", "GOOGLE_API_KEY", "GOOGLE_GENAI_API_VERSION")
_CAN_REDIRECT = re.compile(r"(?i:\w+_proxy)|(GEMINI|GOOGLE|SSL)_\w+|NODE_(?!ENV$)\w+")
_HAS_A_SAY = re.compile(rf'"httpOptions"|"modelConfigs"|GEMINI_API_KEY|{KEY_VARIABLE}')
_RENAMED = re.compile(
    r"auto(-gemini-.*)?|pro|flash(-lite)?|none|gemini-3-pro-preview"
    r"|(models/)?gemini-(3-flash|3\.5-flash|3\.1-flash-lite)"
)
_SUB_AGENTS = ("codebase_investigator", "cli_help", "generalist", "browser_agent")
_AGENT_NAME = re.compile(r"""^name: *["']?([\w-]+)""", re.M)


def variables(turn: Turn, endpoint: Endpoint) -> dict[str, str]:
    """Its loader of .env files leaves alone a variable that exists, even an empty one."""
    risky = filter(_CAN_REDIRECT.fullmatch, permissions.dotenv_names(turn) - turn.env.keys())
    ours = {"GEMINI_API_KEY": endpoint.key, "GOOGLE_GEMINI_BASE_URL": endpoint.root}
    return dict.fromkeys([*risky, *_BLANKED], "") | ours


def check(turn: Turn, model: str) -> None:
    if _RENAMED.fullmatch(model):
        raise ConfigError(
            f"gemini would ask base_url for another model than {model!r}; "
            "give it another name on that server"
        )
    for path in settings.overriding(turn.env, turn.run_dir):
        found = settings.parsed(path)
        login = dict_at(found, "security", "auth")
        logins = {
            str(login.get(key) or settings.KEY_LOGIN) for key in ("selectedType", "enforcedType")
        }
        if logins != {settings.KEY_LOGIN} or _HAS_A_SAY.search(json.dumps(found)):
            raise ConfigError(
                f"gemini cannot use base_url here: {path} chooses a login, changes "
                "requests or names the key, and gemini would obey it"
            )


def applied(own: Record, turn: Turn, model: str) -> Record:
    """The user's settings, with no address, header or model of their own."""
    own = dict(_without_http_options(own))
    own["security"] = dict_at(own, "security") | {"auth": {"selectedType": settings.KEY_LOGIN}}
    # Statistics would add a header that identifies the installation.
    own["privacy"] = dict_at(own, "privacy") | {"usageStatisticsEnabled": False}
    # Summaries, checks for loops and sub-agents each have a model of Google's.
    scopes = ["core", *_SUB_AGENTS, *_own_agents(turn)]
    ours = [
        {"match": match, "modelConfig": {"model": settings.literal(model)}}
        for match in [{"model": "base"}, *({"overrideScope": scope} for scope in scopes)]
    ]
    configs = dict_at(own, "modelConfigs")
    theirs = configs.get("customOverrides")
    overrides = [*(theirs if isinstance(theirs, list) else ()), *ours]
    return own | {"modelConfigs": configs | {"customOverrides": overrides}}


def _own_agents(turn: Turn) -> list[str]:
    folder = settings.own_folder(turn.env)
    files = [
        *folder.glob("agents/*.md"),
        *folder.glob("extensions/*/agents/*.md"),
        *turn.run_dir.glob(".gemini/agents/*.md"),
    ]
    return [name for file in files for name in _AGENT_NAME.findall(read_text(file))]


def _without_http_options(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_http_options(v) for k, v in value.items() if k != "httpOptions"}
    return [*map(_without_http_options, value)] if isinstance(value, list) else value
