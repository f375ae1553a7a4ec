"""From what `--data` says to a source."""

from collections import Counter
from itertools import islice
from pathlib import Path

import msgspec

from samestep import catalog
from samestep.data.folders import files_under, readable
from samestep.data.images import idx
from samestep.data.images.source import Images
from samestep.data.source import Source
from samestep.data.synthetic import SyntheticImages, SyntheticTable, SyntheticText
from samestep.data.tables.source import Table
from samestep.data.text.source import Texts
from samestep.errors import BadInput, unknown
from samestep.reading import at, convert_by, read_toml

SOURCES: dict[str, type[Source]] = {
    "table": Table,
    "images": Images,
    "texts": Texts,
    "idx": idx.Idx,
    "synthetic-table": SyntheticTable,
    "synthetic-text": SyntheticText,
    "synthetic-images": SyntheticImages,
}
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
SAMPLE = 2000  # files that say what a folder holds


def choose(choice: str, label: str | None = None) -> tuple[str, Source]:
    """The name and source of a bundled dataset, a dataset file, or a user's file or folder."""
    path = catalog.datasets().get(choice.lower(), Path(choice)).absolute()
    if not choice or not path.exists():
        raise unknown("dataset", choice, catalog.datasets(), ", or give a file or folder")
    if readable(str(path)) != str(path):
        raise BadInput(f"the name {readable(choice)} is not UTF-8; rename it")
    if path.suffix.lower() == ".toml":
        source = from_dataset_file(path)
    else:
        with at(choice):
            source = convert_by("source", {"source": _source_of(path), "path": str(path)}, SOURCES)
    if label is not None and isinstance(source, Table):
        source = msgspec.structs.replace(source, label=label)
    return _name(path), source


def from_dataset_file(file: Path) -> Source:
    with at(file.name):
        table = read_toml(file)
        for key in ("path", "groups"):
            if isinstance(table.get(key), str):
                table[key] = str(file.parent / Path(table[key]).expanduser())
                if not Path(table[key]).exists() and "url" not in table:
                    raise BadInput(f"`{key}` leads to {table[key]}, which doesn't exist")
        if "source" not in table and isinstance(table.get("path"), str):
            table["source"] = _source_of(Path(table["path"]))
        return convert_by("source", table, SOURCES)


def _source_of(path: Path) -> str:
    if not path.is_dir():
        if path.name.lower().removesuffix(".gz").endswith("-ubyte"):
            raise BadInput("give the folder that holds all four IDX files")
        return "table"
    if idx.find(path):
        return "idx"
    try:
        suffixes = Counter(file.suffix.lower() for file in islice(files_under(path), SAMPLE) if file.parent != path)
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}") from None
    pictures, texts = (sum(suffixes[suffix] for suffix in kind.suffixes) for kind in (Images, Texts))
    if not pictures and not texts:
        raise BadInput(
            "this folder has no IDX files, and no sub-folders of pictures or texts; for a table, give its file"
        )
    return "images" if 2 * pictures >= texts else "texts"  # a picture may have a caption beside it


def _name(path: Path) -> str:
    if path.is_dir():
        return path.resolve().name
    return Path(path.stem).stem if path.suffix.lower() in COMPRESSED else path.stem
