"""Cutting a stream into lines of bounded length.

Unlike asyncio's StreamReader, it skips the whole of a line that is too long, and reads on demand.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable

from ..limits import DOCUMENT_BYTES


class OversizeLine(Exception):
    """A line was too long to keep. Reading may go on with the next one."""


class LineReader:
    def __init__(self, read: Callable[[], Awaitable[bytes]]) -> None:
        self._read = read
        self._ready: deque[bytes] = deque()
        self._pieces: list[bytes] = []
        self._length = 0

    async def readline(self) -> bytes | None:
        """The next line, without its newline; None at the end. Safe to cancel."""
        while not self._ready:
            chunk = await self._read()
            if not chunk:
                return self._take() if self._length else None
            head, *others = chunk.split(b"\n")
            self._keep(head)
            if others:
                self._ready.extend(others[:-1])
                try:
                    return self._take()
                finally:
                    self._keep(others[-1])
        return self._ready.popleft()

    def _keep(self, piece: bytes) -> None:
        self._length += len(piece)
        if self._length > DOCUMENT_BYTES:
            self._pieces.clear()
        else:
            self._pieces.append(piece)

    def _take(self) -> bytes:
        pieces, length = self._pieces, self._length
        self._pieces, self._length = [], 0
        if length > DOCUMENT_BYTES:
            raise OversizeLine
        return b"".join(pieces)
