"""Restating a schema for a CLI's own structured output, where that loses nothing."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from ..frozen import frozen
from ..limits import KB
from . import strict_json
from .schema import ANNOTATIONS

Dialect = Literal["strict", "open"]
"""strict: OpenAI's, where every object is closed and all its properties are required.
open: a tool's input schema, where only the root must be an object."""

_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_LITERAL = {"type", "enum", "const", "required", "description", "minItems", "maxItems", *_BOUNDS}
_LITERAL_IF_OPEN = {"minLength", "maxLength", "uniqueItems", "minProperties", "maxProperties"}
_WAYS_TO_SHAPE = ({"anyOf"}, {"enum", "const"}, {"properties", "required", "items"})
_DEFINITIONS = ("$defs", "definitions")
_LOCAL_REFERENCE = r"#/(\$defs|definitions)/[\w.-]+"
_WRAPPED = r'(?s)\s*\{\s*"value"\s*:(.*)\}\s*'
_MOST_BYTES = 48 * KB  # It may have to fit in one argument.
_MOST_LEVELS = 20

# What providers refuse, though their CLIs pass it on.
_OPEN_PROPERTY_NAME = r"[a-zA-Z0-9_.-]{1,64}"
_STRICT_ENUM_VALUES = 1000  # In the whole schema.
_STRICT_LARGE_ENUM, _STRICT_LARGE_ENUM_CHARACTERS = 250, 15_000
_STRICT_PROPERTIES = 5000
_STRICT_LEVELS = 10


class _Lossy(Exception):
    pass


@frozen
class NativeSchema:
    document: dict[str, Any]
    is_wrapped: bool

    def unwrap(self, text: str) -> str:
        """The answer inside our wrapper, cut from the text so that numbers keep their digits."""
        inside = re.fullmatch(_WRAPPED, text) if self.is_wrapped else None
        if inside and len(strict_json.parse(text)) == 1:
            return inside[1].strip()
        return text


def adapt(document: Any, dialect: Dialect) -> NativeSchema | None:
    """None means that the dialect cannot say it, and the prompt alone must ask for it."""
    if not isinstance(document, dict) or strict_json.depth(document) > _MOST_LEVELS:
        return None
    strict = dialect == "strict"
    try:
        root = _adapt({k: v for k, v in document.items() if k not in _DEFINITIONS}, strict)
        shared = {k: _adapt_each(document[k], strict) for k in _DEFINITIONS if k in document}
    except _Lossy:
        return None
    is_wrapped = root.get("type") != "object" or "anyOf" in root
    if is_wrapped:
        closed = {"required": ["value"], "additionalProperties": False}
        root = {"type": "object", "properties": {"value": root}} | closed
    native = NativeSchema(root | shared, is_wrapped)
    if _is_refused(native.document, strict):
        return None
    # Measured as the backends write it, with all but ASCII escaped.
    return native if len(json.dumps(native.document)) <= _MOST_BYTES else None


def _is_refused(document: dict[str, Any], strict: bool) -> bool:
    parts = list(_parts(document, 0))
    names = [name for part, _ in parts for name in part.get("properties", ())]
    if not strict:
        return not all(re.fullmatch(_OPEN_PROPERTY_NAME, name) for name in names)
    enums = [part.get("enum", [part["const"]] if "const" in part else []) for part, _ in parts]
    texts = [[value for value in enum if isinstance(value, str)] for enum in enums]
    return (
        len(names) > _STRICT_PROPERTIES
        or max(level for _, level in parts) > _STRICT_LEVELS
        or sum(map(len, enums)) > _STRICT_ENUM_VALUES
        or any(re.search(r'["\r\n]', text) for group in (names, *texts) for text in group)
        or any(
            len(group) > _STRICT_LARGE_ENUM and len("".join(group)) > _STRICT_LARGE_ENUM_CHARACTERS
            for group in texts
        )
    )


def _parts(schema: dict[str, Any], level: int) -> Iterator[tuple[dict[str, Any], int]]:
    """Each subschema of an adapted one, with the number of objects and arrays down to it."""
    level += "properties" in schema or "items" in schema
    yield schema, level
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    inner += [schema.get("items"), schema.get("additionalProperties")]
    inner += [part for key in _DEFINITIONS for part in schema.get(key, {}).values()]
    for part in inner:
        if isinstance(part, dict):
            yield from _parts(part, level)


def _adapt(schema: Any, strict: bool) -> dict[str, Any]:
    if not isinstance(schema, dict):
        raise _Lossy
    if "$ref" in schema:
        is_alone = schema.keys() - ANNOTATIONS == {"$ref"}
        if not (is_alone and re.fullmatch(_LOCAL_REFERENCE, str(schema["$ref"]))):
            raise _Lossy
        return {"$ref": schema["$ref"]}
    if "type" not in schema and "anyOf" not in schema:
        raise _Lossy
    adapted: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _BOUNDS and isinstance(value, bool):  # Draft 4's form.
            raise _Lossy
        if keyword in _LITERAL or (keyword in _LITERAL_IF_OPEN and not strict):
            adapted[keyword] = value
        elif keyword == "properties":
            adapted[keyword] = _adapt_each(value, strict)
        elif keyword == "anyOf":
            adapted[keyword] = [_adapt(choice, strict) for choice in value]
        elif keyword == "items":
            adapted[keyword] = _adapt(value, strict)
        elif keyword == "additionalProperties":
            adapted[keyword] = value if isinstance(value, bool) else _adapt(value, strict)
        elif keyword not in ANNOTATIONS and keyword != "format":
            raise _Lossy
    return _close(adapted, schema) if strict else adapted


def _adapt_each(schemas: Any, strict: bool) -> dict[str, Any]:
    if not isinstance(schemas, dict):  # Older drafts let "$defs" be anything.
        raise _Lossy
    return {name: _adapt(schema, strict) for name, schema in schemas.items()}


def _close(adapted: dict[str, Any], original: dict[str, Any]) -> dict[str, Any]:
    if sum(not way.isdisjoint(adapted) for way in _WAYS_TO_SHAPE) > 1:
        raise _Lossy  # An object closed for one could not have what another asks for.
    types = adapted.get("type", ())
    if "array" in types and "items" not in adapted:
        raise _Lossy
    if "object" not in types and "properties" not in adapted:
        return adapted
    properties = original.get("properties", {})
    required = set(adapted.get("required", ()))
    # Giving a property its default says the same as leaving it out.
    can_be_given = required | {name for name, part in properties.items() if "default" in part}
    is_free_form = not properties or adapted.get("additionalProperties", False) is not False
    if is_free_form or can_be_given != properties.keys() or "anyOf" in adapted:
        raise _Lossy
    return adapted | {"required": list(properties), "additionalProperties": False}
