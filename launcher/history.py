"""`adk-exec history`."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from adk_exec import ConfigError
from adk_exec.errors import escaped
from adk_exec.history import (
    RunRecord,
    RunSummary,
    find_run,
    follow_run,
    follow_text,
    list_runs,
    to_html,
    to_text,
    total_costs,
    write_html,
)
from adk_exec.usage import format_cost

from . import flags
from .inspection import print_table
from .output import say, showing_warnings

_TASK_CHARACTERS = 50
_FILTERS = {
    "--since": ("WHEN", "From this day or time, or this long ago: yesterday, 2026-03-01, 12h, 7d."),
    "--until": ("WHEN", "Up to this time, or to the end of this day."),
    "--agent": ("NAME", "Runs of this backend or ADK agent."),
    "--status": ("STATUS", "running, ok, failed, cancelled, killed or unknown."),
    "--directory": ("DIR", "Runs in this directory, or below it."),
    "--job": ("NAME", "Runs of this batch, cron job or team run."),
}


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for flag, (metavar, help) in reversed(_FILTERS.items()):
        command = click.option(flag, metavar=metavar, help=help)(command)
    return command


def _example(*lines: str) -> str:
    return "\b\nExample:" + "".join(f"\n  adk-exec history {line}" for line in lines)


@click.group(epilog=_example("list --since 12h", "show", "cost --by model"))
@click.pass_context
def history(context: click.Context) -> None:
    """See what has run, how it went and what it cost."""
    context.with_resource(showing_warnings(say))


@history.command("list", epilog=_example("list --since yesterday --status failed"))
@_filters
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=20,
    metavar="N",
    help="How many: 20 by default, and 0 for all.",
)
@flags.as_json
def list_command(limit: int, as_json: bool, **filters: Any) -> None:
    """List runs, the newest first."""
    runs = list_runs(limit=limit + 1 if limit else None, **filters)
    shown = runs[: limit or None]
    if as_json:
        click.echo(json.dumps([run.to_json() for run in shown]))
    else:
        heading = ("ID", "STARTED", "STATUS", "AGENT", "TOOK", "COST", "JOB", "TASK")
        print_table([heading, *(map(escaped, _row(run)) for run in shown)])
    if len(runs) > len(shown):
        say(f"these are the newest {limit}; --limit 0 lists all")


def _row(run: RunSummary) -> tuple[str, ...]:
    origin = run.origin
    task = " ".join((run.input_json or run.task or run.options.get("prompt", "")).split())
    return (
        run.id,
        f"{run.started.astimezone():%F %R}",
        f"{run.status} ({run.error_kind})" if run.error_kind else run.status,
        f"{origin.agent} ({run.backend})" if origin.agent else run.backend,
        "" if run.seconds is None else f"{run.seconds:,.1f} s",
        "" if run.cost is None else format_cost(run.cost),
        "/".join(filter(None, [origin.job, origin.item])),
        task if len(task) <= _TASK_CHARACTERS else f"{task[: _TASK_CHARACTERS - 1]}…",
    )


@history.command(epilog=_example("show 417a9f3c0b", "show --html --out run.html"))
@click.argument("id", required=False)
@click.option("--html", "as_html", is_flag=True, help="Make a web page, with the diff.")
@click.option("--out", type=Path, metavar="FILE", help="With --html, the file to write.")
@click.option(
    "--follow/--no-follow",
    default=None,
    help="Go on until the run ends. That is the default, except with --json and --html.",
)
@flags.as_json
def show(
    id: str | None, as_html: bool, out: Path | None, follow: bool | None, as_json: bool
) -> None:
    """Show one run's timeline and outcome.

    An ID may be the start or the end of one. Without it, the newest run is shown.
    """
    if as_html and as_json:
        raise ConfigError("--json and --html are two formats; choose one")
    if out and not as_html:
        raise ConfigError("--out needs --html")
    run = find_run(id)
    if not (as_html or as_json):
        for line in [to_text(run)] if follow is False else follow_text(run):
            click.echo(line)
        return
    if follow:
        for _ in follow_run(run.id):
            pass
        run = find_run(run.id)
    if as_json:
        click.echo(json.dumps(run.to_json()))
    else:
        _write_page(run, out or (Path(f"{run.id}.html") if sys.stdout.isatty() else None))


def _write_page(run: RunRecord, path: Path | None) -> None:
    if path is None:
        click.echo(to_html(run).encode(), nl=False)
    else:
        write_html(run, path)
        click.echo(f"Wrote {path}")


@history.command(epilog=_example("cost --since 7d", "cost --by job"))
@click.option(
    "--by",
    type=click.Choice(["day", "agent", "model", "job"], case_sensitive=False),
    default="day",
    help="What to total by; day is the default.",
)
@_filters
@flags.as_json
def cost(by: Any, as_json: bool, **filters: Any) -> None:
    """Total the runs' costs. Runs without a full price are counted apart."""
    totals = total_costs(by, **filters)
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(total) for total in totals]))
        return
    rows: list[Iterable[str]] = [
        (by.upper(), "RUNS", "TOKENS", "COST", "UNPRICED RUNS", "UNPRICED TOKENS")
    ]
    overall = total_costs(None, **filters) if len(totals) > 1 else []
    for t in (*totals, *(dataclasses.replace(total, key="total") for total in overall)):
        dollars = "" if t.cost is None else format_cost(t.cost)
        used = (f"{t.runs:,}", f"{t.tokens:,}", dollars)
        rows.append((escaped(t.key or ""), *used, f"{t.unpriced_runs:,}", f"{t.unpriced_tokens:,}"))
    print_table(rows)
