"""`pytest benchmarks/`: pytest selects the cases, the engine runs them, and the tests then hand in the results."""

from collections.abc import Generator
from dataclasses import replace

import pytest

from samestep.cli.plugin.options import OWN, plan_from
from samestep.errors import BadInput
from samestep.measure.case import Case
from samestep.report.running import run_with_progress
from samestep.report.terminal.console import make_console
from samestep.report.terminal.summary import print_run
from samestep.results.records import Result
from samestep.run.engine import FinishedRun
from samestep.run.plan import Plan

_IN_PYTESTS_TERMS = {2: pytest.ExitCode.NO_TESTS_COLLECTED, 130: pytest.ExitCode.INTERRUPTED}


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("samestep")
    for option in OWN:
        option.declare(group.addoption)


def configure(config: pytest.Config) -> None:
    if not config.option.help:
        try:
            config.pluginmanager.register(Driver(plan_from(config)))
        except BadInput as error:
            raise pytest.UsageError(str(error)) from None


class Driver:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.run: FinishedRun | None = None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "case" in metafunc.fixturenames:
            metafunc.parametrize("case", self.plan.cases, ids=lambda case: case.name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        option = session.config.option
        selected = [item.callspec.params.get("case") for item in session.items if hasattr(item, "callspec")]
        cases = [case for case in selected if isinstance(case, Case)]
        skipped = option.benchmark_skip and not option.benchmark_only
        if cases and not (option.collectonly or session.testsfailed or skipped):
            self.plan = replace(self.plan, cases=cases)
            self.run = run_with_progress(self.plan)

    @pytest.fixture
    def result(self, case: Case) -> Result:
        assert self.run
        return next((each for each in self.run.results if each.name == case.name), None) or pytest.skip("cut short")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        yield  # pytest's own summary first, so that the tables are what stays on the screen
        if self.run:
            session.exitstatus = _IN_PYTESTS_TERMS.get(self.run.status, self.run.status) or session.exitstatus
            print_run(make_console(), self.plan, self.run)
