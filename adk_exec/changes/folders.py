"""The folders of worktrees and workspaces, and the work in them that their record leaves out."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from .. import settings
from ..errors import ChangesError, ConfigError
from ..files import read_regular
from ..records import read_record
from . import uncommitted
from .checkout import Checkout, split_names
from .git_settings import folders_of
from .opening import have_same_files, quoted
from .snapshots import State, commit_files, state_file
from .store import Record


def root() -> Path:
    return (settings.home() / "worktrees").resolve()


def folder_of(record: Record) -> Path | None:
    """Its folder, whether or not that exists. It is sure to be in the state directory."""
    if record.worktree is None:
        return None
    path = Path(record.worktree)
    if path.name != record.id or path.parent.resolve() != root() or path.is_symlink():
        raise ChangesError(f"{path} is not a worktree that adk-exec made")
    return path


def checkout_at(folder: Path) -> Checkout | None:
    """None unless git's entry for it points back at it, as an agent can rewrite the .git file."""
    with contextlib.suppress(OSError):
        git_dir = folder / _line(folder / ".git").removeprefix("gitdir: ")
        is_entry = not git_dir.resolve().is_relative_to(folder.resolve())
        if is_entry and (git_dir / _line(git_dir / "gitdir")).samefile(folder / ".git"):
            return Checkout(folder, git_dir.resolve())
    return None


def _line(path: Path) -> str:
    return os.fsdecode(read_regular(path)).removesuffix("\n")


async def tip_of(checkout: Checkout, branch: str | None) -> str | None:
    with contextlib.suppress(ConfigError):
        if branch:
            return await checkout.git("show-ref", "--verify", "--hash", f"refs/heads/{branch}")
    return None


async def later_work(repository: Checkout, record: Record, commit: str) -> list[str]:
    """What has been added to the worktree or its branch since `commit`."""
    found = []
    if not await have_same_files(repository, commit, record.commit):
        found.append("the work of a later run")
    tip = await tip_of(repository, record.branch)
    if tip and not await repository.includes(record.commit, tip):
        found.append(f"later commits on the branch {record.branch}")
    if (folder := folder_of(record)) and (worktree := checkout_at(folder)):
        now = (await commit_files(worktree, "Later work", with_hidden_edits=True)).commit
        edited = await worktree.git("diff-tree", "-r", "-z", "--name-only", record.commit, now)
        if names := split_names(edited):
            found.append(f"later edits to {quoted(names)}")
    return found


async def other_work(record: Record) -> list[str]:
    """What the worktree has that no commit of its files would hold."""
    if not (folder := folder_of(record)) or not folder.exists():
        return []
    if not (worktree := checkout_at(folder)):
        return ["files that git no longer knows"]
    snapshot = await commit_files(worktree, "Later work", with_hidden_edits=True)
    nested = await uncommitted.repositories(worktree, snapshot)
    checked_out_ns = (worktree.git_dir / "index").stat().st_mtime_ns
    stored = read_record(state_file(worktree.git_dir))
    state = State(**stored) if stored else State(taken_ns=checked_out_ns)
    is_empty = record.kind == "worktree" and record.base == record.commit
    filtered = await uncommitted.filtered_files(
        worktree, checked_out_ns if is_empty else state.taken_ns
    )
    lost = await uncommitted.Reflog(worktree).commits_without_branch(record.commit)
    recorded = {commit[:12] for commit in record.bases}
    staged = [
        set(split_names(await worktree.git("diff-index", "--cached", "--name-only", "-z", c, "--")))
        for c in (record.commit, "HEAD")
    ]
    found = {
        "work in the submodule or nested repository": nested,
        "ignored files such as": await _ignored_work(worktree, record.commit, state),
        "commits that no branch holds:": [commit for commit in lost if commit not in recorded],
        "staged changes to": sorted(staged[0] & staged[1]),
        "edits that a git filter may hide, in": filtered,
    }
    described = [f"{what} {quoted(items)}" for what, items in found.items() if items]
    if state.writer != "agent":
        described.append(f"all that was written since a run was killed during its {state.writer}")
    if not nested and uncommitted.has_submodule_history(worktree):
        described.append("the history of a submodule")
    if (worktree.git_dir / "locked").exists():
        described.append("a lock from `git worktree lock`")
    return described


async def _ignored_work(worktree: Checkout, commit: str, state: State) -> list[str]:
    """Without installed packages, copies and what set-up and checks wrote, unless edited since."""
    others = {*state.excluded}

    def can_be_made_again(name: str) -> bool:
        is_others = name in others or not others.isdisjoint(folders_of(name))
        is_edited = (worktree.path / name).lstat().st_mtime_ns > state.taken_ns
        return (is_others or uncommitted.is_generated(name)) and not is_edited

    names = {n for n in await uncommitted.ignored_files(worktree) if not can_be_made_again(n)}
    if names:
        names -= {*split_names(await worktree.git("ls-tree", "-r", "-z", "--name-only", commit))}
    return sorted(names)
