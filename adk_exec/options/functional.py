"""Options in ainvoke's functional style: `with_timeout(30)` is `timeout=30`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from ..errors import ConfigError, shorten
from ..frozen import frozen
from ..process import Sink


@frozen
class Option:
    name: str
    value: Any


def with_prompt(prompt: str) -> Option:
    return Option("prompt", prompt)


def with_extra_args(*arguments: str) -> Option:
    return Option("extra_args", arguments)


def with_use_tty(use_tty: bool = True) -> Option:
    return Option("use_tty", use_tty)


def with_timeout(timeout: float | timedelta | str) -> Option:
    return Option("timeout", timeout)


def with_input_schema(schema: Any) -> Option:
    return Option("input_schema", schema)


def with_output_schema(schema: Any) -> Option:
    return Option("output_schema", schema)


def with_run_dir(run_dir: str | os.PathLike[str]) -> Option:
    return Option("run_dir", run_dir)


def with_stdout(sink: Sink) -> Option:
    return Option("stdout", sink)


def with_stderr(sink: Sink) -> Option:
    return Option("stderr", sink)


def as_keywords(options: Iterable[Option], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Both styles as one set of keywords."""
    merged = dict(keywords)
    for option in options:
        if not isinstance(option, Option):
            raise ConfigError(
                f"{shorten(repr(option), 80)} is not an option; use a keyword or a with_… "
                "function, and give the command as one list"
            )
        if merged.get(option.name) is not None:
            raise ConfigError(f"{option.name} is given twice; keep one")
        merged[option.name] = option.value
    return merged
