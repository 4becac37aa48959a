"""Reading a one-shot command line that a job is to run later."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import Any

import click

from adk_exec import ConfigError, default_backend
from adk_exec.backends import is_backend
from adk_exec.options import SPECS
from adk_exec.places.piped import is_piped

from . import flags, literal, oneshot

_TEXTS = ("prompt", "input_schema", "output_schema")


def parse_one_shot(
    words: Sequence[str], also: Collection[str] = (), added: Sequence[click.Parameter] = ()
) -> dict[str, Any]:
    """The values of the run options, and of the parameters in `also` and `added`.

    Any other flag is refused.
    """
    name = words[0] if words and (words[0] == "exec" or is_backend(words[0])) else None
    command = literal.exec_command if name == "exec" else oneshot.backend_command(name)
    command = copy.copy(command)
    command.params = [*command.params, *added]
    also = {*also, *(parameter.name or "" for parameter in added)}
    context = command.make_context(name or "", list(words[1:] if name else words))
    given = dict(context.params)
    for path in filter(is_piped, given["files"] or ()):
        raise ConfigError(
            f"--file {path} cannot be used in a job, which runs in another process and may run "
            "again; save the data to a file, and attach that"
        )
    for text in _TEXTS:
        if f"{text}_file" not in also:
            given[text] = flags.read_either(given, text)
    for parameter in command.params:
        is_explicit = (
            context.get_parameter_source(parameter.name or "")
            is click.core.ParameterSource.COMMANDLINE
        )
        if parameter.name in given and parameter.name not in (*SPECS, *also):
            del given[parameter.name]
            if is_explicit:
                raise ConfigError(f"{parameter.opts[0]} cannot be used in this job")
    if name == "exec":
        return literal.with_usual_terminal(given)
    return given | {"backend": name or given["backend"] or default_backend()}
