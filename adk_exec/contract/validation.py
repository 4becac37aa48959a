"""JSON Schema validation. Importing jsonschema is slow, so this module is loaded on demand."""

from __future__ import annotations

import functools
import itertools
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

import jsonschema
import referencing.exceptions
import referencing.jsonschema
from jsonschema.exceptions import best_match
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

from ..errors import shorten
from ..limits import NESTING_LEVELS
from . import keywords, patterns
from .strict_json import DocumentError, depth
from .time_limit import checkpoint

_DRAFTS: dict[str, Any] = {
    "draft-04": jsonschema.Draft4Validator,
    "draft-06": jsonschema.Draft6Validator,
    "draft-07": jsonschema.Draft7Validator,
    "2019-09": jsonschema.Draft201909Validator,
    "2020-12": jsonschema.Draft202012Validator,
}
_DRAFT_NAME = re.compile(r"https?://json-schema\.org/(?:draft/)?([\w-]+)/schema#?")
_MOST_PROBLEMS = 10
_FRAMES_PER_LEVEL = 20

Backtracking = tuple[tuple[str, int], ...] | None
"""For a type, the patterns that pydantic gives to `re`, with their flags. None for a document."""


class Validator:
    """A checked schema. Its references resolve within itself and the metaschemas only."""

    def __init__(self, document: Any, backtracking: Backtracking, checks_formats: bool) -> None:
        draft = _draft(document)
        _raise_recursion_limit(document)
        formats = _formats(draft) if backtracking is None else None
        checker = draft(draft.META_SCHEMA, format_checker=formats, registry=REGISTRY)
        if error := best_match(checker.iter_errors(document)):
            raise DocumentError(
                f"is not valid JSON Schema: {_describe(error)}{_older_draft_hint(document)}"
            )
        specification = referencing.jsonschema.specification_with(draft.META_SCHEMA["$schema"])
        resource = specification.create_resource(document)
        _check_references(resource, specification, checker)
        extended = _with_our_keywords(draft, backtracking, checks_formats)
        self._validator = extended(document, registry=REGISTRY)

    def problems(self, value: Any) -> list[str]:
        _raise_recursion_limit(value)
        try:
            errors = list(itertools.islice(self._validator.iter_errors(value), _MOST_PROBLEMS))
        except RecursionError:
            return ["the schema refers to itself without end"]
        except (referencing.exceptions.Unresolvable, patterns.BadPattern) as error:
            return [f"the schema cannot be applied: {shorten(str(error))}"]
        return [_describe(best_match([error])) for error in errors]


@functools.lru_cache(maxsize=64)
def validator_for(text: str, backtracking: Backtracking, checks_formats: bool) -> Validator:
    return Validator(json.loads(text), backtracking, checks_formats)


@functools.lru_cache(maxsize=64)
def _with_our_keywords(draft: Any, backtracking: Backtracking, checks_formats: bool) -> Any:
    ours = (
        keywords.for_documents() if backtracking is None else keywords.for_types(dict(backtracking))
    )
    if checks_formats:
        from . import formats

        ours["format"] = formats.check
    known = {k: v for k, v in ours.items() if k in draft.VALIDATORS or k == "dependencies"}
    extended = jsonschema.validators.extend(draft, known)  # type: ignore[no-untyped-call]
    usual_evolve = extended.evolve

    def evolve(self: Any, **changes: Any) -> Any:
        """It is called for each subschema, and goes back to a stock class at any "$schema"."""
        checkpoint()
        if type(evolved := usual_evolve(self, **changes)) is extended:
            return evolved
        fields = {f.alias: getattr(evolved, f.name) for f in evolved.__attrs_attrs__ if f.init}
        stock: Any = type(evolved)
        return _with_our_keywords(stock, backtracking, checks_formats)(**fields)

    extended.evolve = evolve
    return extended


def _formats(draft: Any) -> jsonschema.FormatChecker:
    """For checking a schema itself, whose patterns must suit the engine that will run them."""
    checker = jsonschema.FormatChecker(())
    checker.checkers = dict(draft.FORMAT_CHECKER.checkers)
    checker.checks("regex", raises=patterns.BadPattern)(
        lambda pattern: not isinstance(pattern, str) or bool(patterns.compiled(pattern))
    )
    return checker


def _draft(document: Any) -> Any:
    declared = document.get("$schema") if isinstance(document, dict) else None
    if declared is None or str(declared).rstrip("#").endswith("json-schema.org/schema"):
        return _DRAFTS["2020-12"]
    if (named := _DRAFT_NAME.fullmatch(str(declared))) and named[1] in _DRAFTS:
        return _DRAFTS[named[1]]
    raise DocumentError(
        f"has the unknown $schema {shorten(repr(declared))}; use draft 4 to 2020-12"
    )


def _older_draft_hint(document: Any) -> str:
    if isinstance(document, dict) and "$schema" not in document:
        for draft in (_DRAFTS["draft-07"], _DRAFTS["draft-04"]):
            if draft(draft.META_SCHEMA, format_checker=_formats(draft)).is_valid(document):
                return f'. For that older form, add "$schema": "{draft.META_SCHEMA["$schema"]}"'
    return ""


def _check_references(root: Any, specification: Any, checker: Any) -> None:
    """Each must lead to a schema, even in a part that the metaschema does not look at."""
    seen: set[int] = set()
    pending = list(_references(root, REGISTRY.resolver_with_root(root), seen))
    while pending:
        target, found = pending.pop()
        if id(found.contents) in seen or _DRAFT_NAME.match(target):
            continue
        if error := best_match(checker.iter_errors(found.contents)):
            raise DocumentError(
                f"is not valid JSON Schema in {shorten(target)!r}: {_describe(error)}"
            )
        pending += _references(specification.create_resource(found.contents), found.resolver, seen)


def _references(resource: Any, resolver: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if not isinstance(resource.contents, dict):
        return
    seen.add(id(resource.contents))
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(target := resource.contents.get(keyword), str):
            try:
                yield target, resolver.lookup(target)
            except (referencing.exceptions.Unresolvable, ValueError, TypeError):
                raise DocumentError(
                    f"has a {keyword} to {shorten(target)!r}, which is not in the schema. "
                    "Nothing is fetched: put what it refers to under $defs"
                ) from None
    for part in resource.subresources():
        if isinstance(part.contents, dict):
            yield from _references(part, resolver.in_subresource(part), seen)


def _raise_recursion_limit(value: Any) -> None:
    """jsonschema recurses, and Python's default limit ends well short of our nesting limit."""
    needed = 1000 + NESTING_LEVELS * _FRAMES_PER_LEVEL
    if depth(value) > 25 and sys.getrecursionlimit() < needed:
        sys.setrecursionlimit(needed)


def _describe(error: Any) -> str:
    cause = f" ({shorten(str(error.cause))})" if error.cause else ""
    return f"at {shorten(error.json_path, 120)}: {shorten(error.message)}{cause}"
