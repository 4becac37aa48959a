"""Reading and writing under one directory, never through a link."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from .remote_main import CHUNK_BYTES, describe


class FileState(NamedTuple):
    kind: str
    """"file", "link" or "other"."""
    content: str = ""
    """A file's digest, or a link's target."""
    mode: int = 0
    size: int = 0


class LocalFiles:
    def __init__(self, root: Path) -> None:
        self.root = root

    @contextlib.contextmanager
    def _parent(self, name: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        """Open the parent one folder at a time, so that even a new link is not followed."""
        *folders, leaf = name.split("/")
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for folder in folders:
                if make:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=descriptor)
                flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                outer, descriptor = descriptor, os.open(folder, flags, dir_fd=descriptor)
                os.close(outer)
            yield descriptor, leaf
        finally:
            os.close(descriptor)

    def open(self, name: str) -> IO[bytes]:
        with self._parent(name) as (parent, leaf):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            return os.fdopen(os.open(leaf, flags, dir_fd=parent), "rb")

    def state(self, name: str) -> FileState | None:
        try:
            with self._parent(name) as (parent, leaf):
                mode = os.lstat(leaf, dir_fd=parent).st_mode
                if stat.S_ISLNK(mode):
                    return FileState("link", os.readlink(leaf, dir_fd=parent))
            if stat.S_ISREG(mode):
                with self.open(name) as file:
                    return FileState(*describe(file))
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno not in (errno.ENOTDIR, errno.ELOOP):
                raise
        return FileState("other")

    def write(self, name: str, state: FileState, source: IO[bytes]) -> None:
        """Replace the file by a rename, so that its other hard links are not changed."""
        temporary = f".adk-exec-{os.urandom(6).hex()}"
        with self._parent(name, make=True) as (parent, leaf):
            try:
                if state.kind == "link":
                    os.symlink(state.content, temporary, dir_fd=parent)
                else:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    with os.fdopen(os.open(temporary, flags, 0o600, dir_fd=parent), "wb") as file:
                        _copy(source, file, state)
                        os.fchmod(file.fileno(), state.mode & 0o777)
                os.rename(temporary, leaf, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(temporary, dir_fd=parent)

    def remove(self, name: str) -> None:
        """Remove the file, and the folders that this empties, as git does."""
        with self._parent(name) as (parent, leaf):
            os.unlink(leaf, dir_fd=parent)
        with contextlib.suppress(OSError):
            while name := name.rpartition("/")[0]:
                with self._parent(name) as (parent, leaf):
                    os.rmdir(leaf, dir_fd=parent)


def _copy(source: IO[bytes], target: IO[bytes], state: FileState) -> None:
    digest, left = hashlib.sha256(), state.size
    while chunk := source.read(min(left, CHUNK_BYTES)):
        digest.update(chunk)
        left -= target.write(chunk)
    if digest.hexdigest() != state.content:
        raise OSError(errno.EIO, "it changed on its way")
