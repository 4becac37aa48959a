"""The three kinds of file that connect us to an agent. None of them ever blocks."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import tempfile

from ..limits import MB, SPOOL_BYTES


class OutputTooLarge(Exception):
    """The agent's output passed the limit on disk."""


class InputPipe:
    """Queues what the agent has not read yet, and drops it if the agent never will."""

    def __init__(self) -> None:
        self.theirs, self._ours = os.pipe()
        os.set_blocking(self._ours, False)
        self._loop = asyncio.get_running_loop()
        self._queue = bytearray()
        self._ending = False

    def send(self, data: bytes) -> None:
        self._queue += data
        self._flush()

    def end(self) -> None:
        """Close once everything queued has been taken."""
        self._ending = True
        self._flush()

    def _flush(self) -> None:
        if self._ours < 0:
            self._queue.clear()
            return
        try:
            with contextlib.suppress(BlockingIOError):
                del self._queue[: os.write(self._ours, self._queue)]
        except BrokenPipeError:
            self.close()
            return
        if self._queue:
            self._loop.add_writer(self._ours, self._flush)
        elif self._ending:
            self.close()
        else:
            self._loop.remove_writer(self._ours)

    def close(self) -> None:
        if self._ours >= 0:
            self._loop.remove_writer(self._ours)
            os.close(self._ours)
            self._ours = -1


class OutputPipe:
    def __init__(self) -> None:
        self._ours, self.theirs = os.pipe()
        os.set_blocking(self._ours, False)

    @property
    def awaitable_descriptors(self) -> list[int]:
        return [self._ours] if self._ours >= 0 else []

    def read(self, *, last: bool) -> bytes:
        """What is there now. One read empties a pipe, so after the `last` no EOF is awaited."""
        chunk = b""
        if self._ours >= 0:
            with contextlib.suppress(BlockingIOError):
                chunk = os.read(self._ours, MB)
                last = last or not chunk
            if last:
                self.close()
        return chunk

    def close(self) -> None:
        if self._ours >= 0:
            os.close(self._ours)
            self._ours = -1


class Spool:
    """A private regular file that we follow, for CLIs that exit before a pipe has drained."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed by close()
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)
        self.theirs = os.dup(self._file.fileno())
        self._offset = 0

    @property
    def awaitable_descriptors(self) -> list[int]:
        return []

    def read(self, *, last: bool) -> bytes:
        if os.fstat(self._file.fileno()).st_size > SPOOL_BYTES:
            raise OutputTooLarge
        chunk = os.pread(self._file.fileno(), MB // 4, self._offset)
        self._offset += len(chunk)
        return chunk

    def close(self) -> None:
        self._file.close()
