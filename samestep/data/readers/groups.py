"""The group of each file, from a table that lists them."""

import csv
from pathlib import Path

import numpy as np

from samestep.contract import Array
from samestep.errors import BadInput


def groups_of(files: list[Path], table: Path, column: str | int) -> Array:
    with table.open(newline="", encoding="utf-8-sig") as stream:
        groups = {row["img"]: row[str(column)] for row in csv.DictReader(stream)}
    if missing := [file.name for file in files if file.name not in groups]:
        raise BadInput(f"{table.name} lacks {missing[0]}")
    return np.array([groups[file.name] for file in files])
