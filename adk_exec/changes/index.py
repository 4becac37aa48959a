"""A private copy of a checkout's index, through which we read its files without changing it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from .checkout import RESERVED_FOLDER, Checkout, at_once, git, in_reserved_folder, split_names

_SETTINGS = (
    "core.sparseCheckout=false",  # It would skip the files that were written outside its patterns.
    "core.ignoreStat=false",
    "core.checkStat=default",
    "core.trustCtime=true",
    "index.skipHash=true",
)
# These scan the output of `ls-files -v --stage`. Splitting it would take as long as git status.
_HIDDEN = re.compile(r"\0([a-zS]) [^\t]*\t([^\0]*)")
_SUBMODULE = re.compile(r"\0. 160000 [^\t]*\t([^\0]*)")


@dataclasses.dataclass
class Status:
    """How the files differ from the index. A folder's name ends with a slash."""

    changed: list[str] = dataclasses.field(default_factory=list)
    deleted: list[str] = dataclasses.field(default_factory=list)
    new: list[str] = dataclasses.field(default_factory=list)
    """The only folders among these are nested repositories."""
    ignored: list[str] = dataclasses.field(default_factory=list)
    """A folder stands for its files only if a pattern matches the folder itself."""
    only_in_head: list[str] = dataclasses.field(default_factory=list)


class Index:
    def __init__(self, checkout: Checkout, path: Path) -> None:
        self.checkout, self.path = checkout, path

    async def git(self, *arguments: str, stdin: str = "") -> str:
        self.path.with_suffix(".lock").unlink(missing_ok=True)  # A killed git leaves it.
        flags = (*self.checkout.flags, *(word for each in _SETTINGS for word in ("-c", each)))
        return await git(*flags, *arguments, index=self.path, stdin=stdin, can_be_killed=True)

    async def copy(
        self, *, is_clean: bool, with_hidden_edits: bool
    ) -> tuple[Status, list[str], bool]:
        """Start from the checkout's index. Return its status, its submodules and if it is sparse.

        `with_hidden_edits` includes the edits that assume-unchanged and skip-worktree hide.
        """
        with contextlib.suppress(FileNotFoundError):
            # With its time, by which git knows the entries that it cannot yet trust.
            shutil.copy2(self.checkout.git_dir / "index", self.path)
        if is_clean:
            listing, status = await self._listing(), Status()
        else:
            listing, status = await at_once(self._listing(), self.status())
        if f"{RESERVED_FOLDER}/" in listing:
            names = (entry.partition("\t")[2] for entry in listing.split("\0"))
            await self._update(filter(in_reserved_folder, names), "--force-remove")
        is_sparse = False
        if with_hidden_edits and _HIDDEN.search(listing):
            is_sparse = await self._reveal(listing)
            status = status if is_clean else await self.status()
        return status, _SUBMODULE.findall(listing), is_sparse

    async def _listing(self) -> str:
        return "\0" + await self.git("ls-files", "-z", "-v", "--stage")

    async def reveal_written_files(self) -> None:
        """For a sparse checkout, where git would not look at a file that was not there before."""
        await self._reveal(await self._listing())

    async def _reveal(self, listing: str) -> bool:
        hidden = [(tag, n) for tag, n in _HIDDEN.findall(listing) if not in_reserved_folder(n)]
        await self._update((name for tag, name in hidden if tag.islower()), "--no-assume-unchanged")
        top = str(self.checkout.path)
        exists = functools.cache(lambda name: os.path.lexists(f"{top}/{name}"))
        skipped = [name for tag, name in hidden if tag in "Ss"]
        present = [name for name in skipped if exists(name.rpartition("/")[0]) and exists(name)]
        await self._update(present, "--no-skip-worktree")
        return len(present) < len(skipped)

    async def status(self) -> Status:
        """One pass over the files. It runs no git in a nested repository, whose config may lie."""
        listing = await self.git(
            *("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"),
            *("--ignored=matching", "--ignore-submodules=dirty"),
        )
        status = Status()
        for entry in split_names(listing):
            staged, unstaged, name = entry[0], entry[1], entry[3:]
            if in_reserved_folder(name):
                continue
            if unstaged in "?!":
                (status.new if unstaged == "?" else status.ignored).append(name)
            elif (staged, unstaged) == ("D", " "):
                status.only_in_head.append(name)
            elif unstaged == "D" and staged not in "UD":  # Those two mark a conflict.
                status.deleted.append(name)
            elif unstaged != " ":
                status.changed.append(name)
        return status

    async def stage(
        self, written: Iterable[str], deleted: Iterable[str], submodules: Collection[str]
    ) -> str:
        """Return the tree that the index then holds.

        `git add --all` will not do: it fails on a nested repository that has no commit, and in the
        others it runs the programs that their config names.
        """
        kept, gone = list[str](), [*deleted]
        for name in written:
            (kept if name in submodules or self.is_file(name) else gone).append(name)
        await self._update(gone, "--force-remove")
        await self._update(kept, "--add", "--remove", "--replace")
        return await self.git("write-tree")

    def is_file(self, name: str) -> bool:
        """Whether it is something that git can hold: a regular file or a link."""
        try:
            mode = os.lstat(f"{self.checkout.path}/{name}").st_mode
        except OSError:
            return False
        return stat.S_ISREG(mode) or stat.S_ISLNK(mode)

    def is_readable(self, name: str) -> bool:
        path = f"{self.checkout.path}/{name}"
        return not name.endswith("/") and (os.access(path, os.R_OK) or Path(path).is_symlink())

    async def tree_with(self, entries: Mapping[str, str]) -> str:
        """The index's tree with other entries, each `MODE OBJECT`. Mode 0 removes the file."""
        with tempfile.TemporaryDirectory() as folder:
            other = Index(self.checkout, Path(shutil.copy2(self.path, folder)))
            listing = "".join(f"{entry}\t{name}\0" for name, entry in entries.items())
            await other.git("update-index", "-z", "--index-info", stdin=listing)
            return await other.git("write-tree")

    async def differences(self, old: str, new: str) -> dict[str, tuple[str, str]]:
        """Each file that differs between two trees, with its entry in both."""
        if old == new:
            return {}
        fields = split_names(await self.checkout.git("diff-tree", "-r", "-z", old, new))
        found = {}
        for about, name in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_object, new_object, _ = about[1:].split()
            found[name] = f"{old_mode} {old_object}", f"{new_mode} {new_object}"
        return found

    async def _update(self, paths: Iterable[str], *flags: str) -> None:
        if listing := "".join(f"{path}\0" for path in paths):
            await self.git("update-index", *flags, "-z", "--stdin", stdin=listing)
