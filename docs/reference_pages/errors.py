"""Each error, with its kind and its cause."""

import inspect
from collections.abc import Iterator

import adk_exec.tmux
from adk_exec import ExecError

from . import one_line, table


def page() -> Iterator[str]:
    yield "# Errors"
    yield (
        "Every error has a `kind`, and the `run_id` of its run if that had begun. A `RunError` "
        "also has `exit_code`, the end of `stderr`, `session_id` and the partial `result`. If its "
        "`session_lost` is true, the CLI's conversation cannot go on, and a session or an "
        "ExecAgent starts a new one at its next turn."
    )
    yield table(("Error", "`kind`", "Subclass of", "Cause"), _rows(ExecError))


def _rows(error: type[ExecError]) -> Iterator[tuple[str, ...]]:
    name = error.__name__
    for module in (adk_exec, adk_exec.tmux):
        if name in module.__all__:
            prefix = "" if module is adk_exec else f"{module.__name__.rpartition('.')[2]}."
            bases = ", ".join(f"`{base.__name__}`" for base in error.__bases__)
            yield f"`{prefix}{name}`", f"`{error.kind}`", bases, one_line(inspect.getdoc(error))
            break
    for subclass in sorted(error.__subclasses__(), key=lambda each: each.__name__):
        yield from _rows(subclass)
