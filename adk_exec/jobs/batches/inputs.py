"""A batch's inputs, from JSON Lines or CSV, each checked before any is run."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...contract import DocumentError, Schema, read_path, strict_json
from ...errors import InputError, shorten
from ...limits import DOCUMENT_BYTES

Rows = Iterator[tuple[int, str | DocumentError]]
"""Each row's line number, and its JSON text or what is wrong with it."""

_MOST_PROBLEMS = 10
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")


def read_inputs(source: Path | Iterable[Any], schema: Schema) -> list[str]:
    """Each input as JSON text, from a file or from values that can be written as JSON."""
    name, unit = (str(source), "line") if isinstance(source, Path) else ("the inputs", "item")
    inputs, problems = [], []
    try:
        for number, row in (
            _read_file(source, schema) if isinstance(source, Path) else _read_values(source)
        ):
            try:
                if isinstance(row, DocumentError):
                    raise row
                schema.load(row)
                inputs.append(strict_json.encode(row).decode())
            except DocumentError as problem:
                problems.append(f"{unit} {number} {problem}")
    except DocumentError as problem:
        raise InputError(f"{name} {problem}") from None
    if problems:
        more = len(problems) - _MOST_PROBLEMS
        listed = problems[:_MOST_PROBLEMS] + [f"and {more} more"] * (more > 0)
        raise InputError("\n  ".join([f"nothing was run, as {name} cannot be used:", *listed]))
    if not inputs:
        raise InputError(f"{name} has no rows")
    return inputs


def _read_values(values: Iterable[Any]) -> Rows:
    for number, value in enumerate(values):
        try:
            yield number, strict_json.dump(value)
        except DocumentError as problem:
            yield number, problem


def _read_file(path: Path, schema: Schema) -> Rows:
    text, suffix = read_path(path), path.suffix.lower()
    is_json = suffix in (".jsonl", ".ndjson", ".json") or re.match(r"\s*[{\[]", text)
    if suffix in (".csv", ".tsv") or not is_json:
        return _read_csv(text, schema)
    whole = text.strip()
    # On a single line it could be one row, which is unlikely to be meant by a .json file.
    if whole.startswith("[") and (suffix == ".json" or "\n" in whole) and _is_json(whole):
        raise DocumentError(
            "is one JSON array; put each row on a line of its own, as `jq -c '.[]'` does"
        )
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    return ((number, line.strip()) for number, line in lines if line.strip())


def _read_csv(text: str, schema: Schema) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), DOCUMENT_BYTES))
    declared = re.match(r'"?sep=(.)"?\r?\n', text, re.I)  # Excel's way to name the separator.
    if declared:
        text = "\n" + text[declared.end() :]
    separator = declared[1] if declared else _separator(text)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    columns: list[str] | None = None
    properties = _resolved(schema.document, schema).get("properties", {})
    line = 1
    try:
        for cells in reader:
            number, line = line, reader.line_num + 1
            if not any(cell.strip() for cell in cells):
                continue
            if columns is None:
                columns, header = _columns(cells, properties), number
                continue
            named = len([name for name in columns if name])
            unnamed = [
                cell
                for name, cell in zip([*columns, *[""] * len(cells)], cells, strict=False)
                if not name
            ]
            if any(cell.strip() for cell in unnamed) or len(cells) - len(unnamed) < named:
                expected = f"the header names {named} (on line {header})"
                yield number, DocumentError(f"has {len(cells)} cells, and {expected}")
                continue
            yield number, _row(zip(columns, cells, strict=False), properties, schema)
    except csv.Error as error:
        yield line, DocumentError(f"is not valid CSV: {error}")


def _separator(text: str) -> str:
    header = re.sub(
        r'"[^"]*"', "", re.split(r"[\r\n]", text.lstrip(f"{_SEPARATORS} \r\n"), maxsplit=1)[0]
    )
    return max(_SEPARATORS, key=header.count)


def _columns(cells: list[str], properties: dict[str, Any]) -> list[str]:
    """The column names. A heading matches a property in any letter case."""
    by_folded_name = {name.casefold(): name for name in properties}
    names = [
        c.strip()
        if c.strip() in properties
        else by_folded_name.get(c.strip().casefold(), c.strip())
        for c in cells
    ]
    for name in (name for name in names if name and names.count(name) > 1):
        raise DocumentError(f"has two columns named {shorten(name, 60)!r}")
    return names


def _row(cells: Iterable[tuple[str, str]], properties: dict[str, Any], schema: Schema) -> str:
    """A cell is text, unless the schema wants something else there. Numbers keep their digits."""
    members = []
    for name, cell in (pair for pair in cells if pair[0]):
        types, word = _types(properties.get(name, {}), schema), cell.strip()
        value = strict_json.dump(cell)
        if types and "string" not in types:
            if not word and "null" not in types:
                continue
            if not word or word.lower() in ("true", "false"):
                value = word.lower() or "null"
            elif _NUMBER.fullmatch(word) or (word[0] in "[{" and _is_json(word)):
                value = word
        members.append(f"{strict_json.dump(name)}: {value}")
    return f"{{{', '.join(members)}}}"


def _is_json(text: str) -> bool:
    try:
        strict_json.parse(text)
    except DocumentError:
        return False
    return True


def _types(part: Any, schema: Schema, depth: int = 0) -> set[str]:
    part = _resolved(part, schema)
    choices = [*part.get("anyOf", ()), *part.get("oneOf", ())] if depth < 5 else []
    named = part.get("type", [])
    own = {named} if isinstance(named, str) else set(named)
    return own.union(*(_types(choice, schema, depth + 1) or {"string"} for choice in choices))


def _resolved(part: Any, schema: Schema) -> dict[str, Any]:
    if not isinstance(part, dict):
        return {}
    shared = re.fullmatch(r"#/(\$defs|definitions)/([^/]+)", str(part.get("$ref")))
    target = schema.document.get(shared[1], {}).get(shared[2]) if shared else None
    return target | part if isinstance(target, dict) else part
