"""`samestep doctor`: what this machine has, and a small verified model in each framework on each device."""

import os

from rich.console import Console

from samestep import cache, options
from samestep.errors import Unavailable
from samestep.launch.card import find_card
from samestep.launch.cores import CAN_PIN, quota, usable_cores
from samestep.launch.launchers import Places
from samestep.launch.local import BLAS_OVERRIDES
from samestep.launch.variables import choose_variables
from samestep.measure.case import Case
from samestep.report.terminal.console import Footnotes, make_console, make_table, print_failure_hint
from samestep.report.terminal.progress import Progress
from samestep.results.machine import this_machine
from samestep.results.records import Result
from samestep.results.units import size
from samestep.run.conformance import workload
from samestep.run.engine import run
from samestep.run.plan import Options, Plan, choices, choose_deadline, choose_frameworks, choose_interpreters


def main(given: Options) -> int:
    (frameworks, pythons), console = choose_interpreters(given, choose_frameworks(given)), make_console()
    # With convolutions, so that cuDNN is loaded too.
    cases = [
        Case(framework, workload("convolutions", framework.manifest.tasks[0]), framework.manifest.styles[0], device)
        for framework in frameworks
        for device in choices(given, "device", options.DEVICES) or options.DEVICES
    ]
    places = Places(pythons, deadline=choose_deadline(given), variables=choose_variables(given.get("env")))
    plan = Plan(cases, "verify", places)
    _print_machine(console)
    with Progress() as progress:
        finished = run(plan, progress)
    _print_frameworks(console, finished.results)
    print_failure_hint(console, finished.results)
    for error in finished.errors:
        console.print(error, style="red")
    return finished.status


def _print_machine(console: Console) -> None:
    limit = quota()
    facts = {
        "Machine": str(this_machine()),
        "Cores": f"{len(usable_cores())} physical ones usable, of {os.cpu_count()} CPUs; "
        + ("no quota" if limit is None else f"quota {limit:g}")
        + ("" if CAN_PIN else "; they can't be pinned on this system"),
        "GPU": _gpu(),
        "Cache": str(cache.root()),
    }
    if overrides := [name for name in BLAS_OVERRIDES if name in os.environ]:
        facts["Set"] = f"{', '.join(overrides)}, which can slow OpenBLAS"
    for name, fact in facts.items():
        console.print(f"{name:8} {fact}")


def _gpu() -> str:
    try:
        card = find_card()
    except Unavailable as error:
        return str(error)
    memory = f", {size(card.memory_bytes)}" if card.memory_bytes else ""
    driver = f"driver {card.driver}, for CUDA up to {card.newest_cuda}"
    return f"{card.name}{memory}, compute capability {card.compute_capability}; {driver}"


def _print_frameworks(console: Console, results: list[Result]) -> None:
    table, footnotes = make_table(["", "device", "", "version", "with"]), Footnotes()
    for result in results:
        state = "works" if result.status == "ok" else f"{result.status} {footnotes.mark(result)}"
        beside = ", ".join(f"{name} {version}" for name, version in result.versions.items())
        table.add_row(result.framework_name, result.device, state, result.version, beside)
    console.print()
    console.print(table)
    footnotes.print(console)
