"""Removing a worktree, its branch, its refs and its record.

`discard` refuses while a run is using the worktree, and while its branch is checked out. Without
`force`, it also refuses to destroy work that the changes do not describe:

- Edits in the worktree, commits on its branch or runs in the workspace that came later.
- Work in a nested repository, and commits that no branch holds.
- Files that git ignores. It does remove caches and installed packages, and the files that were
  copied in or that the set-up and the checks wrote, unless they have been edited since.

Discarding never undoes changes that were made in place, so it refuses those until they are
reverted. With `force`, the files stay as the agent left them and can no longer be reverted.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from .._sync import in_thread
from ..errors import ChangesError, ConfigError
from ..files import locked
from . import folders, store, unrecorded
from .checkout import Checkout
from .opening import check_agreement, explain_unfinished, explaining_failures, id_of, repository_of
from .store import Record

if TYPE_CHECKING:
    from .value import Changes

_WAIT_SECONDS = 1  # Enough for a run that is ending, or for another discard.


async def discard(changes: Changes, *, force: bool) -> None:
    id = id_of(changes)
    with explaining_failures():
        async with unused(id):
            if record := store.load(id):
                check_agreement(changes, record)
            elif not (folder := folders.root() / id).is_dir():
                return
            elif not (changes.worktree and Path(changes.worktree).resolve() == folder):
                raise ChangesError(f"these are not the changes of the worktree {folder}")
            else:
                record = await unrecorded.describe(id)
            if not force:
                await _refuse_loss(id, record, changes.commit)
            await remove(id, record)


@contextlib.asynccontextmanager
async def unused(id: str, wait: float = _WAIT_SECONDS) -> AsyncIterator[None]:
    """Keep runs out of the worktree."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(wait):
                await stack.enter_async_context(locked(store.lock_path(id)))
        except TimeoutError:
            raise ChangesError(f"a run is using {id}; try again when it has ended") from None
        yield


async def _refuse_loss(id: str, record: Record | None, commit: str | None) -> None:
    if record and record.kind == "in-place":
        if record.is_unfinished:
            raise ChangesError(f"{explain_unfinished(record)}; force (--force) forgets those files")
        if record.applied:
            raise ChangesError(
                f"the changes {id} were made in place, and discarding them would not undo them; "
                "revert them, or use force (--force) to keep them and forget how to undo them"
            )
    elif found := await unsaved_work(id, record, commit):
        raise ChangesError(
            f"nothing was discarded, as {id} also has {' and '.join(found)}; "
            "save that, or use force (--force) to discard it too"
        )


async def unsaved_work(id: str, record: Record | None, commit: str | None) -> list[str]:
    """What removing it would destroy, besides the changes up to `commit`."""
    if not (record and (repository := await repository_of(record))):
        folder = folders.root() / id
        return [f"files in {folder}, whose repository is gone"] if folder.exists() else []
    known = record.base if commit is None else commit
    found = await folders.later_work(repository, record, known)
    return found + await folders.other_work(record)


async def remove(id: str, record: Record | None) -> None:
    """The record goes last, so that a removal which stops halfway can be repeated."""
    if record is None:
        await _remove_folder(folders.root() / id)
        return
    async with locked(store.repository_lock_path(record.repository)):
        repository, folder = await repository_of(record), folders.folder_of(record)
        if repository and record.branch:
            await _refuse_checked_out_branch(repository, record.branch, folder)
        if folder:
            await _remove_folder(folder)
        if repository:
            await _remove_from_git(repository, record, folder)
        store.remove(id)


async def _refuse_checked_out_branch(
    repository: Checkout, branch: str, folder: Path | None
) -> None:
    query = ("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    if (user := await repository.git(*query)) and Path(user) != folder:
        raise ChangesError(f"the branch {branch} is checked out in {user}; switch to another first")


async def _remove_from_git(repository: Checkout, record: Record, folder: Path | None) -> None:
    if folder:
        async with locked(store.worktrees_lock_path()):
            with contextlib.suppress(ConfigError):  # The user may have removed it already.
                await repository.git("worktree", "remove", "--force", "--force", folder)
    listing = await repository.git("for-each-ref", "--format=%(refname)", store.refs_of(record.id))
    refs = [*listing.split(), *([f"refs/heads/{record.branch}"] if record.branch else [])]
    commands = "".join(f"delete {ref}\0\0" for ref in refs)
    await repository.git("update-ref", "--no-deref", "-z", "--stdin", stdin=commands)


async def _remove_folder(folder: Path) -> None:
    if folder.is_symlink():
        raise ChangesError(f"{folder} is not a worktree that adk-exec made")
    if folder.exists():
        await in_thread(_remove_tree, folder)


def _remove_tree(folder: Path) -> None:
    """git will not do: it fails where the agent has broken .git, or made a folder read-only."""
    folder.chmod(0o700)
    for parent, inner, _ in os.walk(folder):
        for path in (Path(parent, name) for name in inner):
            if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(0o700)
    shutil.rmtree(folder)
