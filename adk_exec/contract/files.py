"""input.json and output.json, and whose turn it is to use those names."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

from ..errors import RunDirError
from ..files import lock, try_lock, write_atomically
from ..frozen import frozen
from . import strict_json
from .strict_json import Unfit

INPUT_VARIABLE, OUTPUT_VARIABLE = "ADK_EXEC_INPUT", "ADK_EXEC_OUTPUT"
_ANCESTORS_VARIABLE = "ADK_EXEC_ANCESTORS"

Sharing = Literal["wait", "step-aside", "private"]

waiting_thread: ContextVar[int | None] = ContextVar("waiting_thread", default=None)
"""The thread that can do nothing else until this run has ended."""
_holding_threads: dict[Path, int] = {}


@frozen
class ContractFiles:
    directory: Path
    held: tuple[int, ...] = ()
    """The descriptor that locks the directory, if these are its shared files."""

    @property
    def input(self) -> Path:
        return self.directory / "input.json"

    @property
    def output(self) -> Path:
        return self.directory / "output.json"

    @property
    def variables(self) -> dict[str, str]:
        return {INPUT_VARIABLE: str(self.input), OUTPUT_VARIABLE: str(self.output)}

    def keep(self, path: Path, data: bytes) -> None:
        """Make the file hold `data`, leaving it alone if it does."""
        with _explained(f"cannot write {path}"):
            is_alike = path.is_file() and path.stat().st_size == len(data)
            if not is_alike or path.read_bytes() != data:
                write_atomically(path, data)

    def clear_output(self) -> None:
        with _explained(f"cannot remove the old {self.output}"):
            if self.output.is_dir() and not self.output.is_symlink():
                self.output.rmdir()  # Only if it is empty: files in it are not ours to delete.
            else:
                self.output.unlink(missing_ok=True)

    def read_output(self) -> str | None:
        """The text that the agent left, if any. A link, a pipe or a device is never read."""
        try:
            if not stat.S_ISREG(self.output.lstat().st_mode):
                raise Unfit("is not a regular file")
            with open(self.output, "rb", opener=_open_regular) as file:
                return strict_json.read(file)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Unfit(f"cannot be read: {error.strerror}") from None


def existing_directory(path: Path | None) -> Path:
    with _explained(f"cannot use the run directory {path or '.'}"):
        try:
            directory = (path or Path()).expanduser().resolve()
        except RuntimeError as error:  # An unknown ~user, or a loop of links.
            raise RunDirError(f"cannot use the run directory {path}: {error}") from None
        if not directory.is_dir():
            fault = "is not a directory" if directory.exists() else "does not exist; create it"
            raise RunDirError(f"the run directory {directory} {fault}")
    return directory


def inherited(run_dir: Path) -> ContractFiles | None:
    """The files of the run whose agent we are, if that run is in this same directory."""
    directory = Path(os.environ.get(OUTPUT_VARIABLE, "/")).parent
    is_here = OUTPUT_VARIABLE in os.environ and (
        directory == run_dir or directory.parent == run_dir / ".adk-exec"
    )
    return ContractFiles(directory) if is_here else None


def ancestry(run_dir: Path) -> dict[str, str]:
    """The variable that tells nested runs, at any depth, which directories wait for them."""
    return {_ANCESTORS_VARIABLE: " ".join([*_ancestors(), _token(run_dir)])}


def _ancestors() -> list[str]:
    return os.environ.get(_ANCESTORS_VARIABLE, "").split()


def _token(run_dir: Path) -> str:
    return run_dir.as_uri()  # It has no spaces.


@contextlib.asynccontextmanager
async def claim(run_dir: Path, sharing: Sharing) -> AsyncIterator[ContractFiles]:
    """Take the directory's own two names, or else a folder of this run's own."""
    with contextlib.ExitStack() as stack:
        if sharing != "private" and _token(run_dir) not in _ancestors():
            with _explained(f"cannot lock {run_dir} (private_io needs no lock)"):
                descriptor = os.open(run_dir, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                if sharing == "wait":
                    _refuse_deadlock(run_dir)
                    await lock(descriptor)
                is_ours = try_lock(descriptor)
            if is_ours:
                # Closing is not enough: a fork of this process may have a copy.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
                _holding_threads[run_dir] = threading.get_ident()
                stack.callback(_holding_threads.pop, run_dir, None)
                yield ContractFiles(run_dir, (descriptor,))
                return
        private = run_dir / ".adk-exec" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        with _explained(f"cannot create {private}"):
            private.mkdir(parents=True)
        yield ContractFiles(private)


def _refuse_deadlock(run_dir: Path) -> None:
    if (holder := _holding_threads.get(run_dir)) is not None and holder == waiting_thread.get():
        raise RunDirError(
            f"{run_dir} is in use by a run on the event loop that this call blocks; "
            "await arun() instead, or set private_io"
        )


def _open_regular(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


@contextlib.contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunDirError(f"{failure}: {error.strerror}") from None
