"""Which of the user's credentials and settings go into a container or a sandbox.

The agent's keys go in with their base URL and region. Its login and config files are copied from
wherever a variable such as `CODEX_HOME` has moved them, and `--show-config` lists them. From `env`,
paths of this machine such as `PATH` are left out. A fallback agent gets its own credentials. A
literal command and an ACP agent get none, so name their keys with `docker_env` or `modal_env`, as
for a custom provider.

AWS access keys open a whole account, so they go in only for claude, with `billing="api"` or
`CLAUDE_CODE_USE_BEDROCK`. To let `billing="auto"` turn from a subscription to Bedrock, set
`AWS_BEARER_TOKEN_BEDROCK` or name the keys, with `AWS_SESSION_TOKEN` if there is one. The region
goes in by itself, and `~/.aws` and `AWS_PROFILE` do not.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..backends import Backend, Installation
from ..options import Options

_PATH_VARIABLES = frozenset({"HOME", "PATH", "TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"})
_KEY_FILE_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"  # Any program on Google's SDKs reads it.


@dataclass(frozen=True)
class HomeFile:
    """A file in which a CLI keeps a login or settings."""

    source: Path
    name: str
    """Its usual path under a home."""
    is_login: bool


def home_directory(host: Mapping[str, str]) -> Path:
    return Path(host.get("HOME") or Path.home())


def path_variables(installation: Installation) -> frozenset[str]:
    """The variables whose values are paths on this machine."""
    return _PATH_VARIABLES | {name for name, _ in installation.home_overrides}


def relocated(installation: Installation, host: Mapping[str, str]) -> dict[str, Path]:
    """The variables that have moved the CLI's files out of the home, and where to."""
    names = (name for name, _ in installation.home_overrides)
    return {name: Path(host[name]).absolute() for name in names if host.get(name)}


def variables(backend: type[Backend], options: Options) -> dict[str, str]:
    """The agent's own credentials and what the user gave, with no path of this machine."""
    excluded = path_variables(backend.installation)
    given = {name: value for name, value in (options.env or {}).items() if name not in excluded}
    own = backend.container_env(options, options.environment())
    return own | given | dict(options.docker_env or options.modal_env or {})


def files(installation: Installation, host: Mapping[str, str]) -> Iterator[HomeFile]:
    """The CLI's login and settings files that exist."""
    logins = installation.credential_files
    for name in (*logins, *installation.config_files):
        path = _source_path(name, installation, host)
        for source in sorted(path.parent.glob(path.name)) if "*" in name else [path]:
            if _is_file(source):
                yield HomeFile(source, str(Path(name).with_name(source.name)), name in logins)


def key_files(installation: Installation, env: Mapping[str, str]) -> list[Path]:
    """The key files whose paths are in the agent's variables."""
    names = dict.fromkeys((*installation.credential_variables, _KEY_FILE_VARIABLE))
    paths = (Path(env.get(name, "")) for name in names)
    return [path for path in paths if path.is_absolute() and _is_file(path)]


def _source_path(name: str, installation: Installation, host: Mapping[str, str]) -> Path:
    moved = relocated(installation, host)
    for variable, folder in installation.home_overrides:
        if variable in moved and Path(name).is_relative_to(folder):
            return moved[variable] / Path(name).relative_to(folder)
    return home_directory(host).absolute() / name


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file can raise
