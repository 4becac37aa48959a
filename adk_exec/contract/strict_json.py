"""JSON without Python's extensions, within our limits.

NaN, Infinity, a number beyond a double's range such as `1e999`, a duplicate key and trailing text
are all refused. A document with a byte order mark, or in UTF-16 or UTF-32, is read and rewritten as
UTF-8. An answer in a single Markdown fence is unwrapped. An output.json that is a link, a pipe or a
directory is refused without being read.

`Invocation(input_json=...)`, `Result.output_json` and both files keep every digit. In
`Result.output`, and for validation, integers are exact and other numbers are doubles.
"""

from __future__ import annotations

import json
import math
import re
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import shorten
from ..limits import DOCUMENT_BYTES, MB, NESTING_LEVELS

_FENCE = r"(?m)^[ \t]*(`{3,}|~{3,})[\w-]*[ \t]*\r?$"


class DocumentError(ValueError):
    """A document is not acceptable. The message completes a sentence about it."""


class NotJson(DocumentError):
    pass


class NotText(DocumentError):
    pass


class OverLimit(DocumentError):
    """It could not be checked, so nothing is known of whether it fits."""


class TooLarge(OverLimit):
    def __init__(self) -> None:
        super().__init__(f"is larger than the limit of {DOCUMENT_BYTES // MB} MB")


class TooDeep(DocumentError):
    def __init__(self) -> None:
        super().__init__(f"is nested deeper than the limit of {NESTING_LEVELS} levels")


def read(file: BinaryIO, encoding: str | None = None) -> str:
    """A document's text, without its byte order mark."""
    data = file.read(DOCUMENT_BYTES + 1)
    if len(data) > DOCUMENT_BYTES:
        raise TooLarge
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except UnicodeError as error:
        raise NotText(f"is not {encoding or 'UTF-8'} text ({error})") from None


def read_path(path: Path, encoding: str | None = None) -> str:
    """Like `read`, for a path. Raises DocumentError."""
    try:
        with path.expanduser().open("rb") as file:
            return read(file, encoding)
    except DocumentError:
        raise
    except OSError as error:
        raise DocumentError(f"cannot be read: {error.strerror}") from None
    except (RuntimeError, ValueError) as error:  # An unknown ~user, or a NUL in the name.
        raise DocumentError(f"cannot be read: {error}") from None


def encode(text: str) -> bytes:
    # A lone surrogate becomes the JSON escape that it came from.
    data = text.encode(errors="backslashreplace")
    if len(data) > DOCUMENT_BYTES:
        raise TooLarge
    return data


def parse(text: str) -> Any:
    if len(text) > DOCUMENT_BYTES:
        raise TooLarge
    try:
        value = json.loads(
            text, parse_constant=_no_constant, parse_float=_finite, object_pairs_hook=_unique
        )
    except RecursionError:
        raise TooDeep from None
    except ValueError as error:
        raise NotJson(f"is not valid JSON: {error}") from None
    if depth(value) > NESTING_LEVELS:
        raise TooDeep
    return value


def dump(value: Any, indent: int | None = None) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain, indent=indent)
    except RecursionError:
        raise TooDeep from None
    except (TypeError, ValueError) as error:
        raise NotJson(f"cannot be written as JSON: {shorten(str(error))}") from None


def members(text: str) -> list[tuple[str | None, str]]:
    """The members of a valid object, or the items of an array, each as it was written."""
    text, decoder = text.strip(), json.JSONDecoder()
    found: list[tuple[str | None, str]] = []
    position, key = 1, None
    while (position := _skip_punctuation(text, position)) < len(text) - 1:
        if text[0] == "{":
            key, position = decoder.raw_decode(text, position)
            position = _skip_punctuation(text, position)
        start, (_, position) = position, decoder.raw_decode(text, position)
        found.append((key, text[start:position]))
    return found


def _skip_punctuation(text: str, position: int) -> int:
    while text[position] in " \t\r\n,:":
        position += 1
    return position


def depth(value: Any) -> int:
    levels, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        levels += 1
        level = [x for item in containers for x in (item.values() if type(item) is dict else item)]
    return levels


def unfence(text: str) -> str:
    """The inside of a text's one Markdown code block; with none or several, the text itself."""
    fences = list(re.finditer(_FENCE, text))
    return text[fences[0].end() : fences[1].start()].strip() if len(fences) == 2 else text


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ValueError(f"the number {shorten(digits, 40)} is out of range")
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Parsers disagree on which duplicate wins, so the caller might read one we did not check.
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {shorten(key, 60)!r} appears twice in one object")
        members[key] = value
    return members


def _plain(value: object) -> Any:
    from .aliases import readable

    return readable(value)
