"""Accepting a plainly right schema, or value, without jsonschema.

Its import takes a quarter of a one-shot command's time, and the `command` benchmark's targets
depend on avoiding it. Here only True is a verdict: after False, validation.py decides, and words
the error.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .strict_json import depth
from .time_limit import checkpoint

_MOST_LEVELS = 25
_DRAFTS = (  # They agree on the keywords here.
    "https://json-schema.org/draft/2020-12/schema",
    "http://json-schema.org/draft-07/schema#",
)
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


def is_basic(document: Any) -> bool:
    """Whether it is valid JSON Schema that has only the keywords of this module."""
    if type(document) is dict and document.get("$schema") in _DRAFTS:
        document = {key: value for key, value in document.items() if key != "$schema"}
    return depth(document) <= _MOST_LEVELS and _is_schema(document)


def fits(value: Any, schema: Any) -> bool:
    """Whether a parsed JSON value is sure to fit a basic schema."""
    checkpoint()
    if isinstance(schema, bool):
        return schema
    kind = type(value)
    if "type" in schema and not any(kind in _TYPES[name] for name in _listed(schema["type"])):
        return False
    if "enum" in schema and value not in schema["enum"]:
        return False
    if kind is dict:
        properties, other = schema.get("properties", {}), schema.get("additionalProperties", True)
        return all(key in value for key in schema.get("required", ())) and all(
            fits(member, properties.get(key, other)) for key, member in value.items()
        )
    if kind is list:
        return _is_within(len(value), schema, "minItems", "maxItems") and (
            "items" not in schema or all(fits(item, schema["items"]) for item in value)
        )
    if kind is str:
        return _is_within(len(value), schema, "minLength", "maxLength")
    return kind not in _TYPES["number"] or _is_within(value, schema, "minimum", "maximum")


def _is_within(number: float, schema: Any, least: str, most: str) -> bool:
    return bool(schema.get(least, -math.inf) <= number <= schema.get(most, math.inf))


def _listed(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _is_schema(part: Any) -> bool:
    if type(part) is not dict:
        return type(part) is bool
    return all(key in _KEYWORDS and _KEYWORDS[key](value) for key, value in part.items())


def _are_unique_strings(value: Any) -> bool:
    are_strings = type(value) is list and all(type(item) is str for item in value)
    return are_strings and 0 < len(value) == len(set(value))


_KEYWORDS: dict[str, Callable[[Any], bool]] = {
    "type": lambda value: _are_unique_strings(names := _listed(value)) and {*names} <= {*_TYPES},
    "properties": lambda value: type(value) is dict and all(map(_is_schema, value.values())),
    "default": lambda value: True,
    **dict.fromkeys(("items", "additionalProperties"), _is_schema),
    **dict.fromkeys(("enum", "required"), _are_unique_strings),
    **dict.fromkeys(("title", "description", "$comment"), lambda value: type(value) is str),
    **dict.fromkeys(("minimum", "maximum"), lambda value: type(value) in _TYPES["number"]),
    **dict.fromkeys(
        ("minLength", "maxLength", "minItems", "maxItems"),
        lambda value: type(value) is int and value >= 0,
    ),
}
"""For each keyword, whether its value is well formed."""
