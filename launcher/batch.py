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

from .exits import until_signalled
from .inspection import print_table
from .stored import parse_one_shot

if TYPE_CHECKING:
    from adk_exec.jobs.batches import Batch

_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_FIELDS = ("name", "state", "total", "ok", "failed", "active", "cost", "out")


@click.group(epilog="\b\nExample:\n  adk-exec batch list")
def batch() -> None:
    """Run one task over many inputs."""


@batch.command(
    epilog="\b\nExample:\n  adk-exec batch run tickets.csv --out results.jsonl -- \\\n"
    "    codex --prompt 'Classify this ticket' --output-schema-file label.json"
)
@click.argument("inputs")
@click.argument("command", nargs=-1, required=True)
@click.option("--out", required=True, metavar="PATH", help="The results, as JSON Lines.")
@click.option("--concurrency", type=int, default=4, show_default=True, help="Items at once.")
@click.option("--name", help="The batch's name. By default it follows from --out.")
@click.option("--max-cost", metavar="USD", help="Start no item once the batch has cost this much.")
@click.option("--restart", is_flag=True, help="Discard what the batch has done, and begin again.")
def run(inputs: str, command: tuple[str, ...], **settings: Any) -> None:
    """Run COMMAND on each row of INPUTS, which is JSON Lines or CSV.

    COMMAND is any one-shot command line, after --. Running the same command again resumes it.
    """
    from adk_exec.jobs import batches

    runner = ExecRunner(**parse_one_shot(command))
    _wait(functools.partial(batches.arun, runner, inputs, **settings))


@batch.command(epilog="\b\nExample:\n  adk-exec batch retry tickets")
@click.argument("name")
def retry(name: str) -> None:
    """Run the failed and unfinished items again."""
    from adk_exec.jobs import batches

    _wait(functools.partial(batches.aretry, name))


@batch.command("list", epilog="\b\nExample:\n  adk-exec batch list --json")
@_as_json
def list_command(as_json: bool) -> None:
    """List the batches, the newest first."""
    from adk_exec.jobs import batches

    found = [_to_json(batch) for batch in batches.list_all()]
    if as_json:
        click.echo(json.dumps(found))
    else:
        print_table([[field.upper() for field in _FIELDS], *(list(row.values()) for row in found)])


@batch.command(epilog="\b\nExample:\n  adk-exec batch status tickets")
@click.argument("name")
@_as_json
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
            words = f"{done}/{now.total} done, {now.failed} failed, ${now.cost:.2f}"
            if not bar.task_ids:
                bar.add_task(words, total=now.total, completed=done)
            bar.update(bar.task_ids[0], description=words, completed=done)

        yield show


def _to_json(batch: Batch) -> dict[str, Any]:
    return {field: getattr(batch, field) for field in _FIELDS} | {
        "out": batch.out and str(batch.out)
    }


def _summary(batch: Batch) -> str:
    left = batch.total - batch.ok - batch.failed
    counts = f"{batch.ok} ok, {batch.failed} failed" + (f", {left} not finished" if left else "")
    return f"the batch {batch.name} is {batch.state}: {counts}, ${batch.cost:.2f}"
