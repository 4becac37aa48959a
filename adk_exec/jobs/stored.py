"""A runner's options as JSON, with the names of its variables and never their values."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import settings
from .._secrets import Masker
from ..contract import Schema
from ..contract.files import existing_directory
from ..errors import ConfigError, ExecError
from ..options import SPECS, Options, Trait, checks, mcp_config, names_with
from ..places import piped
from .submission import Submission

StoredOptions = dict[str, Any]

_VARIABLES = names_with(Trait.VARIABLES)


def store(options: Options) -> StoredOptions:
    """The options as JSON. Paths become absolute, as a worker runs in another directory."""
    run_dir = existing_directory(options.run_dir)
    for source in filter(piped.is_piped, options.files or ()):
        raise ConfigError(f"a job cannot attach {piped.label(source)}, which can be read only once")
    stored: StoredOptions = {}
    for name, value in options.updated(run_dir=run_dir).given().items():
        if name in _VARIABLES:
            stored[name] = sorted(value)
        elif name == "mcp_servers":
            if not isinstance(value, Path) and any(mcp_config.literal_secrets(value)):
                raise ConfigError(
                    "a job stores no value of an MCP server's env or headers; "
                    "write ${NAME} for each, or give the servers as a file"
                )
            stored[name] = _to_json(value)
        elif not SPECS[name].is_data:
            raise ConfigError(f"{name} cannot be stored in a job, which runs in another process")
        elif isinstance(value, tuple) and any(map(callable, value)):
            raise ConfigError(f"a job runs in another process, so {name} takes only command lines")
        else:
            stored[name] = _to_json(value)
    for name in stored.keys() & names_with(Trait.PROGRAM):
        program = stored[name][0]
        if os.sep in program and not (run_dir / program).is_file() and Path(program).is_file():
            stored[name][0] = str(Path(program).absolute())
    return stored


def restore(stored: StoredOptions, submission: Submission) -> dict[str, Any]:
    """Keywords for ExecRunner, with each variable's value from the job's environment."""
    keywords, environment = dict(stored), settings.environment()
    for option in stored.keys() & _VARIABLES:
        for name in set(stored[option]) - environment.keys():
            raise ConfigError(f"the job needs the variable {name}, which its worker does not have")
        keywords[option] = {name: environment[name] for name in stored[option]}
    for name in submission.differing(environment):
        raise ConfigError(f"the job was given another value of {name} than its worker has")
    return keywords


def given_names(stored: StoredOptions) -> set[str]:
    """The variables that came with values. The job's other variables are only referred to."""
    return {name for option in _VARIABLES for name in stored.get(option, ())}


def variable_names(stored: StoredOptions) -> set[str]:
    names = given_names(stored) | mcp_config.referenced_variables(_servers(stored))
    return names | set(filter(None, [stored.get("api_key_env")]))


def _servers(stored: StoredOptions) -> Path | mcp_config.Servers:
    given = stored.get("mcp_servers", {})
    return Path(given) if isinstance(given, str) else given


def variables_of(options: Options) -> dict[str, str]:
    tables: list[Mapping[str, str]] = [getattr(options, name) or {} for name in _VARIABLES]
    merged = {name: value for table in tables for name, value in table.items()}
    for name in (n for table in tables for n, value in table.items() if merged[n] != value):
        raise ConfigError(f"a job has one value for each variable, and {name} is given two")
    return merged


def values_here(stored: StoredOptions, subject: str) -> dict[str, str]:
    """The value that each of the job's own variables has in this process."""
    names = given_names(stored)
    if missing := sorted(names - os.environ.keys()):
        raise ConfigError(
            f"{subject} needs {', '.join(missing)}, not set here; a job stores no variable's "
            "value, so export the one that it was given"
        )
    return {name: os.environ[name] for name in names}


def masker(stored: StoredOptions) -> Masker:
    """A masker of the values that the job's variables have in the current environment."""
    environment = settings.environment()
    values = [environment.get(name, "") for name in variable_names(stored)]
    return Masker(values + mcp_config.secrets(_servers(stored), environment), environment)


def checked_name(what: str, name: object) -> str:
    try:
        return checks.name(name)
    except ValueError as problem:
        raise ConfigError(f"{what} {problem}") from None


def kind_and_message(error: Exception) -> tuple[str, str]:
    return (error.kind, str(error)) if isinstance(error, ExecError) else ("error", repr(error))


def storable(text: str) -> str:
    """Escape NUL and lone surrogates, which PostgreSQL's text cannot hold."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _to_json(value: Any) -> Any:
    if isinstance(value, Schema):
        return value.document
    if isinstance(value, Path):
        return str(value.expanduser().absolute())
    return [_to_json(item) for item in value] if isinstance(value, tuple) else value
