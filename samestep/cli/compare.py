"""`samestep compare`."""

from typing import Any

from samestep.compare.baselines import Baseline, flaws
from samestep.compare.comparison import compare
from samestep.compare.thresholds import Gate, Threshold
from samestep.errors import BadInput
from samestep.options import values
from samestep.report.terminal.comparisons import print_comparison, print_gate
from samestep.report.terminal.console import make_console
from samestep.results.runs import find_run


def main(given: dict[str, Any]) -> int:
    if len(given["runs"]) < 2:
        raise BadInput("compare takes a baseline and at least one more run, such as `samestep compare 1 2`")
    thresholds = [Threshold.parse(text) for text in values(given, "benchmark_compare_fail")]
    first, *later = map(find_run, given["runs"])
    baseline, console, statuses = Baseline([first], first.results), make_console(), set()
    for run in later:
        if not baseline.overlaps(run.results):
            raise BadInput(
                f"run {first.number} timed none of the cases of run {run.number}; choose runs that share some"
            )
    for run in later:
        gate = Gate(compare(first.results, run.results), thresholds)
        found = flaws(first, run.results, run.machine, run.header.mode)
        warnings = [f"The baseline {flaw}." for flaw in found]
        warnings += [] if run.header.complete else [f"Run {run.number} was cut short."]
        print_comparison(
            console, f"Run {run.number} of {run.datetime[:10]} compared", baseline, gate.changes, warnings, {}
        )
        print_gate(console, gate)
        statuses.add(1 if thresholds and not run.header.complete else gate.status)
    return 1 if 1 in statuses else max(statuses)
