"""`python integrity.py FOLDER` fails if a virtual environment has lost a package or a file.

Hosts run this file's text, so it uses the standard library alone.
"""

import csv
import os
import re
import sys
from pathlib import Path

RESOLVED = "resolved.txt"  # in the environment's folder: every package that was installed


def is_whole(folder: Path) -> bool:
    """A program that clears old files from a cache takes them one by one, so each file is looked for."""
    try:
        wanted = re.findall(r"^(\w[\w.-]*)==", (folder / RESOLVED).read_text(encoding="utf-8"), re.MULTILINE)
        packages = list(folder.glob("lib/python*/site-packages/*.dist-info"))
        return (
            (folder / "bin/python").exists()  # a link to the base Python, which may have been removed
            and {_plain(name) for name in wanted} <= {_plain(each.stem.rpartition("-")[0]) for each in packages}
            and all(map(_has_its_files, packages))
        )
    except FileNotFoundError:
        return False


def _has_its_files(package: Path) -> bool:
    with (package / "RECORD").open(encoding="utf-8", newline="") as record:
        names = [row[0] for row in csv.reader(record) if row and not row[0].endswith(".pyc")]
    return all(os.path.lexists(f"{package.parent}/{name}") for name in names)


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


if __name__ == "__main__":
    sys.exit(not is_whole(Path(sys.argv[1])))
