"""A table's rows to examples: features, pictures or texts, as the model wants and the columns allow."""

from pathlib import Path

import msgspec
import polars as pl

from samestep.data.images.pixel_rows import as_pictures
from samestep.data.images.resizing import save_pixels
from samestep.data.messages import listed, quoted
from samestep.data.schema import Schema
from samestep.data.source import Contents, Wanted
from samestep.data.splitting import Split
from samestep.data.tables.cells import cleaned
from samestep.data.tables.column_types import TypedColumns, sort_out
from samestep.data.tables.columns import Columns, find_column
from samestep.data.tables.features import save_features
from samestep.data.tables.formats import read_table
from samestep.data.tables.labels import Labels, choose_label, read_labels
from samestep.data.tables.source import Table
from samestep.data.text.tokens import save_tokens
from samestep.errors import BadInput
from samestep.graph.records import Array

TEXT_NAMES = ("text", "sentence", "review", "message", "comment", "content", "tweet")
MISFITS = {
    "text": "no column holds free text; name one with `text` in a dataset file",
    "image": "its rows of {:,} values are not grey squares; for pictures, set shape = [height, width, channels] "
    "in a dataset file, and channels_first = true if they are stored plane by plane, as CIFAR's are",
}


def save_examples(folder: Path, options: Table, wanted: Wanted) -> Contents:
    columns = read_table(Path(options.path), options)
    label, doubt = choose_label(columns, options, wanted.regression)
    ignored, forced, texts, group = (
        [_text_column(columns, each) for each in named if each is not None]
        for named in (options.ignore, options.categories, options.text_columns(), [options.group])
    )
    if label in (*ignored, *texts, *group):
        raise BadInput(f"{quoted(label)} is the label, so it can have no other use; set `label` to another column")
    labels = read_labels(columns, label, options, wanted.regression)
    columns = columns.rows(labels.labelled)
    groups = _groups(columns.texts[group[0]], group[0]) if group else None
    split = options.split(labels.values, groups, columns.tested)
    if not len(split.train) or not len(split.test):
        raise BadInput("its training or its test part has no labelled example")
    notes = filter(None, [*columns.notes, *labels.notes, doubt, f"ignored {listed(ignored)}" if ignored else ""])
    contents = _save(folder, columns.without([label, *ignored, *group]), labels, split, forced, texts, options, wanted)
    return msgspec.structs.replace(contents, notes=(*notes, *contents.notes, split.note), label_doubt=doubt)


def _save(
    folder: Path,
    columns: Columns,
    labels: Labels,
    split: Split,
    forced: list[str],
    texts: list[str],
    options: Table,
    wanted: Wanted,
) -> Contents:
    def as_text(names: list[str]) -> Contents:
        joined = pl.select(pl.concat_str([pl.lit(columns.texts[name]) for name in names], separator=" ")).to_series()
        schema, notes = save_tokens(folder, joined, labels.values, split, options.tokens, options.vocabulary)
        return Contents(schema, labels.names, (f"text from {listed(names)}", *notes))

    named = texts or [name for name in columns.texts if name.lower() in TEXT_NAMES][:1]
    if wanted.input == "text" and named:
        return as_text(named)
    typed = sort_out(columns.without(texts), split.train, forced, options)
    typed.prose |= {name: columns.texts[name] for name in texts}
    has_features = bool(typed.numbers.shape[1] or typed.categories)
    if (wanted.input == "text" or not has_features) and (text := named or _longest_text(columns, typed)):
        return as_text(text)
    if not has_features:
        raise BadInput("; ".join(["no column is left to learn from", *typed.notes()]))
    shape = options.shape or columns.picture
    may_be_pixels = wanted.input == "image" and (shape or not typed.categories)
    if may_be_pixels and (pictures := as_pictures(typed.numbers, split.train, shape, options.channels_first)):
        pixels, note = pictures
        contents = save_pixels(folder, pixels, labels.values, labels.names, split, wanted)
        return msgspec.structs.replace(contents, notes=(*typed.notes(), note, *contents.notes))
    width, notes = save_features(folder, typed, labels.values, split, options)
    schema = Schema("table", (width,), len(labels.names))
    misfit = MISFITS.get(wanted.input, "").format(width)
    return Contents(schema, labels.names, (*typed.notes(), *notes), misfit=misfit)


def _longest_text(columns: Columns, typed: TypedColumns) -> list[str]:
    """Of the free text; a table's only column is its text even if that is single words."""
    alone = len(columns.names) == 1 and not typed.numbers.shape[1]
    candidates = columns.texts if alone else typed.prose
    return sorted(candidates, key=lambda name: candidates[name].str.len_chars().cast(pl.Int64).sum())[-1:]


def _text_column(columns: Columns, column: str | int) -> str:
    if (name := find_column(columns.names, column)) not in columns.texts:
        raise BadInput(f"this format has only labels and numbers, so the column {quoted(name)} can't be singled out")
    return name


def _groups(cells: pl.Series, name: str) -> Array:
    cells = cleaned(cells, ())
    if cells.has_nulls():
        raise BadInput(f"the group column {quoted(name)} is empty in {cells.null_count():,} of the rows; fill it")
    return cells.rank("dense").to_numpy()
