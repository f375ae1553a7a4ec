"""What a case costs beside its steps' time: one section for each measure that the runs hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from samestep.compare.intervals import Estimate, step_time
from samestep.report.charts import Bar
from samestep.report.document import Figure, Line, Section, Span
from samestep.report.parts import KEY, WHISKERS, bar_panels, sheet_tables, styled_bar
from samestep.report.sheets import Entry, Sheet
from samestep.results.records import Result
from samestep.results.units import duration, figure, size


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    heading: str
    about: str
    value: Callable[[Result], float | None]
    show: Callable[[float], str]
    detail: Callable[[Result], str] = lambda result: ""
    timed: bool = False  # follows from the step time, and so has its interval

    def section(self, sheets: Sequence[Sheet]) -> Section:
        caption = f"{KEY} {WHISKERS if self.timed else 'Measured once, so without intervals.'}"
        chart = Figure(self.name, self.heading, caption, bar_panels(sheets, self._bar))
        tables = sheet_tables(sheets, self._cell)
        return Section(self.name, self.title, [self.about], figure=chart, tables=tables, folded=True)

    def _bar(self, sheet: Sheet, entry: Entry) -> Bar | None:
        if (value := self.value(entry.result)) is None:
            return None
        return styled_bar(entry, Estimate(value, step_time(entry.result).error if self.timed else 0), self.show(value))

    def _cell(self, sheet: Sheet, entry: Entry) -> Line:
        if (value := self.value(entry.result)) is None:
            return []
        details = [Span(detail, look="faint")] if (detail := self.detail(entry.result)) else []
        return [Span(self.show(value), entry.anchor), *details]


def start_up(result: Result) -> dict[str, float]:
    stages = {"import": result.import_seconds, "build": result.build_seconds, "first step": result.first_step_seconds}
    return {stage: seconds for stage, seconds in stages.items() if seconds is not None}


def joules(value: float) -> str:
    return f"{figure(value)} J" if value >= 1 else f"{figure(value * 1000)} mJ"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


MEASURES = (
    Measure(
        "limit",  # people link to its picture
        "Roofline",
        "Share of the machine's measured peak",
        "The least time that a step's plain matrix products, or one reading of its batch, would take at the rates "
        "measured on the same cores, over the time it took. A formulation that needs less arithmetic can pass 100%.",
        lambda result: result.share_of_peak,
        percent,
        timed=True,
    ),
    Measure(
        "start-up",
        "Start-up",
        "Start-up and compile time: shorter is better",
        "Importing the framework + building the model + the first step, with whatever it compiles. "
        "None of this is in the step times.",
        lambda result: sum(start_up(result).values()) or None,
        duration,
        lambda result: " + ".join(map(duration, start_up(result).values())),
    ),
    Measure(
        "memory",
        "Memory",
        "Peak memory of the process: shorter is better",
        "The largest resident size of the worker, with the framework and the data that it holds.",
        lambda result: result.peak_rss_bytes,
        size,
    ),
    Measure(
        "gpu-memory",
        "GPU memory",
        "Peak memory on the GPU: shorter is better",
        "As the card's driver reports it, with what the framework has reserved but not filled.",
        lambda result: result.gpu.peak_memory_bytes if result.gpu else None,
        size,
    ),
    Measure(
        "energy",
        "Energy",
        "The GPU's energy for one step: shorter is better",
        "From the card's own counter. The energy of CPUs isn't measured.",
        lambda result: result.gpu.joules_per_step if result.gpu else None,
        joules,
    ),
)
