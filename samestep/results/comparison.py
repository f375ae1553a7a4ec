"""A run against its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from samestep.errors import BadInput
from samestep.results.machine import this_machine
from samestep.results.records import Result
from samestep.results.runs import Run, load_run, saved_files


@dataclass(frozen=True)
class Change:
    before: Result | None
    after: Result | None

    @property
    def ratio(self) -> float | None:
        if self.before and self.after and self.before.samples and self.after.samples:
            return self.after.step_seconds / self.before.step_seconds
        return None


def default_baseline(storage: Path, fullnames: set[str]) -> Run | None:
    """This machine's newest run that ended well and timed one of these cases."""
    for file in reversed(saved_files(storage)):
        try:
            run = load_run(file)
        except BadInput:
            continue  # other projects' benchmarks share the folder
        sound = (
            run.header.complete and not run.header.regressed and all(each.status != "failed" for each in run.results)
        )
        shared = any(each.samples and each.fullname in fullnames for each in run.results)
        if sound and shared and run.machine.identity == this_machine().identity:
            return run
    return None


def compare(before: Sequence[Result], after: Sequence[Result]) -> list[Change]:
    earlier = {result.fullname: result for result in before}
    changes = [Change(earlier.pop(result.fullname, None), result) for result in after]
    return changes + [Change(result, None) for result in earlier.values()]
