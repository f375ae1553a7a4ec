"""Which reader a table's file needs."""

from pathlib import Path

from samestep.data.blocks import blocks, decoded
from samestep.data.images.source import Images
from samestep.data.tables.columns import Columns
from samestep.data.tables.delimited import read_delimited
from samestep.data.tables.frames import read_frame
from samestep.data.tables.libsvm import is_libsvm, read_libsvm
from samestep.data.tables.npz import read_npz
from samestep.data.tables.source import Table
from samestep.data.tables.workbook import read_workbook
from samestep.errors import BadInput

NOT_READ = {
    **dict.fromkeys((".xls", ".ods", ".numbers"), "save it as .xlsx, or as CSV in UTF-8"),
    **dict.fromkeys((".json", ".arff", ".feather", ".h5", ".pkl", ".mat"), "save it as CSV, Parquet or .jsonl"),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar", ".zst"), "unpack it"),
    **dict.fromkeys(Images.suffixes, "give the folder that has a sub-folder of pictures for each class"),
    ".npy": "save examples and labels together with numpy.savez(file, x=..., y=...)",
}


def read_table(file: Path, options: Table) -> Columns:
    if not file.is_file():
        raise BadInput("a table must be a file, not a folder or a pipe")
    suffix = file.suffix.lower()
    inner = Path(file.stem).suffix.lower() if suffix in (".gz", ".bz2", ".xz", ".zip") else suffix
    if inner in NOT_READ:
        raise BadInput(f"{inner} files are not read; {NOT_READ[inner]}")
    if suffix == ".npz":
        return read_npz(file, options)
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(file, options)
    if suffix in (".parquet", ".pq") or inner in (".jsonl", ".ndjson"):
        return read_frame(file, options, parquet=suffix in (".parquet", ".pq"))
    if is_libsvm(decoded(next(blocks(file, options.encoding), b""))):
        return read_libsvm(file, options.encoding)
    return read_delimited(file, options)
