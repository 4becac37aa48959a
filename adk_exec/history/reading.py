"""Reading a record: a header, then an entry a line, the last of which is its end."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from ..errors import ConfigError
from ..files import open_regular, try_lock
from ..results import Check
from ..usage import Billed, Charge, Usage
from .folder import FORMAT
from .origin import Origin

Status = Literal["running", "ok", "failed", "cancelled", "killed", "unknown"]

_IN_SUMMARY = tuple(
    f'{{"type": "{kind}"'.encode()
    for kind in ("input", "attempt_started", "usage", "attempt_ended", "end")
)
_STOPPED = ("timeout", "interrupted", "budget", "limit")
"""We end the CLI for these, and a request that was under way is never reported."""


class DamagedRecord(ConfigError):
    pass


@dataclass(frozen=True)
class Entry:
    """One thing that happened in a run."""

    type: str
    """An event's kind, or input, attempt_started, attempt_ended, left_out, changes or end."""
    seconds: float
    """Since the run began."""
    data: dict[str, Any]
    """For an event, its members as `--events` prints them."""

    def to_json(self) -> dict[str, Any]:
        return {"type": self.type, "at": self.seconds} | self.data


@dataclass(frozen=True)
class RunSummary:
    """A run, as it was when its record was read. Its texts are masked, and long ones are cut."""

    id: str
    status: Status
    """It is killed if its process died, and unknown if its end could not be written."""
    started: datetime
    ended: datetime | None
    host: str
    user: str
    pid: int
    directory: Path
    origin: Origin
    backend: str
    """That of the last attempt, or "exec" for a literal command."""
    options: dict[str, Any] = field(repr=False)
    """With only the names of variables, servers, tools and functions."""
    task: str | None = field(repr=False)
    input_json: str | None = field(repr=False)
    usage: Usage = field(repr=False)
    """An attempt that was stopped has what its CLI had reported by then."""
    is_usage_complete: bool = field(repr=False)
    """False if an attempt reported no usage, or was stopped before its end, or if more may come."""
    error_kind: str | None
    error: str | None = field(repr=False)
    path: Path = field(repr=False)
    """The record's file."""

    @property
    def seconds(self) -> float | None:
        return None if self.ended is None else (self.ended - self.started).total_seconds()

    @property
    def cost(self) -> float | None:
        """Dollars, if the whole run has a price. `usage.known_cost` is the part that has one."""
        is_priced = all(charge.cost is not None for charge in self.usage.charges)
        return self.usage.known_cost if is_priced and self.is_usage_complete else None

    def to_json(self) -> dict[str, Any]:
        """As `history list --json` prints it."""
        plain = {name: vars(self)[name] for name in RunSummary.__dataclass_fields__}
        return plain | {
            "started": self.started.isoformat(),
            "ended": self.ended and self.ended.isoformat(),
            "directory": str(self.directory),
            "origin": self.origin.to_json(),
            "usage": self.usage.to_json(),
            "cost": self.cost,
            "path": str(self.path),
        }


@dataclass(frozen=True)
class RunRecord(RunSummary):
    """All that is recorded of a run."""

    timeline: tuple[Entry, ...] = field(repr=False)
    final_message: str | None = field(repr=False)
    output_json: str | None = field(repr=False)
    checks: tuple[Check, ...] = field(repr=False)
    """The last round. The timeline has them all."""
    changes: dict[str, Any] | None = field(repr=False)
    """The fields of `Changes`, with `file_count`, `is_diff_cut` and `is_diff_masked`.

    This diff is for reading. `find_changes(changes["id"])` gives the one to apply.
    """

    def to_json(self) -> dict[str, Any]:
        """As `history show --json` prints it."""
        return super().to_json() | {
            "final_message": self.final_message,
            "output_json": self.output_json,
            "checks": [vars(check).copy() for check in self.checks],
            "changes": self.changes,
            "timeline": [entry.to_json() for entry in self.timeline],
        }


def read_summary(path: Path) -> RunSummary | None:
    """None if there is no such record, or if its run is only about to begin."""
    with _reporting_damage(path), contextlib.suppress(FileNotFoundError):
        status, lines = _read(path)
        entries = [entry_of(line) for line in lines[1:] if line.startswith(_IN_SUMMARY)]
        return RunSummary(**_summary(path, status, lines[0], entries)) if lines else None
    return None


def read_record(path: Path) -> RunRecord | None:
    with _reporting_damage(path), contextlib.suppress(FileNotFoundError):
        status, lines = _read(path)
        if not lines:
            return None
        summary = _summary(path, status, lines[0], entries := [*map(entry_of, lines[1:])])
        end = _last(entries, "end") or {}
        return RunRecord(
            **summary,
            timeline=tuple(e for e in entries if e.type not in ("input", "changes", "end")),
            final_message=end.get("final_message"),
            output_json=end.get("output_json"),
            checks=tuple(Check(**check) for check in end.get("checks", ())),
            changes=_last(entries, "changes"),
        )
    return None


def is_running(path: Path) -> bool:
    with contextlib.suppress(OSError), open_regular(path) as file:
        return not try_lock(file.fileno(), shared=True)
    return False


def entry_of(line: bytes) -> Entry:
    data = json.loads(line)
    return Entry(data.pop("type"), data.pop("at"), data)


def _read(path: Path) -> tuple[Status, list[bytes]]:
    """The whole lines, and the status that the run has if they have no end."""
    with open_regular(path) as file:
        status: Status = "running"
        # A run locks its file before it writes. The lines are read last, or they could grow.
        if not os.fstat(file.fileno()).st_size:
            return status, []
        if try_lock(file.fileno(), shared=True):
            status = "killed" if os.fstat(file.fileno()).st_mode & 0o200 else "unknown"
        return status, file.read().split(b"\n")[:-1]


@contextlib.contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except DamagedRecord:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise DamagedRecord(f"the record {path} cannot be read ({error!r})") from None


def _last(entries: list[Entry], kind: str) -> dict[str, Any] | None:
    return next((entry.data for entry in reversed(entries) if entry.type == kind), None)


def _summary(path: Path, status: Status, line: bytes, entries: list[Entry]) -> dict[str, Any]:
    header = json.loads(line)
    if header["format"] != FORMAT:
        raise DamagedRecord(f"{path} has format {header['format']}, from a newer adk-exec; upgrade")
    started, end = datetime.fromtimestamp(header["started"], UTC), _last(entries, "end") or {}
    attempt = _last(entries, "attempt_started") or header["options"]
    backend = attempt.get("backend", "exec")
    billed, is_complete = _billed(entries)
    is_complete &= bool(end) or status == "killed"
    charges = tuple(charge for one in billed for charge in one.usage.charges)
    return {
        **{name: header[name] for name in ("id", "host", "user", "pid", "options", "task")},
        "status": end.get("status", status),
        "started": started,
        "ended": started + timedelta(seconds=entries[-1].seconds) if end else None,
        "directory": Path(header["directory"]),
        "origin": Origin(**header["origin"]),
        "backend": backend,
        "input_json": (_last(entries, "input") or {}).get("input_json"),
        "usage": Usage(backend, charges, billed),
        "is_usage_complete": is_complete,
        "error_kind": end.get("error_kind"),
        "error": end.get("error"),
        "path": path,
    }


def _billed(entries: Iterable[Entry]) -> tuple[tuple[Billed, ...], bool]:
    """The usage of each attempt whose CLI started, and whether that is all that they used."""
    attempts: list[dict[str, Any]] = []
    for entry in entries:
        if entry.type == "attempt_started":
            attempts.append(entry.data | {"charges": [], "route": "native", "seconds": None})
        elif entry.type in ("usage", "attempt_ended") and attempts:
            attempts[-1] |= entry.data
    attempts = [a for a in attempts if a["seconds"] != 0 and a.get("failure") != "not_found"]
    usages = [Usage(a["backend"], tuple(map(Charge.from_json, a["charges"]))) for a in attempts]
    billed = (
        Billed(a["route"], u, a["reason"], None) for a, u in zip(attempts, usages, strict=True)
    )
    return tuple(billed), all(a["charges"] and not _was_stopped(a) for a in attempts)


def _was_stopped(attempt: dict[str, Any]) -> bool:
    if attempt["seconds"] is None:
        return True
    return attempt["failure"] in _STOPPED and attempt["exit_code"] != 0
