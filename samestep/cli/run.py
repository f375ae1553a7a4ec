"""`samestep run` and `samestep train`."""

from samestep.options import Options
from samestep.report.running import run_with_progress
from samestep.report.terminal.console import make_console
from samestep.report.terminal.summary import print_run
from samestep.run.plan import make_plan


def main(given: Options) -> int:
    plan = make_plan(given, "train" if given["command"] == "train" else "sample")
    run = run_with_progress(plan)
    print_run(make_console(), plan, run)
    return run.status
