"""When a job is due."""

import os
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from adk_exec import ConfigError
from adk_exec.jobs.cron import timing
from adk_exec.jobs.cron.timing import Timing

NEW_YORK, BERLIN = "America/New_York", "Europe/Berlin"


def times(schedule, zone, start, count):
    now, found = datetime.fromisoformat(start).timestamp(), []
    for _ in range(count):
        now = Timing(schedule=schedule, zone=zone).after(now)
        found.append(datetime.fromtimestamp(now, ZoneInfo(zone)).strftime("%d %H:%M%z")[:-2])
    return found


@pytest.mark.parametrize(
    ("schedule", "zone", "start", "expected"),
    [
        # The clocks go back: a time of day comes twice, and fires once.
        ("30 1 * * *", NEW_YORK, "2026-11-01T00:00-04", ["01 01:30-04", "02 01:30-05"]),
        ("30 1 * * *", NEW_YORK, "2026-11-01T01:10-05", ["02 01:30-05"]),
        ("0 */2 * * *", BERLIN, "2026-10-25T01:00+02", ["25 02:00+02", "25 04:00+01"]),
        ("*/30 1 * * *", NEW_YORK, "2026-11-01T01:10-04", ["01 01:30-04", "02 01:00-05"]),
        # The clocks go forward: a time of day never comes, and fires once.
        ("30 2 * * *", NEW_YORK, "2026-03-08T00:00-05", ["08 03:00-04", "09 02:30-04"]),
        ("0 */2 * * *", BERLIN, "2026-03-29T01:00+01", ["29 03:00+02", "29 04:00+02"]),
        ("0,30 2,3 * * *", BERLIN, "2026-03-29T01:00+01", ["29 03:00+02", "29 03:30+02"]),
        # A schedule for every hour leaves no gap and no burst.
        ("0 * * * *", NEW_YORK, "2026-11-01T00:30-04", ["01 01:00-04", "01 01:00-05"]),
        ("0 0-23 * * *", NEW_YORK, "2026-11-01T00:30-04", ["01 01:00-04", "01 01:00-05"]),
        ("30 * * * *", NEW_YORK, "2026-03-08T01:00-05", ["08 01:30-05", "08 03:30-04"]),
        ("0 9 * * mon-fri", BERLIN, "2026-07-03T09:00+02", ["06 09:00+02"]),
    ],
)
def test_clock_changes(schedule, zone, start, expected):
    assert times(schedule, zone, start, len(expected)) == expected


def test_an_interval_keeps_step_and_skips_what_it_missed():
    minute = Timing(every=60)

    assert [minute.after(now, last=1000) for now in (999, 1003, 4999)] == [1060, 1060, 5020]
    assert minute.after(5) == 65


def test_a_tick_that_comes_early_is_not_due_again():
    assert Timing(schedule="0 * * * *", zone="UTC").after(3599, last=3600) == 7200


@pytest.mark.parametrize(
    ("every", "shown"),
    [("90s", "1m30s"), ("5m", "5m"), ("1H", "1h"), ("1d12h", "1d12h"), (timedelta(days=1), "1d")],
)
def test_intervals(every, shown):
    assert str(Timing.of(every, None)) == f"every {shown}"


@pytest.mark.parametrize("every", ["", "0s", "90", "-1m", "1.5h", "1w", "9999d", timedelta(0), 5])
def test_bad_intervals(every):
    with pytest.raises(ConfigError, match="such as 90s"):
        Timing.of(every, None)


@pytest.mark.parametrize(
    ("schedule", "problem"),
    [
        ("*/90 * * * *", "step of 90"),
        ("0 */36 * * *", "step of 36"),
        ("0-10/30 * * * *", "step of 30"),
        ("0 0 30 2 *", "its months do not have"),
        ("0 0 30 2 mon", "its months do not have"),
        ("0 0 */31 2 mon#5", "never"),
        ("* * * * * *", "five fields"),
        ("@daily", "five fields"),
        ("61 * * * *", "bad minute"),
    ],
)
def test_schedules_that_mislead(schedule, problem):
    with pytest.raises(ConfigError, match=problem):
        Timing.of(None, schedule)


def test_the_zone_is_found_by_name(work, monkeypatch):
    monkeypatch.setattr(timing, "_LOCALTIME", work / "localtime")
    assert timing.local_zone() == "UTC"

    (work / "localtime").symlink_to(work / "zoneinfo" / BERLIN)
    assert Timing.of(None, " 0  0 29 2 * ") == Timing(schedule="0 0 29 2 *", zone=BERLIN)

    os.environ["TZ"] = f":{NEW_YORK}"
    assert timing.local_zone() == NEW_YORK

    os.environ["TZ"] = "XYZ-3"
    with pytest.raises(ConfigError, match="set TZ to a name"):
        timing.local_zone()
