"""What a step must give: the graph's plain rules in float64, with no rewrite."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from samestep import cache
from samestep import graph as graph_package
from samestep.errors import Failed
from samestep.graph import evaluating
from samestep.graph.cost import training_flops
from samestep.graph.evaluating import Step
from samestep.graph.records import Array, Graph, Tensors
from samestep.graph.rewriting import for_predicting, for_training, without_dropout
from samestep.launch.problem import Problem
from samestep.verify.tolerance import tolerance
from samestep.verify.weights import verification_weights
from samestep.worker.files import load_tensors, save_tensors

MAX_FLOPS = 1e11
"""Past this for one step, a verified batch repeats a few examples, and the reference computes each once."""
FEWEST_EXAMPLES = 4
LOSS = ""  # among the names of weights
MASKED = 1e8
"""A number this large is a masked score. Those round alike: disturbed apart, a row of them would overflow softmax."""


@dataclass(frozen=True, eq=False)
class Reference:
    """Each node's share of a batch is a step of its own, as batch norm sees it, and the steps are averaged."""

    problem: Problem
    nodes: int
    precision: str

    @cached_property
    def distinct(self) -> int:
        """How many different examples a verified batch has on each node."""
        share, each = (
            self.problem.batch_size // self.nodes,
            training_flops(self.problem.graph) / self.problem.batch_size,
        )
        sizes = [size for size in range(FEWEST_EXAMPLES, share) if share % size == 0] + [share]
        return max((size for size in sizes if size * self.nodes * each <= MAX_FLOPS), default=sizes[0])

    @property
    def copies(self) -> int:
        return self.problem.batch_size // self.nodes // self.distinct

    @cached_property
    def with_dropout(self) -> Graph:
        graph, whole = (for_training(self.problem.graph_for(self.distinct * each)) for each in (1, self.copies))
        factors = iter([node.settings for node in whole.nodes if node.operator == "batch_norm"])  # n / (n - 1)
        nodes = (
            replace(node, settings=next(factors)) if node.operator == "batch_norm" else node for node in graph.nodes
        )
        return replace(graph, nodes=tuple(nodes))

    @cached_property
    def graph(self) -> Graph:
        return without_dropout(self.with_dropout)

    def verifiable(self, order: Array, *batches: int) -> Array:
        """The order with copies in those batches, if they need any.

        Equally many copies of each example have their mean loss, gradient and statistics. Shuffled, no part has.
        """
        if self.copies == 1:
            return order
        shares = order.reshape(-1, self.nodes, self.distinct * self.copies).copy()
        later = np.random.default_rng(0).permutation(self.distinct * (self.copies - 1)) % self.distinct
        for batch in batches:
            shares[batch, :, self.distinct :] = shares[batch][:, later]
        return shares.ravel()

    def shares(self, order: Array, batch: int) -> list[Tensors]:
        rows = order.reshape(-1, self.nodes, self.distinct * self.copies)[batch, :, : self.distinct]
        return [self.problem.examples.read(self.graph, each) for each in rows]

    def step(
        self, weights: Tensors, shares: list[Tensors], disturbed: bool = False, dropout: int | None = None
    ) -> Step:
        """`dropout` is the seed of the masks, if there are to be any."""
        graph, disturb = self.graph if dropout is None else self.with_dropout, self._disturb if disturbed else None
        first, *others = steps = [
            evaluating.step(graph, weights | share, (dropout or 0) * self.nodes + rank, disturb)
            for rank, share in enumerate(shares)
        ]
        if not all(math.isfinite(each.loss) for each in steps):
            raise Failed("the loss diverges even in float64; lower the learning rate or scale the inputs")
        if not others:
            return first
        gradients, statistics = (
            {name: np.mean([getattr(each, part)[name] for each in steps], 0) for name in getattr(first, part)}
            for part in ("gradients", "statistics")
        )
        return Step(float(np.mean([each.loss for each in steps])), gradients, statistics)

    def noise(self, weights: Tensors, shares: list[Tensors], exact: Step) -> dict[str, float]:
        """For the LOSS, each gradient and each running statistic, how far it moves when every tensor is rounded."""
        rounded = self.step(weights, shares, disturbed=True)
        before, after = exact.gradients | exact.statistics, rounded.gradients | rounded.statistics
        return {name: norm(after[name] - before[name]) for name in before} | {LOSS: abs(rounded.loss - exact.loss)}

    def occurrences(self, weights: Tensors, shares: list[Tensors]) -> Tensors:
        """For each embedding, how often a batch reads each row."""
        graph, counts = self.graph, dict[str, Array]()
        for node in graph.nodes:
            if node.operator == "gather" and node.inputs[0] in graph.parameters and not node.settings["axis"]:
                table, indices = node.inputs[0], for_predicting(graph, node.inputs[1:])
                rows = np.concatenate([evaluating.predict(indices, weights | each)[0].ravel() for each in shares])
                counts[table] = counts.get(table, 0) + self.copies * np.bincount(rows, minlength=graph.shape(table)[0])
        return counts

    def _disturb(self, array: Array) -> Array:
        size = np.where(np.abs(array) < MASKED, array, 0)
        return array + size * ((self._random.random(array.shape, np.float32) - 0.5) * (2 * self._rounding))

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @cached_property
    def _rounding(self) -> float:
        return tolerance(self.graph, self.precision).rounding


@dataclass(frozen=True)
class FirstSteps:
    """The part of a proof that is the same for every framework."""

    weights: Tensors
    steps: dict[int, Step]  # from those weights, by batch: the first and the last
    noise: dict[str, float]
    with_dropout: dict[int, Array] = field(default_factory=dict)  # samples of the first step's gradients, by seed


def first_steps(reference: Reference, seed: int) -> FirstSteps:
    """Computed once, and kept in the cache."""
    problem, last = reference.problem, reference.problem.batches - 1
    rows = problem.order.reshape(last + 1, -1)[[0, last]].tolist()
    settings = reference.nodes, reference.precision, reference.distinct, seed, last
    key = cache.digest(problem.digest, rows, settings, reference.graph.to_json(), _own_source())
    return _loaded(cache.built(cache.root() / "references" / key, lambda into: _compute(into, reference, seed)))


def _compute(folder: Path, reference: Reference, seed: int) -> None:
    folder.chmod(0o700)  # a gradient tells about the examples
    problem = reference.problem
    batches = {batch: reference.shares(problem.order, batch) for batch in (0, problem.batches - 1)}
    every_share = [share for shares in batches.values() for share in shares]
    weights = verification_weights(reference.graph, problem.own_weights(), every_share, seed)
    save_tensors(folder / "weights", weights)
    losses, noise = {}, dict[str, float]()
    for batch, shares in batches.items():
        step = reference.step(weights, shares)
        losses[batch], noise = step.loss, noise or reference.noise(weights, shares, step)
        save_tensors(
            folder / f"gradients-{batch}", {name: each.astype(np.float32) for name, each in step.gradients.items()}
        )
        save_tensors(folder / f"statistics-{batch}", step.statistics)
    (folder / "summary.json").write_text(json.dumps([losses, noise]))


@lru_cache(maxsize=1)
def _loaded(folder: Path) -> FirstSteps:
    losses, noise = json.loads((folder / "summary.json").read_text())
    steps = {
        int(batch): Step(loss, *(load_tensors(folder / f"{part}-{batch}") for part in ("gradients", "statistics")))
        for batch, loss in losses.items()
    }
    return FirstSteps(load_tensors(folder / "weights"), steps, noise)


@lru_cache(maxsize=1)
def _own_source() -> str:
    graph_code = [file for file in Path(graph_package.__file__).parent.rglob("*.py") if file.parent.name != "rewrites"]
    return cache.digest([file.read_bytes() for file in sorted([*graph_code, *Path(__file__).parent.glob("*.py")])])


def norm(values: Array) -> float:
    """Without the BLAS, whose threads would go on spinning beside the worker."""
    flat = np.ravel(values)
    return math.sqrt(np.einsum("i,i->", flat, flat, dtype=np.float64))
