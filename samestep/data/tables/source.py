"""A table's file as a source, with the fields of its dataset file."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from samestep.data.source import Contents, Wanted
from samestep.data.splitting import Labelled
from samestep.data.text.source import VOCABULARY, Tokens, Vocabulary, check_encoding
from samestep.reading import Count

Column = str | int  # a name, or a position from 1


class Table(Labelled, frozen=True, kw_only=True):
    """None stands for what the file itself suggests."""

    label: Column | None = None
    group: Column | None = None
    ignore: tuple[Column, ...] = ()
    categories: tuple[Column, ...] = ()
    max_categories: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100
    missing: tuple[str, ...] | None = None
    scale: bool = True

    encoding: str = "utf-8"
    separator: Annotated[str, msgspec.Meta(pattern=r"^[\t !#-~]\Z")] | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    quotes: bool | None = None
    sheet: str | None = None

    shape: tuple[Count, Count, Literal[1, 3]] | None = None
    channels_first: bool = False

    text: Column | tuple[Column, ...] = ()
    tokens: Tokens | None = None
    vocabulary: Vocabulary = VOCABULARY

    def __post_init__(self) -> None:
        check_encoding(self.encoding)

    def files(self) -> list[Path]:
        return [Path(self.path)]

    def write(self, folder: Path, wanted: Wanted) -> Contents:
        from samestep.data.tables.examples import save_examples  # Polars, which a cached table doesn't need

        return save_examples(folder, self, wanted)

    def text_columns(self) -> tuple[Column, ...]:
        return self.text if isinstance(self.text, tuple) else (self.text,)

    def named(self) -> list[Column]:
        named = (self.label, self.group, *self.ignore, *self.categories, *self.text_columns())
        return [column for column in named if column is not None]
