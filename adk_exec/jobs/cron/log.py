"""An execution's log: bounded, and without the values of its variables."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping

from ..stored import storable

MOST_CHARACTERS = 256 * 1024

_CUT = "[the start of this log was dropped]\n"
_SHORTEST_SECRET = 8  # Masking "1" or "true" would garble the log, and hide nothing.
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|DATABASE_URL)$", re.I)


class Log:
    def __init__(self, environment: Mapping[str, str], names: Collection[str]) -> None:
        """It masks the variables of these names, and any that is named as credentials are."""
        values = {
            value
            for name, value in environment.items()
            if (name in names or _SECRET_NAME.search(name)) and len(value) >= _SHORTEST_SECRET
        }
        # A trace is JSON, which spells some characters differently.
        values |= {json.dumps(v, ensure_ascii=a)[1:-1] for v in values for a in (True, False)}
        self._secrets = sorted(values, key=len, reverse=True)
        self._text, self._streams = "", list[Stream]()

    def stream(self) -> Stream:
        self._streams.append(stream := Stream(self))
        return stream

    def line(self, words: str) -> None:
        is_mid_line = self._text and not self._text.endswith("\n")
        self.add(("\n" if is_mid_line else "") + self.masked(words).removesuffix("\n") + "\n")

    def end_streams(self) -> None:
        for stream in self._streams:
            self.add(stream.held)
            stream.held = ""

    def add(self, masked: str) -> None:
        self._text = (self._text + storable(masked))[-MOST_CHARACTERS - 1 :]

    def text(self) -> str:
        is_cut = len(self._text) > MOST_CHARACTERS
        return _CUT + self._text[len(_CUT) - MOST_CHARACTERS :] if is_cut else self._text

    def masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def safe_length(self, text: str) -> int:
        """How much of it comes before an ending that more text could make into a secret."""
        longest = len(self._secrets[0]) if self._secrets else 0
        for start in range(max(0, len(text) - longest), len(text)):
            ending = text[start:]
            if any(secret.startswith(ending) for secret in self._secrets):
                return start
        return len(text)


class Stream:
    """A sink for one of the agent's streams, whose chunks may end in the middle of a secret."""

    encoding = "utf-8"  # It makes this a sink of text.

    def __init__(self, log: Log) -> None:
        self._log, self.held = log, ""

    def write(self, data: str) -> None:
        text = self._log.masked(self.held + data)
        safe = self._log.safe_length(text)
        self._log.add(text[:safe])
        self.held = text[safe:]
