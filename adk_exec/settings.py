"""Our environment variables, and the directory that holds our state."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from .errors import ConfigError


def setting(name: str, env: Mapping[str, str] = os.environ) -> tuple[str, str] | None:
    """The variable ADK_EXEC_<name> or else its twin HEADLESS_<name>: its full name and value."""
    for variable in (f"ADK_EXEC_{name}", f"HEADLESS_{name}"):
        if value := env.get(variable, "").strip():
            return variable, value
    return None


def home() -> Path:
    return Path(os.environ.get("ADK_EXEC_HOME") or "~/.adk-exec").expanduser().absolute()


def state_directory(*parts: str) -> Path:
    """A folder of ours, made if need be, that only this user can enter."""
    directory = home()
    try:
        for part in ("", *parts):
            directory /= part
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(
            f"cannot create {directory}: {error.strerror}; ADK_EXEC_HOME chooses another place"
        ) from None
    return directory
