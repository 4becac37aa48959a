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
        self._takes_text = isinstance(sink, io.TextIOBase) or hasattr(sink, "encoding")
        self._tail = bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, chunk: bytes) -> None:
        self._tail += chunk
        del self._tail[:-CAPTURE_BYTES]
        self._write_to_sink(self._decoder.decode(chunk) if self._takes_text else chunk)

    def finish(self) -> None:
        """Give a text sink U+FFFD if the stream ended in the middle of a character."""
        self._write_to_sink(self._decoder.decode(b"", final=True))

    def _write_to_sink(self, data: str | bytes) -> None:
        if self._sink is None or not data:
            return
        try:
            self._sink.write(data)
        except UnicodeEncodeError:  # A log in a narrow encoding is no reason to lose the run.
            encoding = getattr(self._sink, "encoding", None) or "ascii"
            self._sink.write(str(data).encode(encoding, "replace").decode(encoding))
        if flush := getattr(self._sink, "flush", None):
            flush()

    def text(self) -> str:
        return self._tail.decode(errors="replace")
