"""Packing what goes into the sandbox, as the input of remote_main.put."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ...changes.checkout import RESERVED_FOLDER
from ...errors import RunDirError
from .gitignore import unignored
from .local_files import FileState
from .remote_main import chunks, frame, json_frame


class UploadBundle:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def add_folder(self, path: Path) -> None:
        self._file.write(json_frame([str(path), "folder", None]))

    def remove(self, path: Path) -> None:
        self._file.write(json_frame([str(path), "nothing", None]))

    def add(self, path: Path, *, follow: bool = False) -> FileState | None:
        """Return the state of the bytes that were packed, even if the file is being edited."""
        try:
            if path.is_symlink() and not follow:
                target = os.readlink(path)  # noqa: PTH115 - Path would normalise it
                self._file.write(json_frame([str(path), "link", target]))
                return FileState("link", target)
            if not path.is_file():
                return None
            with path.open("rb") as source:
                mode, digest = os.fstat(source.fileno()).st_mode & 0o777, hashlib.sha256()
                self._file.write(json_frame([str(path), "file", mode]))
                for chunk in chunks(source):
                    digest.update(chunk)
                    self._file.write(frame(chunk))
                self._file.write(frame(b""))
                return FileState("file", digest.hexdigest(), mode, source.tell())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise RunDirError(f"cannot upload {path}: {error.strerror}") from None

    def add_run_dir(self, root: Path, *, with_git: bool) -> dict[str, FileState]:
        self.add_folder(root)
        states = {}
        for name in unignored(root):
            path = root / name
            # A tracked file's folder may since have become a link to somewhere else.
            is_inside = os.path.realpath(path.parent) == str(path.parent)
            if (
                is_inside
                and name.partition("/")[0] != RESERVED_FOLDER
                and (state := self.add(path))
            ):
                states[name] = state
        for path, state in self._walk(root / ".git") if with_git else ():
            states[str(path.relative_to(root))] = state
        return states

    def add_tree(self, root: Path) -> None:
        list(self._walk(root))

    def _walk(self, root: Path) -> Iterator[tuple[Path, FileState]]:
        for folder, _, names in os.walk(root):
            self.add_folder(Path(folder))
            for name in names:
                if state := self.add(path := Path(folder, name)):
                    yield path, state

    def finish(self) -> IO[bytes]:
        self._file.write(frame(b""))
        self._file.seek(0)
        return self._file
