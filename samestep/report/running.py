"""The engine as its three clients use it: with progress on the terminal, and with a training's curves."""

from dataclasses import replace

from samestep.report.curves import save_curves
from samestep.report.terminal.progress import Progress
from samestep.run.engine import FinishedRun, run
from samestep.run.interruptions import interruptions
from samestep.run.plan import Plan


def run_with_progress(plan: Plan) -> FinishedRun:
    with interruptions(), Progress() as progress:
        finished = run(plan, progress)
        if finished.output and any(result.curves for result in finished.results):
            try:
                save_curves(finished.output, finished.results)
            except OSError as error:
                return replace(finished, errors=[*finished.errors, f"The curves couldn't be saved: {error}."])
        return finished
