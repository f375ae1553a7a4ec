"""A table's rows to examples: features, pictures or texts, as the model wants and the columns allow."""

from pathlib import Path

import msgspec
import polars as pl

from samestep.data.readers.cells import cleaned
from samestep.data.readers.columns import Columns, find_column
from samestep.data.readers.features import save_features
from samestep.data.readers.formats import read_table
from samestep.data.readers.kinds import Kinds, sort_out
from samestep.data.readers.labels import Labels, read_labels
from samestep.data.readers.options import TableOptions
from samestep.data.readers.pictures import save_pixels
from samestep.data.readers.pixels import as_pictures
from samestep.data.readers.splitting import Split
from samestep.data.readers.tokens import save_tokens
from samestep.data.readers.wording import listed, quoted
from samestep.data.schema import Schema
from samestep.data.source import Contents, Wanted
from samestep.errors import BadInput
from samestep.worker.contract import Array

TEXT_NAMES = ("text", "sentence", "review", "message", "comment", "content", "tweet")


def save_examples(folder: Path, options: TableOptions, wanted: Wanted) -> Contents:
    columns, label = read_table(Path(options.path), options)
    ignored, forced, texts, group = (
        [_text_column(columns, each) for each in named if each is not None]
        for named in (options.ignore, options.categories, options.text_columns(), [options.group])
    )
    if label in (*ignored, *texts, *group):
        raise BadInput(f"{quoted(label)} is the label, so it can have no other use; set `label` to another column")
    labels = read_labels(columns, label, options.missing, wanted.regression, label in forced)
    columns = columns.rows(labels.labelled)
    groups = _groups(columns.texts[group[0]], group[0]) if group else None
    split = options.split(labels.values, groups, columns.tested)
    if not len(split.train) or not len(split.test):
        raise BadInput("its training or its test part has no labelled example")
    notes = [*columns.notes, *labels.notes, *([f"ignored {listed(ignored)}"] if ignored else [])]
    contents = _save(folder, columns.without([label, *ignored, *group]), labels, split, forced, texts, options, wanted)
    return msgspec.structs.replace(contents, notes=(*notes, *contents.notes, split.note))


def _save(
    folder: Path,
    columns: Columns,
    labels: Labels,
    split: Split,
    forced: list[str],
    texts: list[str],
    options: TableOptions,
    wanted: Wanted,
) -> Contents:
    def as_text(names: list[str]) -> Contents:
        joined = pl.select(pl.concat_str([pl.lit(columns.texts[name]) for name in names], separator=" ")).to_series()
        schema, notes = save_tokens(folder, joined, labels.values, split, options.tokens, options.vocabulary)
        return Contents(schema, labels.names, (f"text from {listed(names)}", *notes))

    named = texts or [name for name in columns.texts if name.lower() in TEXT_NAMES][:1]
    if wanted.input == "text" and named:
        return as_text(named)
    kinds = sort_out(columns.without(texts), split.train, forced, options)
    kinds.prose |= {name: columns.texts[name] for name in texts}
    has_features = bool(kinds.numbers.shape[1] or kinds.categories)
    if (wanted.input == "text" or not has_features) and (text := named or _longest_text(columns, kinds)):
        return as_text(text)
    if not has_features:
        raise BadInput("; ".join(["no column is left to learn from", *kinds.notes()]))
    shape = options.shape or columns.picture
    may_be_pixels = wanted.input == "image" and (shape or not kinds.categories)
    if may_be_pixels and (pictures := as_pictures(kinds.numbers, split.train, shape, options.channels_first)):
        pixels, note = pictures
        contents = save_pixels(folder, pixels, labels.values, labels.names, split, wanted)
        return msgspec.structs.replace(contents, notes=(*kinds.notes(), note, *contents.notes))
    width, notes = save_features(folder, kinds, labels.values, split, options)
    return Contents(Schema("table", (width,), len(labels.names)), labels.names, (*kinds.notes(), *notes))


def _longest_text(columns: Columns, kinds: Kinds) -> list[str]:
    """Of the free text; a table's only column is its text even if that is single words."""
    alone = len(columns.names) == 1 and not kinds.numbers.shape[1]
    candidates = columns.texts if alone else kinds.prose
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
