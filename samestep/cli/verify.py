"""`samestep verify`."""

from pathlib import Path

import msgspec

from samestep import catalog
from samestep.report.terminal.console import make_console, print_failure_hint
from samestep.report.terminal.datasets import print_data_notes
from samestep.report.terminal.progress import Progress
from samestep.report.terminal.verifications import print_conformance, print_verifications
from samestep.results.records import Result, exit_status
from samestep.results.writing import check_writable, write_whole
from samestep.run.conformance import check_adapter
from samestep.run.engine import run
from samestep.run.plan import Options, make_plan


def main(given: Options) -> int:
    plan = make_plan(given, "verify")
    if given["json"]:
        check_writable(Path(given["json"]))
    print_data_notes(make_console(), (case.workload.dataset for case in plan.cases))
    with Progress() as progress:
        finished = run(plan, progress)
        # The bundled adapters pass the conformance suite before a release. A user's own takes it here, unless they
        # have named the models that it is for.
        bundled = catalog.frameworks().values()
        own = {
            (case.framework.label, case.style, case.device): case
            for case in plan.cases
            if case.framework.folder not in bundled
        }
        cases = own.values() if finished.header.complete and not given["model"] else []
        checked = [result for case in cases for result in check_adapter(case, plan, progress.announce)]
    console, results = make_console(), finished.results
    print_verifications(console, results)
    print_conformance(console, checked)
    print_failure_hint(console, results + checked)
    if given["json"]:
        entries = [_applicable(result) for result in results + checked]
        write_whole(Path(given["json"]), msgspec.json.format(msgspec.json.encode(entries)))
    for error in finished.errors:
        console.print(error, style="red")
    return exit_status(results + checked) if finished.header.complete else finished.status


def _applicable(result: Result) -> dict[str, object]:
    return {name: value for name, value in msgspec.to_builtins(result).items() if value not in (None, "", [], {})}
