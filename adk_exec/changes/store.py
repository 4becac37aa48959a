"""The record of each set of changes: a JSON file in the state directory, and refs in git."""

from __future__ import annotations

import dataclasses
import re
import time
from pathlib import Path
from typing import Literal

from .. import settings
from ..errors import ConfigError
from ..files import locked
from ..records import read_record, write_record
from .checkout import Checkout

Kind = Literal["worktree", "workspace", "in-place"]

# An id is part of a file's name and of a ref's.
_ID = re.compile(r"(?!.*\.\.)(?!.*\.(lock)?$)\w[\w.+@-]{0,199}")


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
    is_reverted: bool = False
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


def load(id: str) -> Record | None:
    names = [field.name for field in dataclasses.fields(Record)]
    found = read_record(_path(id, ".json"), *names)
    return Record(**{name: found[name] for name in names}) if found else None


async def save(checkout: Checkout, record: Record) -> None:
    """Write the record, with what an earlier one of that id knew, and keep its commits from gc."""
    refs = (f"update refs/adk-exec/{record.id}/{c} {c}\n" for c in {record.base, record.commit})
    await checkout.git("update-ref", "--stdin", stdin="".join(refs))
    async with locked(settings.state_directory("changes") / ".lock"):
        old = load(record.id) or record
        bases = {commit: base for commit, base in old.bases.items() if commit != record.commit}
        record = dataclasses.replace(
            record,
            bases=bases | {record.commit: record.base},
            applied=old.applied if old.base == record.base else None,
            is_reverted=old.is_reverted and old.commit == record.commit,
            updated=time.time(),
        )
        write_record(_path(record.id, ".json"), dataclasses.asdict(record))
