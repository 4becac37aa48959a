"""Reading a git checkout, and making a commit of it, without changing it or its index."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import ConfigError
from ..frozen import frozen
from ..subprocesses import git_environment, output_of

# Our commits must work with no identity set, and must run none of the repository's hooks.
_SETTINGS = (
    "user.name=adk-exec",
    "user.email=adk-exec@localhost",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.logAllRefUpdates=true",  # A worktree's reflog is how we find all the agent's commits.
    "submodule.recurse=false",
)
_SUBMODULE_MODE = "160000"
RESERVED_FOLDER = ".adk-exec"
"""Our folder in a work directory. It is never a part of the agent's changes."""


async def git(
    *arguments: str | Path,
    index: Path | None = None,
    stdin: str = "",
    can_be_killed: bool = False,
) -> str:
    env = {n: value for n, value in git_environment().items() if not n.endswith("_PATHSPECS")}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    flags = (word for setting in _SETTINGS for word in ("-c", setting))
    output = await output_of(
        "git", *flags, *arguments, env=env, stdin=os.fsencode(stdin), can_be_killed=can_be_killed
    )
    return os.fsdecode(output).removesuffix("\n")


def split_names(listing: str) -> list[str]:
    """The entries of a listing that git made with -z."""
    return listing.split("\0")[:-1]


@frozen
class Snapshot:
    commit: str
    repositories: tuple[str, ...]
    """The folders of submodules and other nested repositories, whose files it does not hold."""


@frozen
class Checkout:
    path: Path
    git_dir: Path
    """Resolved only once, as an agent could point the .git file at a config of its own."""

    @classmethod
    async def at(cls, path: Path) -> Checkout:
        return cls(path, Path(await git("-C", path, "rev-parse", "--absolute-git-dir")))

    @property
    def flags(self) -> tuple[str | Path, ...]:
        return "-C", self.path, f"--git-dir={self.git_dir}", f"--work-tree={self.path}"

    async def git(self, *arguments: str | Path, stdin: str = "") -> str:
        return await git(*self.flags, *arguments, stdin=stdin)

    async def snapshot(self, message: str, *, with_hidden_edits: bool = False) -> Snapshot:
        """Commit the files as they are, without moving HEAD.

        `with_hidden_edits` includes the edits that assume-unchanged and skip-worktree hide.
        """
        with tempfile.TemporaryDirectory() as folder:
            index = _Index(self, Path(folder, "index"))
            repositories = await index.add_all(with_hidden_edits=with_hidden_edits)
            tree = await index.git("write-tree")
        parents: tuple[str, ...] = ()
        with contextlib.suppress(ConfigError):  # A new repository has no commit.
            head, head_tree = (await self.git("rev-parse", "HEAD", "HEAD^{tree}")).split()
            if tree == head_tree:
                return Snapshot(head, repositories)
            parents = ("-p", head)
        commit = await self.git("commit-tree", "--no-gpg-sign", *parents, "-m", message, tree)
        return Snapshot(commit, repositories)


class _Index:
    """A copy of a checkout's index."""

    def __init__(self, checkout: Checkout, path: Path) -> None:
        self._checkout, self._path = checkout, path
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(checkout.git_dir / "index", path)

    async def git(self, *arguments: str, stdin: str = "") -> str:
        # A sparse checkout would skip the files that were written outside its patterns.
        flags = (*self._checkout.flags, "-c", "core.sparseCheckout=false")
        return await git(*flags, *arguments, index=self._path, stdin=stdin, can_be_killed=True)

    async def _update(self, paths: Iterable[str], *flags: str) -> None:
        if listing := "".join(f"{path}\0" for path in paths):
            await self.git("update-index", *flags, "-z", "--stdin", stdin=listing)

    async def add_all(self, *, with_hidden_edits: bool) -> tuple[str, ...]:
        """Stage every change, and return the nested repositories.

        `git add --all` will not do: it fails on a nested repository that has no commit, and in the
        others it runs the programs that their config names.
        """
        listing = split_names(await self.git("ls-files", "-z", "-v", "--stage"))
        entries = {name: fields.split() for fields, name in (e.split("\t", 1) for e in listing)}
        if with_hidden_edits:
            hidden = [name for name, (tag, *_) in entries.items() if tag != "H"]
            assumed = (name for name in hidden if entries[name][0].islower())
            skipped = (name for name in hidden if entries[name][0] in "Ss")
            await self._update(assumed, "--no-assume-unchanged")
            present = (name for name in skipped if os.path.lexists(self._checkout.path / name))
            await self._update(present, "--no-skip-worktree")
        submodules = [name for name, (_, mode, *_) in entries.items() if mode == _SUBMODULE_MODE]
        if len(entries) > len(submodules):
            await self.git("add", "--update", *(f":(exclude,literal){n}" for n in submodules))
        await self._update(submodules, "--remove")
        untracked = split_names(await self.git("ls-files", "-z", "--others", "--exclude-standard"))
        new = [name for name in untracked if not in_reserved_folder(name)]
        await self._update(
            (n for n in new if not n.endswith("/")), "--add", "--remove", "--replace"
        )
        await self._update(filter(in_reserved_folder, entries), "--force-remove")
        return (*submodules, *(name.removesuffix("/") for name in new if name.endswith("/")))


def in_reserved_folder(name: str) -> bool:
    return RESERVED_FOLDER in name.split("/")[:-1]
