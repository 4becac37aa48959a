"""When a job is due. Times are seconds since the epoch.

An interval is such as `90s`, `1h30m` or `1d`, where a day is 24 hours. The first run is one
interval after the job is added or resumed.

When the clocks go back, a repeated time fires once. When they go forward, skipped times fire once,
at the change. A schedule for every hour, such as `*/15 * * * *`, keeps its pace through both.

Six fields, a date that never comes, and a step longer than its range (`*/90`) are refused. A step
starts again with each hour or day, so `*/45` means minutes 0 and 45.
"""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from ...errors import ConfigError, shorten

_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST_DAYS = 3650
_FIELD_SIZES = {"minute": 60, "hour": 24, "day-of-month": 31, "month": 12, "day-of-week": 7}
_ANY_DAY = datetime(2024, 1, 1)
_LOCALTIME, _TIMEZONE = Path("/etc/localtime"), Path("/etc/timezone")


@dataclass(frozen=True)
class Timing:
    """An interval in seconds, or else a schedule and its zone."""

    every: int | None = None
    schedule: str | None = None
    zone: str | None = None

    @classmethod
    def of(cls, every: str | timedelta | None, schedule: str | None) -> Timing:
        if (every is None) == (schedule is None):
            raise ConfigError("give one of --every and --schedule")
        if every is not None:
            return cls(every=_interval(every))
        return cls(schedule=_checked(str(schedule)), zone=local_zone())

    def after(self, now: float, last: float | None = None) -> float:
        """The first time due after `now` and after `last`. An interval counts from `last`."""
        last = now if last is None else last
        now = max(now, last)  # A worker whose clock is fast must not fire one tick twice.
        if self.every:
            return last + ((now - last) // self.every + 1) * self.every
        assert self.schedule
        assert self.zone
        times = CronSim(_for_cronsim(self.schedule), datetime.fromtimestamp(now, _zone(self.zone)))
        # Asked during a repeated hour, cronsim may answer with that hour's first pass.
        return next(due for time in times if (due := time.timestamp()) > now)

    def __str__(self) -> str:
        if not (left := self.every):
            return f"{self.schedule} ({self.zone})"
        text = "every "
        for unit, size in _SECONDS_IN.items():
            count, left = divmod(left, size)
            text += f"{count}{unit}" if count else ""
        return text


def local_zone() -> str:
    """This machine's time zone, by name, so that a worker elsewhere finds the same rules."""
    name = os.environ.get("TZ", str(_LOCALTIME)).removeprefix(":") or "UTC"
    if name == str(_LOCALTIME) and not _LOCALTIME.is_symlink():
        if not _LOCALTIME.exists():
            return "UTC"
        with contextlib.suppress(OSError):
            name = _TIMEZONE.read_text().strip()
    if name.startswith("/"):
        name = re.sub(r".*/zoneinfo[^/]*/(posix/)?", "", str(Path(name).resolve()))
    return _zone(name).key


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ConfigError(
            f"the time zone {name!r} is not known here; set TZ to a name such as Europe/Paris"
        ) from None


def _interval(every: str | timedelta) -> int:
    seconds = 0.0
    if isinstance(every, timedelta):
        seconds = every.total_seconds()
    elif re.fullmatch(r"([0-9]{1,12}[dhms])+", text := str(every).strip().lower()):
        seconds = sum(int(n) * _SECONDS_IN[unit] for n, unit in re.findall(r"(\d+)(.)", text))
    if seconds % 1 or not 1 <= seconds <= _LONGEST_DAYS * _SECONDS_IN["d"]:
        raise ConfigError(
            f"--every must be whole seconds from 1s to {_LONGEST_DAYS}d, such as 90s, 5m, 1h30m "
            f"or 1d, not {shorten(str(every), 80)!r}"
        )
    return int(seconds)


def _checked(schedule: str) -> str:
    fields = schedule.split()

    def invalid(problem: str) -> ConfigError:
        return ConfigError(f"--schedule {shorten(schedule, 80)!r} {problem}")

    if len(fields) != len(_FIELD_SIZES):
        raise invalid(f"must have five fields: {', '.join(_FIELD_SIZES)}. For seconds, use --every")
    try:
        next(CronSim(" ".join(fields), _ANY_DAY))
    except CronSimError as error:
        if "day-of-month" not in str(error):
            raise invalid(f"has a {str(error).lower()}") from None
        raise invalid("has a bad day-of-month, or one that its months do not have") from None
    except (StopIteration, ValueError):
        raise invalid("would never be due") from None
    try:  # A day of the week would hide an impossible date, as either of the two may match.
        CronSim(" ".join([*fields[:4], "*"]), _ANY_DAY)
    except CronSimError:
        raise invalid("has a day-of-month that its months do not have") from None
    for field, (name, size) in zip(fields, _FIELD_SIZES.items(), strict=True):
        for first, last, step in re.findall(r"(?:(\d+)-(\d+))?/(\d+)", field):
            if int(step) > (int(last) - int(first) + 1 if first else size):
                raise invalid(
                    f"has a step of {step}, which is longer than its {name} range and would be "
                    "ignored. For an interval, use --every"
                )
    return " ".join(fields)


def _for_cronsim(schedule: str) -> str:
    """cronsim follows the wall clock only if neither the minute nor the hour starts with `*`.

    So `0 */2 * * *` would fire twice at a repeated 02:00. Only a schedule for every hour should
    carry on through a clock change as though there were none.
    """
    minute, hour, *days = schedule.split()
    if len(CronSim(schedule, _ANY_DAY).hours) == _FIELD_SIZES["hour"]:
        return " ".join([minute, "*", *days])
    return " ".join([minute.replace("*", "0-59"), hour.replace("*", "0-23"), *days])
