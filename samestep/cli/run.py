"""`samestep run`, `samestep train` and `samestep infer`."""

from samestep.options import Options
from samestep.report.running import run_with_progress
from samestep.report.terminal.console import make_console
from samestep.report.terminal.summary import print_run
from samestep.run.plan import make_plan


def main(given: Options) -> int:
    plan = make_plan(given, "sample" if given["command"] == "run" else given["command"])
    run = run_with_progress(plan)
    print_run(make_console(), plan, run)
    return run.status
