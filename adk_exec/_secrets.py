"""Masking secrets in progress, tool calls, logs and errors.

A secret is a value of 8 characters or more, or a line of one, from any of these:

- `env`, `docker_env` or `modal_env`, or the variable that `api_key_env` names.
- An MCP server's variables or headers.
- A variable, or a flag in `cmd` or `extra_args`, whose name ends in `KEY`, `TOKEN`, `SECRET`,
  `PASSWORD` or `DATABASE_URL`.

Masking finds a secret that is split between pieces of text, or is quoted for JSON, Python, a shell
or a URL. It misses one that is encoded in another way, one of which only a part is shown, and one
that is split between two records of the CLI's own trace, which cron logs under `--json` and
`--debug`. The history masks answers too, and leaves only the names of the model, the agent and the
job as they are.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

_MASK = "***"
_SHORTEST = 8  # Masking "1" or "true" would garble a log, and hide nothing.
_CREDENTIAL_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|DATABASE_URL)$", re.I)


class Masker:
    def __init__(self, values: Iterable[str], environment: Mapping[str, str]) -> None:
        """It masks these values, and those of the variables that are named as credentials are."""
        inherited = (value for name, value in environment.items() if _CREDENTIAL_NAME.search(name))
        # A value that was read from a file often ends with a newline, and is printed without it.
        secrets = {value.strip() for value in (*values, *inherited)}
        # A diff or a numbered listing puts something before each line of a private key.
        secrets |= {line.strip() for one in secrets for line in one.splitlines()}
        self._spellings = {s for one in secrets if len(one) >= _SHORTEST for s in _spellings(one)}

    def masked(self, text: str) -> str:
        pieces, done = [], 0
        for start, end in self._spans(text):
            if start >= done:  # Secrets that overlap share one mask.
                pieces += [text[done:start], _MASK]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def masked_data(self, data: Any) -> Any:
        """JSON data, with every key and string masked."""
        if isinstance(data, dict):
            return {self.masked_data(key): self.masked_data(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            return [self.masked_data(item) for item in data]
        return self.masked(data) if isinstance(data, str) else data

    def safe_length(self, text: str) -> int:
        """How much of the text is masked in the same way, whatever follows it."""
        safe = min((_unfinished(one, text) for one in self._spellings), default=len(text))
        for start, end in reversed(self._spans(text)):
            if start < safe < end:
                safe = start
        return safe

    def _spans(self, text: str) -> list[tuple[int, int]]:
        return sorted((at, at + len(one)) for one in self._spellings for at in _starts(one, text))


class MaskedStream:
    """Text that arrives in pieces, any of which may end in the middle of a secret."""

    def __init__(self, masker: Masker) -> None:
        self._masker, self._held = masker, ""

    def feed(self, piece: str) -> str:
        """What can be shown now. An ending that could become a secret is held back."""
        text = self._held + piece
        safe = self._masker.safe_length(text)
        self._held = text[safe:]
        return self._masker.masked(text[:safe])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._masker.masked(held)


def in_arguments(words: Sequence[str]) -> Iterator[str]:
    """The values that are named as credentials are, as in `--api-key VALUE` or `token=VALUE`."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if _CREDENTIAL_NAME.search(name) and re.fullmatch(r"[\w.-]+", name):
            if equals:
                yield value.strip("\"'")
            elif name.startswith("-") and not following.startswith("-"):
                yield following


def _spellings(secret: str) -> set[str]:
    """As itself and as Python, a shell or a URL quotes it; then each inside JSON, up to twice."""
    found = {
        secret,
        repr(secret)[1:-1],
        repr(f'{secret}"')[1:-2],  # Beside a double quote, repr escapes a single one.
        secret.replace("'", "'\\''"),
        secret.replace("'", "'\"'\"'"),
        re.sub(r'([$`"\\])', r"\\\1", secret),
        quote(secret, safe="", errors="replace"),
    }
    for _ in range(2):
        found |= {json.dumps(one, ensure_ascii=a)[1:-1] for one in found for a in (True, False)}
    return found


def _starts(part: str, text: str, first: int = 0) -> Iterator[int]:
    while (first := text.find(part, first)) >= 0:
        yield first
        first += len(part)


def _unfinished(secret: str, text: str) -> int:
    """Where an ending of the text begins that more text could make into the secret."""
    starts = _starts(secret[0], text, max(0, len(text) - len(secret) + 1))
    return next((start for start in starts if secret.startswith(text[start:])), len(text))
