"""Which agent to start and which registry to look in, when options and variables both speak."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import ConfigError
from ...options import Options
from ...options.declared import check_option
from ...settings import setting

# Within each group the options exclude each other, and the first variable that is set counts.
_AGENT = {"acp_command": "ACP_COMMAND", "acp_agent": "ACP_AGENT"}
_REGISTRY = {"acp_registry_file": "ACP_REGISTRY_FILE", "acp_registry": "ACP_REGISTRY_URL"}
INLINE_REGISTRY = "ACP_REGISTRY_JSON"


def from_variables(env: Mapping[str, str]) -> dict[str, Any]:
    """None for the rest of a group, so that a variable also wins over those in config.toml."""
    is_inline = setting(INLINE_REGISTRY, env)
    registry = dict.fromkeys(_REGISTRY) if is_inline else _first_set(_REGISTRY, env)
    return _first_set(_AGENT, env) | registry


def _first_set(group: Mapping[str, str], env: Mapping[str, str]) -> dict[str, Any]:
    for option, name in group.items():
        if found := setting(name, env):
            try:
                return dict.fromkeys(group) | {option: check_option(option, found[1])}
            except ConfigError as error:
                raise ConfigError(f"{found[0]}: {error}") from None
    return {}


def selected(options: Options, env: Mapping[str, str]) -> Options:
    """Just one way to name the agent, and at most one to name the registry."""
    if options.cmd:
        return Options(acp_command=options.cmd)
    implied = from_variables(env)
    if not (agent := _one_of(_AGENT, options, implied)):
        raise ConfigError(
            "acp needs an agent: give --acp-command, such as 'opencode acp', "
            "or --acp-agent with an id from the ACP registry"
        )
    registry = _one_of(_REGISTRY, options, implied) if "acp_agent" in agent else {}
    return Options(**agent, **registry)


def _one_of(group: Mapping[str, str], options: Options, implied: dict[str, Any]) -> dict[str, Any]:
    chosen = {name: value for name, value in options.given().items() if name in group}
    if len(chosen) > 1:  # What a variable filled in yields to what was given.
        chosen = {name: value for name, value in chosen.items() if value != implied.get(name)}
    if len(chosen) > 1:
        raise ConfigError(f"{' and '.join(group)} are both set, here or in config.toml; keep one")
    return chosen
