"""Merges runs. A sheet holds what may be ranked together: one workload on one machine."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeVar

from samestep.cache import digest
from samestep.compare.intervals import Estimate, ratio, step_time, training_time
from samestep.errors import BadInput
from samestep.report.colours import colour
from samestep.results.records import Result
from samestep.results.runs import Run
from samestep.results.table import Place, Table, tables
from samestep.results.units import duration, milliseconds, plural

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def started(run: Run) -> datetime:
    return datetime.fromisoformat(run.datetime).astimezone(UTC)


@dataclass(frozen=True, eq=False)
class Entry:
    """A case's result in one run."""

    result: Result
    run: Run
    machine: str

    @cached_property
    def anchor(self) -> str:
        """The same in every report that holds this run, so that links to it last."""
        return f"case-{digest(self.run.machine.identity, self.run.datetime, self.result.fullname)}"

    @property
    def name(self) -> str:
        return self.result.framework_name

    @property
    def who(self) -> str:
        return f"{self.name} {self.result.style}"

    @property
    def paint(self) -> str:
        own = colour(self.result.framework)
        return "currentColor" if own == "#000000" else own  # black would vanish on a dark page

    @cached_property
    def place(self) -> Place:
        return Place.of(self.result)

    @property
    def where(self) -> str:
        return f"{self.place} (emulated)" if self.result.link and self.place.nodes > 1 else str(self.place)

    @cached_property
    def cost(self) -> Estimate:
        """What cases are ranked by. Behind a frozen body, a step is a small part of the work."""
        return (training_time if self.result.extraction else step_time)(self.result)

    def ties_with(self, best: "Entry") -> bool:
        """Whether it can't be shown to be slower. What is too noisy to rank ties with nothing."""
        return not self.result.noisy and ratio(self.result, best.result).low <= 1

    def show(self, seconds: float) -> str:
        """A cost, in its unit."""
        return duration(seconds) if self.result.extraction else f"{milliseconds(seconds)} ms"


@dataclass(frozen=True, eq=False)
class Sheet:
    machine: str  # empty where the report has only one
    entries: list[Entry]

    @cached_property
    def table(self) -> Table:
        return Table([entry.result for entry in self.entries])

    @property
    def first(self) -> Result:
        return self.entries[0].result

    @property
    def workload(self) -> tuple[str, str, int, str, str, int]:
        first = self.first
        return first.model, first.data, first.batch_size, first.precision, first.digest, first.epochs

    @property
    def title(self) -> str:
        return f"{self.table.heading} · {self.machine}" if self.machine else self.table.heading

    @cached_property
    def timed(self) -> list[Entry]:
        """The fastest first, and those that are too noisy to rank last."""
        timed = [entry for entry in self.entries if entry.result.samples]
        return sorted(timed, key=lambda entry: (entry.result.noisy, entry.cost.value))

    @cached_property
    def rankings(self) -> dict[Place, list[Entry]]:
        return dict(sorted(grouped(self.timed, lambda entry: entry.place).items()))

    @cached_property
    def rows(self) -> list[dict[Place, Entry]]:
        """Each framework in each style, by place. Frameworks are in the order of the first ranking shown.

        The user's own object comes before them all.
        """
        leading = self.rankings[self.shown[0]] if self.shown else []
        rows = [
            {entry.place: entry for entry in row}
            for own in grouped([*leading, *self.timed, *self.entries], lambda entry: entry.result.label).values()
            for _, row in sorted(grouped(own, lambda entry: entry.result.style).items(), reverse=True)
        ]
        return sorted(rows, key=lambda row: next(iter(row.values())).result.style != "original")

    @cached_property
    def bases(self) -> dict[Place, Place | None]:
        return {place: self.table.base(place) for place in self.rankings}

    @cached_property
    def cores(self) -> list[Place]:
        return [place for place in self.rankings if (place.device, place.nodes) == ("cpu", 1)]

    @cached_property
    def shown(self) -> list[Place]:
        """The places that charts show: the most cores at which the most frameworks ran, and the GPU."""

        def rank(place: Place) -> tuple[int, Place]:
            return len({entry.result.label for entry in self.rankings[place]}), place

        alone = [place for place in self.rankings if place.nodes == 1] or list(self.rankings)
        return [max(places, key=rank) for places in grouped(alone, lambda place: place.device).values()]

    def captions(self, where: str) -> tuple[str, str]:
        """A panel's title and subtitle."""
        first = self.first
        details = [self.machine, first.data, f"batch {first.batch_size:,}", first.precision]
        return f"{first.model} · {where}", " · ".join(filter(None, details))


@dataclass(frozen=True, eq=False)
class Bench:
    """One machine, and its runs from the oldest to the newest."""

    name: str
    card: str
    runs: list[Run]
    entries: list[Entry]

    @property
    def hardware(self) -> str:
        return f"{self.runs[-1].machine}, {self.card}" if self.card else str(self.runs[-1].machine)

    @cached_property
    def cases(self) -> dict[str, list[Entry]]:
        return grouped(self.entries, lambda entry: entry.result.fullname)

    def sheets(self, keep: Callable[[Entry], object]) -> list[Sheet]:
        """Of the newest result of each case."""
        newest = {entry.result.fullname: entry for entry in self.entries if keep(entry)}
        return [
            sheet
            for table in tables(entry.result for entry in newest.values())
            for sheet in self._equally_long([newest[result.fullname] for result in table.results])
        ]

    def _equally_long(self, entries: list[Entry]) -> list[Sheet]:
        """Whole trainings of different lengths can't be set against each other."""
        whole = any(entry.result.extraction or entry.result.curves for entry in entries)
        groups = grouped(entries, lambda entry: entry.result.epochs if whole else 0)
        return [Sheet(self.name, group) for group in groups.values()]


@dataclass(frozen=True)
class Collection:
    benches: list[Bench]

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Collection":
        for run in runs:
            _check(run)
        ordered = sorted({(run.machine.identity, run.datetime): run for run in runs}.values(), key=started)
        # A machine's identity leaves out its GPU, and a run on the CPU alone doesn't name it.
        cards = {run.machine.identity: _card(run) for run in ordered if _card(run)}
        machines = grouped(ordered, lambda run: (run.machine.identity, _card(run) or cards.get(run.machine.identity)))
        benches = []
        for number, ((_, card), own) in enumerate(machines.items(), start=1):
            name = f"machine {number}" if len(machines) > 1 else ""
            entries = [Entry(result, run, name) for run in own for result in run.results]
            benches.append(Bench(name, card or "", own, entries))
        return cls(benches)

    @property
    def entries(self) -> list[Entry]:
        return [entry for bench in self.benches for entry in bench.entries]

    @cached_property
    def sheets(self) -> list[Sheet]:
        """A workload's machines follow each other."""
        return _by_workload(sheet for bench in self.benches for sheet in _timings(bench))

    @property
    def trainings(self) -> list[Sheet]:
        return _by_workload(sheet for bench in self.benches for sheet in bench.sheets(lambda each: each.result.curves))

    @property
    def about(self) -> list[str]:
        """What was run, and on which hardware."""
        runs = [run for bench in self.benches for run in bench.runs]
        timed = sum(len(sheet.timed) for sheet in self.sheets)
        untimed = sum(len(sheet.entries) for sheet in self.sheets) - timed
        counts = plural(timed, "verified timing") + (f" and {plural(untimed, 'case')} without one" if untimed else "")
        days = " to ".join(dict.fromkeys(f"{end(map(started, runs)):%Y-%m-%d}" for end in (min, max)))
        machines = [f"{bench.name.capitalize() or 'Machine'}: {bench.hardware}" for bench in self.benches]
        return [*machines, f"{counts}, from {plural(len(runs), 'run')}, {days}"]


def _timings(bench: Bench) -> list[Sheet]:
    """A `samestep train` supplies the timings only of workloads that no other run has."""
    sampled = {entry.result.digest for entry in bench.entries if entry.run.header.mode != "train"}
    return bench.sheets(lambda entry: entry.run.header.mode != "train" or entry.result.digest not in sampled)


def _by_workload(sheets: Iterable[Sheet]) -> list[Sheet]:
    return [sheet for group in grouped(sheets, lambda sheet: sheet.workload).values() for sheet in group]


def _card(run: Run) -> str:
    return next((result.gpu.card for result in run.results if result.gpu), "")


def _check(run: Run) -> None:
    try:
        started(run)
    except ValueError:
        raise BadInput(f"{run.file} is damaged: {run.datetime!r} is not a date") from None
