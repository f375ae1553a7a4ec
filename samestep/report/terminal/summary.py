"""What is printed when a run has ended."""

import os

from rich.console import Console

from samestep.compare.baselines import flaws
from samestep.report.terminal.comparisons import print_comparison, print_gate, print_no_baseline
from samestep.report.terminal.console import print_failure_hint
from samestep.report.terminal.datasets import print_data_notes
from samestep.report.terminal.serving import print_servings
from samestep.report.terminal.timings import print_timings
from samestep.report.terminal.trainings import print_trainings
from samestep.run.engine import FinishedRun
from samestep.run.plan import Plan


def print_run(console: Console, plan: Plan, run: FinishedRun) -> None:
    if run.results and plan.mode != "verify":
        print_data_notes(console, (case.workload.dataset for case in plan.cases))
        if plan.mode == "infer":
            print_servings(console, run.results, plan.goals.max_latency)
        else:
            print_timings(console, run.results)
        if plan.mode == "train":
            print_trainings(console, run.results)
        _print_against_baseline(console, run)
        console.print(f"\nMachine: {run.machine}")
        for note in run.header.notes:
            console.print(note, style="yellow")
    print_failure_hint(console, run.results)
    if run.file:
        console.print(f"Saved as {os.path.relpath(run.file)}", soft_wrap=True)
    if run.output and any(result.curves for result in run.results):
        console.print(f"Curves and final weights are in {os.path.relpath(run.output)}", soft_wrap=True)
    for error in run.errors:
        console.print(error, style="red", soft_wrap=True)
    if not run.header.complete:
        how = "Interrupted" if run.interrupted else "samestep crashed"
        console.print(f"{how}. The same command with --resume goes on from the finished cases.")


def _print_against_baseline(console: Console, run: FinishedRun) -> None:
    if not (baseline := run.baseline):
        return
    if baseline.runs:
        found = [flaws(each, run.results, run.machine, run.header.mode) for each in baseline.runs]
        warnings = [f"The baseline {flaw}." for each in found for flaw in each]
        print_comparison(console, "Compared", baseline, run.gate.changes, warnings, run.apart)
    else:
        print_no_baseline(console, baseline)
    print_gate(console, run.gate)
    if run.gate.status:
        console.print("To accept these timings as the baseline, run the cases without the --benchmark-compare options.")
