"""`samestep compare`."""

from typing import Any

from samestep.compare.baselines import Baseline
from samestep.compare.thresholds import Allowance, objections
from samestep.errors import BadInput
from samestep.report.terminal.comparisons import print_comparison, print_gate
from samestep.report.terminal.console import make_console
from samestep.results.runs import find_run


def main(given: dict[str, Any]) -> int:
    if len(given["runs"]) < 2:
        raise BadInput("compare takes a baseline and at least one more run, such as `samestep compare 1 2`")
    allowances = [Allowance.parse(part) for text in given["benchmark_compare_fail"] or [] for part in text.split(",")]
    first, *later = map(find_run, given["runs"])
    baseline, console, status = Baseline.of(first), make_console(), 0
    for run in later:
        if not baseline.overlaps(run.results):
            raise BadInput(
                f"run {first.number} timed none of the cases of run {run.number}; choose runs that share some"
            )
    for run in later:
        changes = baseline.changes(run.results, run.machine)
        warnings = baseline.warnings(run.results, run.machine, run.header.mode)
        warnings += [] if run.header.complete else [f"Run {run.number} was cut short."]
        print_comparison(console, f"Run {run.number} of {run.datetime[:10]} compared", baseline, changes, warnings)
        print_gate(console, changes, allowances)
        if objections(changes, allowances) or (allowances and not run.header.complete):
            status = 1
    return status
