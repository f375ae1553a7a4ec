"""The tables of a run against its baseline, and what the gate makes of them."""

from collections import Counter
from collections.abc import Mapping, Sequence

import rich.table
from rich.console import Console
from rich.text import Text

from samestep.compare.baselines import Baseline
from samestep.compare.comparison import MARGIN, Change
from samestep.compare.intervals import Estimate
from samestep.compare.thresholds import GROSS, Check, Gate
from samestep.report.terminal.console import make_table, who
from samestep.results.records import Result
from samestep.results.table import Place, Table
from samestep.results.units import milliseconds, plural

COLOURS = {"slower": "red", "changed": "red", "vanished": "red", "faster": "green", "inconclusive": "yellow"}
MOST_NAMED = 4


def print_no_baseline(console: Console, baseline: Baseline) -> None:
    console.print("\nThere is no baseline to compare with yet. This run becomes it.", style="yellow")
    _print_passed_over(console, baseline)


def print_comparison(
    console: Console,
    subject: str,
    baseline: Baseline,
    changes: Sequence[Change],
    warnings: Sequence[str],
    apart: Mapping[str, str],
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
        console.print(f"\n{heading}; ms/{group[0].case.unit}")
        console.print(_table(group))
    counts = Counter(change.verdict for change in changes)
    console.print(f"\n{', '.join(f'{count} {verdict}' for verdict, count in counts.most_common())}", style="bold")
    for line in dict.fromkeys(_remarks(changes, apart)):
        console.print(line)
    for warning in dict.fromkeys(warnings):
        console.print(warning, style="yellow")


def print_gate(console: Console, gate: Gate) -> None:
    if not gate.thresholds:
        return
    for check in gate.checks:
        if check.outcome != "passes":
            figures = f"{check.ratio.value:.2f}× ({_interval(check.ratio)})"
            colour = "red" if check.outcome == "fails" else "yellow"
            console.print(f"{_title(check.change.case)}: {figures} {_objection(check)}", style=colour)
    name = f"The gate {' '.join(map(str, gate.thresholds))}"
    if gate.failing:
        console.print(f"{name} fails: {plural(len(gate.failing), 'case')} regressed, changed or vanished.", style="red")
    elif undecided := {each.change.case.name: each.change for each in gate.checks if each.outcome == "undecided"}:
        remedy = "Run it again on a quiet machine"
        if not all(change.pairs for change in undecided.values()):
            remedy += ". Saved times tell only large changes apart; a new baseline can be timed in turns"
        console.print(f"{name} could not decide on {plural(len(undecided), 'case')}. {remedy}.", style="yellow")
    elif compared := sum(bool(change.ratio()) for change in gate.changes):
        console.print(f"{name} passes for {plural(compared, 'case')}.", style="green")
    else:
        console.print(f"{name} had no case to compare.", style="yellow")


def _objection(check: Check) -> str:
    if check.outcome == "fails":
        return f"is over {check.threshold}"
    if check.ratio.noisy:
        return "is undecided: other programs took its cores"
    if check.ratio.value > check.largest:
        return f"is undecided: it seems over {check.threshold}, but that may be noise"
    return f"is undecided: it might be {GROSS}× as slow"


def _print_passed_over(console: Console, baseline: Baseline) -> None:
    if baseline.passed_over:
        console.print(f"Passed over: {_some(baseline.passed_over)}.", style="dim")


def _table(changes: Sequence[Change]) -> rich.table.Table:
    numbers = ["before", "now", "ratio", "95% interval", "from"]
    table = make_table(["", "", ""], numbers)
    table.add_column("verdict", no_wrap=True)
    for change in sorted(changes, key=lambda each: (each.case.label, each.case.style, Place.of(each.case))):
        figures = [""] * 3
        if (ratio := change.ratio()) and change.before and change.verdict != "unchanged":
            apart = f"{len(change.before.samples)} : {len(change.case.samples)} apart"
            figures = [f"{ratio.value:.2f}", _interval(ratio), plural(change.pairs, "pair") if change.pairs else apart]
        verdict = Text(change.verdict, COLOURS.get(change.verdict, ""))
        table.add_row(*who(change.case), _time(change.before), _time(change.after), *figures, verdict)
    return table


def _remarks(changes: Sequence[Change], apart: Mapping[str, str]) -> list[str]:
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
    for why in dict.fromkeys(apart.values()):
        cases = [change.case for change in changes if apart.get(change.case.name) == why]
        remarks.append(f"Not timed in turns, because {why}: {_some(list(map(_title, cases)))}.")
    verdicts = {change.verdict for change in changes}
    if "unchanged" in verdicts:
        remarks.append("Unchanged: nothing that the case depends on has changed, so any difference is the machine's.")
    if "inconclusive" in verdicts:
        noisy = any(each.verdict == "inconclusive" and (ratio := each.ratio()) and ratio.noisy for each in changes)
        remedy = " Other programs took the cores; run it when they are free." if noisy else ""
        remarks.append(f"Inconclusive: neither shown to differ nor to be within {MARGIN - 1:.0%}.{remedy}")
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
