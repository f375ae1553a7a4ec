"""Parquet and JSON Lines, whose columns have names and types."""

from pathlib import Path

import numpy as np
import polars as pl

from samestep.data.blocks import blocks
from samestep.data.messages import listed
from samestep.data.tables.columns import Columns, check_shape, named_columns, needs_float64, usual_label
from samestep.data.tables.source import Table
from samestep.errors import BadInput

PANDAS_INDEX = "__index_level_"


def read_frame(file: Path, options: Table, parquet: bool) -> Columns:
    try:
        if parquet:
            table = pl.scan_parquet(file, glob=False)
        else:
            table = pl.read_ndjson(b"".join(blocks(file, options.encoding)), infer_schema_length=None).lazy()
        schema = table.collect_schema()
        check_shape(table.select(pl.len()).collect().item(), len(schema))
        unusable = [
            name
            for name, kind in schema.items()
            if kind.is_nested() or kind in (pl.Binary, pl.Duration) or name.startswith(PANDAS_INDEX)
        ]
        frame = table.drop(pl.selectors.by_name(unusable)).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        form = "a whole Parquet file" if parquet else "JSON Lines: an object on each line, one type a field, no NaN"
        raise BadInput(f"this is not {form} ({str(error).splitlines()[0]})") from None
    if options.label is None and (label := usual_label(unusable)):
        raise BadInput(f"the column {label!r} holds lists or objects, not one label for each row; set --label")
    if not len(frame) or frame.width < 2:
        raise BadInput("it needs rows, a label and something to learn from, in columns of plain numbers or text")
    names = frame.columns
    named = named_columns(names, options)
    numeric = {
        column.name: column
        for column in frame
        if column.name not in named
        and (column.dtype.is_numeric() or column.dtype == pl.Boolean)
        and not needs_float64(column.head(1000).cast(pl.Float64).to_numpy())
    }
    numbers = np.empty((len(frame), 0), np.float32)
    if numeric:
        numbers = pl.DataFrame(numeric).cast(pl.Float32).to_numpy(order="c", writable=True)
    texts = {column.name: column.cast(pl.String).fill_null("") for column in frame if column.name not in numeric}
    notes = [f"left out columns that are an index, or neither numbers nor text: {listed(unusable)}"] if unusable else []
    return Columns(names, numbers, texts, notes=notes, hides_labels=parquet)
