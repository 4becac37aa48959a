"""`adk-exec batch` and `adk-exec worker`."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any

import click

from adk_exec import ExecRunner
from adk_exec.usage import format_cost

from . import flags
from .exits import until_signalled
from .inspection import print_table
from .output import say
from .stored import parse_one_shot

if TYPE_CHECKING:
    from adk_exec.jobs.batches import Batch

_RESUMING = "Running it again"
_update_env = click.option(
    "--update-env",
    cls=flags.Flag,
    group=_RESUMING,
    is_flag=True,
    help="Go on although the batch's variables have other values.",
)
_reading = functools.partial(click.option, cls=flags.Flag, group="Reading INPUTS")
_FIELDS = ("name", "state", "total", "ok", "failed", "active", "cost", "out")


@click.group(epilog="\b\nExample:\n  adk-exec batch list")
def batch() -> None:
    """Run one task over many inputs."""


def _template_flags() -> list[click.Parameter]:
    about = "A prompt in which each {column} is filled from the row."
    return [*flags.text_or_file("prompt_template", "TEXT", about)]


@batch.command(
    cls=flags.Command,
    params=_template_flags(),
    epilog="\b\nExample:\n  adk-exec batch run tickets.csv --out results.jsonl -- \\\n"
    "    codex --prompt 'Classify this ticket' --output-schema-file label.json",
)
@click.argument("inputs")
@click.argument("command", nargs=-1, required=True)
@click.option("--out", required=True, metavar="PATH", help="The file for the results.")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="jsonl (the default), or csv with the inputs beside the answers.",
)
@click.option("--concurrency", type=int, default=4, show_default=True, help="Items at once.")
@click.option("--name", help="The batch's name. By default it follows from --out.")
@click.option("--max-cost", metavar="USD", help="Start no item once the batch has cost this much.")
@click.option(
    "--restart",
    cls=flags.Flag,
    group=_RESUMING,
    is_flag=True,
    help="Discard what the batch has done, and begin again.",
)
@_update_env
@_reading("--encoding", metavar="NAME", help="That of INPUTS, if not UTF-8 or UTF-16.")
@_reading("--delimiter", metavar="CHARACTER", help="What separates its cells, or the word tab.")
@_reading("--skip-rows", type=int, metavar="N", help="How many lines come before its header.")
@_reading("--quotes/--no-quotes", default=None, help="Whether its quote marks enclose cells.")
def run(inputs: str, command: tuple[str, ...], **settings: Any) -> None:
    """Run COMMAND on each row of INPUTS, which is JSON Lines, a JSON array or CSV.

    COMMAND is any one-shot command line, after --. Running the same command again resumes it.
    """
    from adk_exec.jobs import batches

    given = parse_one_shot(command, added=_template_flags())
    for name in ("prompt_template", "prompt_template_file"):  # They may be on either side of --.
        value = given.pop(name)
        settings[name] = settings[name] if value is None else value
    settings["prompt_template"] = flags.read_either(settings, "prompt_template")
    _wait(functools.partial(batches.arun, ExecRunner(**given), inputs, **settings))


@batch.command(epilog="\b\nExample:\n  adk-exec batch retry tickets")
@click.argument("name")
@_update_env
def retry(name: str, update_env: bool) -> None:
    """Run the failed and unfinished items again."""
    from adk_exec.jobs import batches

    _wait(functools.partial(batches.aretry, name, update_env=update_env))


@batch.command("list", epilog="\b\nExample:\n  adk-exec batch list --json")
@flags.as_json
def list_command(as_json: bool) -> None:
    """List the batches, the newest first."""
    from adk_exec.jobs import batches

    found = batches.list_all()
    if as_json:
        click.echo(json.dumps([_to_json(one) for one in found]))
        return
    rows = [_to_json(one) | {"cost": format_cost(one.cost)} for one in found]
    print_table([[*map(str.upper, _FIELDS)], *([row[field] for field in _FIELDS] for row in rows)])
    for one in (one for one in found if one.obstacle):
        say(f"the batch {one.name} is waiting, as {one.obstacle}")


@batch.command(epilog="\b\nExample:\n  adk-exec batch status tickets")
@click.argument("name")
@flags.as_json
def status(name: str, as_json: bool) -> None:
    """Show how far a batch has come."""
    from adk_exec.jobs import batches

    found = batches.status(name)
    click.echo(json.dumps(_to_json(found)) if as_json else _summary(found))


@batch.command(epilog="\b\nExample:\n  adk-exec batch cancel tickets")
@click.argument("name")
def cancel(name: str) -> None:
    """Stop a batch. Running it again resumes it."""
    from adk_exec.jobs import batches

    click.echo(_summary(batches.cancel(name)))


@batch.command(epilog="\b\nExample:\n  adk-exec batch rm tickets")
@click.argument("name")
@click.option("--force", is_flag=True, help="Even if it is running, or has changes with no branch.")
def rm(name: str, force: bool) -> None:
    """Delete a batch. Its results file and its branches stay."""
    from adk_exec.jobs import batches

    batches.remove(name, force=force)
    click.echo(f"the batch {name} is removed")


@click.command(epilog="\b\nExample:\n  adk-exec worker --concurrency 16")
@click.option("--concurrency", type=int, default=8, show_default=True, help="Jobs at once.")
@click.option("--list", "only_lists", is_flag=True, help="Show the running workers, and stop.")
def worker(concurrency: int, only_lists: bool) -> None:
    """Run batches, cron jobs and team messages until stopped.

    Needed on each machine that shares ADK_EXEC_DATABASE_URL. Without that, one starts on demand.
    """
    from adk_exec.jobs import workers

    if only_lists:
        print_table(
            [("HOST", "PID", "SLOTS"), *((w.host, w.pid, w.slots) for w in workers.list_all())]
        )
        for job, cause in workers.list_broken().items():
            click.echo(f"the job {job} was given up: {cause}", err=True)
        return
    argv = workers.command(concurrency)
    os.execv(argv[0], argv)


def _wait(work: Callable[..., Coroutine[Any, Any, Batch]]) -> None:
    with _progress_bar() as show:
        ended = until_signalled(work(on_progress=show))
    click.echo(_summary(ended), err=True)
    if ended.ok < ended.total:
        sys.exit(1)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[Batch], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), "{task.description}", progress.TimeRemainingColumn(), "left")
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, speed_estimate_period=3600
    ) as bar:

        def show(now: Batch) -> None:
            done = now.ok + now.failed
            words = f"{done}/{now.total} done, {now.failed} failed, {format_cost(now.cost)}"
            if not bar.task_ids:
                bar.add_task(words, total=now.total, completed=done)
            bar.update(bar.task_ids[0], description=words, completed=done)

        yield show


def _to_json(batch: Batch) -> dict[str, Any]:
    return {field: getattr(batch, field) for field in _FIELDS} | {
        "out": batch.out and str(batch.out),
        "obstacle": batch.obstacle,
    }


def _summary(batch: Batch) -> str:
    left = batch.total - batch.ok - batch.failed
    counts = f"{batch.ok} ok, {batch.failed} failed" + (f", {left} not finished" if left else "")
    waiting = f"; it is waiting, as {batch.obstacle}" if batch.obstacle else ""
    return f"the batch {batch.name} is {batch.state}: {counts}, {format_cost(batch.cost)}{waiting}"
