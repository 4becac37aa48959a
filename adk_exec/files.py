"""Files that several processes share: safe reads, atomic writes and locks."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import fcntl
import os
import stat
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import BinaryIO

LOCK_POLL_SECONDS = 0.02


def open_regular(path: Path) -> BinaryIO:
    """For a path that a repository or an agent may control: a pipe or a device might never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    return path.open("rb")


def read_regular(path: Path) -> bytes:
    with open_regular(path) as file:
        return file.read()


class GrowingFile:
    """Follows a file to which another program adds lines. One that cannot be read has none."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self.path, self.offset = path, offset

    def new_lines(self) -> Iterator[bytes]:
        """Whole lines only: one that is still being written comes with a later call."""
        with contextlib.suppress(OSError), open_regular(self.path) as file:
            file.seek(self.offset)
            while (line := file.readline()).endswith(b"\n"):
                self.offset += len(line)
                yield line


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Replace `path` itself, so that a link left there is never written through."""
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.write(data)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Take a lock, which lasts until every copy of the descriptor is closed."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def lock(descriptor: int) -> None:
    # A blocking flock in a thread could not be cancelled.
    while not try_lock(descriptor):
        await asyncio.sleep(LOCK_POLL_SECONDS)


@contextlib.contextmanager
def locked_now(path: Path, *, shared: bool = False) -> Iterator[int | None]:
    """The descriptor of a lock file that we hold and then remove, or None if another holds it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        # Its last holder may have removed the file that we opened.
        if not (try_lock(descriptor, shared=shared) and os.fstat(descriptor).st_nlink):
            yield None
            return
        try:
            yield descriptor
        finally:
            if not shared or (try_lock(descriptor) and os.fstat(descriptor).st_nlink):
                path.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


@contextlib.asynccontextmanager
async def locked(path: Path) -> AsyncIterator[int]:
    while True:
        with locked_now(path) as descriptor:
            if descriptor is not None:
                yield descriptor
                return
        await asyncio.sleep(LOCK_POLL_SECONDS)
