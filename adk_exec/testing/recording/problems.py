"""What is wrong with a recording or its replay. It is kept, in case the caller's code hides it."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator
from typing import Any

from ...errors import shorten

_MOST_LINES = 60


class RecordingError(AssertionError):
    """Runs cannot be recorded, or differ from their recording.

    It is no ExecError, so that no retry, fallback or `except ExecError` takes it for a failed run.
    """


class Problems:
    def __init__(self, advice: str) -> None:
        self._advice = advice
        self.found: list[RecordingError] = []

    def add(self, message: str) -> RecordingError:
        self.found.append(error := RecordingError(f"{message}\n{self._advice}"))
        return error


def difference(recorded: Any, now: Any) -> str:
    lines = difflib.unified_diff(
        [*_lines(recorded)], [*_lines(now)], "recorded", "now", lineterm=""
    )
    shown = [shorten(line, 600) for line in lines if not line.startswith("@@")]
    return "\n".join(shown[:_MOST_LINES] + ["…"] * (len(shown) > _MOST_LINES))


def _lines(value: Any, path: str = "") -> Iterator[str]:
    """Each line names its place, so that the difference needs little context."""
    if isinstance(value, dict) and value:
        for key, item in sorted(value.items()):
            yield from _lines(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for position, item in enumerate(value):
            yield from _lines(item, f"{path}[{position}]")
    else:
        parts = value.splitlines(keepends=True) if value and isinstance(value, str) else [value]
        yield from (f"{path}: {json.dumps(part, ensure_ascii=False)}" for part in parts)
