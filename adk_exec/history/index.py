"""An index of the records, by which they are found, totalled and pruned.

It holds no text of a task or an answer, and is rebuilt from the records when it is lost.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator

from ..errors import ConfigError
from .filters import directory_key, key
from .folder import Folder
from .ids import PATTERN, first_id_at
from .reading import DamagedRecord, RunSummary, is_running, read_summary

_VERSION = 1
_TABLES = (
    "DROP TABLE IF EXISTS runs",
    "CREATE TABLE runs (id TEXT PRIMARY KEY, status TEXT, bytes INTEGER, agents BLOB, "
    "directory BLOB, job BLOB, usage TEXT) WITHOUT ROWID",
    "CREATE INDEX by_status ON runs (status, id, bytes)",
    "CREATE INDEX by_job ON runs (job, id)",
    f"PRAGMA user_version = {_VERSION}",
)
_BLOCK_BYTES = 4096
_SHARE_KEPT = 0.9
"""Of the size limit. The rest is for the runs that begin before the next pruning."""
_READER_WAIT_SECONDS, _RUN_WAIT_SECONDS = 30, 1
_START_SECONDS = 600
"""A run that has no header by then will never have one."""


def update(folder: Folder) -> None:
    """Index and prune, unless another process is doing so."""
    try:
        _on_disk(folder, is_for_reading=False).close()
    except sqlite3.Error as error:
        if error.sqlite_errorname != "SQLITE_BUSY" and not _is_damage(error):
            raise


@contextlib.contextmanager
def opened(folder: Folder) -> Iterator[sqlite3.Connection]:
    """An index that is up to date. The history can be read even when its disk is full."""
    if os.path.isdir(folder.path) and not os.access(folder.path, os.R_OK | os.X_OK):  # noqa: PTH112
        raise ConfigError(f"the history in {folder.path} cannot be read: Permission denied")
    try:
        index = _on_disk(folder, is_for_reading=True)
    except (OSError, sqlite3.Error):
        index = sqlite3.connect(":memory:")
        _rebuild(index, folder)
    try:
        yield index
    except sqlite3.Error as error:
        if _is_damage(error):
            folder.index.unlink(missing_ok=True)
        raise ConfigError(f"{folder.index} cannot be read: {error}; try again") from None
    finally:
        index.close()


def _is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _on_disk(folder: Folder, *, is_for_reading: bool) -> sqlite3.Connection:
    if not folder.index.exists():  # Closing it again would drop this process's locks on it.
        folder.index.touch(0o600)
    wait = _READER_WAIT_SECONDS if is_for_reading else _RUN_WAIT_SECONDS
    index = sqlite3.connect(folder.index, timeout=wait, isolation_level=None)
    try:
        index.execute("BEGIN IMMEDIATE")
        # Listed first: a run that begins during a rebuild must keep its marker.
        waiting = [marker.name for marker in folder.unindexed.glob("*")]
        is_new = index.execute("PRAGMA user_version").fetchone()[0] != _VERSION
        if is_new:
            _rebuild(index, folder)
        running = [id for (id,) in index.execute("SELECT id FROM runs WHERE status = 'running'")]
        changed = [id for id in running if is_for_reading or not is_running(folder.record(id))]
        missing = _add(index, folder, {*waiting, *changed})
        _prune(index, folder, has_grown=bool(is_new or waiting or running))
        index.execute("COMMIT")
        recent = first_id_at(time.time() - _START_SECONDS)
        for id in waiting:
            if id not in missing or id < recent:
                (folder.unindexed / id).unlink(missing_ok=True)
    except BaseException as error:
        index.close()
        if _is_damage(error):
            folder.index.unlink(missing_ok=True)
        raise
    return index


def _rebuild(index: sqlite3.Connection, folder: Folder) -> None:
    for statement in _TABLES:
        index.execute(statement)
    _add(index, folder, (path.stem for path in folder.path.glob("*/*.jsonl")))


def _add(index: sqlite3.Connection, folder: Folder, ids: Iterable[str]) -> set[str]:
    """Give back the ids that have no record."""
    missing = set()
    for id in filter(re.compile(PATTERN).fullmatch, ids):
        path, columns = folder.record(id), None
        try:
            if run := read_summary(path):
                columns = _columns(run)
        except DamagedRecord:  # It has a row, so that readers report it and it is pruned in time.
            columns = ("unknown", None, None, None, json.dumps([False, []]))
        if columns is None:
            missing.add(id)
            index.execute("DELETE FROM runs WHERE id = ?", [id])
            continue
        with contextlib.suppress(FileNotFoundError):
            size = -(-path.stat().st_size // _BLOCK_BYTES) * _BLOCK_BYTES
            row = [id, columns[0], size, *columns[1:]]
            index.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    return missing


def _columns(run: RunSummary) -> tuple[str, bytes | None, bytes | None, bytes | None, str]:
    usages = [billed.usage for billed in run.usage.billed]
    names = {run.backend, run.options.get("backend"), run.origin.agent, *(u.agent for u in usages)}
    agents = "".join(f"\n{name.lower()}\n" for name in names if name)
    used = [[usage.agent, [*map(dataclasses.asdict, usage.charges)]] for usage in usages]
    return (
        run.status,
        key(agents),
        directory_key(run.directory),
        key(run.origin.job) if run.origin.job else None,
        json.dumps([run.is_usage_complete, used or [[run.backend, []]]]),
    )


def _prune(index: sqlite3.Connection, folder: Folder, *, has_grown: bool) -> None:
    oldest = first_id_at(time.time() - folder.most_days * 86400)
    total = index.execute("SELECT total(bytes) FROM runs").fetchone()[0] if has_grown else 0
    excess, removed = total - _SHARE_KEPT * folder.most_bytes, []
    ended = "SELECT id, bytes FROM runs WHERE +status != 'running' ORDER BY id"
    with contextlib.closing(index.execute(ended)) as rows:
        for id, size in rows:
            if id >= oldest and excess <= 0:
                break
            folder.record(id).unlink(missing_ok=True)
            removed.append(id)
            excess -= size
    index.executemany("DELETE FROM runs WHERE id = ?", ([id] for id in removed))
    yesterday = first_id_at(time.time() - 86400)[:8]
    for day in {id[:8] for id in removed if id < yesterday}:  # A run may be making today's.
        with contextlib.suppress(OSError):
            (folder.path / day).rmdir()
