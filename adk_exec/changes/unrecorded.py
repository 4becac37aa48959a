"""Worktrees that have no record: those of version 0.1.0, and of runs that reported no changes."""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path

from ..errors import ConfigError
from . import folders, store, uncommitted
from .checkout import Checkout, git
from .opening import top_of
from .snapshots import commit_files
from .store import Record


def ids() -> list[str]:
    recorded = set(store.ids())
    found = (path for path in folders.root().glob("*") if path.is_dir() and not path.is_symlink())
    return [path.name for path in found if store.is_id(path.name) and path.name not in recorded]


async def describe(id: str, directory: Path | None = None) -> Record | None:
    """The record that it would have, or None if git no longer knows the worktree.

    Which checkout of the repository the run started from is not known. It is taken to be the one
    that `directory` is in, or else the main one.
    """
    folder = folders.root() / id
    if not (worktree := folders.checkout_at(folder)):
        return None
    with contextlib.suppress(ConfigError, OSError):
        if not (repository := await _repository(worktree, directory)):
            return None
        tip = await folders.tip_of(worktree, store.BRANCH_PREFIX + id)
        snapshot = await commit_files(worktree, f"Work of {id}", with_hidden_edits=True)
        commit = tip or snapshot.commit
        base = await _base(worktree, id, commit)
        nested = await uncommitted.repositories(worktree, snapshot)
        files = await worktree.git("diff-tree", "-r", "-z", "--name-only", base, commit)
        return Record(
            id,
            "worktree",
            str(repository),
            base,
            commit,
            branch=store.BRANCH_PREFIX + id if tip else None,
            worktree=str(folder),
            file_count=files.count("\0") + len(nested),
            nested=nested,
            bases={commit: base},
            updated=(worktree.git_dir / "index").stat().st_mtime,
        )
    return None


async def _repository(worktree: Checkout, directory: Path | None) -> Path | None:
    common = worktree.git_dir.parent.parent
    # A submodule's git directory is not in its checkout, but names it.
    for candidate in filter(None, (directory, common.parent, common)):
        if (top := await top_of(candidate)) and not top.is_relative_to(folders.root()):
            its_common = await git("-C", top, "rev-parse", "--git-common-dir")
            if (top / its_common).samefile(common):
                return top
    return None


async def _base(worktree: Checkout, id: str, commit: str) -> str:
    """The commit that the worktree started from."""
    with contextlib.suppress(OSError, ValueError):
        before, first, _ = (worktree.git_dir / "logs/HEAD").read_bytes().split(b" ", 2)
        if not before.strip(b"0"):
            return first.decode()
    # The reflog has expired. The base is our own commit, or the last one before the run.
    stamp = re.search(r"\d{8}-\d{6}", id)
    started = time.mktime(time.strptime(stamp[0], "%Y%m%d-%H%M%S")) if stamp else 0
    history = await worktree.git("rev-list", "--first-parent", "--format=%H %ct %cn: %s", commit)
    for line in history.split("\n")[1::2]:
        candidate, seconds, about = line.split(" ", 2)
        if about == "adk-exec: Work in progress" or int(seconds) < started:
            return candidate
    raise ConfigError(f"the start of {id} is not known")
