"""The files that differ between two commits, as git would write them into a checkout."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..errors import ConfigError
from .checkout import Checkout, git, split_names
from .working_files import File, read_file

_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Edit:
    """What happened to one file. The names differ if it was renamed."""

    old_name: str
    new_name: str
    old: File | None
    new: File | None

    @property
    def names(self) -> set[str]:
        return {self.old_name, self.new_name}

    def reversed(self) -> Edit:
        return Edit(self.new_name, self.old_name, self.new, self.old)


@dataclass(frozen=True)
class Difference:
    status: str
    old_name: str
    new_name: str
    is_submodule: bool


async def differences(checkout: Checkout, start: str, end: str) -> list[Difference]:
    flags = ("-r", "-z", "--find-renames", "--no-rename-empty", "--ignore-submodules=none")
    words = iter(split_names(await checkout.git("diff-tree", *flags, start, end, "--")))
    found = []
    for header in words:
        old_mode, new_mode, _, _, status = header.removeprefix(":").split()
        old_name = next(words)
        new_name = next(words) if status[0] == "R" else old_name
        is_submodule = _SUBMODULE_MODE in (old_mode, new_mode)
        found.append(Difference(status[0], old_name, new_name, is_submodule))
    return found


async def edits_between(checkout: Checkout, start: str, end: str) -> list[Edit]:
    """Submodules are left out."""
    found = [d for d in await differences(checkout, start, end) if not d.is_submodule]
    own = any(Path(n).name == ".gitattributes" for d in found for n in (d.old_name, d.new_name))
    old = await _read(checkout, start, [d.old_name for d in found if d.status != "A"], own)
    new = await _read(checkout, end, [d.new_name for d in found if d.status != "D"], own)
    return [Edit(d.old_name, d.new_name, old.get(d.old_name), new.get(d.new_name)) for d in found]


async def ignored_at(checkout: Checkout, commit: str, later: str) -> set[str]:
    """The files of the commit `later` that the ignore rules of `commit` match."""
    with tempfile.TemporaryDirectory() as folder:
        index = _Index(Checkout(_new_folder(folder), checkout.git_dir), folder)
        await index.git("read-tree", commit)
        names = split_names(await index.git("ls-files", "-z"))
        await index.check_out([name for name in names if Path(name).name == ".gitignore"])
        await index.git("read-tree", later)
        matching = await index.git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return set(split_names(matching))


async def _read(
    checkout: Checkout, commit: str, names: list[str], with_own_attributes: bool
) -> dict[str, File | None]:
    if not names:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        files = _new_folder(folder)
        # In an empty checkout, git takes the attributes from the index. The user's is better
        # where it will do, as a filter may be a script in it.
        source = Checkout(files, checkout.git_dir) if with_own_attributes else checkout
        index = _Index(source, folder)
        await index.git("read-tree", commit)
        await index.check_out(names, f"--prefix={files}/")
        return {name: read_file(files / name) for name in names}


def _new_folder(parent: str) -> Path:
    (path := Path(parent, "files")).mkdir()
    return path


class _Index:
    """An index of our own, in a temporary folder."""

    def __init__(self, checkout: Checkout, folder: str) -> None:
        self._checkout, self._path = checkout, Path(folder, "index")

    async def git(self, *arguments: str, stdin: str = "") -> str:
        flags = (*self._checkout.flags, "-c", "core.sparseCheckout=false")
        return await git(*flags, *arguments, index=self._path, stdin=stdin, can_be_killed=True)

    async def check_out(self, names: Collection[str], *flags: str) -> None:
        required: list[str] = []
        with contextlib.suppress(ConfigError):  # There is no filter.
            query = ("--name-only", "--get-regexp", r"^filter\..*\.(smudge|process)$")
            # Otherwise git writes the stored form of a file whose filter fails.
            for key in split_names(await self.git("config", "-z", *query)):
                required += ["-c", f"{key.rpartition('.')[0]}.required=true"]
        listing = "".join(f"{name}\0" for name in names)
        await self.git(*required, "checkout-index", *flags, "-z", "--stdin", stdin=listing)
