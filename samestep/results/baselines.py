"""What a run is compared with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from samestep.errors import BadInput
from samestep.results.comparison import Change, compare, slot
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
    now = {result.fullname: result for result in results}
    slots = set(map(slot, results))
    found: dict[str, list[tuple[Run, Result]]] = {}  # newest first
    settled: set[str] = set()
    others: dict[str, tuple[Run, Result]] = {}  # cases that this run lacks
    passed_over: list[str] = []
    newest = True
    for run in _runs(storage, passed_over):
        if not any(slot(result) in slots for result in run.results):
            continue
        if flaw := _misfit(run, machine, mode) or _flaw(run):
            passed_over += [f"run {run.number} {flaw}"] if newest else []
            continue
        for result in run.results:
            name, verdict = result.fullname, run.header.verdicts.get(result.fullname)
            if name not in now:
                if newest or slot(result) in slots:
                    others.setdefault(name, (run, result))
            elif name in settled or verdict in ("slower", "inconclusive", "vanished"):
                continue
            elif result.samples and _same_hardware(result, now[name]):
                found.setdefault(name, []).append((run, result))
                settled |= set() if verdict == "same" else {name}
            elif not result.samples and not now[name].samples and name not in found:
                settled.add(name)  # its loss was accepted
        newest = False
        if settled == now.keys():
            break
    pools = [entries[::-1][:POOLED_RUNS] for entries in found.values()] + [[each] for each in others.values()]
    runs = {run.file: run for pool in pools for run, result in pool if result.samples}
    pooled = [reduce(merged, (result for _, result in pool)) for pool in pools]
    return Baseline(sorted(runs.values(), key=lambda run: int(run.number)), pooled, passed_over)


def _runs(storage: Path, passed_over: list[str]) -> Iterator[Run]:
    """Newest first."""
    for file in reversed(saved_files(storage)):
        try:
            yield load_run(file)
        except BadInput as error:  # other projects' benchmarks share the folder
            passed_over.append(str(error).replace(str(file), file.name))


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
    return " and ".join(filter(None, (result.gpu and result.gpu.card, link)))


def _same_hardware(before: Result, after: Result) -> bool:
    return not after.samples or _hardware(before) == _hardware(after)
