"""The one check that a backend and a place can honour the options, for a run or for a TUI."""

from __future__ import annotations

import dataclasses

from ..backends import Backend, get_backend
from ..backends.raw_command import RawCommand
from ..errors import ConfigError
from ..options import SPECS, Options
from .location import check_combination


def checked_backend(options: Options) -> type[Backend]:
    if options.backend is None and options.cmd is None:
        raise ConfigError('give cmd, such as ["my-agent"], or backend, such as "codex"')
    backend = get_backend(options.backend) if options.backend else RawCommand
    for name, value in options.given().items():
        applies_to = SPECS[name].applies_to
        if value is False or (name, value) == ("billing", "auto"):
            continue
        if applies_to in ("backend", "some") and backend is RawCommand:
            raise ConfigError(
                f"{name} needs a backend: a literal command is run exactly as given. "
                "Name a backend, or put the CLI's own flag in the command"
            )
        if applies_to == "command" and backend is not RawCommand:
            raise ConfigError(f"{name} is for a literal command; {backend.name} runs without it")
        is_lacking = applies_to == "some" and name not in backend.capabilities.options
        if is_lacking and name != "reasoning_effort":
            raise ConfigError(f"{backend.name} has no {name} setting; leave it unset")
    check_combination(options)
    for name in options.fallback or ():
        get_backend(name)
    if options.session and options.resume:
        raise ConfigError("give session, which is a name of yours, or resume, not both")
    if options.answer_by == "file" and options.allow == "read-only":
        raise ConfigError("a read-only agent cannot answer by file; leave answer_by unset")
    schema = options.output_schema
    if options.answer_by == "prose" and schema and not schema.is_default_for("output"):
        raise ConfigError("prose fits only the default output schema; leave answer_by unset")
    return backend


def drop_unsupported(options: Options) -> tuple[Options, list[str]]:
    """Check options that settings have completed. An effort that is lacking is only a warning."""
    backend = checked_backend(dataclasses.replace(options, resume=None))
    if options.reasoning_effort and "reasoning_effort" not in backend.capabilities.options:
        warning = f"{backend.name} has no reasoning effort setting, and runs without it"
        return dataclasses.replace(options, reasoning_effort=None), [warning]
    return options, []
