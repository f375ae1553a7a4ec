"""Numbers and gaps as people spell them."""

import numpy as np
import polars as pl

from samestep.graph.records import Array

MISSING = ("na", "n/a", "#n/a", "nan", "null", "?", "-", "–", "—", ".", "<na>", "\\n")
GAP_AMONG_NUMBERS = "none"  # which elsewhere is a category like any other
TRUTH = {"true": "1", "false": "0"}


def cleaned(cells: pl.Series, missing: tuple[str, ...] | None) -> pl.Series:
    """Trimmed, with null for what is empty or missing."""
    cells = cells.str.normalize("NFC").str.strip_chars()
    gaps = ["", *(word.lower() for word in (MISSING if missing is None else missing))]
    return cells.set(cells.str.to_lowercase().is_in(gaps).fill_null(False), None)


def as_numbers(cells: pl.Series, decimal: str) -> tuple[Array, Array]:
    """Cleaned cells as float64, NaN where there is no number, and which of them hold something else."""
    numbers = cells.cast(pl.Float64, strict=False)
    if decimal == "," or numbers.null_count() > cells.null_count():
        cells = cells.set((cells.str.to_lowercase() == GAP_AMONG_NUMBERS).fill_null(False), None)
        distinct = cells.unique().drop_nulls()
        numbers = cells.replace_strict(
            distinct, _spelt_numbers(distinct, decimal), default=None, return_dtype=pl.Float64
        )
    return numbers.to_numpy().astype(np.float64), (numbers.is_null() & cells.is_not_null()).to_numpy()


def _spelt_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """With currency signs, per cent, marks between thousands, accountants' minus, or as true and false."""
    mark = r"[\s'’" + ("." if decimal == "," else ",") + "]"  # noqa: RUF001
    cells = (
        cells.str.normalize("NFKC")
        .str.to_lowercase()
        .replace(TRUTH)
        .str.replace_all(r"\s*\p{Sc}\s*|^'", "")
        .str.replace(r"^[−–](.*)$|^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}${3}")
    )
    percent = cells.str.ends_with("%")
    cells = cells.str.strip_suffix("%").str.strip_chars()
    grouped = cells.str.contains(rf"^[-+]?[1-9][0-9]{{0,2}}({mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}([{decimal}][0-9]*)?$")
    cells = cells.str.replace_all(mark, "").zip_with(grouped.fill_null(False), cells)
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", ","])  # so a point that is left makes no number
    return cells.cast(pl.Float64, strict=False) / (1 + 99 * percent.cast(pl.Float64))
