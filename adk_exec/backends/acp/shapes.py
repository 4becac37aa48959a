"""Reading the parts of a message that an agent may leave out, or get wrong."""

from __future__ import annotations

from ..base import Record


def part(value: object, *keys: str) -> Record:
    """The object at this path, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def parts(value: object) -> list[Record]:
    """The objects in a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
