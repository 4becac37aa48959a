"""From a `Changes`, which may have been stored anywhere, to our own record and its repository.

Only the record's paths and commits are ever used. Those of the `Changes` must agree with them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ChangesError, ConfigError
from . import store
from .checkout import Checkout, git
from .store import Record
from .uncommitted import abbreviate

if TYPE_CHECKING:
    from .value import Changes


@contextlib.contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except (ConfigError, OSError) as error:
        raise ChangesError(str(error)) from None


def quoted(names: Sequence[str]) -> str:
    """For a message. An agent chooses the names, and they may hold escape sequences."""
    return abbreviate([repr(name) for name in names])


def id_of(changes: Changes) -> str:
    # Those that version 0.1.0 stored have no id, which is the name of the worktree.
    id = changes.id or (changes.worktree and Path(changes.worktree).name)
    if not id and changes.commit:
        raise ChangesError("these changes have no id, as their run had not ended; use its result's")
    if not id:
        raise ChangesError(
            "these changes are in no git commit: Modal has copied them into the run directory "
            "already, and a run with worktree=True gives changes that can be applied later"
        )
    if not store.is_id(id):
        raise ChangesError(f"{id!r} is not the id of any changes")
    return id


def check_agreement(changes: Changes, record: Record) -> None:
    base = record.bases.get(changes.commit) if changes.commit else record.base
    # Stored as JSON, a path that is not UTF-8 has had its other bytes escaped.
    paths = ((changes.repository, record.repository), (changes.worktree, record.worktree))
    is_elsewhere = any(a not in (None, b, b and storable(b)) for a, b in paths)
    if is_elsewhere or not base or changes.base != base:
        raise ChangesError(
            f"these are not changes that a run made under the id {record.id}: they have been "
            "altered, or come from a workspace that was discarded; see `adk-exec changes list`"
        )


def explain_unfinished(record: Record) -> str:
    base = record.base[:12]
    return (
        f"the run {record.id} has not ended or was killed, so its edits cannot be told from yours; "
        f"`git diff {base}` compares your files with those from before it, and "
        f"`git restore --source {base} FILE` brings one back"
    )


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


async def top_of(directory: Path | str) -> Path | None:
    try:
        return Path(await git("-C", Path(directory).absolute(), "rev-parse", "--show-toplevel"))
    except ConfigError:
        return None


async def repository_of(record: Record) -> Checkout | None:
    """None if it is gone, or another has taken its place."""
    with contextlib.suppress(ConfigError):
        if await top_of(record.repository) == Path(record.repository).resolve():
            checkout = await Checkout.at(Path(record.repository))
            await checkout.git("cat-file", "-e", record.commit)
            return checkout
    return None


async def have_same_files(checkout: Checkout, one: str, other: str) -> bool:
    if one == other:
        return True
    trees = await checkout.git("rev-parse", f"{one}^{{tree}}", f"{other}^{{tree}}")
    return len(set(trees.split())) == 1
