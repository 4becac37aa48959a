"""Finding runs in the history, and following one that is still going."""

from __future__ import annotations

import asyncio
import itertools
import logging
import re
import sys
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Unpack

from .._sync import threaded
from ..config import Config
from ..errors import ConfigError, shorten
from ..files import GrowingFile
from . import index
from .filters import Filters, conditions
from .folder import Folder
from .ids import PATTERN
from .reading import (
    DamagedRecord,
    Entry,
    RunRecord,
    RunSummary,
    entry_of,
    is_running,
    read_record,
    read_summary,
)

_POLL_SECONDS = 0.1

_log = logging.getLogger(__name__)


def list_runs(*, limit: int | None = 20, **filters: Unpack[Filters]) -> list[RunSummary]:
    """The newest 20 runs that match, or with `limit=None` all of them, the newest first."""
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ConfigError(f"limit must be a whole number, 1 or more, not {limit!r}")
    folder, (where, parameters) = Folder.of(Config.load()), conditions(filters)
    with index.opened(folder) as runs:
        ids = runs.execute(f"SELECT id FROM runs WHERE {where} ORDER BY id DESC", parameters)
        summaries = (_summary(folder.record(id)) for (id,) in ids)
        return [*itertools.islice(filter(None, summaries), min(limit or sys.maxsize, sys.maxsize))]


def find_run(id: str | None = None) -> RunRecord:
    """The record of the run with this id, or the start or end of one. By default, the newest."""
    folder = Folder.of(Config.load())
    part = "" if id is None else str(id).strip().lower()
    ids = [part]
    if not re.fullmatch(PATTERN, part):
        if id is not None and not re.fullmatch(r"[0-9a-f-]+", part):
            raise ConfigError(
                f"{shorten(str(id), 60)!r} is not a run's id; `history list` has them"
            )
        with index.opened(folder) as runs:
            matching = "SELECT id FROM runs WHERE id GLOB ? OR id GLOB ? ORDER BY id DESC"
            rows = runs.execute(matching, [f"{part}*", f"*{part}"])
            kept = (found for (found,) in rows if folder.record(found).exists())
            ids = [*itertools.islice(kept, 2)]
    if id is not None and len(ids) > 1:
        raise ConfigError(f"{part} fits several runs, such as {' and '.join(ids)}; give more of it")
    if ids and (record := read_record(folder.record(ids[0]))):
        return record
    if id is None:
        raise ConfigError(f"the history in {folder.path} has no runs")
    raise ConfigError(
        f"the history in {folder.path} has no run {part}; it was pruned, ran on another machine "
        "or ran with the history off"
    )


def follow_run(id: str | None = None) -> Iterator[Entry]:
    """Yield a run's entries from its first, as they are written, until it ends or is killed."""
    for entry in _entries(find_run(id).path):
        if entry:
            yield entry
        else:
            time.sleep(_POLL_SECONDS)


async def afollow_run(id: str | None = None) -> AsyncIterator[Entry]:
    """The async form of `follow_run`."""
    for entry in _entries((await afind_run(id)).path):
        if entry:
            yield entry
        else:
            await asyncio.sleep(_POLL_SECONDS)


alist_runs = threaded(list_runs)
afind_run = threaded(find_run)


def _summary(path: Path) -> RunSummary | None:
    try:
        return read_summary(path)
    except DamagedRecord as error:
        _log.warning("%s", error)
        return None


def _entries(path: Path) -> Iterator[Entry | None]:
    """None asks the caller to wait."""
    file = GrowingFile(path)
    next(file.new_lines(), None)  # The header.
    while True:
        may_grow = is_running(path)
        for entry in map(entry_of, file.new_lines()):
            yield entry
            if entry.type == "end":
                return
        if not may_grow:
            return
        yield None
