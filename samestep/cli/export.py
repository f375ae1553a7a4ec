"""`samestep export`."""

from pathlib import Path

from rich.console import Console

from samestep.errors import BadInput, NoTiming
from samestep.export.exporting import check_free, export
from samestep.options import Options, values
from samestep.report.terminal.console import make_console, make_table, print_failure_hint
from samestep.report.terminal.progress import Progress
from samestep.results.table import Place
from samestep.results.units import figure, milliseconds, noise_note
from samestep.run.explaining import Worth, explain
from samestep.run.plan import Plan, choose_frameworks, make_plan
from samestep.run.scheduler import Scheduler


def main(given: Options) -> int:
    for name in ("model", "framework", "output"):
        if not given[name]:
            raise BadInput(f"export needs --{name}, as in `samestep export --model lenet --framework jax -o fast`")
    check_free(folder := Path(given["output"]))
    plan, console = _plan(given), make_console()
    (case,), existed = plan.cases, folder.exists()
    try:
        with Progress() as progress:
            scheduler = Scheduler(plan, progress)
            scheduler.run()
            scheduler.journal.close()
            if not (timed := scheduler.results[case.name]).samples:
                console.print(f"Nothing was exported. The case is {timed.status}: {timed.reason}", style="red")
                print_failure_hint(console, [timed])
                return 1 if timed.status == "failed" else 2
            with scheduler.cores():
                seconds = export(scheduler.measurement(case), timed, plan.places, folder)
            worths = explain(scheduler, case) if given["explain"] else []
    except NoTiming as error:
        console.print(f"Nothing was exported. The project is {error.status}: {error}", style="red")
        return 1
    finally:
        if not existed and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    own = f", and its train.py {milliseconds(seconds)} ms" if seconds else ""
    console.print(f"\nWrote and verified {folder}. Its README.md says how to use it.", style="bold")
    console.print(
        f"{timed.framework_name} with the recipe {timed.recipe}, on {Place.of(timed)} at batch {timed.batch_size:,}, "
        f"took {milliseconds(timed.step_seconds)} ms a {timed.unit}{own}."
    )
    if timed.noisy:
        console.print(noise_note([timed.lost]))
    if worths:
        _print_worths(console, worths)
    return 0


def _plan(given: Options) -> Plan:
    for name in ("model", "framework", "data", "threads", "device", "precision", "batch_size"):
        if len(values(given, name)) > 1:
            raise BadInput(f"export writes one case, so it takes one --{name.replace('_', '-')}")
    serves = "train" not in choose_frameworks(given)[0].manifest.tasks
    chosen = {**given, "style": "tuned", "output": None}
    plan = make_plan(chosen, "infer" if serves else "sample")
    smallest = min(case.workload.batch_size for case in plan.cases)
    case = max((each for each in plan.cases if each.workload.batch_size == smallest), key=lambda each: each.threads)
    if case.workload.network.frozen and not serves:
        raise BadInput("a frozen body's pass and its classifier are timed apart, so there is no one loop to export")
    return Plan([case], plan.mode, plan.places, recipe=plan.recipe)


def _print_worths(console: Console, worths: list[Worth]) -> None:
    table = make_table(["What each change is worth, if it alone is left out"], ["speed", "95% interval"])
    for column in table.columns[1:]:
        column.no_wrap = True
    for each in worths:
        if gain := each.gain:
            mark = "~" if gain.noisy else ""
            table.add_row(each.about, f"{mark}{figure(gain.value)}×", f"{gain.low:.2f} to {gain.high:.2f}")
        else:
            table.add_row(f"{each.about} (it doesn't run without: {each.reason})", "needed")
    console.print("", table)
    if any(each.gain and each.gain.noisy for each in worths):
        console.print("~ Other programs disturbed this comparison. Run it again on a quiet machine.")
