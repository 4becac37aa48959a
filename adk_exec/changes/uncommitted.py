"""What an agent has left in a worktree that a commit of its files does not hold."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from ..globs import INSTALLED
from .checkout import RESERVED_FOLDER, Checkout, Snapshot, in_reserved_folder, split_names
from .index import Index

# Tools generate these, and can do so again.
CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}
_GENERATED = CACHES | INSTALLED
_NON_COMMIT_ACTIONS = ("checkout:", "reset:")


def abbreviate(items: Sequence[str]) -> str:
    more = f" and {len(items) - 5:,} more" if len(items) > 5 else ""
    return ", ".join(items[:5]) + more


def is_generated(name: str) -> bool:
    """Whether it is in a cache, or among installed packages."""
    return not _GENERATED.isdisjoint(name.split("/"))


async def repositories(checkout: Checkout, snapshot: Snapshot) -> list[str]:
    """The nested repositories that are not empty. A worktree starts with none."""
    found = {name for name in snapshot.repositories if _has_entries(checkout.path / name)}
    # git takes no notice of a repository in a folder that has tracked files.
    folders = await checkout.git("ls-tree", "-r", "-d", "-z", "--name-only", snapshot.commit)
    top = str(checkout.path)  # pathlib would take longer than git status in a large repository.
    found |= {n for n in split_names(folders) if os.access(f"{top}/{n}/.git/HEAD", os.F_OK)}
    return sorted(f"{name}/" for name in found)


def was_written(folder: Path, since_ns: int) -> bool:
    """Whether it, or anything in it, has changed, apart from git's files and caches."""
    try:
        if folder.is_symlink() or not folder.is_dir():
            return folder.lstat().st_ctime_ns >= since_ns
        with os.scandir(folder) as listing:
            entries = [(entry, entry.stat(follow_symlinks=False)) for entry in listing]
        has_changed = folder.lstat().st_ctime_ns >= since_ns
    except OSError:
        return False
    for entry, found in entries:
        if entry.name in _GENERATED or entry.name == RESERVED_FOLDER:
            has_changed &= found.st_ctime_ns < since_ns  # Making it has changed the folder.
        elif entry.name == ".git":
            continue
        elif entry.is_dir(follow_symlinks=False):
            if was_written(Path(entry), since_ns):
                return True
        elif found.st_ctime_ns >= since_ns:
            return True
    return has_changed


def has_submodule_history(checkout: Checkout) -> bool:
    """git keeps it in the worktree's own git directory, even after `git submodule deinit`."""
    return _has_entries(checkout.git_dir / "modules")


async def ignored_files(files: Checkout | Index) -> list[str]:
    listing = await files.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
    return [name for name in split_names(listing) if _may_be_work(name)]


def _may_be_work(ignored: str) -> bool:
    if in_reserved_folder(ignored):  # A Modal run sets the agent's files aside there.
        return (
            f"{RESERVED_FOLDER}/ignored/" in ignored or f"{RESERVED_FOLDER}/conflicts/" in ignored
        )
    return not CACHES & {*ignored.split("/")}


async def filtered_files(checkout: Checkout, since_ns: int) -> list[str]:
    """The files written since then whose clean filter may drop an edit, as a notebook's does."""
    found = split_names(await checkout.git("ls-files", "-z", ":(exclude,attr:!filter)"))
    paths = {name: checkout.path / name for name in found}
    return [n for n, path in paths.items() if path.is_file() and path.stat().st_mtime_ns > since_ns]


class Reflog:
    """The commits that the worktree's HEAD has pointed to, and those that the agent made."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self.visited: set[str] = set()
        self._created: list[str] = []
        with contextlib.suppress(FileNotFoundError):
            for line in os.fsdecode((checkout.git_dir / "logs/HEAD").read_bytes()).split("\n")[:-1]:
                commit, action = line.split(" ")[1], line.partition("\t")[2]
                self.visited.add(commit)
                if action and not action.startswith(_NON_COMMIT_ACTIONS) and commit.strip("0"):
                    self._created.append(commit)

    async def branches_besides(self, commit: str) -> list[str]:
        """The branches that hold commits of the agent's which `commit` does not include."""
        if not (others := await self._unreachable_from(commit)):
            return []
        containing = (f"--contains={other}" for other in others)
        listing = await self._checkout.git(
            "for-each-ref", "--format=%(refname:short)", *containing, "refs/heads"
        )
        return listing.split()

    async def commits_without_branch(self, commit: str) -> list[str]:
        return [other[:12] for other in await self._unreachable_from(commit, "--branches")]

    async def _unreachable_from(self, *tips: str) -> list[str]:
        if not self._created:
            return []
        listing = await self._checkout.git("rev-list", *self._created, "--not", *tips, "--")
        return [commit for commit in listing.split() if commit in self._created]


def _has_entries(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())
