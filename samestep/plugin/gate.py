"""--benchmark-compare and --benchmark-compare-fail.

pytest-benchmark would take the newest run, whatever its machine or end, so both options are taken over here.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest
from pytest_benchmark.stats import Stats
from rich.console import Console

from samestep.results.comparison import Change, compare, default_baseline
from samestep.results.records import Result
from samestep.results.runs import Run, find_run
from samestep.running.plan import Plan
from samestep.running.scheduler import Scheduler
from samestep.terminal.comparisons import print_comparison


@dataclass
class Gate:
    wanted: bool | str  # True for the default baseline
    limits: list[Any]
    baseline: Run | None = None
    changes: list[Change] = field(default_factory=list)

    @classmethod
    def take_over(cls, config: pytest.Config) -> "Gate":
        """Before pytest-benchmark reads its options."""
        limits = config.option.benchmark_compare_fail or []
        gate = cls(config.option.benchmark_compare or bool(limits), limits)
        config.option.benchmark_compare, config.option.benchmark_compare_fail = [], None
        return gate

    def choose_baseline(self, storage: Path, plan: Plan) -> None:
        if isinstance(self.wanted, str):
            self.baseline = find_run(self.wanted, storage)
        elif self.wanted:
            self.baseline = default_baseline(storage, {case.blank_result().fullname for case in plan.cases})

    def judge(self, scheduler: Scheduler) -> None:
        if self.baseline:
            self.changes = compare(self.baseline.results, scheduler.ordered_results())

    @property
    def regressed(self) -> bool:
        pairs = [(each.after, each.before) for each in self.changes if each.ratio and each.after and each.before]
        return any(limit.fails(_stats(after), _stats(before)) for after, before in pairs for limit in self.limits)

    def show(self, console: Console) -> None:
        if self.baseline:
            print_comparison(console, self.baseline, self.changes)
            if self.regressed:
                console.print("A case is slower than --benchmark-compare-fail allows.", style="red")
        elif self.wanted:
            console.print("\nThere is no baseline to compare with yet. If no case failed, this run becomes it.")


def _stats(result: Result) -> dict[str, float]:
    stats = Stats()
    for seconds in result.rounds:
        stats.update(seconds)
    return stats.as_dict()
