"""Reading one line of a program's output as a JSON object."""

from __future__ import annotations

import json
import math
from typing import Any

from ..contract.strict_json import depth
from ..limits import NESTING_LEVELS

Record = dict[str, Any]

_RECORD_LEVELS = 2 * NESTING_LEVELS  # An answer that is too deep must still be seen, and named.


def decode(text: str) -> Record | None:
    """A line's object, if it has one that listeners could write as JSON again."""
    try:
        record = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return None
    is_too_deep = len(text) > _RECORD_LEVELS and depth(record) > _RECORD_LEVELS
    return record if isinstance(record, dict) and not is_too_deep else None


def dict_at(value: object, *keys: str) -> Record:
    """The object at this path, or an empty one, since a program may leave out any part."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def dicts_in(value: object) -> list[Record]:
    """The objects in a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: Any, separator: str = "") -> str:
    """A message's text, whether it is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return separator.join(part["text"] for part in content or () if "text" in part)


def _finite(digits: str) -> float | None:
    """As JavaScript writes them, NaN and the infinities are null."""
    return number if math.isfinite(number := float(digits)) else None
