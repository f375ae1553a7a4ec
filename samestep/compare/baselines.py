"""What a run is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from samestep.compare.comparison import Change, compare, slot
from samestep.errors import BadInput
from samestep.results.machine import Machine
from samestep.results.records import Result, merged
from samestep.results.runs import Run, load_run, saved_files

POOLED_RUNS = 5
MODES = {"sample": "projected from samples", "full": "measured by --full", "train": "measured by `samestep train`"}


@dataclass(frozen=True)
class Baseline:
    runs: list[Run]  # oldest first
    results: list[Result]
    passed_over: list[str] = field(default_factory=list)  # newer runs, each with its flaw

    @classmethod
    def of(cls, run: Run) -> "Baseline":
        return cls([run], run.results)

    def overlaps(self, results: Sequence[Result]) -> bool:
        return not {slot(result) for result in self.results if result.samples}.isdisjoint(map(slot, results))

    def changes(self, results: Sequence[Result], machine: Machine) -> list[Change]:
        return compare(self.results, results, all(run.machine.identity == machine.identity for run in self.runs))

    def warnings(self, results: Sequence[Result], machine: Machine, mode: str) -> list[str]:
        """What makes a baseline that was named a doubtful one."""
        warnings = []
        for run in self.runs:
            if run.machine.identity != machine.identity:
                warnings.append(f"The baseline is another machine's: {run.machine}. The ratios compare machines too.")
            if run.header.mode != mode:
                before, now = (MODES.get(each, each) for each in (run.header.mode, mode))
                warnings.append(f"The baseline's step times were {before}, and these are {now}.")
            if flaw := _flaw(run):
                warnings.append(f"The baseline {flaw}.")
        for change in compare(self.results, results):
            if change.before and change.after and not _same_hardware(change.before, change.after):
                before, now = _hardware(change.before), _hardware(change.after)
                warnings.append(f"The baseline ran on other hardware: {before}, where this run has {now}.")
        return list(dict.fromkeys(warnings))


def default_baseline(storage: Path, results: Sequence[Result], machine: Machine, mode: str) -> Baseline:
    """For each case, the newest run that set its level, pooled with the first few that found it the same.

    So neither a run of a few cases takes the others' baseline away, nor do small steps add up unseen.
    """
    search, slots = _Search({result.fullname: result for result in results}), set(map(slot, results))
    for file in reversed(saved_files(storage)):
        try:
            run = load_run(file)
        except BadInput as error:  # other projects' benchmarks share the folder
            search.pass_over(str(error).replace(str(file), file.name))
            continue
        if slots.isdisjoint(map(slot, run.results)):
            continue
        if flaw := _misfit(run, machine, mode) or _flaw(run):
            search.pass_over(f"run {run.number} {flaw}")
            continue
        search.read(run)
        if search.settled == search.cases.keys():
            break
    return search.baseline()


@dataclass
class _Search:
    """Through the sound runs, from the newest back. Cases go by their full names."""

    cases: dict[str, Result]
    found: dict[str, list[tuple[Run, Result]]] = field(default_factory=dict)
    settled: set[str] = field(default_factory=set)
    passed_over: list[str] = field(default_factory=list)
    sound: list[Run] = field(default_factory=list)

    def pass_over(self, why: str) -> None:
        if not self.found and why not in self.passed_over:
            self.passed_over.append(why)

    def read(self, run: Run) -> None:
        self.sound.append(run)
        for result in run.results:
            name, verdict = result.fullname, run.header.verdicts.get(result.fullname)
            if name not in self.cases or name in self.settled or verdict in ("slower", "vanished"):
                continue
            if not result.samples:
                if not self.cases[name].samples and name not in self.found:
                    self.settled.add(name)  # its loss was accepted
            elif not _same_hardware(result, self.cases[name]):
                self.pass_over(f"run {run.number} had {_hardware(result)}")
            else:
                self.found.setdefault(name, []).append((run, result))
                if verdict not in ("same", "inconclusive"):
                    self.settled.add(name)

    def baseline(self) -> Baseline:
        """With the cases that this run lacks: those of the newest run, and any that a case may have changed from."""
        pools = {name: _pool(entries[::-1], self.cases[name]) for name, entries in self.found.items()}
        unmatched = {slot(case) for name, case in self.cases.items() if name not in pools and name not in self.settled}
        for run in self.sound:
            lacking = [result for result in run.results if result.samples and result.fullname not in self.cases]
            kept = [result for result in lacking if run is self.sound[0] or slot(result) in unmatched]
            pools |= {result.fullname: [(run, result)] for result in kept}
            unmatched -= set(map(slot, kept))
        runs = {run.file: run for pool in pools.values() for run, _ in pool}
        pooled = [reduce(merged, (result for _, result in pool)) for pool in pools.values()]
        return Baseline(sorted(runs.values(), key=lambda run: int(run.number)), pooled, self.passed_over)


def _pool(entries: list[tuple[Run, Result]], now: Result) -> list[tuple[Run, Result]]:
    """Of the runs since the level was set, oldest first: the first on cores as far apart as now, and its equals."""
    first, *later = entries
    equals = [(run, result) for run, result in later if run.header.verdicts.get(result.fullname) == "same"]
    return [first, *equals][:POOLED_RUNS]


def _misfit(run: Run, machine: Machine, mode: str) -> str:
    if run.machine.identity != machine.identity:
        return "is another machine's"
    return "" if run.header.mode == mode else f"was {MODES.get(run.header.mode, run.header.mode)}"


def _flaw(run: Run) -> str:
    if not run.header.complete:
        return "was cut short"
    if any(result.status == "failed" for result in run.results):
        return "had a failed case"
    return "failed its gate" if run.header.regressed else ""


def _hardware(result: Result) -> str:
    """What a case ran on, beyond the machine itself."""
    link = (f"emulated nodes with link {result.link}" if result.link else "real hosts") if result.nodes > 1 else ""
    return " and ".join(filter(None, (result.gpu.card if result.gpu else "", link)))


def _same_hardware(before: Result, after: Result) -> bool:
    return not after.samples or _hardware(before) == _hardware(after)
