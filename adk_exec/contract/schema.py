r"""A user's schema, whichever way it was given.

- `$schema` chooses draft 4, 6, 7, 2019-09 or 2020-12, which is the default.
- `$ref` resolves within the schema and the standard metaschemas. Nothing is fetched, and nothing is
  read from disk.
- `pattern` has the syntax of Python's `re`, with Unicode classes such as `\p{L}`. The `regex`
  package runs it, and pydantic runs the patterns of a type.
- `multipleOf` is decimal, so 19.99 is a multiple of 0.01. `dependencies` applies in every draft.
- A pydantic model that is given as an input is written with the keys that its type reads, so that
  it can be validated again. A `serialization_alias` is not applied.
"""

from __future__ import annotations

import copy
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import shorten
from . import basic, strict_json, time_limit
from .strict_json import DocumentError, NotJson

if TYPE_CHECKING:
    from pydantic import TypeAdapter

    from .validation import Validator

ANNOTATIONS = frozenset({"$schema", "$comment", "title", "description", "default", "examples"})


class Mismatch(DocumentError):
    def __init__(self, problems: list[str]) -> None:
        super().__init__(f"does not fit the schema: {'; '.join(problems)}")


class Schema:
    """A JSON Schema document and, if it came from one, the Python type."""

    def __init__(self, document: Any, adapter: TypeAdapter[Any] | None = None) -> None:
        self.document = document
        self.text = strict_json.dump(document)
        self._adapter = adapter
        self._checks_formats = False
        self._is_basic = basic.is_basic(document)
        self._backtracking = None if adapter is None else _backtracking(adapter.core_schema)

    @classmethod
    def of(cls, source: Any) -> Schema:
        """From a dict, JSON text, a Path or a type that pydantic knows. Raises DocumentError."""
        if isinstance(source, Schema):
            return source
        if isinstance(source, os.PathLike):
            try:
                return cls.of(strict_json.read_path(Path(source)))
            except DocumentError as problem:
                raise DocumentError(f"({source}) {problem}") from None
        if isinstance(source, Mapping | bool):
            source = strict_json.dump(source if isinstance(source, bool) else dict(source))
        schema = cls._of_text(source) if isinstance(source, str) else cls._of_type(source)
        if not schema._is_basic:
            schema._validator()
        return schema

    @classmethod
    def _of_text(cls, text: str) -> Schema:
        if text.endswith(".json"):
            raise NotJson(f"is the text {shorten(text)!r}; to read that file, give it as a Path")
        return cls(strict_json.parse(text.removeprefix("\ufeff")))

    @classmethod
    def _of_type(cls, source: Any) -> Schema:
        from pydantic import PydanticUserError, TypeAdapter

        try:
            adapter = source if isinstance(source, TypeAdapter) else TypeAdapter(source)
            return cls(_without_non_finite_defaults(adapter.json_schema()), adapter)
        except (PydanticUserError, TypeError, AttributeError):
            raise DocumentError(
                "must be a dict, JSON text, a Path or a type that pydantic can describe, "
                f"not {shorten(repr(source))}"
            ) from None

    def _validator(self) -> Validator:
        from .validation import validator_for

        return validator_for(self.text, self._backtracking, self._checks_formats)

    def checking_formats(self) -> Schema:
        """A copy that also refuses a string that breaks its `format`."""
        stricter = copy.copy(self)
        stricter._checks_formats = True
        return stricter

    def load(self, text: str) -> Any:
        """The value of a JSON text that fits, as the schema's type if it has one."""
        with time_limit.limited(text):
            return self._load(text)

    async def aload(self, text: str) -> Any:
        """Like `load`, but the event loop goes on meanwhile, and cancelling it stops the work."""
        return await time_limit.off_loop(lambda: self.load(text))

    def _load(self, text: str) -> Any:
        value = strict_json.parse(text)
        is_accepted = self._is_basic and basic.fits(value, self.document)
        if not is_accepted and (problems := self._validator().problems(value)):
            raise Mismatch(problems)
        if self._adapter is None:
            return value
        from pydantic import ValidationError

        try:
            return self._adapter.validate_json(text)
        except ValidationError as error:
            found = [(".".join(map(str, ("$", *e["loc"]))), e["msg"]) for e in error.errors()[:10]]
            raise Mismatch([f"at {where}: {shorten(why)}" for where, why in found]) from None

    def plain(self, value: Any) -> Any:
        """A loaded value as plain JSON data, under the schema's keys."""
        if self._adapter is None:
            return value
        from .aliases import readable

        return readable(value, self._adapter)

    def with_aliases(self, text: str) -> str:
        """JSON text that may name a type's fields, as ADK writes it, under the schema's keys."""
        if self._adapter is None or self._backtracking:  # pydantic's `re` has no time limit.
            return text
        from .aliases import from_names

        return from_names(text, self._adapter)

    def is_default_for(self, key: str) -> bool:
        """Whether this is the default schema for `key`, however it is ordered or described."""
        shape = copy.deepcopy(self.document)
        if not isinstance(shape, dict) or self._adapter is not None:
            return False
        for part in (shape, shape.get("properties", {}).get(key)):
            for annotation in ANNOTATIONS if isinstance(part, dict) else ():
                part.pop(annotation, None)
        return shape == _default_document(key)

    is_text_in = is_default_for  # Its released name.


def _backtracking(core_schema: Any) -> tuple[tuple[str, int], ...]:
    """A type's patterns that pydantic gives to `re`, each with its flags."""
    found, pending = {}, [(core_schema, False)]
    while pending:
        part, uses_re = pending.pop()
        if isinstance(part, list | tuple):
            pending += [(item, uses_re) for item in part]
        elif isinstance(part, dict):
            config = part["config"] if isinstance(part.get("config"), dict) else part
            uses_re = uses_re or config.get("regex_engine") == "python-re"
            if isinstance(pattern := part.get("pattern"), re.Pattern):
                found[pattern.pattern] = pattern.flags
            elif isinstance(pattern, str) and uses_re:
                found[pattern] = 0
            pending += [(value, uses_re) for key, value in part.items() if key != "metadata"]
    return tuple(found.items())


def _without_non_finite_defaults(part: Any) -> Any:
    """A field may default to infinity or NaN, which JSON cannot say and validation never needs."""
    if isinstance(part, list):
        return [_without_non_finite_defaults(item) for item in part]
    if not isinstance(part, dict):
        return part
    return {
        key: _without_non_finite_defaults(value)
        for key, value in part.items()
        if key != "default" or not isinstance(value, float) or math.isfinite(value)
    }


def _default_document(key: str) -> dict[str, Any]:
    return {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}


DEFAULT_INPUT = Schema(_default_document("input"))
DEFAULT_OUTPUT = Schema(_default_document("output"))
