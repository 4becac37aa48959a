"""Our environment variables, and the directory that holds our state."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path

from .errors import ConfigError

__all__ = ["home"]

_environment: ContextVar[Mapping[str, str]] = ContextVar("environment", default=os.environ)


def environment() -> Mapping[str, str]:
    """The variables that a run starts from: this process's, or in a worker its job's."""
    return _environment.get()


@contextlib.contextmanager
def using_environment(variables: Mapping[str, str]) -> Iterator[None]:
    token = _environment.set(variables)
    try:
        yield
    finally:
        _environment.reset(token)


def setting(name: str, env: Mapping[str, str] | None = None) -> tuple[str, str] | None:
    """The variable ADK_EXEC_<name> or else HEADLESS_<name>: its full name and value."""
    for variable in (f"ADK_EXEC_{name}", f"HEADLESS_{name}"):
        if value := (environment() if env is None else env).get(variable, "").strip():
            return variable, value
    return None


def seconds(name: str, default: float) -> float:
    variable, value = setting(name) or ("", str(default))
    with contextlib.suppress(ValueError):
        if 0 < float(value) < 1e9:
            return float(value)
    raise ConfigError(f"{variable} must be a number of seconds above 0")


def home() -> Path:
    """The state directory: ADK_EXEC_HOME, or else ~/.adk-exec."""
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
