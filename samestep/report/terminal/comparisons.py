"""The tables of a run against its baseline, and what the gate makes of them."""

from collections import Counter
from collections.abc import Sequence

import rich.table
from rich.console import Console
from rich.text import Text

from samestep.compare.baselines import Baseline
from samestep.compare.comparison import MARGIN, Change
from samestep.compare.drift import crowding, too_crowded
from samestep.compare.intervals import Estimate
from samestep.compare.thresholds import Allowance, check, objections
from samestep.report.terminal.console import make_table, who
from samestep.results.records import Result
from samestep.results.table import Place, Table
from samestep.results.units import milliseconds, plural

COLOURS = {"slower": "red", "changed": "red", "vanished": "red", "faster": "green", "inconclusive": "yellow"}
MOST_NAMED = 4


def print_no_baseline(console: Console, baseline: Baseline) -> None:
    console.print("\nThere is no baseline to compare with yet. If no case failed, this run becomes it.", style="yellow")
    _print_passed_over(console, baseline)


def print_comparison(
    console: Console, subject: str, baseline: Baseline, changes: Sequence[Change], warnings: Sequence[str]
) -> None:
    first, *later = baseline.runs
    also = f" (and {_some([run.number for run in later], ', ')})" if later else ""
    console.print(f"\n{subject} with run {first.number} of {first.datetime[:10]}{also}", style="bold")
    _print_passed_over(console, baseline)
    groups: dict[str, list[Change]] = {}
    for change in changes:
        if change.verdict != "not selected":
            groups.setdefault(Table([change.case]).heading, []).append(change)
    for heading, group in groups.items():
        console.print(f"\n{heading}; ms/step")
        console.print(_table(group))
    counts = Counter(change.verdict for change in changes)
    console.print(f"\n{', '.join(f'{count} {verdict}' for verdict, count in counts.most_common())}", style="bold")
    for line in dict.fromkeys(_remarks(changes)):
        console.print(line)
    for warning in warnings:
        console.print(warning, style="yellow")


def print_gate(console: Console, changes: Sequence[Change], allowances: Sequence[Allowance]) -> None:
    if not allowances:
        return
    checks = check(changes, allowances)
    for each in checks:
        if each.fails:
            figures = f"{each.ratio.value:.2f}× ({_interval(each.ratio)})"
            console.print(f"{_title(each.change.case)}: {figures} is over {each.allowance}", style="red")
    if unproven := [_title(each.change.case) for each in checks if each.over and not each.fails]:
        console.print(f"Over the limit, but within this run's noise: {_some(unproven)}.", style="yellow")
    limits = " ".join(map(str, allowances))
    if failing := objections(changes, allowances):
        console.print(
            f"The gate {limits} fails: {plural(len(failing), 'case')} regressed, changed or vanished.", style="red"
        )
    elif checks:
        console.print(f"The gate {limits} passes for {plural(len(checks) // len(allowances), 'case')}.", style="green")
    else:
        console.print(f"The gate {limits} had no case to compare.", style="yellow")


def _print_passed_over(console: Console, baseline: Baseline) -> None:
    if baseline.passed_over:
        console.print(f"Passed over: {_some(baseline.passed_over)}.", style="dim")


def _table(changes: Sequence[Change]) -> rich.table.Table:
    numbers = ["before", "now", "drift", "ratio", "95% interval", "processes"]
    table = make_table(["", "", ""], numbers)
    table.add_column("verdict", no_wrap=True)
    for change in sorted(changes, key=lambda each: (each.case.label, each.case.style, Place.of(each.case))):
        figures = [""] * 4
        if (ratio := change.ratio()) and change.before:
            processes = f"{len(change.before.samples)} : {len(change.case.samples)}"
            figures = [f"{ratio.machine:.2f}", f"{ratio.estimate.value:.2f}", _interval(ratio.estimate), processes]
        verdict = Text(change.verdict, COLOURS.get(change.verdict, ""))
        table.add_row(*who(change.case), _time(change.before), _time(change.after), *figures, verdict)
    return table


def _remarks(changes: Sequence[Change]) -> list[str]:
    remarks, reasons = [], dict[str, list[Result]]()
    for change in changes:
        before, after = change.before, change.after
        if change.verdict in ("changed", "vanished"):
            reasons.setdefault(f"{change.verdict}; {change.reason}", []).append(change.case)
        elif before and after and before.version != after.version:
            remarks.append(f"{after.title} was {before.version} and is {after.version}.")
        if before and after and change.verdict in ("faster", "slower") and before.recipe != after.recipe:
            remarks.append(f"{_title(after)}: the recipe was {before.recipe} and is {after.recipe}.")
    for reason, cases in reasons.items():
        remarks.append(f"{_some([f'{case.model} in {case.framework_name}' for case in cases])}: {reason}")
    if left_out := [change.case for change in changes if change.verdict == "not selected"]:
        remarks.append(f"Not selected now, so not compared: {_some(list(map(_title, left_out)))}.")
    if unsure := [change for change in changes if change.verdict == "inconclusive"]:
        sides = [side for change in unsure for side in (change.before, change.after) if side]
        crowded = any(too_crowded(crowding(side)) for side in sides)
        remedy = (
            "Other programs took the cores or their cache; run it when they are free"
            if crowded
            else "Try --repeat 3 on both sides"
        )
        remarks.append(f"Inconclusive: neither shown to differ nor to be within {MARGIN - 1:.0%}. {remedy}.")
    if any(change.ratio() for change in changes):
        remarks.append("A ratio is now over before, divided by the machine's drift.")
    return remarks


def _some(names: Sequence[str], separator: str = "; ") -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - MOST_NAMED
    return separator.join(distinct[:MOST_NAMED]) + (f"{separator}and {rest} more" if rest > 0 else "")


def _title(result: Result) -> str:
    return "{} in {} {}, {}".format(result.model, *who(result))


def _interval(ratio: Estimate) -> str:
    return f"{ratio.low:.2f} to {ratio.high:.2f}" if ratio.high < 1000 * ratio.low else "anything"


def _time(result: Result | None) -> str:
    return milliseconds(result.step_seconds) if result and result.samples else "–"
