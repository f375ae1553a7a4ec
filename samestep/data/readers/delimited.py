"""CSV and its relatives.

Polars reads the blocks that are plain. It fills a short row with nulls and can't say on which line a fault
is, so any other block goes through the csv module.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from samestep.contract import Array
from samestep.data.readers.cells import as_numbers, cleaned
from samestep.data.readers.columns import Columns, check_shape, named_columns, needs_float64
from samestep.data.readers.layout import BadLine, Layout, sniff
from samestep.data.readers.opening import blocks, decoded
from samestep.data.readers.options import TableOptions
from samestep.data.readers.parallel import in_parallel
from samestep.data.readers.wording import counted, listed
from samestep.errors import BadInput


@dataclass(frozen=True)
class _Piece:
    numbers: Array
    texts: dict[str, pl.Series]  # more than were asked for, if a column turned out not to be numbers
    lines: int


def read_delimited(file: Path, options: TableOptions, as_text: bool = False) -> Columns:
    head = decoded(next(blocks(file, options.encoding), b""))
    try:
        layout = sniff(head, options)
        filled = [name for name in layout.names if name not in layout.blank]
        texts = named_columns(filled, options)
        first = _Parser(layout, options, set(layout.names) if as_text else texts).carefully(head, is_head=True)
    except BadLine as error:
        raise BadInput("line {} {}".format(*error.args)) from None
    while True:
        pieces = _pieces(file, first, _Parser(layout, options, set(first.texts)))
        if pieces[-1].texts.keys() == first.texts.keys():
            break
        first = _Parser(layout, options, set(pieces[-1].texts)).carefully(head, is_head=True)

    cells = {name: pl.concat([piece.texts[name] for piece in pieces], rechunk=True) for name in first.texts}
    columns = Columns(layout.names, _joined(pieces), cells, layout.decimal, layout.notes)
    columns = columns.without(name for name in layout.blank if _is_empty(columns, name))
    if not named_columns(columns.names, options) <= columns.texts.keys():
        raise BadInput(f"{listed(layout.blank)} start empty and have no heading; give the file a header")
    return columns


def _pieces(file: Path, first: _Piece, parser: "_Parser") -> list[_Piece]:
    """Up to the end, or to the first that finds text among a column's numbers."""
    pieces, rest = [first], blocks(file, parser.options.encoding)
    next(rest)
    try:
        for piece in in_parallel(parser.parse, rest):
            pieces.append(piece)
            check_shape(sum(len(each.numbers) for each in pieces), len(parser.layout.names))
            if piece.texts.keys() != first.texts.keys():
                break
    except BadLine as error:
        line, complaint = error.args
        raise BadInput(f"line {sum(piece.lines for piece in pieces) + line} {complaint}") from None
    return pieces


def _joined(pieces: list[_Piece]) -> Array:
    """Empties `pieces` as it goes: np.concatenate would hold the table twice."""
    end = sum(len(piece.numbers) for piece in pieces)
    numbers = np.empty((end, pieces[0].numbers.shape[1]), np.float32)
    while pieces:
        piece = pieces.pop().numbers
        numbers[end - len(piece) : end] = piece
        end -= len(piece)
    return numbers


def _is_empty(columns: Columns, name: str) -> bool:
    if name in columns.texts:
        return not (columns.texts[name].str.strip_chars() != "").any()
    return bool(np.isnan(columns.numbers[:, columns.number_names.index(name)]).all())


@dataclass(frozen=True)
class _Parser:
    layout: Layout
    options: TableOptions
    texts: set[str]

    def parse(self, block: bytes) -> _Piece:
        return self.quickly(block) or self.carefully(decoded(block))

    def quickly(self, block: bytes) -> _Piece | None:
        layout, dialect, missing = self.layout, self.layout.dialect, self.options.missing
        has_quotes = dialect.quotes and b'"' in block
        if (
            len(self.texts) == len(layout.names)
            or dialect.separator == " "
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
            )
        except pl.exceptions.PolarsError:
            return None
        if has_quotes and len(frame) != block.count(b"\n"):
            return None
        if frame[layout.names[-1]].has_nulls() and block.count(dialect.separator.encode()) != len(frame) * (
            frame.width - 1
        ):
            return None
        texts = {name: frame[name].fill_null("") for name in self.texts}
        return _Piece(np.array(frame.drop(self.texts).to_numpy(), order="C"), texts, len(frame))

    def carefully(self, text: str, is_head: bool = False) -> _Piece:
        names, width = self.layout.names, len(self.layout.names)
        flat: list[str] = []
        for line, row in self.layout.dialect.rows(text):
            if (is_head and line < self.layout.first_line) or row == self.layout.header:
                continue
            if len(row) < width - (names[-1] in self.layout.blank) or any(map(str.strip, row[width:])):
                raise BadLine(line, f"has {counted(len(row), 'cell')} where the others have {width}; mend or remove it")
            flat += row if len(row) == width else [*row, ""][:width]
        cells = pl.Series(flat, dtype=pl.String)
        places = np.flatnonzero([name not in self.texts for name in names])
        chosen = cells.gather(np.add.outer(np.arange(0, len(flat), width), places).ravel())
        numbers, others = (
            each.reshape(len(flat) // width, len(places))
            for each in as_numbers(cleaned(chosen, self.options.missing), self.layout.decimal)
        )
        unfit = others.any(axis=0) | (is_head and len(numbers) > 0 and needs_float64(numbers))
        texts = self.texts | {names[place] for place in places[unfit]}
        with np.errstate(over="ignore"):
            return _Piece(
                numbers[:, ~unfit].astype(np.float32),
                {name: cells.gather_every(width, place) for place, name in enumerate(names) if name in texts},
                text.count("\n"),
            )
