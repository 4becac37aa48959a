"""A batch's inputs, from JSON or CSV, each checked before any is run."""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...contract import DocumentError, Schema, read_path, strict_json
from ...errors import ConfigError, InputError, shorten
from .csv_table import Layout, read_table

Rows = Iterator[tuple[str, str | DocumentError]]
"""Where each row is, and its JSON text or what is wrong with it."""

_MOST_PROBLEMS = 10
_log = logging.getLogger("adk_exec")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")


def checked_layout(
    encoding: str | None, delimiter: str | None, skip_rows: int | None, quotes: bool | None
) -> Layout:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise ConfigError(
            f"there is no encoding named {encoding!r}; try cp1252 or utf-16"
        ) from None
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ConfigError(f"delimiter must be one character or the word tab, not {delimiter!r}")
    if skip_rows is not None and skip_rows < 0:
        raise ConfigError(f"skip_rows must be 0 or more, not {skip_rows}")
    return Layout(encoding, delimiter, skip_rows, quotes)


def columns_of(row: str) -> dict[str, str]:
    """The JSON text of each of a row's columns. A row that is no object has one, named input."""
    if not row.lstrip().startswith("{"):
        return {"input": row.strip()}
    return {str(name): value for name, value in strict_json.members(row)}


def declared_columns(schema: Schema) -> list[str]:
    return list(_resolved(schema.document, schema).get("properties", {}))


def read_inputs(
    source: Path | Iterable[Any], schema: Schema, layout: Layout | None = None
) -> list[str]:
    """Each input as JSON text, from a file or from values that can be written as JSON."""
    name = str(source) if isinstance(source, Path) else "the inputs"
    inputs, problems = [], []
    try:
        for place, row in (
            _read_file(source, schema, layout or Layout())
            if isinstance(source, Path)
            else _read_values(source)
        ):
            try:
                if isinstance(row, DocumentError):
                    raise row
                schema.load(row)
                inputs.append(strict_json.encode(row).decode())
            except DocumentError as problem:
                problems.append(f"{place} {problem}")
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
            yield f"item {number}", strict_json.dump(value)
        except DocumentError as problem:
            yield f"item {number}", problem


def _read_file(path: Path, schema: Schema, layout: Layout) -> Rows:
    try:
        text = read_path(path, layout.encoding).removeprefix("\ufeff")
    except strict_json.NotText:
        raise DocumentError(
            f"is not {layout.encoding or 'UTF-8'} text; save it as UTF-8, or name its encoding, as "
            "in --encoding cp1252 for a file from Excel on Windows"
        ) from None
    suffix, lines = path.suffix.lower(), io.StringIO(text, newline=None).readlines()
    lines[: layout.skip_rows or 0] = ["\n"] * min(layout.skip_rows or 0, len(lines))
    whole = "".join(lines).strip()
    is_json = suffix in (".jsonl", ".ndjson", ".json") or whole.startswith(("{", "["))
    if suffix in (".csv", ".tsv") or layout.delimiter or not is_json:
        return _read_csv(text, suffix, schema, layout)
    if whole.startswith("[") and _is_array_of_rows(path, whole, schema):
        return ((f"item {n}", row) for n, (_, row) in enumerate(strict_json.members(whole)))
    return ((f"line {n}", line.strip()) for n, line in enumerate(lines, start=1) if line.strip())


def _is_array_of_rows(path: Path, text: str, schema: Schema) -> bool:
    """In JSON Lines, an array on one line is one row."""
    if not _is_json(text):
        if re.match(r"\[\s*\n|\[\s*\{[^\n]*[,{]\s*\n", text):  # Its first line is no row either.
            strict_json.parse(text)
        return False
    types = _types(schema.document, schema)
    if path.suffix.lower() == ".json" or "\n" in text or (types and "array" not in types):
        return True
    _log.warning("%s is read as one row; to run each item of its array, name it *.json", path)
    return False


def _read_csv(text: str, suffix: str, schema: Schema, layout: Layout) -> Rows:
    properties = _resolved(schema.document, schema).get("properties", {})
    table = read_table(text, suffix, layout, properties)
    if table.lines:
        header, *rows = table.lines
        columns = _columns(header.cells, properties)
        expected = f"the header names {len(table.header)} (on line {header.number})"
        if rows and not table.fits(rows[0]):
            expected += "; --skip-rows leaves out a title, and --delimiter names the separator"
        for row in rows:
            cells = zip(columns, row.cells, strict=False)
            problem = DocumentError(f"has {len(row.cells)} cells, and {expected}")
            yield (
                f"line {row.number}",
                _row(cells, properties, schema) if table.fits(row) else problem,
            )
            expected = expected.partition(";")[0]
    if table.error:
        yield f"line {table.error[0]}", DocumentError(f"is not valid CSV: {table.error[1]}")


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
