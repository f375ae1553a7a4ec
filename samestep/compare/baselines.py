"""What a run is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from samestep.compare.comparison import slot
from samestep.errors import BadInput
from samestep.results.machine import Machine
from samestep.results.records import MODES, Pair, Result, merged
from samestep.results.runs import Run, load_run, saved_files

POOLED_RUNS = 5
History = list[tuple[Run, Result]]  # of one case, the newest first


@dataclass(frozen=True)
class Baseline:
    runs: list[Run]  # oldest first
    results: list[Result]
    passed_over: list[str] = field(default_factory=list)  # newer runs, each with its flaw
    turns: dict[str, list[Pair]] = field(default_factory=dict)  # that today's code has already taken, by case

    def overlaps(self, results: Sequence[Result]) -> bool:
        return not {slot(result) for result in self.results if result.samples}.isdisjoint(map(slot, results))


def default_baseline(storage: Path, results: Sequence[Result], machine: Machine, mode: str) -> Baseline:
    """Each case has its own, so a run of a few cases, or with a failed one, leaves the others theirs."""
    runs, passed_over = _fit_runs(storage, results, machine, mode)
    histories: dict[tuple[object, ...], History] = {}
    for run in runs:
        for result in run.results:
            histories.setdefault(slot(result), []).append((run, result))
    pools, turns, names = {}, {}, {now.fullname for now in results}
    for now in results:
        history = [(run, old) for run, old in histories.get(slot(now), []) if now.runs_like(old)]
        own = [(run, old) for run, old in history if old.fullname == now.fullname]
        # Or else the case that it has changed from, unless the loss of this one has been accepted.
        others = [] if own and not now.samples else [(run, old) for run, old in history if old.fullname not in names]
        if pool := _pool(own, now) or _pool(others, now)[:1]:
            pools[pool[0][1].fullname] = pool
        passed = (old for run, old in own if run.verdict(old) == "same" and run.header.passed)
        turns[now.fullname] = next((old.turns for old in passed if now.identity and old.identity == now.identity), [])
    for run in runs[:1]:  # to name the cases that this run lacks
        pools = {old.fullname: [(run, old)] for old in run.results if old.samples and old.fullname not in names} | pools
    used = {run.file: run for pool in pools.values() for run, _ in pool}
    pooled = [reduce(merged, (old for _, old in pool)) for pool in pools.values()]
    return Baseline(sorted(used.values(), key=lambda run: int(run.number)), pooled, passed_over, turns)


def _pool(history: History, now: Result) -> History:
    """The newest result that set the case's level, then the first few that ran the very same code again."""
    for place, (run, old) in enumerate(history):
        if _sets_level(run, old):
            if old.samples:
                equals = [each for each in history[:place] if old.identity and each[1].identity == old.identity]
                return [(run, old), *(each for each in reversed(equals) if each[1].samples)][:POOLED_RUNS]
            if not now.samples and old.status != "failed":
                break  # its loss was accepted
    return []


def _sets_level(run: Run, old: Result) -> bool:
    """A run that merely passes sets none, so that small slowdowns add up until a gate sees them."""
    return run.verdict(old) in (None, "new", "faster") or (run.verdict(old) == "changed" and run.header.passed)


def _fit_runs(storage: Path, results: Sequence[Result], machine: Machine, mode: str) -> tuple[list[Run], list[str]]:
    """The newest first, as far back as needed, and what was wrong with any that are newer still."""
    runs, passed_over, slots = list[Run](), [], set(map(slot, results))
    lacking = {(now.fullname, now.hardware) for now in results if now.samples}
    for file in reversed(saved_files(storage)):
        try:
            if slots.isdisjoint(map(slot, (run := load_run(file)).results)):
                continue
            flaw = next((f"run {run.number} {each}" for each in flaws(run, results, machine, mode)), "")
        except BadInput as error:  # other projects' benchmarks share the folder
            flaw = str(error).replace(str(file), file.name)
        if flaw:
            passed_over += [] if runs else [flaw]
            continue
        runs.append(run)
        lacking -= {(old.fullname, old.hardware) for old in run.results if old.samples and _sets_level(run, old)}
        if not lacking and all(now.samples for now in results):
            break
    return runs, passed_over


def flaws(run: Run, results: Sequence[Result], machine: Machine, mode: str) -> list[str]:
    """What makes a run a doubtful baseline for these results."""
    cases = {slot(now): now for now in results}
    shared = [old for old in run.results if slot(old) in cases]
    found = {
        f"is another machine's: {run.machine}": run.machine.identity != machine.identity,
        f"was {MODES.get(run.header.mode, run.header.mode)}": run.header.mode != mode,
        "was cut short": not run.header.complete,
    }
    if not any(old.runs_like(cases[slot(old)]) for old in shared):
        found |= {f"ran on {old.hardware}": True for old in shared}
    return [flaw for flaw, present in found.items() if present]
