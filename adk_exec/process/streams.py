"""The three kinds of file that connect us to an agent. None of them ever blocks.

asyncio's pipe transports will not do: they wait for an end of file, which a process that escaped
the guard can hold back for ever, and they cannot follow a regular file.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import tempfile

from ..limits import MB, SPOOL_BYTES


class OutputTooLarge(Exception):
    """The agent's output exceeded the limit on disk."""


class InputPipe:
    """Queues what the agent has not read yet, and drops it if the agent never will."""

    def __init__(self) -> None:
        self.child_end, self._parent_end = os.pipe()
        os.set_blocking(self._parent_end, False)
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
        if self._parent_end < 0:
            self._queue.clear()
            return
        try:
            with contextlib.suppress(BlockingIOError):
                del self._queue[: os.write(self._parent_end, self._queue)]
        except BrokenPipeError:
            self.close()
            return
        if self._queue:
            self._loop.add_writer(self._parent_end, self._flush)
        elif self._ending:
            self.close()
        else:
            self._loop.remove_writer(self._parent_end)

    def close(self) -> None:
        if self._parent_end >= 0:
            self._loop.remove_writer(self._parent_end)
            os.close(self._parent_end)
            self._parent_end = -1


class OutputPipe:
    def __init__(self) -> None:
        self._parent_end, self.child_end = os.pipe()
        os.set_blocking(self._parent_end, False)

    @property
    def awaitable_descriptors(self) -> list[int]:
        return [self._parent_end] if self._parent_end >= 0 else []

    def read(self, *, last: bool) -> bytes:
        """Return what is available. The `last` read empties the pipe and closes it, EOF or not."""
        chunk = b""
        if self._parent_end >= 0:
            with contextlib.suppress(BlockingIOError):
                chunk = os.read(self._parent_end, MB)
                last = last or not chunk
            if last:
                self.close()
        return chunk

    def close(self) -> None:
        if self._parent_end >= 0:
            os.close(self._parent_end)
            self._parent_end = -1


class Spool:
    """A private regular file that we follow, for CLIs that exit before a pipe has drained."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed by close()
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)
        self.child_end = os.dup(self._file.fileno())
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
