"""Packing what goes into the sandbox, as the orders of remote_main.put."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ...errors import RunDirError
from .gitignore import unignored
from .local_files import State
from .remote_main import frame, order, pieces
from .rules import OURS


class Parcel:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def folder(self, path: Path) -> None:
        self._file.write(order([str(path), "folder", None]))

    def remove(self, path: Path) -> None:
        self._file.write(order([str(path), "nothing", None]))

    def add(self, path: Path, *, follow: bool = False) -> State | None:
        """Returns the state of what was packed, which an edit at this moment cannot falsify."""
        try:
            if path.is_symlink() and not follow:
                target = os.readlink(path)  # noqa: PTH115 - Path would tidy it
                self._file.write(order([str(path), "link", target]))
                return State("link", target)
            if not path.is_file():
                return None
            with path.open("rb") as source:
                mode, digest = os.fstat(source.fileno()).st_mode & 0o777, hashlib.sha256()
                self._file.write(order([str(path), "file", mode]))
                for piece in pieces(source):
                    digest.update(piece)
                    self._file.write(frame(piece))
                self._file.write(frame(b""))
                return State("file", digest.hexdigest(), mode, source.tell())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise RunDirError(f"cannot upload {path}: {error.strerror}") from None

    def add_work(self, root: Path, *, with_git: bool) -> dict[str, State]:
        self.folder(root)
        states = {}
        for name in unignored(root):
            path = root / name
            # A tracked file's folder may since have become a link to somewhere else.
            is_inside = os.path.realpath(path.parent) == str(path.parent)
            if is_inside and name.partition("/")[0] != OURS and (state := self.add(path)):
                states[name] = state
        for path, state in self._walk(root / ".git") if with_git else ():
            states[str(path.relative_to(root))] = state
        return states

    def add_all(self, root: Path) -> None:
        list(self._walk(root))

    def _walk(self, root: Path) -> Iterator[tuple[Path, State]]:
        for folder, _, names in os.walk(root):
            self.folder(Path(folder))
            for name in names:
                if state := self.add(path := Path(folder, name)):
                    yield path, state

    def seal(self) -> IO[bytes]:
        self._file.write(frame(b""))
        self._file.seek(0)
        return self._file
