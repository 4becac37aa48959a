"""One task for several runners, each in a worktree of its own. One result is kept.

Every runner's options are checked before any runner starts. `workspace`, `session` and `resume` are
refused, and all the runners must have the same `run_dir`. If one runner has checks, all must have
some. Stdin or a pipe among the `files` is read once, and every runner gets it.

A runner is named after its backend and model, such as `claude:opus`, or after its program. A name
that repeats gets a number, as in `codex#2`. The race's `on_event` gets `RaceStatus`, `RaceEvent`
and `Finished`, and a runner's own `on_event` gets only that runner's events.

The result's usage counts all the runners, and a cancelled one as far as it had reported. Its `cost`
is None if a runner reported nothing or has no known price, or if the CLIs' own figures and
estimates would be mixed.

A judge may be async, and `timeout` does not limit it. If it raises, or returns something other than
one of the results, all the work is kept and `RaceError.passed` has the results. After Ctrl-C, a
cancellation or an error in `on_event`, only work that has already passed is kept. A warning names
each branch that is kept. A branch or a stash that an agent made by itself always stays.

If all the runners meet the same `ConfigError`, that is raised in place of a `RaceError`. With no
winner, the command's exit code is the one that all the runners share, or else 1.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, Unpack, overload

from .._sync import run_blocking
from ..errors import ConfigError, shorten
from ..options import Options
from ..options.keywords import CallKeywords, RunOptions
from ..options.types import SchemaSource, SchemaType
from ..results import Result
from .api import ExecRunner
from .invocation import Invocation
from .race_entry import prepare_entries
from .race_loop import RaceLoop

T = TypeVar("T")

Runners: TypeAlias = Sequence[ExecRunner[T]] | Mapping[str, ExecRunner[T]]
Judge: TypeAlias = Callable[[list[Result[T]]], Result[T] | Awaitable[Result[T]]]


# No last overload takes every call: with a lambda as the judge, mypy would then infer Any.
@overload
def race(
    runners: Runners[Any],
    task: Invocation[SchemaType[T]],
    *,
    judge: Judge[T] | None = None,
    **options: Unpack[RunOptions],
) -> Result[T]: ...
@overload
def race(
    runners: Runners[Any],
    task: str | Invocation[None],
    *,
    judge: Judge[T] | None = None,
    output_schema: SchemaType[T],
    **options: Unpack[CallKeywords],
) -> Result[T]: ...
@overload
def race(
    runners: Runners[T],
    task: str | Invocation[None],
    *,
    judge: Judge[T] | None = None,
    output_schema: None = None,
    **options: Unpack[CallKeywords],
) -> Result[T]: ...
@overload
def race(
    runners: Runners[Any],
    task: str,
    *,
    judge: Judge[Any] | None = None,
    output_schema: SchemaSource | None,
    **options: Unpack[CallKeywords],
) -> Result[Any]: ...
@overload
def race(
    runners: Runners[Any],
    task: Invocation,
    *,
    judge: Judge[Any] | None = None,
    **options: Unpack[RunOptions],
) -> Result[Any]: ...
def race(
    runners: Runners[Any],
    task: str | Invocation,
    *,
    judge: Judge[Any] | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """Give the task to all the runners at once, and return the winner's result.

        result = race([codex, claude], "Fix the date parser", verify="pytest -q")
        result.changes.apply()

    The first whose checks pass wins. With `judge`, all run to their end, and it picks one of the
    passing results. The others are ended, and their work is removed. With no winner, it raises
    RaceError and keeps the work. The options apply to each runner, except that `on_event` gets the
    race's events. A mapping gives the runners names.
    """
    return run_blocking(arace(runners, task, judge=judge, **options))


@overload
async def arace(
    runners: Runners[Any],
    task: Invocation[SchemaType[T]],
    *,
    judge: Judge[T] | None = None,
    **options: Unpack[RunOptions],
) -> Result[T]: ...
@overload
async def arace(
    runners: Runners[Any],
    task: str | Invocation[None],
    *,
    judge: Judge[T] | None = None,
    output_schema: SchemaType[T],
    **options: Unpack[CallKeywords],
) -> Result[T]: ...
@overload
async def arace(
    runners: Runners[T],
    task: str | Invocation[None],
    *,
    judge: Judge[T] | None = None,
    output_schema: None = None,
    **options: Unpack[CallKeywords],
) -> Result[T]: ...
@overload
async def arace(
    runners: Runners[Any],
    task: str,
    *,
    judge: Judge[Any] | None = None,
    output_schema: SchemaSource | None,
    **options: Unpack[CallKeywords],
) -> Result[Any]: ...
@overload
async def arace(
    runners: Runners[Any],
    task: Invocation,
    *,
    judge: Judge[Any] | None = None,
    **options: Unpack[RunOptions],
) -> Result[Any]: ...
async def arace(
    runners: Runners[Any],
    task: str | Invocation,
    *,
    judge: Judge[Any] | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """Like `race`. Cancelling it ends all the runners, and keeps only work that has passed."""
    listener = Options().updated(**options).on_event
    if not (judge is None or callable(judge)):
        raise ConfigError(f"judge must be a function, not {shorten(repr(judge), 80)}")
    entries = await prepare_entries(runners, task, {**options, "on_event": None})
    return await RaceLoop(entries, judge, listener).result()
