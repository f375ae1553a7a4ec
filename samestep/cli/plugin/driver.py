"""One run under pytest: the scheduler measures every selected case, and the tests then hand in the results."""

import importlib.metadata
import os
from collections.abc import Generator
from dataclasses import replace

import pytest
from rich.console import Console

from samestep.cli.plugin.gate import Gate
from samestep.cli.plugin.saving import Saving
from samestep.errors import BadInput
from samestep.launch.local import BLAS_OVERRIDES
from samestep.measure.case import Case
from samestep.report.curves import save_curves
from samestep.report.terminal.console import make_console, print_failure_hint
from samestep.report.terminal.datasets import print_data_notes
from samestep.report.terminal.progress import Progress
from samestep.report.terminal.timings import print_timings
from samestep.report.terminal.trainings import print_trainings
from samestep.results.machine import this_machine
from samestep.results.records import Result, exit_status
from samestep.results.runs import Header
from samestep.run import remeasuring
from samestep.run.plan import Plan
from samestep.run.scheduler import Scheduler


class Driver:
    saving: Saving
    gate: Gate

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.scheduler: Scheduler | None = None
        self.interrupted = False
        self.status = 2
        """What the `samestep` command exits with."""

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        try:
            self.saving = Saving.take_over(session.config)
            self.gate.load_named_baseline(self.saving.storage, self.plan)
        except BadInput as error:
            raise pytest.UsageError(str(error)) from None
        benchmarks = self.saving.session
        if benchmarks.xdist_warning:
            raise pytest.UsageError("timings need the machine to themselves; leave out xdist's -n")
        if self.gate.allowances and (benchmarks.disabled or benchmarks.skip):
            raise pytest.UsageError("a gate needs timings; leave out --benchmark-disable and --benchmark-skip")
        # Its own table is twice as wide as a terminal, so it is shown only to those who ask for it.
        benchmarks.quiet |= not (benchmarks.verbose or benchmarks.histogram or session.config.option.benchmark_columns)

    def pytest_configure(self, config: pytest.Config) -> None:
        try:
            self.gate = Gate.take_over(config)
        except BadInput as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "case" in metafunc.fixturenames:
            metafunc.parametrize("case", self.plan.cases, ids=lambda case: case.name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        cases = [item.callspec.params["case"] for item in session.items if _is_case(item)]  # type: ignore[attr-defined]
        if session.config.option.collectonly or session.testsfailed or self.saving.session.skip or not cases:
            return
        mode = "verify" if self.saving.session.disabled else self.plan.mode
        with Progress() as progress:
            self.scheduler = Scheduler(replace(self.plan, cases=cases, mode=mode), progress)
            try:
                self.scheduler.run()
                self._settle(self.scheduler)
            except KeyboardInterrupt:  # go on to hand in and save what has finished
                self.interrupted = True

    def _settle(self, scheduler: Scheduler) -> None:
        settler = remeasuring.Settler(scheduler)
        self.gate.judge(settler, self.saving.storage)
        settler.settle(self._in_doubt, remeasuring.MOST_PROCESSES, remeasuring.SECONDS)
        # With time of their own, which vaguer doubts can't use up.
        settler.settle(lambda: remeasuring.unconfirmed(self.gate.changes()), remeasuring.WITNESSES, remeasuring.SECONDS)

    def _in_doubt(self) -> list[Result]:
        assert self.scheduler
        results = self.scheduler.ordered_results()
        verdicts = remeasuring.open_verdicts(self.gate.changes())
        if self.plan.repeat > 1:  # the user has chosen the number
            return verdicts
        fresh = [result for result in results if result.name in self.scheduler.lengths]  # --resume keeps the others
        return remeasuring.disturbed(fresh) + verdicts + remeasuring.close_winners(results)

    @pytest.fixture
    def result(self, case: Case) -> Result:
        assert self.scheduler
        if case.name not in self.scheduler.results:
            pytest.skip("the run was interrupted")
        return self.scheduler.results[case.name]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        yield  # pytest's own summary first, so that the tables are what stays on the screen
        if not self.scheduler:
            return
        console, results = make_console(), self.scheduler.ordered_results()
        self.status = 1 if self.gate.regressed else exit_status(results)
        if self.scheduler.plan.mode != "verify" and results:
            self._show(console, results)
            try:
                self._save(console, results)
            except OSError as error:
                console.print(f"The run couldn't be saved: {error}. Make room, and repeat it with --resume.")
                self.status = 1
        if self.interrupted:
            console.print("Interrupted. The same command with --resume goes on from the finished cases.")
            self.status = 130
        if self.status and not session.exitstatus:
            session.exitstatus = {1: pytest.ExitCode.TESTS_FAILED, 2: pytest.ExitCode.NO_TESTS_COLLECTED}.get(
                self.status, pytest.ExitCode.INTERRUPTED
            )

    def _show(self, console: Console, results: list[Result]) -> None:
        print_data_notes(console, (case.workload.dataset for case in self.plan.cases))
        print_timings(console, results)
        if self.plan.mode == "train":
            print_trainings(console, results)
        if not self.interrupted:
            self.gate.show(console)
        console.print(f"\nMachine: {this_machine()}")
        for note in _notes():
            console.print(note, style="yellow")
        print_failure_hint(console, results)

    def _save(self, console: Console, results: list[Result]) -> None:
        assert self.scheduler
        handed_in = {benchmark.fullname for benchmark in self.saving.session.benchmarks}
        timed = {result.fullname for result in results if result.samples}
        header = Header(
            samestep_version=importlib.metadata.version("samestep"),
            mode=self.plan.mode,
            complete=not self.interrupted and timed <= handed_in,  # pytest -x stops the handing in
            regressed=self.gate.regressed,
            verdicts=self.gate.verdicts,
            notes=_notes(),
            untimed=[result for result in results if not result.samples],
        )
        console.print(f"Saved as {os.path.relpath(self.saving.save(header))}", soft_wrap=True)
        if self.plan.output and timed:
            save_curves(self.plan.output, results)
            console.print(f"Curves and final weights are in {os.path.relpath(self.plan.output)}", soft_wrap=True)
        if header.complete and all(result.status != "failed" for result in results):
            self.scheduler.journal.close()


def _is_case(item: pytest.Item) -> bool:
    return hasattr(item, "callspec") and isinstance(item.callspec.params.get("case"), Case)


def _notes() -> list[str]:
    if names := [name for name in BLAS_OVERRIDES if name in os.environ]:
        return [f"{' and '.join(names)} reached the workers, which can slow every framework that uses OpenBLAS."]
    return []
