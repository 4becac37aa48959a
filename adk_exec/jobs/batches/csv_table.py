"""Finding the header and the rows of a CSV file. What could be read in two ways is refused.

The separator is a comma, a semicolon, a tab or `|`, and the extension and the rows decide which. A
cell is a string with all its spaces, unless the input schema gives its column another type. In such
a column, an empty cell is null or absent. A heading matches its property in any letter case. With
no input schema, any row is accepted.
"""

from __future__ import annotations

import csv
import functools
import io
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from ...contract import DocumentError
from ...limits import DOCUMENT_BYTES

_SEPARATORS = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "a |"}


@dataclass(frozen=True)
class Layout:
    """What the user has said of a file. Whatever is None is worked out from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    skip_rows: int | None = None
    quotes: bool | None = None


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]
    follows_blank: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass
class Table:
    """One reading of the file. Its first line is the header."""

    separator: str
    lines: list[Line] = field(default_factory=list)
    error: tuple[int, str] | None = None
    """Where the reading stopped, and why."""

    @property
    def header(self) -> list[str]:
        return self.lines[0].filled if self.lines else []

    def fits(self, line: Line) -> bool:
        """Whether it has a cell under each heading, and nothing under none."""
        filled = (n for n, cell in enumerate(line.cells) if cell.strip())
        return len(line.cells) > max(self._named) and self._named.issuperset(filled)

    @functools.cached_property
    def _named(self) -> set[int]:
        return {n for n, cell in enumerate(self.lines[0].cells) if cell.strip()}

    @property
    def is_regular(self) -> bool:
        return not self.error and all(map(self.fits, self.lines))

    @property
    def has_columns(self) -> bool:
        return len(self.header) > 1 and self.is_regular

    def names(self, properties: Collection[str]) -> int:
        """How many of the input schema's properties its header has."""
        return len({name.casefold() for name in properties} & {*map(str.casefold, self.header)})

    def without_first(self) -> Table:
        return Table(self.separator, self.lines[1:], self.error)


def read_table(text: str, suffix: str, layout: Layout, properties: Collection[str]) -> Table:
    """`properties` are those of the input schema, which can settle what the file leaves open."""
    csv.field_size_limit(max(csv.field_size_limit(), DOCUMENT_BYTES))
    lines, given = io.StringIO(text, newline="").readlines(), layout.delimiter
    skipped = min(layout.skip_rows or 0, len(lines))
    for position in {0, skipped}:  # Excel's way to name the separator.
        first = "".join(lines[position : position + 1])
        if declared := re.fullmatch(r'"?sep=(.)"?\r?\n', first, re.I):
            given, lines[position] = given or declared[1], "\n"
    lines[:skipped] = ["\n"] * skipped  # Errors give the file's own line numbers.
    usual = "\t" if suffix in (".tsv", ".tab") else ","
    candidates = (
        [given] if given else [usual, *(s for s in _SEPARATORS if s != usual and s in text)]
    )
    tables = [_parse(lines, separator, quotes=layout.quotes) for separator in candidates]
    if layout.skip_rows is None and (below := _below_title(tables, properties)):
        tables = below
    table = _choose(tables, properties)
    if layout.quotes is None and table.separator == "\t":
        _refuse_doubtful_quotes(table, lines)
    return table


def _parse(lines: list[str], separator: str, *, quotes: bool | None) -> Table:
    table = _parse_as(lines, separator, quotes=quotes is not False)
    # Most programs that write tabs quote nothing, so there a quote mark may be a part of the text.
    if quotes is None and separator == "\t" and not table.is_regular:
        return max(table, _parse_as(lines, separator, quotes=False), key=lambda t: t.is_regular)
    return table


def _parse_as(lines: list[str], separator: str, *, quotes: bool) -> Table:
    header = next((line for line in lines if separator in line), "").rstrip(f"{separator} \r\n")
    # If the header has a space after every separator, that is the file's style and not its data.
    is_padded = separator != "\t" and 0 < header.count(separator) == header.count(f"{separator} ")
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=is_padded, quoting=quoting, strict=True
    )
    table, number, follows_blank = Table(separator), 1, False
    try:
        for cells in reader:
            line, number = Line(number, cells, follows_blank), reader.line_num + 1
            if not (follows_blank := not line.filled):
                table.lines.append(line)
    except csv.Error as error:
        table.error = (number, str(error))
    return table


def _below_title(tables: list[Table], properties: Collection[str]) -> list[Table]:
    """The readings that have a title above their header, without it."""
    if any(table.has_columns or table.names(properties) for table in tables):
        return []
    titled = [table for table in tables if len(table.header) == 1 and len(table.lines) > 2]
    doubtful = None
    for table in titled:
        below = table.without_first()
        is_set_apart = below.lines[0].follows_blank and not below.lines[1].follows_blank
        # A spreadsheet gives a title as many cells as the rest has.
        is_padded = len(table.lines[0].cells) == len(below.lines[0].cells)
        if (below.is_regular and below.names(properties)) or (
            below.has_columns and (is_padded or is_set_apart)
        ):
            return [table.without_first() for table in titled]
        if below.has_columns or (below.is_regular and is_set_apart):
            doubtful = doubtful or table
    if doubtful:
        first, second = (line.number for line in doubtful.lines[:2])
        raise DocumentError(
            f"may have a title on line {first}: give --skip-rows {second - 1} if line {second} is "
            f"the header, or --skip-rows {first - 1} if line {first} is"
        )
    return []


def _choose(tables: list[Table], properties: Collection[str]) -> Table:
    """The first has the separator that is usual for the file's extension."""
    usual, is_tsv = tables[0], tables[0].separator == "\t"
    if is_tsv and len(usual.header) > 1:
        return usual
    fitting = [table for table in tables if table.has_columns]
    if is_tsv and fitting and usual.is_regular:  # It may have one column.
        fitting.insert(0, usual)
    most = max((table.names(properties) for table in fitting), default=0)
    if len(fitting := [table for table in fitting if table.names(properties) == most]) > 1:
        first, second = (_SEPARATORS[table.separator] for table in fitting[:2])
        raise DocumentError(
            f"can be read with {first} or with {second} between its cells; "
            "say which with --delimiter"
        )
    if fitting:
        return fitting[0]
    if split := [table for table in tables if len(table.header) > 1]:  # Some rows are faulty.
        return max(split, key=lambda table: sum(map(table.fits, table.lines)))
    return usual


def _refuse_doubtful_quotes(table: Table, lines: list[str]) -> None:
    """A stray quote mark would make one cell of all the rows up to the next."""
    for line in table.lines:
        if any("\n" in cell or "\r" in cell for cell in line.cells):
            plain = _parse_as(lines, "\t", quotes=False)
            plain.lines = [other for other in plain.lines if other.number >= table.lines[0].number]
            if plain.is_regular:
                raise DocumentError(
                    f"has a quote mark on line {line.number} that may begin a cell of several "
                    "lines; give --quotes if it does, or --no-quotes if it is a part of the text"
                )
            return
