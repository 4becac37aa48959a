"""Which of the user's variables and files an agent takes into a container or a sandbox."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from .. import settings
from ..backends import Backend, Installation
from ..options import Options

_HOST_PATHS = frozenset({"HOME", "PATH", "TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"})
_KEY_FILE_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"  # Any program on Google's SDKs reads it.


@dataclass(frozen=True)
class Belonging:
    source: Path
    name: str
    """Its usual path under a home."""
    is_login: bool


def host_environment(options: Options) -> dict[str, str]:
    return {**settings.environment(), **(options.env or {})}


def home(host: Mapping[str, str]) -> Path:
    return Path(host.get("HOME") or Path.home())


def host_paths(installation: Installation) -> frozenset[str]:
    """The variables that name places on this machine."""
    return _HOST_PATHS | {name for name, _ in installation.home_overrides}


def relocated(installation: Installation, host: Mapping[str, str]) -> dict[str, Path]:
    """The variables that have moved the CLI's files out of the home, and where to."""
    names = (name for name, _ in installation.home_overrides)
    return {name: Path(host[name]).absolute() for name in names if host.get(name)}


def variables(backend: type[Backend], options: Options) -> dict[str, str]:
    """The agent's own credentials and what the user gave, with no path of this machine."""
    left_out = host_paths(backend.installation)
    given = {name: value for name, value in (options.env or {}).items() if name not in left_out}
    own = backend.container_env(options, host_environment(options))
    return own | given | dict(options.docker_env or options.modal_env or {})


def files(installation: Installation, host: Mapping[str, str]) -> Iterator[Belonging]:
    """The CLI's logins and settings, of those that exist."""
    logins = installation.credential_files
    for name in (*logins, *installation.config_files):
        path = _source(name, installation, host)
        for source in sorted(path.parent.glob(path.name)) if "*" in name else [path]:
            if _is_file(source):
                yield Belonging(source, str(Path(name).with_name(source.name)), name in logins)


def key_files(installation: Installation, env: Mapping[str, str]) -> list[Path]:
    """The files that the agent's variables name in the place of a key."""
    names = dict.fromkeys((*installation.credential_variables, _KEY_FILE_VARIABLE))
    paths = (Path(env.get(name, "")) for name in names)
    return [path for path in paths if path.is_absolute() and _is_file(path)]


def _source(name: str, installation: Installation, host: Mapping[str, str]) -> Path:
    moved = relocated(installation, host)
    for variable, folder in installation.home_overrides:
        if variable in moved and Path(name).is_relative_to(folder):
            return moved[variable] / Path(name).relative_to(folder)
    return home(host).absolute() / name


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path's own can raise
