"""What a training, and a million predictions, cost on each machine that has a price."""

from collections.abc import Iterator
from dataclasses import dataclass

from samestep.compare.intervals import Estimate, training_time
from samestep.report.document import Card, Line, Section, Span, Table
from samestep.report.parts import listed, margin, times
from samestep.report.sheets import Bench, Collection, Entry, grouped
from samestep.results.units import duration, figure, plural

MILLION = 1e6


@dataclass(frozen=True)
class Offer:
    """One way to do a job."""

    job: tuple[str, str]  # a title, and its details
    key: object  # what must be the same for two offers to be compared
    entry: Entry
    seconds: Estimate
    price: float

    @property
    def cost(self) -> Estimate:
        return self.seconds / Estimate(3600 / (self.price * self.entry.result.nodes))


def costs(collection: Collection) -> Section:
    introduction = [
        "Each machine's cheapest case, in the currency of the prices. A case pays for the whole machine, or for each "
        "of its nodes, however many cores it uses. Start-up and compiling are left out."
    ]
    if unpriced := [bench.name for bench in collection.benches if bench.price is None]:
        introduction.append(f"Without a price, and so left out: {listed(unpriced)}.")
    offers = [offer for bench in collection.benches for offer in _offers(collection, bench)]
    jobs = [
        [
            own[0]
            for own in grouped(sorted(job, key=lambda each: each.cost.value), lambda each: each.entry.machine).values()
        ]
        for job in grouped(offers, lambda each: (each.job, each.key)).values()
    ]
    return Section("costs", "Costs", introduction, cards=list(map(_card, jobs)), tables=list(map(_table, jobs)))


def _offers(collection: Collection, bench: Bench) -> Iterator[Offer]:
    """A whole training's predictions count only for a model that wasn't served."""
    if bench.price is None:
        return
    entries = [entry for sheet in collection.sheets if sheet.machine == bench.name for entry in sheet.timed]
    served = {entry.result.model for entry in collection.entries if entry.result.task == "infer"}
    entries += [entry for sheet in collection.trainings if sheet.machine == bench.name for entry in sheet.timed]
    for entry in (each for each in dict.fromkeys(entries) if not each.result.noisy):
        result, limit = entry.result, entry.run.header.max_latency_seconds
        what, precision = f"{result.model} on {result.data}", result.precision
        if result.task == "train":
            job = f"Training {what}", f"{plural(result.epochs, 'epoch')} at batch {result.batch_size:,}, {precision}"
            yield Offer(job, result.digest, entry, training_time(result), bench.price)
        counts = result.task == "infer" or (result.model not in served and result.nodes == 1)
        if counts and (rate := result.predictions_per_second) and not (limit and (result.p99_seconds or 0) > limit):
            job = f"A million predictions of {what}", precision + (f", p99 within {limit * 1000:g} ms" if limit else "")
            yield Offer(job, result.parameters, entry, Estimate(MILLION / rate, entry.cost.error), bench.price)


def _card(offers: list[Offer]) -> Card:
    best = offers[0]
    level = [each for each in offers if (each.cost / best.cost).tie]
    verb = "tie for cheapest" if len(level) > 1 else "is the cheapest" if len(offers) > 1 else "alone did this job"
    line: list[Span | str] = [Span(listed([each.entry.machine for each in level]), look="strong"), f" {verb}, at "]
    line += [Span(figure(best.cost.value), best.entry.anchor), f" with {best.entry.who}."]
    if rival := next((each for each in offers if each not in level), None):
        line.append(f" {rival.entry.machine} costs {times(rival.cost.value / best.cost.value)} as much.")
    return Card(*best.job, [("Cheapest", line)])


def _table(offers: list[Offer]) -> Table:
    rows: list[list[Line]] = [
        [
            [each.entry.machine],
            [f"{each.entry.who}, {each.entry.where}, batch {each.entry.result.batch_size:,}"],
            [f"{each.price:g}"],
            [duration(each.seconds.value)],
            [Span(figure(each.cost.value), each.entry.anchor), Span(margin(each.cost), look="faint")],
        ]
        for each in offers
    ]
    return Table(", ".join(offers[0].job), ["", "Case", "Price an hour", "Time", "Cost"], rows, words=2)
