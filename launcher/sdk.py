"""`--sdk-format`: version 1 of the protocol in which Headless' SDK reads a command's outcome."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from adk_exec import ConfigError
from adk_exec.backends import backend_names, get_backend
from adk_exec.build_info import build_info
from adk_exec.config import Config
from adk_exec.options import Options

from . import flags

Data = dict[str, Any]

_VERSION = 1
_BY_FLAG = {"--check": "check", "--list": "sessions.list", "--show-config": "config.show"}
_BY_WORDS: dict[tuple[str, ...], str] = {
    ("version",): "version",
    ("capabilities",): "capabilities",
    **{("run", verb): f"runs.{verb}" for verb in ("list", "view")},
    **{("cron", verb): f"cron.{verb}" for verb in ("list", "view")},
}


def capabilities() -> Data:
    return {
        "cliVersion": build_info().version,
        "protocolVersion": _VERSION,
        "sdkFormats": ["json", "ndjson"],
        "agents": [*backend_names()],
        "commands": ["invoke", *_BY_FLAG.values(), *_BY_WORDS.values()],
    }


def requested_command(words: Sequence[str], takes_value: set[str]) -> str | None:
    """The protocol's name for a command line, if that has the flag. It need not be valid."""
    given = [first.partition("=")[0] for first, *_ in flags.with_values(words, takes_value)]
    if "--sdk-format" not in given:
        return None
    names = [name for start, name in _BY_WORDS.items() if start == tuple(words[: len(start)])]
    return [*names, *(_BY_FLAG[flag] for flag in given if flag in _BY_FLAG), "invoke"][0]


def refuse(others: Mapping[str, object]) -> None:
    for name in filter(others.get, others):
        raise ConfigError(f"--sdk-format cannot be used with {name}")


def check_flags(given: Mapping[str, Any]) -> None:
    """For a backend's command."""
    is_in_tmux = given["tmux"] or (given["coordination"] == "tmux" and not given["run"])
    refuse({"--json": given["native"], "--events": given["events"], "--tmux": is_in_tmux})
    refuse({"--debug": given["debug"], "--print-command": given["print_command"]})


def envelope(kind: str, command: str, **members: Any) -> str:
    whole = {"protocolVersion": _VERSION, "type": kind, "command": command, **members}
    return json.dumps(whole, allow_nan=False, default=_as_text)


def _as_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return str(value)


def print_result(command: str, data: Data) -> None:
    click.echo(envelope("result", command, exitCode=0, data=data))


def print_error(command: str, message: str, code: int, kind: str) -> None:
    error = {"message": message or kind, "kind": kind}
    click.echo(envelope("error", command, exitCode=code, error=error))


def configured(backend: str, given: Options) -> Options:
    return Config.load().applied(given.updated(backend=backend), get_backend(backend))
