"""--benchmark-compare and --benchmark-compare-fail.

pytest-benchmark would take the newest run, whatever its machine or end, and would pass a case that it can't match,
so both options are taken over here.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from pytest_benchmark.utils import PercentageRegressionCheck
from rich.console import Console

from samestep.compare.baselines import Baseline, default_baseline
from samestep.compare.comparison import Change
from samestep.compare.thresholds import Allowance, check, objections
from samestep.errors import BadInput
from samestep.launch.cores import usable_cores
from samestep.options import DEFAULT_THREADS
from samestep.report.terminal.comparisons import print_comparison, print_gate, print_no_baseline
from samestep.results.machine import this_machine
from samestep.results.records import Result, Verdict
from samestep.results.runs import find_run
from samestep.run import remeasuring
from samestep.run.plan import Plan
from samestep.run.scheduler import Scheduler

FLAG = "--benchmark-compare-fail"
LEAST_SECONDS = 120  # that a gate may spend on its suspects; in a long run, twice what the first pass took


@dataclass
class Gate:
    wanted: bool | str  # True for the default baseline
    allowances: list[Allowance]
    baseline: Baseline | None = None
    scheduler: Scheduler | None = None  # once it has measured every case

    @classmethod
    def take_over(cls, config: pytest.Config) -> "Gate":
        """Before pytest-benchmark reads its options."""
        if sum(word.partition("=")[0] == FLAG for word in map(str, config.invocation_params.args)) > 1:
            raise BadInput(f"only the last {FLAG} would count; give all limits after one: {FLAG} median:10% min:5%")
        allowances = [
            Allowance(limit.field, limit.threshold, isinstance(limit, PercentageRegressionCheck))
            for limit in config.option.benchmark_compare_fail or []
        ]
        gate = cls(config.option.benchmark_compare or bool(allowances), allowances)
        config.option.benchmark_compare, config.option.benchmark_compare_fail = [], None
        return gate

    def load_named_baseline(self, storage: Path, plan: Plan) -> None:
        """Before the work, so that a wrong name costs no time."""
        if isinstance(self.wanted, str):
            self.baseline = Baseline.of(find_run(self.wanted, storage))
            if not self.baseline.overlaps([case.blank_result() for case in plan.cases]):
                raise BadInput(f"run {self.wanted} timed none of the selected cases; name another, or select its cases")

    def judge(self, settler: remeasuring.Settler, storage: Path) -> None:
        """The default baseline is chosen only now, because it depends on the GPU that each case got."""
        self.scheduler = scheduler = settler.scheduler
        if self.wanted is True:
            self.baseline = default_baseline(storage, scheduler.ordered_results(), this_machine(), scheduler.plan.mode)
        settler.settle(
            lambda: remeasuring.suspects(check(self.changes(), self.allowances)),
            remeasuring.MOST_PROCESSES_AT_A_GATE,
            max(LEAST_SECONDS, 2 * sum(scheduler.lengths.values())),
        )

    def changes(self) -> list[Change]:
        if not (self.baseline and self.scheduler):
            return []
        changes = self.baseline.changes(self.scheduler.ordered_results(), this_machine())
        return [
            each if each.after else replace(each, gone=_why_gone(each.case, self.scheduler.plan)) for each in changes
        ]

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {change.after.fullname: change.verdict for change in self.changes() if change.after}

    @property
    def regressed(self) -> bool:
        return bool(objections(self.changes(), self.allowances))

    def show(self, console: Console) -> None:
        if not (self.baseline and self.scheduler):
            return
        if self.baseline.runs:
            results, mode = self.scheduler.ordered_results(), self.scheduler.plan.mode
            warnings = self.baseline.warnings(results, this_machine(), mode)
            print_comparison(console, "Compared", self.baseline, self.changes(), warnings)
        else:
            print_no_baseline(console, self.baseline)
        print_gate(console, self.changes(), self.allowances)
        if self.regressed:
            console.print("If that is intended, run those cases without the --benchmark-compare options to accept it.")


def _why_gone(old: Result, plan: Plan) -> str:
    """Why the defaults no longer hold a case of the baseline. Nothing where the user merely selected fewer."""
    kin = [
        case
        for case in plan.cases
        if (case.workload.model.name, case.framework.label, case.device, case.nodes, case.precision)
        == (old.model, old.label, old.device, old.nodes, old.precision)
    ]
    if kin and old.style not in kin[0].framework.manifest.styles:
        return f"{old.title} no longer has a {old.style} style"
    cores = len(usable_cores())
    as_far_as_it_goes = {case.threads for case in kin} == {count for count in DEFAULT_THREADS if count <= cores}
    if as_far_as_it_goes and old.threads > cores and not plan.places.cluster.hosts:
        return f"it needs {old.threads} physical cores, and this machine now allows {cores}"
    return ""
