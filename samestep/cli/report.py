"""`samestep report`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from samestep.errors import BadInput
from samestep.options import entries, number
from samestep.report.site import write_report
from samestep.results.runs import STORAGE, find_run, load_run, saved_files
from samestep.results.units import printable


def main(given: dict[str, Any]) -> int:
    named = [(find_run(choice), name) for choice, name in _pairs(given, "machine", "RUN=NAME, such as 3=c7a.large")]
    runs = [*map(find_run, given["runs"]), *(run for run, _ in named)] or list(map(load_run, saved_files()[-1:]))
    if not runs:
        raise BadInput(f"{STORAGE} holds no run to report; make one with `samestep run`, or give a run's file")
    names = {run.datetime: name for run, name in named}
    if len(names) < len({(run.datetime, name) for run, name in named}):
        raise BadInput("--machine gives one run two names; keep one")
    prices = {}
    for name, price in _pairs(given, "price", "NAME=PER_HOUR, such as c7a.large=0.10"):
        prices[name] = number({"price": price}, "price", 1e9) or 0
    folder = Path(given["output"] or "report")
    write_report(runs, folder, names, prices)
    print(f"Wrote {folder / 'index.html'}, and beside it report.md, evidence.md, results.csv and pictures/")
    return 0


def _pairs(given: dict[str, Any], option: str, form: str) -> Iterator[tuple[str, str]]:
    for entry in entries(given, option):
        left, _, right = map(str.strip, printable(entry).rpartition("="))
        if not (left and right):
            raise BadInput(f"--{option} takes {form}, not {entry!r}")
        yield left, right
