"""The keywords that we check ourselves: jsonschema's use `re`, floats or quadratic time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from fractions import Fraction
from typing import Any

import jsonschema
import referencing.jsonschema
from jsonschema.exceptions import ValidationError

from .patterns import matches
from .time_limit import checkpoint

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]


def for_documents() -> dict[str, Keyword]:
    return {
        # Newer drafts renamed it; ignoring it would accept what its author meant to refuse.
        "dependencies": jsonschema.Draft7Validator.VALIDATORS["dependencies"],
        "multipleOf": _multiple_of,
        "uniqueItems": _unique_items,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": _unevaluated("object", "properties"),
        "unevaluatedItems": _unevaluated("array", "items"),
    }


def for_types(backtracking: Mapping[str, int]) -> dict[str, Keyword]:
    """pydantic checks a type's patterns itself, in a dialect of its own and in linear time.

    The `backtracking` ones, with their flags, it would give to `re`, which nothing can stop.
    """

    def pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
        if pattern in backtracking:
            yield from _pattern(validator, pattern, value, schema, backtracking[pattern])

    def any_key(validator: Any, schemas: Any, value: Any, _: Any) -> Errors:
        if validator.is_type(value, "object") and len(schemas) == 1:
            [(key_pattern, schema)] = schemas.items()
            for key, member in value.items():
                yield from pattern(validator, key_pattern, key, schema)
                yield from validator.descend(member, schema, path=key)

    return for_documents() | {"pattern": pattern, "patternProperties": any_key}


def _multiple_of(validator: Any, step: Any, value: Any, _: Any) -> Errors:
    """In decimal, as written: binary floats deny that 19.99 is a multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step!r}")


def _unique_items(validator: Any, is_wanted: bool, value: Any, _: Any) -> Errors:
    if is_wanted and validator.is_type(value, "array") and len({*map(_key, value)}) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _key(value: Any) -> Hashable:
    """Equal for values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    checkpoint()
    if isinstance(value, dict):
        return frozenset((name, _key(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(map(_key, value))
    if isinstance(value, str):
        return value
    # As bytes, whose hashes are salted: numbers can be chosen so that all of theirs collide.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value).encode()


def _pattern(validator: Any, pattern: str, value: Any, _: Any, flags: int = 0) -> Errors:
    if validator.is_type(value, "string") and not matches(pattern, value, flags):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: Any, value: Any, _: Any) -> Errors:
    for pattern, schema in schemas.items() if validator.is_type(value, "object") else ():
        for key, member in value.items():
            if matches(pattern, key):
                yield from validator.descend(member, schema, path=key, schema_path=pattern)


def _is_declared(key: str, schema: Any) -> bool:
    patterns = schema.get("patternProperties", ())
    return key in schema.get("properties", ()) or any(matches(p, key) for p in patterns)


def _additional_properties(validator: Any, wanted: Any, value: Any, schema: Any) -> Errors:
    if validator.is_type(value, "object"):
        extra = [key for key in value if not _is_declared(key, schema)]
        yield from _check_rest(validator, wanted, value, extra, "Additional properties")


def _unevaluated(kind: str, members: str) -> Keyword:
    def check(validator: Any, wanted: Any, value: Any, schema: Any) -> Errors:
        if validator.is_type(value, kind):
            beside = {k: v for k, v in schema.items() if k != f"unevaluated{members.title()}"}
            seen = _evaluated(validator, value, beside)
            rest = [key for key in _members(value) if key not in seen]
            yield from _check_rest(validator, wanted, value, rest, f"Unevaluated {members}")

    return check


def _check_rest(validator: Any, wanted: Any, value: Any, rest: list[Any], what: str) -> Errors:
    if wanted is not False:
        for key in rest:
            yield from validator.descend(value[key], wanted, path=key)
    elif rest:
        listed = ", ".join(repr(key if isinstance(key, str) else value[key]) for key in rest)
        verb = "was" if len(rest) == 1 else "were"
        yield ValidationError(f"{what} are not allowed ({listed} {verb} unexpected)")


def _members(value: Any) -> Any:
    return value if isinstance(value, dict) else range(len(value))


def _evaluated(validator: Any, value: Any, schema: Any) -> set[Any]:
    """The keys or indexes of a value that a schema looks at, given that the value fits it."""
    if not isinstance(schema, dict):
        return set()
    if isinstance(value, dict):
        if schema.keys() & {"additionalProperties", "unevaluatedProperties"}:
            return set(value)
        found: set[Any] = {key for key in value if _is_declared(key, schema)}
    else:
        first, rest = schema.get("prefixItems", ()), "items"
        if isinstance(schema.get("items"), list):  # As before 2020-12.
            first, rest = schema["items"], "additionalItems"
        if schema.keys() & {rest, "unevaluatedItems"}:
            return set(_members(value))
        found = set(range(len(first)))
        if "contains" in schema:
            found |= {
                n for n, item in enumerate(value) if _fits(validator, item, schema["contains"])
            }
    for inner in _applied_in_place(validator, value, schema):
        found |= _evaluated(inner, value, inner.schema)
    return found


def _applied_in_place(validator: Any, value: Any, schema: dict[str, Any]) -> Iterator[Any]:
    """A validator for each subschema that applies to the value itself."""
    resolver = validator._resolver  # jsonschema has no public way to follow a reference.
    targets = [resolver.lookup(schema[key]) for key in ("$ref", "$dynamicRef") if key in schema]
    if "$recursiveRef" in schema:
        targets.append(referencing.jsonschema.lookup_recursive_ref(resolver))
    for target in targets:
        yield validator.evolve(schema=target.contents, _resolver=target.resolver)
    choices = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    parts = [*schema.get("allOf", ()), *(c for c in choices if _fits(validator, value, c))]
    if "if" in schema:
        branch = ("if", "then") if _fits(validator, value, schema["if"]) else ("else",)
        parts += [schema[key] for key in branch if key in schema]
    if isinstance(value, dict):
        parts += [part for key, part in schema.get("dependentSchemas", {}).items() if key in value]
    for part in parts:
        resource = referencing.jsonschema.DRAFT202012.create_resource(part)
        yield validator.evolve(schema=part, _resolver=resolver.in_subresource(resource))


def _fits(validator: Any, value: Any, schema: Any) -> bool:
    return next(validator.descend(value, schema), None) is None
