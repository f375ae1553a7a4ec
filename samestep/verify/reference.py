"""What the verified steps must give: the NumPy adapter in float64, run once and cached."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from samestep import cache
from samestep.errors import Failed
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.launch.local import reference_framework
from samestep.launch.local import reference_worker
from samestep.verify import weights as shared
from samestep.verify.updates import Expected
from samestep.worker.contract import PADDING, Array, Job, Optimizer, Weights, walk
from samestep.worker.cost import training_flops
from samestep.worker.files import load_weights, save_weights

STEPS = 3
MAX_FLOPS = 1e11
"""Past this for one step, the verified batches repeat a few examples, and the reference computes each once."""
FEWEST_EXAMPLES = 4

Block = tuple[int, int]  # the first batch, and the number of steps


@dataclass(frozen=True)
class Stage:
    """Calls to `train`, and what they must give."""

    blocks: list[Block]
    losses: list[float]
    expected: Expected


@dataclass(frozen=True)
class Reference:
    weights_file: Path
    head: list[int]  # the examples that stand in the first batches, where they are repeated
    stages: list[Stage]


def on_nodes(problem: Problem, nodes: int) -> Problem:
    """Nodes compute what one machine does, except that batch norm sees only each node's share of a batch."""
    if nodes == 1 or all(layer.kind != "batch_norm" for layer in walk(problem.job.layers)):
        return problem
    return replace(problem, job=replace(problem.job, nodes=nodes), digest=cache.digest(problem.digest, nodes))


@lru_cache(maxsize=1)
def reference(problem: Problem, seed: int) -> Reference:
    job = problem.job
    distinct = _distinct_examples(job)
    stages = [_first_blocks(problem.steps_per_epoch)]
    if len(job.layers) == 1 and job.optimizer.kind == "sgd" and distinct == job.batch_size:
        stages.append([(0, problem.steps_per_epoch)])  # convex, so rounding errors fade: check an epoch too
    # A batch of equally many copies of each example has their mean loss, gradient and statistics. Shuffled,
    # any part of it has not.
    share = np.random.default_rng(seed).permutation(job.batch_size // job.nodes) % (distinct // job.nodes)
    copies = np.concatenate([node * distinct // job.nodes + share for node in range(job.nodes)])
    first_batches = range(min(STEPS, problem.steps_per_epoch))
    head = [int(batch * distinct + copy) for batch in first_batches for copy in copies]
    if distinct == job.batch_size:
        copies, head = np.arange(distinct), []
    examples = problem.examples if len(stages) > 1 else replace(problem.examples, count=len(first_batches) * distinct)
    small = replace(problem, job=replace(job, batch_size=distinct), examples=examples)

    key = cache.digest(problem.digest, seed, reference_framework().source_digest, _own_source())
    folder = cache.built(cache.root() / "references" / key, lambda into: _compute(into, small, stages, copies, seed))
    return Reference(folder / "initial.npz", head, _load(folder, small, stages))


def _distinct_examples(job: Job) -> int:
    smaller = range(FEWEST_EXAMPLES * job.nodes, job.batch_size, job.nodes)
    divisors = [size for size in smaller if job.batch_size % size == 0]
    sizes = [*divisors, job.batch_size]
    return max((size for size in sizes if size * training_flops(job.layers) <= MAX_FLOPS), default=sizes[0])


def _first_blocks(batches: int) -> list[Block]:
    """One step, whose time shows what compiling takes, then a block that carries the optimizer's state on."""
    return [(0, 1), (min(1, batches - 2), STEPS - 1)] if batches > 1 else [(0, 1)] * STEPS


def _compute(folder: Path, small: Problem, stages: list[list[Block]], copies: Array, seed: int) -> None:
    weights = shared.verification_weights(small.job, seed)
    masks = shared.dropout_masks(small.job, small.job.batch_size, seed)
    save_weights(
        folder / "initial.npz",
        weights | {name: {"mask": each["mask"][copies]} for name, each in masks.items()},
    )
    losses = []
    with reference_worker(small.job) as worker:
        start = worker.scratch / "start.npz"
        save_weights(start, weights | masks)
        worker.build(small, start)
        for number, blocks in enumerate(stages):
            losses.append([worker.train(*block).loss for block in blocks])
            if not all(map(math.isfinite, losses[-1])):
                raise Failed("the loss diverges even in float64; lower the learning rate or scale the inputs")
            worker.save(folder / f"stage-{number}.npz")
        if small.job.optimizer.kind == "adam":
            for step, gradient in enumerate(_gradients(worker, small, start, _batches(stages[0]))):
                save_weights(folder / f"gradient-{step}.npz", gradient)
    (folder / "losses.json").write_text(json.dumps(losses))


def _gradients(worker: Worker, small: Problem, start: Path, batches: list[int]) -> Iterator[Weights]:
    """Of each step, at the weights that it starts from: there, a step of plain SGD at rate 1 is the gradient."""
    worker.build(small, start)
    path = [load_weights(start)]
    for batch in batches[:-1]:
        worker.train(batch, 1)
        path.append(path[0] | worker.weights())  # with the masks
    plain = replace(small, job=replace(small.job, optimizer=Optimizer("sgd", 1.0)))
    for batch, before in zip(batches, path, strict=True):
        save_weights(worker.scratch / "before.npz", before)
        worker.build(plain, worker.scratch / "before.npz")
        worker.train(batch, 1)
        yield {
            name: {role: (before[name][role] - tensor).astype(np.float32) for role, tensor in roles.items()}
            for name, roles in worker.weights().items()
        }


def _load(folder: Path, small: Problem, stages: list[list[Block]]) -> list[Stage]:
    initial = load_weights(folder / "initial.npz")
    gradients = [load_weights(file) for file in sorted(folder.glob("gradient-*.npz"))]
    occurrences: Array = np.zeros(0)
    if (first := small.job.layers[0]).kind == "embedding":
        tokens = small.examples.read(0, small.examples.count)
        used = np.concatenate([tokens[small.job.rows(batch)].ravel() for batch in _batches(stages[0])])
        occurrences = np.bincount(used, minlength=first.weights["table"][0])
        if small.job.padded:
            occurrences[PADDING] = 0
    loaded, steps = [], 0
    for number, (blocks, losses) in enumerate(
        zip(stages, json.loads((folder / "losses.json").read_text()), strict=True)
    ):
        steps += len(_batches(blocks))
        final = load_weights(folder / f"stage-{number}.npz")
        loaded.append(Stage(blocks, losses, Expected(initial, final, steps, occurrences, gradients)))
    return loaded


def _batches(blocks: list[Block]) -> list[int]:
    return [batch for start, steps in blocks for batch in range(start, start + steps)]


def _own_source() -> list[bytes]:
    return [Path(file).read_bytes() for file in (__file__, shared.__file__)]
