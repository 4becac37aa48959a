"""Reading a CLI's own files. One that is missing or malformed counts as empty."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

from ..files import read_regular
from ..protocols.json_lines import Record, dict_at

_STRING = r'("(?:[^"\\]|\\.)*+")'


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def read_bytes(path: Path) -> bytes:
    try:
        return read_regular(path)
    except (OSError, ValueError):
        return b""


def read_text(path: Path) -> str:
    return read_bytes(path).decode(errors="replace")


def read_object(path: Path) -> Record:
    return parse_object(read_bytes(path))


def parse_object(text: str | bytes) -> Record:
    try:
        return dict_at(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def parse_commented(text: str) -> Record:
    """JSON that may have comments and trailing commas."""
    text = re.sub(rf"(?s){_STRING}|//[^\n]*|/\*.*?\*/|\ufeff", r"\1", text)
    return parse_object(re.sub(rf"{_STRING}|,(?=\s*[\]}}])", r"\1", text))
