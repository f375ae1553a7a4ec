"""Merges runs. A sheet holds what may be ranked together: one workload on one machine."""

import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeVar

from samestep.cache import digest
from samestep.compare.intervals import Estimate, ratio, step_time, training_time
from samestep.errors import BadInput
from samestep.report.colours import colour
from samestep.results.privacy import scrub
from samestep.results.records import Result
from samestep.results.runs import Run
from samestep.results.table import Place, Table, tables
from samestep.results.units import duration, milliseconds, noise_note, plural, shortened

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
    variant: int = 0  # among the versions and interpreters of its framework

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
        own = colour(self.result.framework.partition("@")[0], self.variant)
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

    def over(self, other: "Entry") -> Estimate:
        """Its time over the other's, from their turns where they took any."""
        if self.result.turns and self.result.turns_with(other.result):
            return ratio(self.result, other.result)
        if other.result.turns and other.result.turns_with(self.result):
            return Estimate(1) / ratio(other.result, self.result)
        return self.cost / other.cost

    @property
    def cautions(self) -> list[str]:
        """What makes its timing doubtful."""
        result = self.result
        found = {
            noise_note([result.lost]): result.noisy,
            "Another program used the GPU meanwhile, which can slow a case.": result.gpu and result.gpu.shared,
            "Cores weren't pinned, so only the thread settings limited a case.": not result.pinned,
        }
        return [text for text, holds in found.items() if holds] + list(map(scrub, self.run.header.notes))

    def ties_with(self, best: "Entry") -> bool:
        """Whether it can't be shown to be slower. What is too noisy to rank ties with nothing."""
        return not self.result.noisy and self.over(best).low <= 1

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
    def serves(self) -> bool:
        return self.first.task == "infer"

    @property
    def details(self) -> str:
        first = self.first
        parts = [self.machine, "serving" * self.serves, first.data, f"batch {first.batch_size:,}", first.precision]
        return " · ".join(filter(None, parts))

    @cached_property
    def mixed(self) -> str:
        runs = len({entry.run.datetime for entry in self.timed})
        return f"These come from {runs} runs. The intervals don't cover the machine's drift between them." * (runs > 1)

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
        """A panel's title and subtitle. Long names are cut, so that what follows them shows."""
        first = self.first
        names = [shortened(each, 17) for each in (self.machine, first.data)]
        details = [*names, f"batch {first.batch_size:,}", first.precision]
        title = [shortened(first.model, 20), "serving" * self.serves, where]
        return " · ".join(filter(None, title)), " · ".join(filter(None, details))


@dataclass(frozen=True, eq=False)
class Bench:
    """One machine, and its runs from the oldest to the newest."""

    name: str
    card: str
    runs: list[Run]
    entries: list[Entry]
    price: float | None = None  # for an hour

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
    def of(cls, runs: Sequence[Run], names: Mapping[str, str], prices: Mapping[str, float]) -> "Collection":
        """`names` are the machines' own, by the `datetime` of one of their runs. `prices` go by those names."""
        for run in runs:
            _check(run)
        ordered = sorted({(run.machine.identity, run.datetime): run for run in runs}.values(), key=started)
        labels = grouped(
            dict.fromkeys(result.label for run in ordered for result in run.results),
            lambda label: re.split("[=@]", label)[0],
        )
        variants = {label: number for own in labels.values() for number, label in enumerate(own)}
        benches = []
        for name, own in _machines(ordered, names).items():
            entries = [Entry(result, run, name, variants[result.label]) for run in own for result in run.results]
            benches.append(Bench(name, next(filter(None, map(_card, own)), ""), own, entries, prices.get(name)))
        for name in prices.keys() - {each.name for each in benches}:
            raise BadInput(f"--price is for a machine called {name!r}, and none is; add --machine RUN={name}")
        return cls(benches)

    @property
    def entries(self) -> list[Entry]:
        return [entry for bench in self.benches for entry in bench.entries]

    @cached_property
    def sheets(self) -> list[Sheet]:
        """The user's own models come first, and a workload's machines follow each other."""
        sheets = [sheet for bench in self.benches for sheet in _timings(bench)]
        return _by_workload(sorted(sheets, key=lambda sheet: "original" not in sheet.table.styles))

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
        machines = [f"{bench.name or 'Machine'}: {bench.hardware}" for bench in self.benches]
        return [*machines, f"{counts}, from {plural(len(runs), 'run')}, {days}"]


def _machines(runs: list[Run], names: Mapping[str, str]) -> dict[str, list[Run]]:
    """Runs on like hardware are one machine, unless they were given different names. A lone one needs no name."""
    # A machine's identity leaves out its GPU, and a run on the CPU alone doesn't name it.
    cards = {run.machine.identity: _card(run) for run in runs if _card(run)}
    alike = grouped(runs, lambda run: (run.machine.identity, _card(run) or cards.get(run.machine.identity, "")))
    machines: dict[str, list[Run]] = {}
    for (_, card), own in alike.items():
        given = {names[run.datetime] for run in own if run.datetime in names}
        if len(given) > 1 and any(run.datetime not in names for run in own):
            raise BadInput(f"{' and '.join(sorted(given))} have the same hardware, so name every run on it")
        usual = (card or own[0].machine.processor.partition(" (")[0]) * (len(alike) > 1)
        numbered = (f"{usual} #{number}".removesuffix(" #1") for number in itertools.count(1))
        usual = min(given) if given else next(each for each in numbered if each not in {*machines, *names.values()})
        for name in given & machines.keys():
            raise BadInput(f"the runs that are called {name!r} have different hardware; give each its own name")
        for run in own:
            machines.setdefault(names.get(run.datetime, usual), []).append(run)
    return machines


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
