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

from samestep.data.readers.cells import as_numbers, cleaned
from samestep.data.readers.columns import LABEL_NAMES, check_shape, distinct_names
from samestep.data.readers.opening import MAX_LINE
from samestep.data.readers.options import TableOptions
from samestep.data.readers.wording import counted, quoted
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
    quotes: bool

    def rows(self, text: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold something, each with the number of its first line."""
        csv.field_size_limit(MAX_LINE)
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for row in reader:
                if any(cell.strip("\x1a \t\xa0") for cell in row):  # 1A ends a DOS file
                    yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise BadLine(
                line,
                "has a quote that isn't closed at the end of its cell; "
                "mend it, or set quotes = false in a dataset file",
            ) from None


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    decimal: str
    header: list[str] | None
    names: list[str]
    first_line: int  # of the data
    blank: list[str]  # columns with no name and nothing in them, as a separator at the end of each line makes
    gap: str  # the commonest word for a missing value, if there is one
    notes: list[str]


def sniff(text: str, options: TableOptions) -> Layout:
    separator = options.separator or max(SEPARATORS, key=lambda each: _fit(text, each))
    dialect = Dialect(separator, _has_quotes(text, separator) if options.quotes is None else options.quotes)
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
    titles = _titles([row for _, row in rows], width)
    first = rows[titles][1]
    body = [row for _, row in rows[titles + 1 :] if len(row) == width]
    if not body:
        raise BadInput("it has no rows of data after its first")
    unfilled = [not any(row[place].strip() for row in body) for place in range(width)]
    if len(first) == width - 1 and not any(map(_is_number, first)):  # R gives its row names no heading
        first = [*first, ""] if unfilled[-1] else ["", *first]
    first = (first + [""] * width)[:width]

    raw = pl.Series([cell for row in (first, *body) for cell in row])
    cells = cleaned(raw, options.missing)
    gap = max(raw.filter(cells.is_null() & (raw != "")).mode(), default="")
    decimal = options.decimal or _decimal(cells[width:], separator)
    has_header = _is_header(cells, width, decimal, options) if options.header is None else options.header
    names = distinct_names(first) if has_header else [f"column {place + 1}" for place in range(width)]
    notes = [f"skipped {counted(titles, 'title line')}"] if titles else []
    notes += [] if has_header else ["no header: the first row is data"]
    notes += ["commas are decimal marks"] if decimal == "," else []
    blank = [name for name, cell, empty in zip(names, first, unfilled, strict=True) if empty and not cell.strip()]
    return Layout(
        dialect, decimal, first if has_header else None, names, rows[titles + has_header][0], blank, gap, notes
    )


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))
    return width, count / max(len(rows), 1)


def _fit(text: str, separator: str) -> float:
    if separator not in text:
        return 0
    width, share = _usual_width([row for _, row in islice(Dialect(separator, True).rows(text, False), SAMPLE)])
    return 0 if width < 2 else share / 2 if separator == " " else share


def _has_quotes(text: str, separator: str) -> bool:
    """Tab-separated texts often come with their quotation marks as they were typed."""
    try:
        return separator != "\t" or bool(list(Dialect(separator, True).rows(text)))
    except BadLine:
        return False


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?", cell.strip()))


def _titles(rows: list[list[str]], width: int) -> int:
    """How many rows stand above the header, or above the data if there is none."""
    count = len(list(takewhile(lambda row: _is_title(row, width), rows[:-1])))
    if len(rows) < count + 2:
        return count
    upper, lower, *body = rows[count:]
    names_label = any(
        cell.strip().lower() in LABEL_NAMES and not any(cell in row for row in (upper, *body)) for cell in lower
    )
    return count + (names_label and not any(map(_is_number, upper + lower)))  # under a row of group headings


def _is_title(row: list[str], width: int) -> bool:
    filled = [cell for cell in row if cell.strip()] or [""]
    if _is_number(filled[0]):
        return False
    if len(row) != width and filled[0].startswith("#"):
        return True
    return len(row) < width - 1 or len(filled) <= (2 if width > 4 else 1)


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


def _is_header(cells: pl.Series, width: int, decimal: str, options: TableOptions) -> bool:
    """Whether the first row of `cells` is unlike the others."""
    first = [(cell or "").lower() for cell in cells[:width]]
    names = {name.lower() for name in (*LABEL_NAMES, *map(str, options.named())) if not _is_number(name)}
    if any(cell in names and cells[place] not in cells[width + place :: width] for place, cell in enumerate(first)):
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
