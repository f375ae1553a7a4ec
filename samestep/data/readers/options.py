"""The fields of a dataset file for a table or for texts."""

from typing import Annotated, Literal

import msgspec

from samestep.data.readers.splitting import Labelled
from samestep.reading import Count

Column = str | int  # a name, or a position from 1
Tokens = Annotated[int, msgspec.Meta(ge=1, le=16_384)]
Vocabulary = Annotated[int, msgspec.Meta(ge=3, le=10_000_000)]
VOCABULARY = 20_000


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; try utf-8, utf-16, cp1252 or gb18030") from None


class TableOptions(Labelled, frozen=True, kw_only=True):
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

    shape: tuple[Count, Count, Literal[1, 3]] | None = None
    channels_first: bool = False

    text: Column | tuple[Column, ...] = ()
    tokens: Tokens | None = None
    vocabulary: Vocabulary = VOCABULARY

    def __post_init__(self) -> None:
        check_encoding(self.encoding)

    def text_columns(self) -> tuple[Column, ...]:
        return self.text if isinstance(self.text, tuple) else (self.text,)

    def named(self) -> list[Column]:
        named = (self.label, self.group, *self.ignore, *self.categories, *self.text_columns())
        return [column for column in named if column is not None]
