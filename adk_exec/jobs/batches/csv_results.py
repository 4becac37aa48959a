"""A batch's results as a spreadsheet: each row's inputs, and its answer beside them."""

from __future__ import annotations

import codecs
import csv
import json
import re
import unicodedata
from typing import BinaryIO

from .inputs import columns_of
from .records import Batch, Item

_OUTCOME = ("status", "error", "error_kind", "cost", "branch", "host")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")


def write_csv(batch: Batch, file: BinaryIO) -> None:
    """It reads the items twice, to learn their columns without holding them all."""
    inputs, answers = dict[str, None](), dict[str, None]()
    for row, item in zip(batch.inputs(), batch.items(typed=False), strict=True):
        inputs |= dict.fromkeys(columns_of(row))
        answers |= dict.fromkeys(_answer(item))
    headings = [*inputs]
    for prefix, names in (("result.", ["index"]), ("output.", answers), ("result.", _OUTCOME)):
        for name in names:
            while name in headings:
                name = prefix + name
            headings.append(name)
    headings.insert(0, headings.pop(len(inputs)))
    # The byte order mark is how Excel knows UTF-8.
    text = codecs.getwriter("utf-8-sig")(file, "backslashreplace")
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(map(_inert, headings))
    for row, item in zip(batch.inputs(), batch.items(typed=False), strict=True):
        given, answer = columns_of(row), _answer(item)
        cost = ((item.usage or {}).get("cost") or {}).get("total")
        outcome = (item.status, item.error, item.error_kind, cost, item.branch, item.host)
        cells = [str(item.index), *(_text(given.get(name)) for name in inputs)]
        cells += (_text(answer.get(name)) for name in answers)
        cells += ("" if value is None else str(value) for value in outcome)
        writer.writerow(map(_inert, cells))


def _answer(item: Item) -> dict[str, str]:
    if item.output_json is None:
        return {}
    is_object = item.output_json.lstrip().startswith("{")
    return columns_of(item.output_json) if is_object else {"output": item.output_json.strip()}


def _text(value: str | None) -> str:
    if value is None or value == "null":
        return ""
    return str(json.loads(value)) if value.startswith('"') else value


def _inert(cell: str) -> str:
    """A spreadsheet takes a cell for a formula by its start, even inside quotes."""
    visible = (c for c in cell if not (c.isspace() or unicodedata.category(c) in ("Cc", "Cf")))
    start = unicodedata.normalize("NFKC", next(visible, ""))  # Some accept full-width signs.
    is_formula = start in ("=", "+", "-", "@") and not _NUMBER.fullmatch(cell)
    return "'" * (is_formula or cell.startswith(("\t", "\r"))) + cell.replace("\0", "\\x00")
