"""A race on stderr: a live table on a terminal, and elsewhere a line for each change of state."""

from __future__ import annotations

import time
from typing import Any, Self

import click
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from adk_exec import Usage, events
from adk_exec.usage import format_cost

from .progress import Activity, clock, printable

_STYLES = {"won": "bold green", "passed": "green", "failed": "red", "cancelled": "dim"}


class _Row:
    """What is known of one runner."""

    def __init__(self) -> None:
        self.state, self.activity = "running", Activity()
        self.error: str | None = None
        self.usage: Usage | None = None
        self.checks: dict[str, bool] = {}
        """Whether each check passed when it last ran."""
        self._began = time.monotonic()
        self._ended: float | None = None

    def update(self, event: events.Event) -> None:
        self.activity.update(event)
        match event:
            case events.RaceStatus(_, state, error) if state != "running":
                self.state, self.error = state, error
                self._ended = self._ended or time.monotonic()
            case events.UsageUpdate(usage):
                self.usage = usage
            case events.CheckFinished(check):
                self.checks[check.name] = check.passed

    @property
    def seconds(self) -> float:
        return (self._ended or time.monotonic()) - self._began

    @property
    def cost(self) -> str:
        """Tokens stand in where no price is known."""
        if not (self.usage and self.usage.charges):
            return "-"
        cost = self.usage.cost
        return f"{self.usage.tokens.total:,} tokens" if cost is None else format_cost(cost)

    @property
    def cause(self) -> str:
        return (self.error or "").partition("\n")[0]


class RaceDisplay:
    def __init__(self, *, is_live: bool) -> None:
        self._rows: dict[str, _Row] = {}
        self._live: Live | None = None
        if is_live:
            self._live = Live(
                console=Console(stderr=True),
                get_renderable=self._table,
                redirect_stdout=False,
                redirect_stderr=False,
            )

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    @property
    def winner(self) -> str | None:
        return next((name for name, row in self._rows.items() if row.state == "won"), None)

    def update(self, event: events.Event) -> None:
        if not isinstance(event, events.RaceEvent | events.RaceStatus):
            return
        name, row = event.runner, self._rows.setdefault(event.runner, _Row())
        own = event.event if isinstance(event, events.RaceEvent) else event
        row.update(own)
        match own:
            case events.Notice(text, "warning"):
                self.say(f"{name}: {text}")
            case events.CheckFinished(check) if not self._live:
                self.say(f"{name}: {check.summary}")
            case events.RaceStatus(_, "running") if not self._live:
                self.say(f"{name}: running")
            case events.RaceStatus(_, state) if state != "won" and not self._live:
                cost = "" if row.cost == "-" else f", {row.cost}"
                cause = row.cause and f": {row.cause}"
                self.say(f"{name}: {state} after {clock(row.seconds)}{cost}{cause}")

    def say(self, text: str) -> None:
        line = f"adk-exec: {printable(text)}"
        if self._live and self._live.is_started:
            self._live.console.print(Text(line), soft_wrap=True)
        else:
            click.echo(line, err=True)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "state": row.state,
                "seconds": round(row.seconds, 3),
                "error": row.error,
                "usage": row.usage and row.usage.to_json(),
            }
            for name, row in self._rows.items()
        ]

    def _table(self) -> Table | Text:
        if not (rows := list(self._rows.items())):  # A copy, as another thread draws it.
            return Text()
        table = Table(box=None, expand=True, pad_edge=False)
        for title in ("agent", "state", "time", "checks", "cost"):
            table.add_column(title, no_wrap=True, max_width=30)
        table.add_column("activity", no_wrap=True, ratio=1)
        for name, row in rows:
            checks = list(row.checks.values())
            table.add_row(
                Text(printable(name), "bold"),
                Text(row.state, _STYLES.get(row.state, "")),
                clock(row.seconds),
                f"{sum(checks)}/{len(checks)}" if checks else "-",
                row.cost,
                Text(printable(row.activity.text if row.state == "running" else row.cause)),
            )
        return table
