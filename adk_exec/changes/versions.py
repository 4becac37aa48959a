"""The files that differ between two commits, as git would write them into a checkout."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .checkout import Checkout, split_names
from .index import Index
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


async def _read(
    checkout: Checkout, commit: str, names: list[str], with_own_attributes: bool
) -> dict[str, File | None]:
    if not names:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        (files := Path(folder, "files")).mkdir()
        # In an empty checkout, git takes the attributes from the index. The user's is better
        # where it will do, as a filter may be a script in it.
        source = Checkout(files, checkout.git_dir) if with_own_attributes else checkout
        index = Index(source, Path(folder, "index"))
        await index.git("read-tree", commit)
        command = ("checkout-index", f"--prefix={files}/", "-z", "--stdin")
        listing = "".join(f"{name}\0" for name in names)
        await index.git(*await _requiring_filters(checkout), *command, stdin=listing)
        return {name: read_file(files / name) for name in names}


async def _requiring_filters(checkout: Checkout) -> list[str]:
    """Without these flags, git writes the stored form of a file whose filter fails."""
    keys = split_names(await checkout.git("config", "-z", "--name-only", "--list"))
    found = filter(None, (re.fullmatch(r"(filter\..*)\.(smudge|process)", key) for key in keys))
    return [word for match in found for word in ("-c", f"{match[1]}.required=true")]
