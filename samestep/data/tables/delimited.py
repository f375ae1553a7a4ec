"""CSV and its relatives.

Polars reads the blocks that are plain. It fills a short row with nulls and can't say on which line a fault
is, so any other block goes through the csv module.
"""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from samestep.data.blocks import blocks, decoded
from samestep.data.messages import counted, listed, quoted
from samestep.data.parallel import in_parallel
from samestep.data.tables.cells import as_numbers, cleaned
from samestep.data.tables.columns import MAX_VALUES, Columns, as_float32, check_shape, named_columns, needs_float64
from samestep.data.tables.sniffing import BadLine, Layout, sniff
from samestep.data.tables.source import Table
from samestep.errors import BadInput
from samestep.graph.records import Array


@dataclass(frozen=True)
class _Piece:
    numbers: Array
    texts: dict[str, pl.Series]  # more than were asked for, if a column turned out not to be numbers
    lines: int


def read_delimited(file: Path, options: Table, as_text: bool = False) -> Columns:
    head = decoded(next(blocks(file, options.encoding), b""))
    try:
        layout = sniff(head, options)
        texts = named_columns([name for name in layout.names if name not in layout.spare], options)
        texts |= set(layout.spare if layout.header else ())
        first = _Parser(layout, options, set(layout.names) if as_text else texts).carefully(head, is_head=True)
    except BadLine as error:
        raise BadInput("line {} {}".format(*error.args)) from None
    while isinstance(columns := _read_on(file, first, _Parser(layout, options, set(first.texts))), set):
        first = _Parser(layout, options, columns).carefully(head, is_head=True)
    for name in layout.spare:
        filled = int((columns.cells(name).str.strip_chars() != "").sum())
        if not filled or (layout.header and 10 * filled < len(columns.numbers)):
            columns = columns.without([name])
            if filled:
                columns.notes.append(f"left out {quoted(name)}, with no heading and only {counted(filled, 'value')}")
    if not named_columns(columns.names, options) <= columns.texts.keys():
        raise BadInput(f"{listed(layout.spare)} start empty and have no heading; give the file a header")
    return columns


def _read_on(file: Path, first: _Piece, parser: "_Parser") -> Columns | set[str]:
    """The table; or, on finding text among a column's numbers, the columns to read as text next time."""
    layout, rest = parser.layout, blocks(file, parser.options.encoding)
    # Room that stays empty costs no memory, while joining pieces at the end would hold the table twice.
    expected = first.numbers.size * 2 * file.stat().st_size // len(next(rest))
    width = first.numbers.shape[1]
    numbers = np.empty((min(expected, MAX_VALUES) // max(width, 1), width), np.float32)
    texts, rows, lines = [], 0, 0
    try:
        for piece in chain([first], in_parallel(parser.parse, rest)):
            if piece.texts.keys() != first.texts.keys():
                return set(piece.texts)
            end = rows + len(piece.numbers)
            check_shape(end, len(layout.names))
            if end > len(numbers):
                full, numbers = numbers, np.empty((2 * end, width), np.float32)
                numbers[:rows] = full[:rows]
                del full
            numbers[rows:end] = piece.numbers
            texts.append(piece.texts)
            rows, lines = end, lines + piece.lines
    except BadLine as error:
        raise BadInput(f"line {lines + error.args[0]} {error.args[1]}") from None
    cells = {name: pl.concat([each[name] for each in texts], rechunk=True) for name in first.texts}
    return Columns(layout.names, numbers[:rows], cells, layout.decimal, layout.notes, headed=bool(layout.header))


@dataclass(frozen=True)
class _Parser:
    layout: Layout
    options: Table
    texts: set[str]

    def parse(self, block: bytes) -> _Piece:
        return self.quickly(block) or self.carefully(decoded(block))

    def quickly(self, block: bytes) -> _Piece | None:
        layout, dialect, missing = self.layout, self.layout.dialect, self.options.missing
        has_quotes = dialect.quotes is not False and b'"' in block
        if (
            len(self.texts) == len(layout.names)
            or dialect.separator == " "
            or b"\0" in block
            or (has_quotes and b' "' in block)
            or (layout.decimal == "," and b"." in block)
            or any(character.isdigit() for word in missing or () for character in word)
        ):
            return None
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                schema={name: pl.String if name in self.texts else pl.Float32 for name in layout.names},
                separator=dialect.separator,
                quote_char='"' if has_quotes else None,
                decimal_comma=layout.decimal == ",",
                null_values={name: layout.gap for name in layout.names if name not in self.texts}
                if layout.gap
                else None,
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None
        if has_quotes and len(frame) != block.count(b"\n"):
            return None
        if frame[layout.names[-1]].has_nulls() and block.count(dialect.separator.encode()) != len(frame) * (
            frame.width - 1
        ):
            return None
        texts = {name: frame.drop_in_place(name).fill_null("") for name in self.texts}
        if any(cells.str.contains("\r", literal=True).any() for cells in texts.values()):
            return None
        return _Piece(frame.to_numpy(), texts, len(frame))

    def carefully(self, text: str, is_head: bool = False) -> _Piece:
        names, width = self.layout.names, len(self.layout.names)
        flat: list[str] = []
        for line, row in self.layout.dialect.rows(text):
            if (is_head and line < self.layout.first_line) or row == self.layout.header:
                continue
            if len(row) < width - (names[-1] in self.layout.spare) or any(map(str.strip, row[width:])):
                raise BadLine(line, f"has {counted(len(row), 'cell')} where the others have {width}; mend or remove it")
            flat += row if len(row) == width else [*row, ""][:width]
        cells = pl.Series(flat, dtype=pl.String)
        places = np.flatnonzero([name not in self.texts for name in names])
        chosen = cells.gather(np.add.outer(np.arange(0, len(flat), width), places).ravel())
        numbers, others = (
            each.reshape(len(flat) // width, len(places))
            for each in as_numbers(cleaned(chosen, self.options.missing), self.layout.decimal)
        )
        unfit = others.any(axis=0)
        if is_head and len(numbers):  # spellings such as "$5" would keep every later block from Polars
            plain = (
                chosen.str.strip_chars().str.replace(self.layout.decimal, ".", literal=True).cast(float, strict=False)
            )
            spelt = np.isfinite(numbers) & plain.is_null().to_numpy().reshape(numbers.shape)
            unfit |= spelt.any(axis=0) | needs_float64(numbers)
        texts = self.texts | {names[place] for place in places[unfit]}
        return _Piece(
            as_float32(numbers[:, ~unfit]),
            {name: cells.gather_every(width, place) for place, name in enumerate(names) if name in texts},
            text.count("\n"),
        )
