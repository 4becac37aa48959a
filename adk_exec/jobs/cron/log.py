"""An execution's log: bounded, and without the values of its variables."""

from __future__ import annotations

from collections.abc import Callable

from ..._secrets import MaskedStream, Masker
from ..stored import storable

MOST_CHARACTERS = 256 * 1024

_TRUNCATED = "[the start of this log was dropped]\n"


class ExecutionLog:
    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        self._text, self._streams = "", list[MaskedStream]()

    def stream(self) -> _TextSink:
        self._streams.append(stream := MaskedStream(self.masker))
        return _TextSink(lambda data: self._add(stream.feed(data)))

    def line(self, text: str) -> None:
        start = "\n" if self._text and not self._text.endswith("\n") else ""
        self._add(start + self.masker.masked(text).removesuffix("\n") + "\n")

    def end_streams(self) -> None:
        for stream in self._streams:
            self._add(stream.flush())

    def text(self) -> str:
        is_truncated = len(self._text) > MOST_CHARACTERS
        return (
            _TRUNCATED + self._text[len(_TRUNCATED) - MOST_CHARACTERS :]
            if is_truncated
            else self._text
        )

    def _add(self, masked: str) -> None:
        self._text = (self._text + storable(masked))[-MOST_CHARACTERS - 1 :]


class _TextSink:
    """Takes one of the agent's streams."""

    encoding = "utf-8"  # It makes this a sink of text.

    def __init__(self, write: Callable[[str], None]) -> None:
        self.write = write
