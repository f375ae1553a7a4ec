"""What several runs add: machines side by side, each machine's history, and the list of the runs."""

from collections.abc import Iterator

from samestep.compare.intervals import PROCESS_SPREAD, Estimate
from samestep.report.charts import Axis, Lines, Point, Series, reach
from samestep.report.document import Figure, Line, Section, Span, Table
from samestep.report.parts import margin, named
from samestep.report.sheets import Bench, Collection, Entry, Sheet, grouped, started
from samestep.results.privacy import scrub
from samestep.results.runs import Run
from samestep.results.table import Place


def machines(collection: Collection) -> Section:
    introduction = "Each framework's best time on each machine. Frameworks are ranked only within a machine."
    workloads = grouped([sheet for sheet in collection.sheets if sheet.timed], lambda sheet: sheet.workload)
    tables = [_side_by_side(sheets) for sheets in workloads.values() if len(sheets) > 1]
    return Section("machines", "Machines", [introduction], tables=tables)


def _side_by_side(sheets: list[Sheet]) -> Table:
    columns = {
        f"{sheet.machine}, {device.upper()}": {entry.name: entry for entry in reversed(entries)}  # the fastest stays
        for sheet in sheets
        for device, entries in sorted(grouped(sheet.timed, lambda entry: entry.place.device).items())
    }
    frameworks = {name: entry for column in columns.values() for name, entry in column.items()}
    rows = [
        [[named(frameworks[name])], *(_cell(column.get(name), placed=True) for column in columns.values())]
        for name in sorted(frameworks, key=str.casefold)
    ]
    return Table(sheets[0].table.heading, ["", *columns], rows)


def _cell(entry: Entry | None, placed: bool = False) -> Line:
    if not entry:
        return [Span("not timed", look="faint")]
    result = entry.result
    detail = f"{result.style}, {entry.where}" if placed else f"version {result.version}"
    projected = "≈ " if result.extraction and result.projected else ""
    value = Span(projected + entry.show(entry.cost.value), entry.anchor)
    return [value, Span(f"{margin(entry.cost)} · {detail}", look="faint")]


def history(collection: Collection) -> Section:
    panels, tables = [], []
    benches = {bench.name: bench for bench in collection.benches}
    for sheet, place in [(each, place) for each in collection.sheets for place in each.rankings]:
        cases = list(_over_time(benches[sheet.machine], sheet, place))
        if any(len(case) > 1 for case in cases):
            runs = sorted({entry.run.datetime: entry.run for case in cases for entry in case}.values(), key=started)
            panels.append(_history_panel(sheet, runs, cases))
            tables.append(_history_table(sheet, runs, cases))
    caption = (
        "Every case from run to run, on a logarithmic scale. Solid lines are tuned. Whiskers are 95% intervals, "
        "and a hollow point is too noisy to rank."
    )
    chart = Figure("history", "Time taken, run by run: lower is faster", caption, panels)
    introduction = (
        "Where every line moves together, the machine has drifted. Where one moves alone, look at its version."
    )
    return Section("history", "History", [introduction], figure=chart, tables=tables, folded=True)


def _over_time(bench: Bench, sheet: Sheet, place: Place) -> Iterator[list[Entry]]:
    for newest in sheet.rankings[place]:
        timed = [entry for entry in bench.cases[newest.result.fullname] if entry.result.samples]
        yield [entry for entry in timed if _basis(entry) == _basis(newest)]


def _basis(entry: Entry) -> tuple[bool, int]:
    """What a case's timings must share to form one line."""
    return entry.run.header.mode == "train", entry.result.epochs if entry.result.extraction else 0


def _history_panel(sheet: Sheet, runs: list[Run], cases: list[list[Entry]]) -> Lines:
    order = {run.datetime: index for index, run in enumerate(runs)}
    first = cases[0][0].result
    unit, size = ("s a training", Estimate(1)) if first.extraction else (f"ms a {first.unit}", Estimate(1e-3))
    series = [
        Series(
            case[0].who,
            case[0].paint,
            [
                Point(order[each.run.datetime], each.cost / size, each.show(each.cost.value), each.anchor)
                for each in case
            ],
            dashed=case[0].result.style != "tuned",
        )
        for case in cases
    ]
    across = Axis("run", {index: f"{started(runs[index]):%Y-%m-%d}" for index in (0, len(runs) - 1)})
    return Lines(*sheet.captions(cases[0][-1].where), series, across, Axis.logarithmic(unit, reach(series)))


def _history_table(sheet: Sheet, runs: list[Run], cases: list[list[Entry]]) -> Table:
    columns = [{entry.run.datetime: entry for entry in case} for case in cases]
    rows = [[[when(run)], *(_cell(column.get(run.datetime)) for column in columns)] for run in reversed(runs)]
    return Table(f"{sheet.title}, {cases[0][-1].where}", ["", *(case[0].who for case in cases)], rows)


def method(collection: Collection) -> Section:
    introduction = [
        "Each case runs in a fresh process, from the same weights and batches as a float64 reference. It is timed only "
        "if its first steps change every tensor as the reference's do, and through the code that took those steps. "
        "A served model's outputs are compared with the reference's on its first call and on timed ones.",
        "A step time is the median of its rounds. Processes differ more than rounds do, so its 95% interval rests on "
        f"the spread between processes, taken to be at least {PROCESS_SPREAD:.0%}. "
        "Two cases tie when the interval of their ratio includes 1.",
        "Where several runs on a machine hold the same case, the newest counts.",
    ]
    rows: list[list[Line]] = [
        [
            [when(run)],
            [bench.name or bench.runs[-1].machine.processor],
            [_kind(run)],
            [run.header.samestep_version],
            [f"{len(run.results):,}"],
        ]
        for bench in collection.benches
        for run in bench.runs
    ]
    notes = [scrub(note) for bench in collection.benches for run in bench.runs for note in run.header.notes]
    table = Table("Runs", ["Saved", "Machine", "Kind", "samestep", "Cases"], rows, list(dict.fromkeys(notes)), words=4)
    return Section("method", "Method", introduction, tables=[table])


def _kind(run: Run) -> str:
    header = run.header
    kind = {"sample": "sampled", "full": "every epoch", "train": "whole trainings", "infer": "serving"}.get(
        header.mode, header.mode
    )
    return kind + ("" if header.complete else ", cut short") + (", regressed" if header.regressed else "")


def when(run: Run) -> str:
    return f"{started(run):%Y-%m-%d %H:%M} UTC"
