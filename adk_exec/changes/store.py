"""The record of each set of changes: a JSON file in the state directory, and refs in git."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from .. import settings
from ..errors import ConfigError
from ..files import locked
from ..records import read_record, write_record
from .checkout import Checkout

Kind = Literal["worktree", "workspace", "in-place"]
Verdict = Literal["passed", "failed"]

# An id is part of a file's name and of a ref's.
_ID = re.compile(r"(?!.*\.\.)(?!.*\.(lock)?$)\w[\w.+@-]{0,199}")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
BRANCH_PREFIX = "adk-exec/"


@dataclasses.dataclass(frozen=True)
class Record:
    id: str
    kind: Kind
    repository: str
    base: str
    commit: str
    branch: str | None = None
    worktree: str | None = None
    name: str | None = None
    """What the user calls a workspace."""
    file_count: int = 0
    nested: list[str] = dataclasses.field(default_factory=list)
    """The nested repositories with work in them, which `commit` does not hold."""
    bases: dict[str, str] = dataclasses.field(default_factory=dict)
    """Each commit that a run has reported under this id, oldest first, with its base."""
    applied: str | None = None
    """The commit whose changes the user's files have received."""
    already_there: list[str] = dataclasses.field(default_factory=list)
    """The files that had those changes before, and that a revert therefore leaves alone."""
    is_reverted: bool = False
    is_unfinished: bool = False
    """A run in place has begun, and `commit` is still its base."""
    checks: dict[str, Verdict] = dataclasses.field(default_factory=dict)
    """For each commit that a run has checked."""
    updated: float = 0


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def _path(id: str, suffix: str) -> Path:
    if not is_id(id):
        raise ConfigError(f"{id!r} cannot be the id of changes")
    return settings.state_directory("changes") / f"{id}{suffix}"


def lock_path(id: str) -> Path:
    """A run holds this lock for as long as it uses the worktree or workspace with that id."""
    return _path(id, ".lock")


def repository_lock_path(repository: str) -> Path:
    """Held while changes are applied to that checkout, reverted or discarded."""
    digest = hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]
    return settings.state_directory("changes") / f".{digest}.lock"


def worktrees_lock_path() -> Path:
    """Held while git's list of worktrees, or of stashes, is changed."""
    return settings.state_directory("worktrees") / ".lock"


def ids() -> list[str]:
    return [path.stem for path in (settings.home() / "changes").glob("*.json") if is_id(path.stem)]


def load(id: str) -> Record | None:
    names = [field.name for field in dataclasses.fields(Record)]
    if (found := read_record(path := _path(id, ".json"), *names)) is None:
        return None
    record = Record(**{name: found[name] for name in names})
    with contextlib.suppress(TypeError, AttributeError):
        commits = (record.applied or record.commit, *record.bases, *record.bases.values())
        if (
            record.id == id
            and record.bases.get(record.commit) == record.base
            and all(map(_COMMIT.fullmatch, commits))
            and Path(record.repository).is_absolute()
            and (record.branch or BRANCH_PREFIX).startswith(BRANCH_PREFIX)
            and record.updated >= 0
            and {*record.checks.values()} <= {"passed", "failed"}
            and isinstance(record.already_there, list)
        ):
            return record
    raise ConfigError(f"{path} is damaged; repair or remove it")


def refs_of(id: str) -> str:
    return f"refs/adk-exec/{id}/"


async def save(checkout: Checkout, record: Record) -> None:
    """Write the record, with what an earlier one of that id knew, and keep its commits from gc."""
    refs = (f"update {refs_of(record.id)}{c} {c}\n" for c in {record.base, record.commit})
    await checkout.git("update-ref", "--stdin", stdin="".join(refs))
    async with locked(_records_lock_path()):
        old = load(record.id) or record
        bases = {commit: base for commit, base in old.bases.items() if commit != record.commit}
        record = dataclasses.replace(
            record,
            bases=bases | {record.commit: record.base},
            applied=record.applied or old.applied,
            already_there=old.already_there,
            checks=old.checks | record.checks,
            is_reverted=old.is_reverted and old.commit == record.commit and not record.applied,
            updated=time.time(),
        )
        _write(record)


async def set_applied(
    id: str, commit: str | None, *, already_there: Iterable[str] = (), is_reverted: bool = False
) -> None:
    async with locked(_records_lock_path()):  # A run may be saving a later commit.
        if record := load(id):
            record = dataclasses.replace(record, applied=commit, is_reverted=is_reverted)
            _write(dataclasses.replace(record, already_there=sorted(already_there)))


def remove(id: str) -> None:
    _path(id, ".json").unlink(missing_ok=True)


def _records_lock_path() -> Path:
    return settings.state_directory("changes") / ".lock"


def _write(record: Record) -> None:
    write_record(_path(record.id, ".json"), dataclasses.asdict(record))
