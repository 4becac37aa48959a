"""Keeping the end of a stream in bounded memory, while a sink gets all of it."""

from __future__ import annotations

import codecs
import io
from typing import Any, Protocol

from ..limits import CAPTURE_BYTES


class Sink(Protocol):
    """A text file is given text; anything else is given bytes."""

    def write(self, data: Any, /) -> object: ...


class Capture:
    def __init__(self, sink: Sink | None = None) -> None:
        self._sink = sink
        self._tail = bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, chunk: bytes) -> None:
        self._tail += chunk
        del self._tail[:-CAPTURE_BYTES]
        if self._sink is None:
            return
        takes_text = isinstance(self._sink, io.TextIOBase) or hasattr(self._sink, "encoding")
        self._sink.write(self._decoder.decode(chunk) if takes_text else chunk)
        if flush := getattr(self._sink, "flush", None):
            flush()

    def text(self) -> str:
        return self._tail.decode(errors="replace")
