"""How a delimited file is laid out, from its first lines: separator, titles, header and decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np
import polars as pl

from samestep.data.blocks import MAX_LINE
from samestep.data.messages import counted, listed, quoted
from samestep.data.tables.cells import as_numbers, cleaned
from samestep.data.tables.columns import LABEL_NAMES, check_shape, distinct_names
from samestep.data.tables.source import Table
from samestep.errors import BadInput

SEPARATORS = ("\t", ";", "|", ",", " ")  # of those that fit equally well, the first
SAMPLE = 1000  # rows

_TWO_WAYS = r"^\W*[1-9][0-9]{0,2}[.,][0-9]{3}\W*$"
_DECIMALS = {
    ".": r"^\W*[0-9]*(,[0-9]{3})*\.[0-9]+([eE][-+]?[0-9]+)?\W*$|^\W*[0-9]{1,3}(,[0-9]{3}){2,}\W*$",
    ",": r"^\W*[0-9]+([.\s][0-9]{3})*,[0-9]+([eE][-+]?[0-9]+)?\W*$",
}


class BadLine(Exception):
    """Its arguments are the line's number within its block, and what is wrong."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool | None  # None: yes, unless they prove to be part of the text

    def rows(self, text: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold something, each with the number of its first line."""
        csv.field_size_limit(MAX_LINE)
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quotes is False else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for row in reader:
                if reader.line_num > line and self.quotes is None and self._holds_rows(row):
                    raise csv.Error
                if any(cell.strip("\x1a \t\xa0") for cell in row):  # 1A ends a DOS file
                    yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise BadLine(
                line,
                "has a quote that isn't closed at the end of its cell, or that encloses whole rows; "
                "mend it, or set quotes = false in a dataset file (true, if the cell does span those lines)",
            ) from None

    def _holds_rows(self, row: list[str]) -> bool:
        """Whether a row of several lines is two stray quotes and the rows between them. Prose has commas, not tabs."""
        lines = self.separator.join(row).splitlines()
        whole = all(line.count(self.separator) == len(row) - 1 for line in lines if line)
        return any("\t" in cell for cell in row) if self.separator == "\t" else whole and len(lines) > 4


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    decimal: str
    header: list[str] | None
    names: list[str]
    first_line: int  # of the data
    spare: list[str]  # columns with no heading and next to nothing in them, as separators at the lines' ends make
    gap: str  # the commonest word for a missing value, if there is one
    notes: list[str]


def sniff(text: str, options: Table) -> Layout:
    separator = options.separator or max(SEPARATORS, key=lambda each: _fit(text, each))
    dialect = Dialect(
        separator, False if options.quotes is None and _has_bare_quotes(text, separator) else options.quotes
    )
    rows = list(islice(dialect.rows(text), SAMPLE))
    if not rows:
        raise BadInput("it is empty")
    width, _ = _usual_width([row for _, row in rows])
    check_shape(1, width)
    if width < 2:
        raise BadInput(
            "it has one column; a table needs a label and something to learn from, "
            "separated by commas, semicolons or tabs"
        )
    named = {name.lower() for name in (*LABEL_NAMES, *map(str, options.named())) if not _is_number(name)}
    titles = _titles([row for _, row in rows], width, named)
    first = rows[titles][1]
    body = [row for _, row in rows[titles + 1 :] if len(row) == width]
    if not body:
        raise BadInput("it has no rows of data after its first")
    sparse = [_is_sparse([row[place].strip() for row in body]) for place in range(width)]
    if len(first) == width - 1 and not any(map(_is_number, first)):  # R gives its row names no heading
        first = [*first, ""] if sparse[-1] else ["", *first]
    first = (first + [""] * width)[:width]

    raw = pl.Series([cell for row in (first, *body) for cell in row])
    cells = cleaned(raw, options.missing)
    gap = max(raw.filter(cells.is_null() & (raw != "")).mode(), default="")
    decimal = options.decimal or _decimal(cells[width:], separator)
    has_header = _is_header(cells, width, decimal, named) if options.header is None else options.header
    if not has_header:  # then two cells in a row of the full width are data
        titles = next((n for n in range(titles) if len(rows[n][1]) == width and len(_filled(rows[n][1])) > 1), titles)
    names = distinct_names(first) if has_header else [f"column {place + 1}" for place in range(width)]
    skipped = [" ".join(_filled(row)) for _, row in rows[:titles]]
    notes = [f"skipped {counted(titles, 'title line')}: {listed(skipped)}"] if titles else []
    notes += [f"header: {listed(names)}" if has_header else "no header: the first row is data"]
    notes += ["commas are decimal marks"] if decimal == "," else []
    spare = [name for name, cell, empty in zip(names, first, sparse, strict=True) if empty and not cell.strip()]
    header = first if has_header else None
    return Layout(dialect, decimal, header, names, rows[titles + has_header][0], spare, gap, notes)


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))
    return width, count / max(len(rows), 1)


def _fit(text: str, separator: str) -> float:
    if separator not in text:
        return 0
    width, share = _usual_width([row for _, row in islice(Dialect(separator, True).rows(text, False), SAMPLE)])
    return 0 if width < 2 else share / 2 if separator == " " else share


def _has_bare_quotes(text: str, separator: str) -> bool:
    """Tab-separated texts often come with their quotation marks as they were typed."""
    try:
        return separator == "\t" and not list(Dialect(separator, None).rows(text))
    except BadLine:
        return True


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?", cell.strip()))


def _filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]


def _is_sparse(column: list[str]) -> bool:
    return 10 * len(_filled(column)) < len(column)


def _titles(rows: list[list[str]], width: int, named: set[str]) -> int:
    """How many rows stand above the header, or above the data if there is none."""
    usual, _ = _usual_width([_filled(row) for row in rows])
    seen = Counter(cell for row in rows if len(row) == width for cell in set(row))

    def is_title(row: list[str]) -> bool:
        filled = _filled(row)
        is_short = len(row) < width - 1 or (len(row) != width and filled[0].startswith("#"))
        return not _is_number(filled[0]) and (is_short or (len(filled) <= min(2, usual / 2) and seen[filled[0]] < 2))

    count = len(list(takewhile(is_title, rows[:-1])))
    upper, lower, *_ = [*rows[count:], []]
    names_label = any(cell.strip().lower() in named and seen[cell] == 1 and cell not in upper for cell in lower)
    return count + (names_label and not any(map(_is_number, lower)))  # under a row of group headings


def _decimal(cells: pl.Series, separator: str) -> str:
    two_ways = cells.str.contains(_TWO_WAYS)
    plain = cells.filter(~two_ways)
    points, commas = (plain.str.contains(_DECIMALS[mark]).sum() for mark in ".,")
    if points or commas:
        return "," if commas > points else "."
    for cell in cells.filter(two_ways):
        if separator == ";" or (separator != "," and "," in cell):
            raise BadInput(
                f"the mark in {quoted(cell)} may be a decimal one or stand between thousands; "
                'set decimal = "." or "," in a dataset file'
            )
    return "."


def _is_header(cells: pl.Series, width: int, decimal: str, named: set[str]) -> bool:
    """Whether the first row of `cells` is unlike the others."""
    first = [(cell or "").lower() for cell in cells[:width]]
    if any(cell in named and cells[place] not in cells[width + place :: width] for place, cell in enumerate(first)):
        return True
    filled = [cell for cell in first if cell]
    if len(filled) >= max(width - 1, 3) and filled == [str(place) for place in range(len(filled))]:
        return True  # as pandas names columns
    numbers, others = (each.reshape(-1, width) for each in as_numbers(cells, decimal))
    numeric = np.isfinite(numbers[1:]).sum(axis=0) > others[1:].sum(axis=0)
    columns = [cells.gather_every(width, place) for place in np.flatnonzero(~numeric).tolist()]
    recurs = [column[0] in column[1:] for column in columns if column[0] and 2 * column[1:].n_unique() <= len(column)]
    if not numeric.any():
        return not any(recurs)
    worded, headings = (numeric & others[0]).sum(), numbers[0, numeric & np.isfinite(numbers[0])]
    rising = len(headings) > 2 and (np.diff(headings) > 0).all()  # as years and wavelengths do
    return bool(worded >= max(len(headings), 1) or (rising and (worded or recurs) and not any(recurs)))
