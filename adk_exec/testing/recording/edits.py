"""Finding an agent's edits by comparing its directories, and making them again. It needs no git."""

from __future__ import annotations

import base64
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from ... import settings
from ...contract.files import PRIVATE
from ...files import write_atomically
from ...limits import MB
from .format import Edit
from .portable import Portable
from .request import digest

_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".venv"}
_NEVER = {".git", PRIVATE}
_MOST_BYTES = 5 * MB

States = dict[tuple[int, Path], str]
"""The state of each path, by the position of its directory and the path itself."""


class EditError(Exception):
    pass


class NotAsRecorded(EditError):
    pass


class Directories:
    """The run directory, and then those of `add_dirs`."""

    def __init__(self, roots: Sequence[Path], portable: Portable) -> None:
        self.roots, self._portable = roots, portable

    def states(self) -> States:
        # These hold the CLI's own state, with its credentials.
        private = {p.resolve() for p in (Path.home(), settings.home(), Path(tempfile.gettempdir()))}
        if shared := private.intersection(self.roots):
            raise EditError(
                f"edits in {shared.pop()} itself cannot be told from the CLI's own files"
            )
        found: dict[Path, int] = {}
        for number, root in enumerate(self.roots):
            for path in _below(root, private):
                found.setdefault(path, number)
        states = {(number, path): self._state(path) for path, number in found.items()}
        return {key: state for key, state in states.items() if state != "absent"}

    def edits(self, before: States, left_out: Collection[Path]) -> list[Edit]:
        """What is removed comes first, from the inside out."""
        after = self.states()
        changed = sorted(key for key, _ in before.items() ^ after.items() if key[1] not in left_out)
        keys = [*dict.fromkeys(changed)]
        order = [k for k in reversed(keys) if k not in after] + [k for k in keys if k in after]
        return [self._edit(*k, before.get(k, "absent"), after.get(k, "absent")) for k in order]

    def _state(self, path: Path) -> str:
        try:
            found = path.lstat()
            if stat.S_ISDIR(found.st_mode):
                return "directory"
            if stat.S_ISLNK(found.st_mode):
                return f"link {self._portable.scrub(os.readlink(path))}"  # noqa: PTH115 - verbatim
            if not stat.S_ISREG(found.st_mode):
                return "absent"
            kind = "executable" if found.st_mode & stat.S_IXUSR else "file"
            if found.st_size > _MOST_BYTES:
                return f"{kind} of {found.st_size} bytes, changed at {found.st_mtime_ns}"
            return f"{kind} {digest(path.read_bytes(), self._portable)}"
        except (FileNotFoundError, NotADirectoryError):
            return "absent"
        except PermissionError:
            return "unreadable"

    def _edit(self, number: int, path: Path, was: str, state: str) -> Edit:
        scrub, becomes = self._portable.scrub, state.split()[0]
        name = path.relative_to(self.roots[number]).as_posix()
        if any(s == "unreadable" or " bytes, changed at " in s for s in (was, state)):
            raise EditError(f"{name} is unreadable, or larger than {_MOST_BYTES // MB} MB")
        content: dict[str, str] = {}
        if becomes == "link":
            content["text"] = state.removeprefix("link ")
        elif becomes in ("file", "executable"):
            content = self._content(name, path.read_bytes())
        if self._portable.masker.masked(name) != name:
            raise EditError("the name of an edited file holds a secret")
        where = {"type": "edit", "path": scrub(name), "add_dir": number}
        return Edit.model_validate(where | {"was": was, "becomes": becomes} | content)

    def _content(self, name: str, data: bytes) -> dict[str, str]:
        text = data.decode(errors="surrogateescape")
        if "\0" not in text and text == data.decode(errors="replace"):
            return {"text": self._portable.scrub(text)}
        for reading in (text, text.replace("\0", "")):  # The second finds UTF-16.
            if self._portable.is_private(reading):
                raise EditError(f"the binary file {name} holds a secret or a path of this machine")
        return {"base64": base64.b64encode(data).decode()}

    def apply(self, edits: Sequence[Edit]) -> None:
        """No file is touched unless all are as they were."""
        paths = [self._path(edit) for edit in edits]
        replaced = {path for path, edit in zip(paths, edits, strict=True) if edit.was[:4] == "link"}
        for edit, path in zip(edits, paths, strict=True):
            is_new = not replaced.isdisjoint(path.parents)
            if not is_new:
                self._require_inside(edit, path)
            state = "absent" if is_new else self._state(path)
            if not (state == edit.was or state == edit.becomes == "directory"):
                differs = f"it was `{edit.was}`, and is now `{state}`"
                raise NotAsRecorded(f"{edit.path} is not as it was when recorded: {differs}")
        for edit, path in zip(edits, paths, strict=True):
            self._require_inside(edit, path)  # An earlier edit may have made a link.
            try:
                self._write(edit, path)
            except OSError as error:
                raise EditError(f"{edit.path} cannot be edited: {error.strerror}") from None

    def _path(self, edit: Edit) -> Path:
        name = PurePosixPath(self._portable.fill(edit.path))
        is_barred = {"..", *_NEVER}.intersection(part.lower() for part in name.parts)
        is_name = name.parts and "\0" not in edit.path and not name.is_absolute()
        if is_barred or not is_name or edit.add_dir >= len(self.roots):
            raise EditError(f"the edit of {edit.path!r} leaves the agent's own files")
        return self.roots[edit.add_dir] / name

    def _require_inside(self, edit: Edit, path: Path) -> None:
        if os.path.realpath(path.parent) != str(path.parent):
            raise EditError(f"the edit of {edit.path!r} leaves the directory through a link")

    def _write(self, edit: Edit, path: Path) -> None:
        is_directory = path.is_dir() and not path.is_symlink()
        if is_directory and edit.becomes == "directory":
            return
        mode = stat.S_IMODE(path.lstat().st_mode) if edit.was[:4] in ("file", "exec") else 0o666
        if is_directory:
            for cache in _CACHES:
                shutil.rmtree(path / cache, ignore_errors=True)
            path.rmdir()
        else:
            path.unlink(missing_ok=True)
        if edit.becomes == "absent":
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        text = self._portable.fill(edit.text or "")
        if edit.becomes == "directory":
            path.mkdir()
        elif edit.becomes == "link":
            path.symlink_to(text)
        else:
            data = base64.b64decode(edit.base64) if edit.base64 else text.encode(errors="replace")
            is_executable = edit.becomes == "executable"
            write_atomically(
                path, data, mode | (mode & 0o444) >> 2 if is_executable else mode & 0o666
            )


def _below(root: Path, private: Collection[Path]) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [
            name
            for name in folders
            if name not in _CACHES | _NEVER and Path(folder, name) not in private
        ]
        yield from (Path(folder, name) for name in (*folders, *files) if name not in _NEVER)
