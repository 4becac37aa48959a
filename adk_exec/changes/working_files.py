"""The user's working files, with the writes that are planned for them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class File:
    data: bytes
    """Its bytes, or a link's target."""
    mode: int

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_regular(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_executable(self) -> bool:
        return self.is_regular and bool(self.mode & stat.S_IXUSR)


def read_file(path: Path) -> File | None:
    """None for a folder. A link is not followed, and a pipe or a device is not opened."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        return None
    if stat.S_ISLNK(mode):
        return File(os.readlink(os.fsencode(path)), mode)  # noqa: PTH115
    return File(path.read_bytes() if stat.S_ISREG(mode) else b"", mode)


def parents_of(name: str) -> list[str]:
    """The outermost first."""
    return [name[:i] for i, character in enumerate(name) if character == "/"]


class WorkingFiles:
    """Names are git's, from the top folder. None stands for no file."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._found: dict[str, File | None] = {}
        self._listings: dict[str, set[str] | None] = {"": {p.name for p in top.iterdir()}}
        self.planned: dict[str, File | None] = {}

    def __getitem__(self, name: str) -> File | None:
        return self.planned[name] if name in self.planned else self.found(name)

    def __setitem__(self, name: str, file: File | None) -> None:
        self.planned[name] = file
        if file == self.found(name):
            del self.planned[name]

    def found(self, name: str) -> File | None:
        """What was on disk when we first looked."""
        if name not in self._found:
            self._found[name] = read_file(self.top / name) if self._exists(name) else None
        return self._found[name]

    def is_folder(self, name: str) -> bool:
        return self._listing(name) is not None

    def _exists(self, name: str) -> bool:
        # Asking for the path would follow links, and on macOS find a name in another case.
        folder, _, last = name.rpartition("/")
        return last in (self._listing(folder) or ())

    def _listing(self, name: str) -> set[str] | None:
        if name not in self._listings:
            path = self.top / name
            is_other = self._found.get(name) or not self._exists(name)
            is_folder = not is_other and stat.S_ISDIR(path.lstat().st_mode)
            self._listings[name] = {p.name for p in path.iterdir()} if is_folder else None
        return self._listings[name]

    def files_in(self, folder: str) -> Iterator[str]:
        for name in (f"{folder}/{entry}" for entry in self._listing(folder) or ()):
            yield from self.files_in(name) if self.is_folder(name) else (name,)

    def obstacles(self) -> set[str]:
        """The files that would have to go for the planned ones to be written."""
        found: set[str] = set()
        for name in (name for name, file in self.planned.items() if file):
            found |= {parent for parent in parents_of(name) if self[parent]}
            found |= {inner for inner in self.files_in(name) if self.planned.get(inner, True)}
        return found
