"""`samestep report`."""

from pathlib import Path
from typing import Any

from samestep.errors import BadInput
from samestep.report.site import write_report
from samestep.results.runs import STORAGE, find_run, load_run, saved_files


def main(given: dict[str, Any]) -> int:
    runs = [find_run(choice) for choice in given["runs"]] or [load_run(file) for file in saved_files()[-1:]]
    if not runs:
        raise BadInput(f"{STORAGE} holds no run to report; make one with `samestep run`, or give a run's file")
    folder = Path(given["output"] or "report")
    write_report(runs, folder)
    print(f"Wrote {folder / 'index.html'}, and beside it report.md, evidence.md, results.csv and pictures/")
    return 0
