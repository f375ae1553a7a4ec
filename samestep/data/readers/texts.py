"""Class folders of text files."""

from pathlib import Path
from typing import ClassVar

from samestep.data.readers.folders import ClassFolders, readable
from samestep.data.readers.opening import decoded
from samestep.data.readers.options import VOCABULARY, Tokens, Vocabulary, check_encoding
from samestep.data.source import Contents, Wanted
from samestep.errors import BadInput
from samestep.reading import at

MAX_FILE_BYTES = 2**24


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

        from samestep.data.readers.tokens import save_tokens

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
