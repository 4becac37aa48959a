"""input.json and output.json, in the run directory or in a folder of one run's own.

The schemas are checked first, then the input, and only then does anything start. With no input
given, the existing input.json is the input, with a warning if an earlier run left it. If there is
no such file, a backend that has instructions and no input schema runs with no input. The last
output.json is removed before each attempt, and both files stay afterwards.

A backend gets an input of more than 32 KB by its path, except under `allow="none"`.

With `private_io`, or when a backend finds the directory in use, both files are in a private folder
under `.adk-exec/`. Git ignores these folders, and a later run removes those that are over a day
old. A synchronous call that would wait for a run on the event loop that it blocks raises
`RunDirError`.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from ..errors import RunDirError
from ..files import try_lock, write_atomically
from ..frozen import frozen
from . import strict_json
from .strict_json import DocumentError

INPUT_VARIABLE, OUTPUT_VARIABLE = "ADK_EXEC_INPUT", "ADK_EXEC_OUTPUT"
PRIVATE = ".adk-exec"

_RUN_FOLDER = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
_KEPT_SECONDS = 24 * 3600
_MOST_REMOVED = 200  # By one run, which should not pay for a large batch of yesterday's.


@frozen
class ContractFiles:
    directory: Path
    held: tuple[int, ...] = ()
    """The descriptor that locks the directory, if these are its shared files."""
    own_folder: Path | None = None
    """Where the files go after the run, if an outer run needs their paths back."""

    @property
    def input(self) -> Path:
        return self.directory / "input.json"

    @property
    def output(self) -> Path:
        return self.directory / "output.json"

    @property
    def variables(self) -> dict[str, str]:
        return {INPUT_VARIABLE: str(self.input), OUTPUT_VARIABLE: str(self.output)}

    def holds(self, path: Path, data: bytes) -> bool:
        try:
            return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
        except OSError:
            return False

    def keep(self, path: Path, data: bytes) -> None:
        """Make the file hold `data`, leaving it alone if it does."""
        with explained(f"cannot write {path}"):
            if not self.holds(path, data):
                write_atomically(path, data)

    def clear_output(self) -> None:
        with explained(f"cannot remove the old {self.output}"):
            if self.output.is_dir() and not self.output.is_symlink():
                self.output.rmdir()  # Only if it is empty: files in it are not ours to delete.
            else:
                self.output.unlink(missing_ok=True)

    def read_output(self) -> str | None:
        """The text that the agent left, if any. A link, a pipe or a device is never read."""
        try:
            if not stat.S_ISREG(self.output.lstat().st_mode):
                raise DocumentError("is not a regular file")
            with open(self.output, "rb", opener=_open_regular) as file:
                return strict_json.read(file)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise DocumentError(f"cannot be read: {error.strerror}") from None


def existing_directory(path: Path | None) -> Path:
    with explained(f"cannot use the run directory {path or '.'}"):
        try:
            directory = (path or Path()).expanduser().resolve()
        except RuntimeError as error:  # An unknown ~user, or a loop of links.
            raise RunDirError(f"cannot use the run directory {path}: {error}") from None
        if not directory.is_dir():
            fault = "is not a directory" if directory.exists() else "does not exist; create it"
            raise RunDirError(f"the run directory {directory} {fault}")
    return directory


def unique_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"


def private_folder(run_dir: Path, prefix: str = "") -> Path:
    """A new folder under `.adk-exec/`, which git ignores. Those of old runs are removed."""
    folder = run_dir / PRIVATE / (prefix + unique_name())
    with explained(f"cannot create {folder}"):
        folder.mkdir(parents=True)
        if not os.path.lexists(ignore := folder.with_name(".gitignore")):
            write_atomically(ignore, b"*\n")
    _remove_old_folders(folder.parent)
    return folder


def _remove_old_folders(parent: Path) -> None:
    names = sorted(filter(_RUN_FOLDER.fullmatch, os.listdir(parent)))  # noqa: PTH208
    for name in names[:_MOST_REMOVED]:
        with contextlib.suppress(OSError):
            old = ContractFiles(parent / name)
            found = old.directory.lstat()
            is_old = stat.S_ISDIR(found.st_mode) and time.time() - found.st_mtime > _KEPT_SECONDS
            if is_old and not _is_in_use(old.directory):
                old.input.unlink(missing_ok=True)
                old.output.unlink(missing_ok=True)
                old.directory.rmdir()  # Only if it is empty: other files are not ours to delete.


def _is_in_use(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        return not try_lock(descriptor)
    finally:
        os.close(descriptor)


def _open_regular(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


@contextlib.contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunDirError(f"{failure}: {error.strerror}") from None
