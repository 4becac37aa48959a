"""Which of the user's variables and files an agent takes into its container."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...backends import Backend
from ...options import Options

KEY_FILE_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"

# A key is of no use without these, or worse: without its address it would go to another server.
_COMPANIONS = {
    "codex": ("CODEX_ACCESS_TOKEN", "OPENAI_BASE_URL"),
    "claude": (
        *("ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"),
        *("CLAUDE_CODE_USE_BEDROCK", "AWS_REGION", "AWS_DEFAULT_REGION"),
    ),
    "gemini": (
        *("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_GENAI_USE_VERTEXAI"),
        *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
    ),
    "opencode": ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"),
}
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# Each variable, and the start of the paths under the home that it stands in for.
_RELOCATIONS = (
    ("CODEX_HOME", ".codex/"),
    ("CLAUDE_CONFIG_DIR", ".claude/"),
    ("PI_CODING_AGENT_DIR", ".pi/agent/"),
    ("XDG_DATA_HOME", ".local/share/"),
    ("XDG_CONFIG_HOME", ".config/"),
)
_ABOVE = (("CLAUDE_CONFIG_DIR", ".claude.json"), ("GEMINI_CLI_HOME", ".gemini/"))
HOST_PATHS = frozenset({"HOME", "PATH", "TMPDIR", *(name for name, _ in _RELOCATIONS + _ABOVE)})
"""Variables that name places on this machine."""

_STEERS_CLIENT = re.compile(
    r"HOME|PATH|TMPDIR|USER|LOGNAME|GO[A-Z]+|(?i:\w+_proxy)"
    r"|(_?CONTAINERS?|DOCKER|PODMAN|STORAGE|XDG|DBUS|SSH|SSL|LD|DYLD)_\w+"
)


@dataclass(frozen=True)
class Belonging:
    source: Path
    name: str
    """Its path under the container's home."""
    is_login: bool


def host_environment(options: Options) -> dict[str, str]:
    return os.environ | dict(options.env or {})


def variables(backend: type[Backend], options: Options) -> dict[str, str]:
    """The agent's own credentials and what the user gave, with no HOME yet."""
    host = host_environment(options)
    names = [*backend.installation.credential_variables, *_COMPANIONS.get(backend.name, ())]
    chosen = {}
    if backend.name == "claude":
        chosen["IS_SANDBOX"] = "1"  # Or it refuses its bypass mode to root.
        # They open a whole AWS account, so they go in only when Bedrock is asked for.
        if options.billing == "api" or host.get("CLAUDE_CODE_USE_BEDROCK"):
            names += _AWS_KEYS
    names += [name for name in options.env or () if name not in HOST_PATHS]
    chosen |= {name: host[name] for name in names if name in host}
    return chosen | dict(options.docker_env or {})


def steers_client(name: str) -> bool:
    """Whether the engine's client would itself obey a variable that is meant for the agent."""
    return bool(_STEERS_CLIENT.fullmatch(name))


def files(backend: type[Backend], options: Options) -> Iterator[Belonging]:
    host, logins = host_environment(options), backend.installation.credential_files
    names = [*logins, *backend.installation.config_files]
    if backend.name == "codex":
        profiles = _source(".codex/config.toml", host).parent.glob("*.config.toml")
        names += [f".codex/{profile.name}" for profile in profiles]
    for name in names:
        if os.path.isfile(source := _source(name, host)):  # noqa: PTH113 - Path's own can raise
            yield Belonging(source.absolute(), name, name in logins)


def _source(name: str, host: Mapping[str, str]) -> Path:
    for variable, start in _RELOCATIONS:
        if host.get(variable) and name.startswith(start):
            return Path(host[variable], name.removeprefix(start))
    above = (host.get(variable) for variable, start in _ABOVE if name.startswith(start))
    return Path(next(above, None) or host.get("HOME") or Path.home(), name)
