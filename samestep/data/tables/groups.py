"""The group of each file, from a table that lists them."""

from pathlib import Path

import numpy as np

from samestep.data.folders import readable
from samestep.data.messages import listed, quoted
from samestep.data.tables.columns import find_column
from samestep.data.tables.delimited import read_delimited
from samestep.data.tables.source import Table
from samestep.errors import BadInput
from samestep.graph.records import Array
from samestep.reading import at


def groups_of(files: list[Path], table: Path, column: str | int) -> Array:
    """The column that names the most files is taken to name them: by path, by name, or without extension."""
    with at(table.name):
        columns = read_delimited(table, Table(path=str(table), label=column), as_text=True)
        groups = columns.texts[find_column(columns.names, column)].str.strip_chars().to_list()
        found = max(
            (_matched(files, cells.to_list(), groups) for cells in columns.texts.values()),
            key=lambda each: sum(map(bool, each)),
        )
        if lacking := [readable(file.name) for file, each in zip(files, found, strict=True) if not each]:
            raise BadInput(f"it gives no group for {listed(lacking)}; list every file")
        for file, each in zip(files, found, strict=True):
            if len(each) > 1:
                raise BadInput(
                    f"{quoted(readable(file.name))} is in the groups {listed(sorted(each))}; "
                    "list files with their folders, as in cats/1.jpg"
                )
    return np.array([min(each) for each in found])


def _matched(files: list[Path], names: list[str], groups: list[str]) -> list[set[str]]:
    listing: dict[str, set[str]] = {}
    for name, group in zip(names, groups, strict=True):
        if group:
            listing.setdefault("/".join(name.strip().replace("\\", "/").split("/")[-2:]), set()).add(group)
    return [
        listing.get(f"{file.parent.name}/{file.name}") or listing.get(file.name) or listing.get(file.stem, set())
        for file in files
    ]
