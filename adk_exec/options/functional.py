"""Options in ainvoke's functional style: `with_timeout(30)` is `timeout=30`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..errors import ConfigError, shorten
from ..frozen import frozen
from ..process import Sink
from .types import Duration, SchemaSource, StrPath


@frozen
class Option:
    """What a `with_…` function gives."""

    name: str
    value: Any


if TYPE_CHECKING:

    class NeutralOption(Option):
        """One that leaves the type of the output as it is."""

else:
    NeutralOption = Option


def with_prompt(prompt: str) -> NeutralOption:
    """Instructions for the agent."""
    return NeutralOption("prompt", prompt)


def with_extra_args(*arguments: str) -> NeutralOption:
    """More arguments for the agent."""
    return NeutralOption("extra_args", arguments)


def with_use_tty(use_tty: bool = True) -> NeutralOption:
    """Run the command on a pseudo-terminal."""
    return NeutralOption("use_tty", use_tty)


def with_timeout(timeout: Duration) -> NeutralOption:
    """The limit for the whole run: seconds, a timedelta, or text such as "1h30m"."""
    return NeutralOption("timeout", timeout)


def with_input_schema(schema: SchemaSource) -> NeutralOption:
    """What the input must fit."""
    return NeutralOption("input_schema", schema)


def with_output_schema(schema: SchemaSource) -> Option:
    """What the answer must fit. Only the keyword form gives the result a static type."""
    return Option("output_schema", schema)


def with_run_dir(run_dir: StrPath) -> NeutralOption:
    """The agent's working directory, which must exist."""
    return NeutralOption("run_dir", run_dir)


def with_stdout(sink: Sink) -> NeutralOption:
    """Receives the agent's stdout."""
    return NeutralOption("stdout", sink)


def with_stderr(sink: Sink) -> NeutralOption:
    """Receives the agent's stderr."""
    return NeutralOption("stderr", sink)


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
