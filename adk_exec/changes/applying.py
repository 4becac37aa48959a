"""Applying changes to the user's working files, and reverting them.

Both handle new, deleted, renamed, binary and executable files, and links. A file that the user
already has keeps its line endings and its permissions. A new or restored file is written as `git
checkout` would write it.

It is a conflict if the user has edited the same or adjacent lines, or if an untracked file, an
ignored file or a link is in the way. If a write fails, or on Ctrl-C, the old files are put back.
After SIGKILL, apply the changes again, and delete any files named `.adk-exec-…` that are left.

`apply` takes exactly `Changes.commit`, which holds no file that git ignores. If the worktree has
been edited since, or the workspace has had another run, a warning says so and that work stays where
it is. Changes that failed their checks can be applied, with a warning. `revert` leaves a file alone
if the user already had its change before the apply.

Applying a workspace again adds what is new, and keeps the user's edits to the earlier work. A file
from which the user has removed all of the earlier changes gets them again. `revert` undoes all that
has been applied from the workspace.

No commit holds the work in a submodule or a nested repository, so changes that have any are
refused. With `skip_nested`, the other files are taken and that work stays where it is.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import ChangesError, ConfigError, ConflictError
from ..files import locked
from . import folders, store
from .checkout import Checkout
from .merging import Merge
from .opening import (
    check_agreement,
    explain_unfinished,
    explaining_failures,
    have_same_files,
    id_of,
    quoted,
    repository_of,
)
from .store import Record
from .versions import Edit, differences, edits_between
from .writing import written

if TYPE_CHECKING:
    from .value import Changes

_log = logging.getLogger(__package__)


async def apply(changes: Changes, *, skip_nested: bool) -> tuple[str, ...]:
    if _is_nothing(changes):
        return ()
    async with _opened(changes) as (checkout, record, commit):
        base = record.bases[commit]
        await _refuse_nested(checkout, record, changes, commit, skip_nested)
        merge, start = Merge(checkout), base
        if applied := await _applied_part(checkout, record, commit):
            start = await _restore(merge, await look_for(checkout, base, applied), base, applied)
        edits = await edits_between(checkout, start, commit)
        outcomes = zip(edits, await merge.add(edits, start), strict=True)
        _refuse_conflicts(merge, "applied")
        there = {edit.new_name for edit, outcome in outcomes if outcome == "unneeded"}
        if applied:
            there -= {each.new_name for each in await differences(checkout, base, applied)}
            there |= {*record.already_there} - {*merge.files.planned}
        if record.checks.get(commit) == "failed":
            _log.warning("the changes %s did not pass their checks", record.id)
        await _warn_of_later_work(checkout, record, commit)
        async with written(merge.files):
            await store.set_applied(record.id, commit, already_there=there)
        return tuple(sorted(merge.files.planned))


async def revert(changes: Changes, *, skip_nested: bool) -> tuple[str, ...]:
    if _is_nothing(changes):
        return ()
    async with _opened(changes) as (checkout, record, commit):
        base = record.bases[commit]
        if not (applied := await _applied_part(checkout, record, commit)):
            if record.is_reverted:
                return ()
            raise ChangesError(f"the changes {record.id} have not been applied")
        if record.kind == "in-place":
            await _refuse_nested(checkout, record, changes, commit, skip_nested)
        merge = Merge(checkout)
        edits = await edits_between(checkout, applied, base)
        await merge.add([e for e in edits if e.old_name not in record.already_there], applied)
        _refuse_conflicts(merge, "reverted")
        async with written(merge.files):
            await store.set_applied(record.id, None, is_reverted=applied == record.commit)
        return tuple(sorted(merge.files.planned))


def _is_nothing(changes: Changes) -> bool:
    """A run in place that changed nothing leaves no record."""
    has_commit = changes.commit and not (changes.worktree or changes.files or changes.diff)
    return bool(has_commit) and not store.load(id_of(changes))


@contextlib.asynccontextmanager
async def _opened(changes: Changes) -> AsyncIterator[tuple[Checkout, Record, str]]:
    id = id_of(changes)
    if not changes.commit:
        raise ChangesError(
            f"these changes name no commit; `adk-exec changes show {id}` shows what their "
            f"worktree holds, and `adk-exec changes apply {id}` applies that"
        )
    with explaining_failures():
        async with locked(store.repository_lock_path(_record(id).repository)):
            check_agreement(changes, record := _record(id))  # Read again, now that it is our turn.
            if record.is_unfinished:
                raise ChangesError(explain_unfinished(record))
            if not (checkout := await repository_of(record)):
                raise ChangesError(f"{record.repository} no longer holds the changes {id}")
            yield checkout, record, changes.commit


def _record(id: str) -> Record:
    if record := store.load(id):
        return record
    raise ChangesError(
        f"there is no record of the changes {id}: they were discarded or pruned, or were made "
        "on another machine or with another ADK_EXEC_HOME"
    )


async def _applied_part(checkout: Checkout, record: Record, commit: str) -> str | None:
    """The commit that has been applied: this one, or an earlier state of the same workspace."""
    applied, order = record.applied, list(record.bases)
    if not applied or record.bases.get(applied) != record.bases[commit]:
        return None
    is_later = order.index(applied) > order.index(commit)
    if is_later and not await have_same_files(checkout, applied, commit):
        raise ChangesError(
            f"later changes of {record.id} have been applied since; use those, or revert them first"
        )
    return applied


@dataclass
class Presence:
    """What has become of the edits that were once applied."""

    present: list[Edit]
    absent: list[Edit]
    overwritten: list[Edit]


async def look_for(checkout: Checkout, base: str, applied: str) -> Presence:
    """An edit is present if it can be reverted, and absent if that would change nothing."""
    edits = await edits_between(checkout, base, applied)
    outcomes = await Merge(checkout).add([edit.reversed() for edit in edits], applied)
    pairs = list(zip(edits, outcomes, strict=True))
    kinds = ("merged", "unneeded", "conflict")
    return Presence(*([edit for edit, outcome in pairs if outcome == kind] for kind in kinds))


async def _restore(merge: Merge, presence: Presence, base: str, applied: str) -> str:
    """Plan what the user's files have lost of an earlier apply. Return the commit to go on from."""
    if presence.absent and not presence.present:
        return base
    await merge.add(presence.absent, base)
    if names := sorted(edit.new_name for edit in presence.overwritten):
        _log.warning("your edits since the last apply stay in %s", quoted(names))
    return applied


def _refuse_conflicts(merge: Merge, done: str) -> None:
    if names := merge.conflicts():
        raise ConflictError(
            f"nothing was {done}, as your files conflict with the changes: {quoted(names)}",
            tuple(names),
        )


async def _refuse_nested(
    checkout: Checkout, record: Record, changes: Changes, commit: str, skip_nested: bool
) -> None:
    found = await differences(checkout, record.bases[commit], commit)
    names = {f"{difference.new_name}/" for difference in found if difference.is_submodule}
    names |= {name for name in changes.files if name.endswith("/")}
    names |= set(record.nested if commit == record.commit else ())
    if names and not skip_nested:
        raise ChangesError(
            f"no commit holds the work in the submodule or nested repository "
            f"{quoted(sorted(names))}, so no file was changed; skip_nested (--skip-nested) "
            "leaves that work where it is, and takes the other files"
        )


async def _warn_of_later_work(checkout: Checkout, record: Record, commit: str) -> None:
    with contextlib.suppress(ConfigError, OSError):  # A run may be changing the worktree.
        if found := await folders.later_work(checkout, record, commit):
            _log.warning("%s also has %s, which is not applied", record.id, " and ".join(found))
