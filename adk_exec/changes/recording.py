"""Making a `Changes` of two commits."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..limits import DOCUMENT_BYTES
from . import store
from .checkout import Checkout, at_once, split_names
from .value import Changes


async def record_changes(
    checkout: Checkout,
    *,
    id: str,
    kind: store.Kind,
    repository: Path,
    base: str,
    commit: str,
    branch: str | None = None,
    worktree: Path | None = None,
    name: str | None = None,
    nested: Sequence[str] = (),
    checks: store.Verdict | None = None,
) -> Changes:
    """Describe the changes from `base` to `commit`, and store what applying them later needs.

    `checkout` is any checkout of the repository, and `repository` is the top of the user's.
    `name` is what the user calls a workspace. `nested` lists the nested repositories with work in
    them, as `lib/`. The caller makes the branch. The diff is None if it is over DOCUMENT_BYTES.
    """
    files, diff = await _compare(checkout, base, commit)
    folder = str(worktree) if worktree else None
    listed = (*files, *nested)
    if listed or kind != "in-place":
        record = store.Record(
            id,
            kind,
            str(repository),
            base,
            commit,
            branch,
            folder,
            name,
            file_count=len(listed),
            nested=list(nested),
            applied=commit if kind == "in-place" else None,
            checks={commit: checks} if checks else {},
        )
        await store.save(checkout, record)
    return Changes(listed, diff, branch, base, folder, {}, id, str(repository), commit)


async def describe_changes(
    checkout: Checkout, repository: Path, base: str, commit: str, nested: Sequence[str]
) -> Changes:
    """The changes of a run that has not ended. They have no record, and so no id."""
    files, diff = await _compare(checkout, base, commit)
    return Changes((*files, *nested), diff, base=base, repository=str(repository), commit=commit)


async def changes_of(checkout: Checkout | None, record: store.Record) -> Changes:
    """Its latest changes. With no checkout, the files and the diff are not known."""
    files, diff = await _compare(checkout, record.base, record.commit) if checkout else ([], None)
    return Changes(
        (*files, *record.nested),
        diff,
        record.branch,
        record.base,
        record.worktree,
        id=record.id,
        repository=record.repository,
        commit=record.commit,
    )


async def _compare(checkout: Checkout, base: str, commit: str) -> tuple[list[str], str | None]:
    if base == commit:
        return [], ""
    compare = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", base, commit)
    with tempfile.NamedTemporaryFile() as patch:
        names, _ = await at_once(
            checkout.git(*compare, "--name-only", "-z"),
            checkout.git(*compare, "--patch", "--binary", f"--output={patch.name}"),
        )
        data = patch.read(DOCUMENT_BYTES + 1)
    return split_names(names), os.fsdecode(data) if len(data) <= DOCUMENT_BYTES else None
