"""Listing, finding and pruning the changes that runs have left.

| State | What pruning does |
|---|---|
| `applied` | It discards them if the files still have them, or after 14 days if made in place. |
| `killed` | It keeps them for 14 days. |
| `reverted`, `empty` | It discards them. |
| `unapplied` | It keeps them, except with `--unapplied`. |
| `orphaned` | With `--all`, it removes the record if the worktree is gone like the repository. |
| `running` | It keeps them. |

The commits are in the repository, under `refs/adk-exec/`, and the record is in the state directory.
A dict from `Changes.to_json` that disagrees with the record is refused. A Modal run outside git has
no commits, and has already copied its changes back.

A worktree that a killed run or version 0.1.0 left behind has no record. It is listed all the same,
and is applied to the checkout in which the command runs. Look at a killed run's diff first, because
it is unfinished and may include input.json.
"""

from __future__ import annotations

import logging
import os
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from .._sync import blocking
from ..errors import ChangesError, ConfigError
from ..files import locked_now
from . import discarding, folders, store, unrecorded
from .applying import look_for
from .opening import (
    explain_unfinished,
    explaining_failures,
    have_same_files,
    quoted,
    repository_of,
    top_of,
)
from .recording import changes_of
from .store import Kind, Record, Verdict
from .value import Changes

State = Literal["unapplied", "applied", "reverted", "empty", "running", "killed", "orphaned"]
Directory = str | os.PathLike[str]

_IN_PLACE_DAYS = 14
_log = logging.getLogger(__package__)


@dataclass(frozen=True)
class ChangesSummary:
    """One worktree, workspace or run in place."""

    id: str
    kind: Kind
    state: State
    """It is "orphaned" if its repository is gone. Changes in place start as "applied"."""
    file_count: int
    updated: str
    """A time in ISO 8601."""
    name: str | None = None
    """A workspace's name."""
    repository: str | None = None
    branch: str | None = None
    worktree: str | None = None
    checks: Verdict | None = None
    """None if no run has checked the files as they now are."""


@dataclass(frozen=True)
class PruneResult:
    """What pruning removed, and what it kept."""

    removed: tuple[str, ...]
    """The ids of the changes that are gone."""
    kept: dict[str, str]
    """The id of each of the others, with the reason."""


async def alist_changes(directory: Directory | None = None) -> list[ChangesSummary]:
    """The changes of the repository that `directory` is in, or of all, the newest first."""
    with explaining_failures():
        top = None if directory is None else await _repository_at(directory)
        records = await _records(top)
        summaries = [await _summary(id, r) for id, r in records.items() if _is_in(r, top)]
    return sorted(summaries, key=lambda summary: summary.updated, reverse=True)


async def afind_changes(
    name: str | None = None, directory: Directory = ".", *, state: State = "unapplied"
) -> Changes:
    """The changes with this id, unique start of an id, branch or workspace's name.

    With no name, the only changes in this `state`. Where `directory` is in a repository, those of
    other repositories are found only by their whole id or branch.
    """
    with explaining_failures():
        top = await (_repository_at if name is None else top_of)(Path(directory))
        id = await _only_one(top, state) if name is None else await _named(name, top)
        if record := store.load(id):
            if record.is_unfinished:
                _log.warning("%s", explain_unfinished(record))
            return await changes_of(await repository_of(record), record)
        async with discarding.unused(id):
            if not (record := store.load(id) or await unrecorded.describe(id, top)):
                return Changes((), worktree=str(folders.root() / id), id=id)
            if repository := await repository_of(record):
                await store.save(repository, record)
            return await changes_of(repository, record)


async def aprune_changes(
    directory: Directory | None = None, *, unapplied: bool = False, force: bool = False
) -> PruneResult:
    """Discard the changes that are applied, reverted or empty, in one repository or in all.

    `unapplied` discards the others too. `force` is as for `Changes.discard`.
    """
    removed, kept = [], {}
    for summary in await alist_changes(directory):
        try:
            with explaining_failures():
                reason = await _prune(summary, unapplied, force)
        except ChangesError as error:
            reason = str(error)
        if reason:
            kept[summary.id] = reason
        else:
            removed.append(summary.id)
    return PruneResult(tuple(removed), kept)


list_changes = blocking(alist_changes)
find_changes = blocking(afind_changes)
prune_changes = blocking(aprune_changes)


async def _repository_at(directory: Directory) -> Path:
    if top := await top_of(Path(directory)):
        return top
    raise ChangesError(f"{Path(directory).absolute()} is not in a git repository")


async def _records(top: Path | None) -> dict[str, Record | None]:
    found = {id: await unrecorded.describe(id, top) for id in unrecorded.ids()}
    for id in store.ids():
        try:
            found |= {id: record} if (record := store.load(id)) else {}
        except ConfigError as error:  # One bad record must not hide the others.
            _log.warning("%s", error)
    return found


def _is_in(record: Record | None, top: Path | None) -> bool:
    return top is None or bool(record and Path(record.repository).resolve() == top)


async def _summary(id: str, record: Record | None) -> ChangesSummary:
    with locked_now(store.lock_path(id)) as descriptor:
        is_running = descriptor is None
    state = "running" if is_running else await _state(record)
    if record is None:
        folder = folders.root() / id
        changed = _iso(folder.stat().st_mtime if folder.exists() else time.time())
        return ChangesSummary(id, "worktree", state, 0, changed, worktree=str(folder))
    about = (id, record.kind, state, record.file_count, _iso(record.updated))
    where = (record.name, record.repository, record.branch, record.worktree)
    return ChangesSummary(*about, *where, record.checks.get(record.commit))


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


async def _state(record: Record | None) -> State:
    if not (record and (repository := await repository_of(record))):
        return "orphaned"
    if record.is_unfinished:
        return "killed"
    is_same_start = record.applied and record.bases.get(record.applied) == record.base
    applied = record.applied if record.applied and is_same_start else record.base
    if await have_same_files(repository, applied, record.commit):
        if not record.file_count:
            return "empty"
        if is_same_start:
            return "applied"
    return "reverted" if record.is_reverted else "unapplied"


async def _only_one(top: Path | None, state: State) -> str:
    found = [summary.id for summary in await alist_changes(top) if summary.state == state]
    if len(found) == 1:
        return found[0]
    if found:
        raise ChangesError(f"several changes are {state}; name one of {quoted(found)}")
    raise ChangesError(f"{top} has no {state} changes; see `adk-exec changes list`")


async def _named(name: str, top: Path | None) -> str:
    if name in (*store.ids(), *unrecorded.ids()):
        return name
    records = await _records(top)
    near = {id: record for id, record in records.items() if _is_in(record, top)}
    found = (
        [id for id, record in records.items() if record and record.branch == name]
        or [id for id, record in near.items() if record and record.name == name]
        or [id for id in near if name and id.startswith(name)]
    )
    if len(found) == 1:
        return found[0]
    if found:
        raise ChangesError(f"{name!r} could mean {quoted(sorted(found))}; give a whole id")
    raise ChangesError(f"no changes are named {name!r}; see `adk-exec changes list`")


async def _prune(summary: ChangesSummary, unapplied: bool, force: bool) -> str | None:
    """Remove it, or return why it stays."""
    async with discarding.unused(id := summary.id, wait=0):
        record = store.load(id) or await unrecorded.describe(id)  # A run may have ended since.
        state = await _state(record)
        if record and record.kind == "in-place":
            is_recent = time.time() - record.updated < _IN_PLACE_DAYS * 86400
            if is_recent and state in ("applied", "killed"):
                return f"it holds your earlier files until it is {_IN_PLACE_DAYS} days old"
        elif not unapplied and (reason := await _unapplied_work(id, record, state)):
            return reason
        elif not force and (
            found := await discarding.unsaved_work(id, record, record.commit if record else None)
        ):
            return f"it has {' and '.join(found)}"
        await discarding.remove(id, record)
    return None


async def _unapplied_work(id: str, record: Record | None, state: State) -> str | None:
    if state == "unapplied":
        return "it is not applied"
    if state == "orphaned" and (folders.root() / id).exists():
        return "its repository is gone, so its worktree may be the last copy"
    if state == "applied" and record and (repository := await repository_of(record)):
        found = await look_for(repository, record.base, record.commit)
        missing = found.absent + ([] if found.present else found.overwritten)
        if names := [edit.new_name for edit in missing]:
            return f"your files no longer have its changes to {quoted(names)}"
    return None
