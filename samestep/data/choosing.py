"""From what `--data` says to a source."""

from pathlib import Path

from samestep.data import idx
from samestep.data.readers.images import Images
from samestep.data.source import Source
from samestep.data.synthetic import SyntheticImages, SyntheticTable, SyntheticText
from samestep.errors import BadInput, unknown
from samestep.specs import catalog
from samestep.specs.reading import at, convert_by, read_toml

SOURCES: dict[str, type[Source]] = {
    "synthetic-table": SyntheticTable,
    "synthetic-text": SyntheticText,
    "synthetic-images": SyntheticImages,
    "idx": idx.Idx,
    "images": Images,
}


def choose(choice: str, label: str | None = None) -> tuple[str, Source]:
    """The name and source of a bundled dataset, a dataset file, or a user's file or folder."""
    path = catalog.datasets().get(choice.lower(), Path(choice)).absolute()
    if not choice or not path.exists():
        raise unknown("dataset", choice, catalog.datasets(), ", or give a file or folder")
    if path.suffix.lower() == ".toml":
        return path.stem, from_dataset_file(path)
    if idx.find(path):
        return path.resolve().name, idx.Idx(path=str(path))
    if path.is_dir():
        return path.resolve().name, Images(path=str(path))
    raise BadInput(f"{choice} is neither a dataset file nor a folder of IDX files")


def from_dataset_file(file: Path) -> Source:
    with at(file.name):
        table = read_toml(file)
        if isinstance(table.get("path"), str):
            table["path"] = str(file.parent / Path(table["path"]).expanduser())
        return convert_by("source", table, SOURCES)
