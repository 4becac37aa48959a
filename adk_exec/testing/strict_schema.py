"""OpenAI's strict structured output rules, so that a schema it would refuse fails here too."""

from __future__ import annotations

from collections.abc import Iterator

from .wires import Json

_NAMED_SUBSCHEMAS = ("properties", "$defs", "definitions")
_UNNAMED_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf")


def refusal(body: Json) -> Json | None:
    """Return the error reply to a Responses request whose strict schema breaks a rule."""
    output_format = (body.get("text") or {}).get("format") or {}
    violation = (
        next(_violations(output_format.get("schema")), None)
        if output_format.get("strict")
        else None
    )
    if violation is None:
        return None
    error = {
        "type": "invalid_request_error",
        "code": "invalid_json_schema",
        "param": "text.format.schema",
    }
    message = f"Invalid schema for response_format {output_format.get('name')!r}: {violation}."
    return {"status": 400, "message": message, "error": error}


def _violations(root: object) -> Iterator[str]:
    if not isinstance(root, dict) or root.get("type") != "object":
        yield "the root must have type 'object'"
    for where, schema in _subschemas(root, "#"):
        if not _describes_object(schema):
            continue
        if schema.get("additionalProperties") is not False:
            yield f"at {where}, 'additionalProperties' must be false"
        for name in schema.get("properties", {}):
            if name not in schema.get("required", []):
                yield f"at {where}, 'required' must list {name!r}"


def _describes_object(schema: Json) -> bool:
    types = schema.get("type")
    return "properties" in schema or "object" in (types if isinstance(types, list) else [types])


def _subschemas(schema: object, where: str) -> Iterator[tuple[str, Json]]:
    if isinstance(schema, list):
        for index, member in enumerate(schema):
            yield from _subschemas(member, f"{where}/{index}")
    elif isinstance(schema, dict):
        yield where, schema
        for keyword in _NAMED_SUBSCHEMAS:
            for name, member in schema.get(keyword, {}).items():
                yield from _subschemas(member, f"{where}/{keyword}/{name}")
        for keyword in _UNNAMED_SUBSCHEMAS:
            yield from _subschemas(schema.get(keyword), f"{where}/{keyword}")
