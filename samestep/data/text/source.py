"""Class folders of text files."""

from pathlib import Path
from typing import Annotated, ClassVar

import msgspec

from samestep.data.blocks import decoded
from samestep.data.folders import ClassFolders, readable
from samestep.data.source import Contents, Wanted
from samestep.errors import BadInput
from samestep.reading import at

MAX_FILE_BYTES = 2**24
VOCABULARY = 20_000

Tokens = Annotated[int, msgspec.Meta(ge=1, le=16_384)]
Vocabulary = Annotated[int, msgspec.Meta(ge=3, le=10_000_000)]


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; try utf-8, utf-16, cp1252 or gb18030") from None


class Texts(ClassFolders, frozen=True, kw_only=True):
    noun: ClassVar[str] = "text"
    suffixes: ClassVar[frozenset[str]] = frozenset({".txt", ".text", ".md", ".eml", ""})

    encoding: str = "utf-8"
    tokens: Tokens | None = None
    vocabulary: Vocabulary = VOCABULARY

    def __post_init__(self) -> None:
        super().__post_init__()
        check_encoding(self.encoding)

    def narrow(self, wanted: Wanted) -> Wanted:
        return Wanted("text")

    def write(self, folder: Path, wanted: Wanted) -> Contents:
        import polars as pl

        from samestep.data.text.tokens import save_tokens

        listing = self.listing()
        split = self.split_listing(listing)
        texts = pl.Series(list(map(self._read, listing.files)))
        schema, notes = save_tokens(folder, texts, listing.labels, split, self.tokens, self.vocabulary)
        return Contents(schema, listing.class_names, (*listing.notes, *notes, split.note))

    def _read(self, file: Path) -> str:
        with at(readable(f"{file.parent.name}/{file.name}")):
            if file.stat().st_size > MAX_FILE_BYTES:
                raise BadInput(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB for one text")
            return decoded(file.read_bytes(), self.encoding)
