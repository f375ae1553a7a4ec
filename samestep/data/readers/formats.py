"""Which reader a table's file needs."""

from pathlib import Path

from samestep.data.readers.columns import Columns, find_label
from samestep.data.readers.delimited import read_delimited
from samestep.data.readers.images import Images
from samestep.data.readers.libsvm import is_libsvm, read_libsvm
from samestep.data.readers.npz import read_npz
from samestep.data.readers.opening import blocks, decoded
from samestep.data.readers.options import TableOptions
from samestep.data.readers.parquet import read_parquet
from samestep.errors import BadInput

NOT_READ = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods", ".numbers"), "save the sheet as CSV in UTF-8"),
    **dict.fromkeys(
        (".json", ".jsonl", ".ndjson", ".arff", ".feather", ".h5", ".pkl", ".mat"), "save it as CSV or Parquet"
    ),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar", ".zst"), "unpack it"),
    **dict.fromkeys(Images.suffixes, "give the folder that has a sub-folder of pictures for each class"),
    ".npy": "save examples and labels together with numpy.savez(file, x=..., y=...)",
}


def read_table(file: Path, options: TableOptions) -> tuple[Columns, str]:
    """The columns, and which of them is the label."""
    if not file.is_file():
        raise BadInput("a table must be a file, not a folder or a pipe")
    suffix = file.suffix.lower()
    inner = Path(file.stem).suffix.lower() if suffix in (".gz", ".bz2", ".xz") else suffix
    if inner in NOT_READ:
        raise BadInput(f"{inner} files are not read; {NOT_READ[inner]}")
    if suffix == ".npz":
        return read_npz(file, options), "label"
    if suffix in (".parquet", ".pq"):
        columns = read_parquet(file, options)
    elif is_libsvm(decoded(next(blocks(file, options.encoding), b""))):
        return read_libsvm(file, options.encoding), "label"
    else:
        columns = read_delimited(file, options)
    return columns, find_label(columns.names, options.label)
