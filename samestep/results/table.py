"""The results for one workload, arranged by framework, place and style."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from samestep.results.records import Result
from samestep.results.units import plural


class Place(NamedTuple):
    """A column. They sort as they are shown: cores, then nodes, then the GPU."""

    device: str
    nodes: int
    threads: int

    @classmethod
    def of(cls, result: Result) -> "Place":
        return cls(result.device, result.nodes, result.threads)

    def __str__(self) -> str:
        one = "GPU" if self.device == "gpu" else plural(self.threads, "core")
        return one if self.nodes == 1 else f"{self.nodes} nodes × {one}"


@dataclass(frozen=True)
class Table:
    results: list[Result]

    @property
    def heading(self) -> str:
        first = self.results[0]
        task = "Serving " if first.task == "infer" else ""
        return f"{task}{first.model} on {first.data}, batch {first.batch_size:,}, {first.precision}"

    @property
    def timed(self) -> list[Result]:
        return [result for result in self.results if result.samples]

    @property
    def places(self) -> list[Place]:
        return sorted({Place.of(result) for result in self.results})

    @property
    def styles(self) -> list[str]:
        return sorted({result.style for result in self.results})

    @property
    def labels(self) -> list[str]:
        """The frameworks, the fastest first."""
        best = dict.fromkeys((result.label for result in self.results), float("inf"))
        for result in (each for each in self.timed if not each.noisy):
            best[result.label] = min(best[result.label], result.training_seconds)
        return sorted(best, key=best.__getitem__)

    def cell(self, label: str, place: Place, style: str) -> Result | None:
        return next(
            (each for each in self.results if (each.label, Place.of(each), each.style) == (label, place, style)), None
        )

    def ranking(self, place: Place) -> list[Result]:
        """The fastest first, without those that are too noisy to rank."""
        ranked = [each for each in self.timed if Place.of(each) == place and not each.noisy]
        return sorted(ranked, key=lambda each: each.training_seconds)

    def leaders(self, place: Place) -> list[Result]:
        """The ranking of each framework's faster style."""
        ranking = self.ranking(place)
        fastest = {each.label: each for each in reversed(ranking)}
        return [each for each in ranking if fastest[each.label] is each]

    @property
    def versions(self) -> list[tuple[Result, Result]]:
        """Each further version or interpreter of a framework, with the first. Ordinary code sees stock, so it leads."""
        firsts: dict[tuple[str, Place, str], Result] = {}
        pairs = [
            (result, firsts.setdefault((result.framework.partition("@")[0], Place.of(result), result.style), result))
            for result in sorted(self.timed, key=lambda each: each.style != "stock")
        ]
        return [(result, first) for result, first in pairs if result is not first]

    def base(self, place: Place) -> Place | None:
        """What a place's speed-up is against: one node, else the most cores for a GPU and the fewest for cores."""
        cpus = sorted({Place.of(each) for each in self.timed if (each.device, each.nodes) == ("cpu", 1)})
        base = (
            place._replace(nodes=1) if place.nodes > 1 else cpus[-1 if place.device == "gpu" else 0] if cpus else None
        )
        return base if base != place and base in self.places else None

    def speed_up(self, result: Result) -> float | None:
        base = self.base(Place.of(result))
        other = self.cell(result.label, base, result.style) if base else None
        if not other or any(each.noisy or not each.samples for each in (result, other)):
            return None
        return other.training_seconds / result.training_seconds


def tables(results: Iterable[Result]) -> list[Table]:
    groups: dict[tuple[str, str, str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.model, result.data, result.digest, result.precision), []).append(result)
    return [Table(group) for group in groups.values()]
