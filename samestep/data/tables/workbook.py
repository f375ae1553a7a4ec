"""Excel workbooks. A sheet has titles and totals as a CSV file does, so it is read as one."""

import csv
import warnings
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from samestep.data.blocks import check_expanded
from samestep.data.messages import quoted
from samestep.data.tables.columns import Columns, check_shape
from samestep.data.tables.delimited import read_delimited
from samestep.data.tables.source import Table
from samestep.errors import BadInput, unknown


def read_workbook(file: Path, options: Table) -> Columns:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            check_expanded(sum(member.file_size for member in archive.infolist()), file)
        with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            if (name := options.sheet or book.worksheets[0].title) not in book.sheetnames:
                raise unknown("sheet", name, book.sheetnames)
            (sheet := book[name]).reset_dimensions()  # which some programs state wrongly
            rows = list(sheet.values)
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise BadInput(f"this is not a whole Excel workbook without a password ({error})") from None
    check_shape(len(rows), width := max(map(len, rows), default=0))
    with TemporaryDirectory() as folder:
        with (text := Path(folder, "sheet.csv")).open("w", encoding="utf-8", newline="") as output:
            csv.writer(output).writerows([*row, *[None] * (width - len(row))] for row in rows)
        columns = read_delimited(text, msgspec.structs.replace(options, separator=",", encoding="utf-8", quotes=True))
    columns.notes.insert(0, f"sheet {quoted(name)}, of {len(book.sheetnames)}")
    return columns
