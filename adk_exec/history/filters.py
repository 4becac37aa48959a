"""Choosing runs by their time, agent, status, directory and job."""

from __future__ import annotations

import contextlib
import os
import re
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, TypedDict, get_args

from ..errors import ConfigError, shorten, unknown
from ..options import checks
from .ids import first_id_at
from .reading import Status

Moment = datetime | date | timedelta | str


class Filters(TypedDict, total=False):
    """A run must match all that are given."""

    since: Moment | None
    """When it began: a time, a day, or how long ago, as in "2026-03-01", "yesterday" or "12h"."""
    until: Moment | None
    """Like `since`. A day counts to its end."""
    agent: str | None
    """The backend of any of its attempts, or the name of its ADK agent."""
    status: Status | None
    directory: str | os.PathLike[str] | None
    """It ran there, or in a folder below."""
    job: str | None


def key(text: str) -> bytes:
    """As the index holds a name, which may not be valid Unicode."""
    return text.encode(errors="surrogatepass")


def conditions(filters: Filters) -> tuple[str, list[Any]]:
    """A WHERE clause for the index, and its parameters."""
    for name in filters.keys() - Filters.__annotations__.keys():
        raise ConfigError(unknown("filter", name, Filters.__annotations__))
    for name in ("agent", "status", "job"):
        if not isinstance(value := filters.get(name), str | None):
            raise ConfigError(f"{name} must be a string, not {shorten(repr(value), 60)}")
    found: dict[str, Any] = {}
    if (since := filters.get("since")) is not None:
        found["id >= ?"] = _first_id("since", since)
    if (until := filters.get("until")) is not None:
        found["id < ?"] = _first_id("until", until)
    if (agent := filters.get("agent")) is not None:
        found["instr(agents, ?)"] = key(f"\n{agent.lower()}\n")
    if (status := filters.get("status")) is not None:
        if status.lower() not in get_args(Status):
            raise ConfigError(unknown("status", status, get_args(Status)))
        found["status = ?"] = status.lower()
    if (directory := filters.get("directory")) is not None:
        found["instr(directory, ?) = 1"] = directory_key(_resolved(directory))
    if (job := filters.get("job")) is not None:
        found["job = ?"] = key(job)
    return " AND ".join(found) or "1", [*found.values()]


def directory_key(directory: Path) -> bytes:
    return key(str(directory).rstrip("/") + "/")


def _resolved(directory: str | os.PathLike[str]) -> Path:
    """It need not exist any more."""
    try:
        return Path(directory).expanduser().resolve()
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise ConfigError(f"cannot use the directory {directory!r}: {error}") from None


def _first_id(name: str, given: Moment) -> str:
    with contextlib.suppress(ValueError, OverflowError, TypeError):
        moment = _parsed(given.strip()) if isinstance(given, str) else given
        if isinstance(moment, timedelta):
            moment = datetime.now().astimezone() - abs(moment)
        elif not isinstance(moment, datetime):
            moment = datetime.combine(moment + timedelta(days=name == "until"), time())
        return first_id_at(moment.timestamp())
    raise ConfigError(
        f"{name} must be a day, a time or how long ago, such as yesterday, 2026-03-01, "
        f"2026-03-01T22:00, 12h or 7d, not {shorten(str(given), 60)!r}"
    )


def _parsed(text: str) -> datetime | date | timedelta:
    if text.lower() in (days := ("today", "yesterday")):
        return datetime.now().astimezone().date() - timedelta(days=days.index(text.lower()))
    if found := re.fullmatch(r"(\d+)d", text, re.I):
        return timedelta(days=int(found[1]))
    if text[-1:].lower() in ("h", "m", "s"):
        return timedelta(seconds=checks.duration(text))
    with contextlib.suppress(ValueError):
        return date.fromisoformat(text)
    return datetime.fromisoformat(text.upper())
