"""`run(plan)`: measure, compare, gate and save. The command, the Python API and `pytest benchmarks/` all call it."""

import importlib.metadata
import os
import traceback
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from samestep.compare.baselines import Baseline, default_baseline
from samestep.compare.comparison import compare
from samestep.compare.thresholds import Gate
from samestep.launch.cores import usable_cores
from samestep.launch.local import BLAS_OVERRIDES
from samestep.options import DEFAULT_THREADS
from samestep.results.machine import this_machine
from samestep.results.records import SAMPLED, Result, exit_status
from samestep.results.runs import Header, Run
from samestep.results.saving import save_run
from samestep.run import remeasuring, revival
from samestep.run.interruptions import interruptions
from samestep.run.plan import Plan
from samestep.run.scheduler import Observer, Scheduler
from samestep.worker.contract import OWN_STYLES


@dataclass(frozen=True, kw_only=True)
class FinishedRun(Run):
    """A run as it was saved, with what only the one who started it is told."""

    baseline: Baseline | None
    gate: Gate
    apart: dict[str, str]  # why compared cases weren't timed in turns, by their names
    output: Path | None  # of a training
    interrupted: bool = False
    errors: list[str] = field(default_factory=list)  # a crash outside any case, or a file that couldn't be written

    @property
    def status(self) -> int:
        """For the command to exit with."""
        if self.interrupted:
            return 130
        return 1 if self.errors or self.gate.failing else exit_status(self.results) or self.gate.status


def run(plan: Plan, observer: Observer | None = None) -> FinishedRun:
    """Whatever was measured is saved, also after a signal or a crash. Verifying alone saves nothing."""
    scheduler = Scheduler(plan, observer or Observer())
    baseline, apart, errors, complete = None, {}, [], False
    with interruptions() as signals:
        try:
            with signals.raising():
                scheduler.prepare()
                for case in plan.cases if plan.mode != "verify" else ():
                    with suppress(OSError):  # a later comparison then does without turns
                        revival.keep(scheduler, case)
                scheduler.measure_all()
                baseline = _baseline(scheduler)
                if plan.mode in SAMPLED:  # a whole training is too long to repeat unasked
                    apart = _remeasure(scheduler, baseline)
                complete = True
        except KeyboardInterrupt:
            signals.received = True
        except (Exception, SystemExit):
            errors.append(traceback.format_exc())
        finished = _finished(scheduler, baseline if complete else None, apart, complete)
        if plan.mode != "verify" and finished.results:
            file, unwritten = save_run(finished, plan.storage, plan.name, plan.copies)
            finished, errors = replace(finished, file=file), errors + unwritten
        if complete and not errors and all(result.status != "failed" for result in finished.results):
            scheduler.journal.close()
        return replace(finished, interrupted=signals.received, errors=errors)


def _baseline(scheduler: Scheduler) -> Baseline | None:
    """The default one is chosen only now, because it depends on the GPU that each case got."""
    plan = scheduler.plan
    if isinstance(plan.compare, Baseline) or not plan.compare:
        return plan.compare or None
    baseline = default_baseline(plan.storage, scheduler.ordered_results(), this_machine(), plan.mode)
    for result in scheduler.ordered_results():
        if not result.turns and (turns := baseline.turns.get(result.fullname)):
            scheduler.record(msgspec.structs.replace(result, turns=turns))
    return baseline


def _remeasure(scheduler: Scheduler, baseline: Baseline | None) -> dict[str, str]:
    if not scheduler.plan.recipe:
        remeasuring.fall_back_to_stock(scheduler)
    apart = remeasuring.compare_with_baseline(scheduler, lambda: _gate(scheduler, baseline))
    if scheduler.plan.repeat == 1:  # or else the user has chosen the number of processes
        remeasuring.measure_disturbed_again(scheduler)
    remeasuring.compare_within_tables(scheduler)
    return apart


def _gate(scheduler: Scheduler, baseline: Baseline | None) -> Gate:
    plan, changes = scheduler.plan, compare(baseline.results, scheduler.ordered_results()) if baseline else []
    return Gate([each if each.after else replace(each, gone=_why_gone(each.case, plan)) for each in changes], plan.gate)


def _finished(scheduler: Scheduler, baseline: Baseline | None, apart: dict[str, str], complete: bool) -> FinishedRun:
    gate, results = _gate(scheduler, baseline), scheduler.ordered_results()
    overrides = " and ".join(name for name in BLAS_OVERRIDES if name in os.environ)
    header = Header(
        samestep_version=importlib.metadata.version("samestep"),
        mode=scheduler.plan.mode,
        complete=complete,
        regressed=gate.status == 1,
        undecided=gate.status == 3,
        max_latency_seconds=scheduler.plan.goals.max_latency,
        verdicts={change.after.fullname: change.verdict for change in gate.changes if change.after},
        notes=[f"{overrides} reached the workers, which can slow every framework that uses OpenBLAS."]
        * bool(overrides),
        untimed=[result for result in results if not result.samples],
    )
    run = None, datetime.now(UTC).isoformat(), this_machine(), header, results
    return FinishedRun(*run, baseline=baseline, gate=gate, apart=apart, output=scheduler.output)


def _why_gone(old: Result, plan: Plan) -> str:
    """Why the defaults no longer hold a case of the baseline. Nothing where the user merely selected fewer."""
    kin = [
        case
        for case in plan.cases
        if (case.workload.task, case.workload.model.name, case.framework.label, case.device, case.nodes, case.precision)
        == (old.task, old.model, old.label, old.device, old.nodes, old.precision)
    ]
    if kin and old.style not in (*kin[0].framework.manifest.styles, *OWN_STYLES):
        return f"{old.title} no longer has a {old.style} style"
    cores = len(usable_cores())
    as_far_as_it_goes = {case.threads for case in kin} == {count for count in DEFAULT_THREADS if count <= cores}
    if as_far_as_it_goes and old.threads > cores and not (plan.places.cluster.hosts or old.on_hosts):
        return f"it needs {old.threads} physical cores, and this machine now allows {cores}"
    return ""
