"""Timed calls of a predictor, on inputs that never come twice."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Sequence

import numpy as np

from samestep.errors import Failed
from samestep.graph.records import Array, Graph, Tensors
from samestep.worker.contract import Predictor
from samestep.worker.cpu_time import cpu_seconds
from samestep.worker.files import Examples

POOL_BYTES, FEWEST_EXAMPLES = 2**22, 8
CHUNK_BYTES = 2**21  # of inputs and outputs. The calls of a chunk follow each other with nothing in between


class Requests:
    """It keeps the fastest call, since one that skips work is fast, and one at random, for the driver to verify."""

    def __init__(self, predictor: Predictor, graph: Graph, examples: Examples, rows: Sequence[int] | None) -> None:
        """Of a kept call only those `rows` are held, or else all."""
        self.predictor, self.graph, self.rows = predictor, graph, rows
        each = _bytes(graph, graph.inputs) // graph.batch_size
        self.pool = examples.read(graph, np.arange(min(examples.count, max(FEWEST_EXAMPLES, POOL_BYTES // each))))
        self.most = max(1, CHUNK_BYTES // _bytes(graph, (*graph.inputs, *graph.outputs)))
        self.random, self.latest = np.random.default_rng(), math.inf
        self.kept: dict[str, tuple[Tensors, Tensors]] = {}
        self.calls, self.fastest = 0, math.inf

    def serve(self, seconds: float) -> dict[str, object]:
        """At least one call, and more for about so long."""
        latencies: list[float] = []
        busy, began = cpu_seconds(), time.perf_counter()
        while not latencies or time.perf_counter() - began + self.latest / 2 < seconds:
            left = seconds - (time.perf_counter() - began)
            latencies += self._chunk(min(self.most, max(1, int(left / self.latest))))
        return {"latencies": latencies, "seconds": time.perf_counter() - began, "busy": cpu_seconds() - busy}

    def take_kept(self) -> list[Tensors]:
        """The inputs and then the outputs of each call that has been kept since this was last asked."""
        calls = {id(each): each for each in self.kept.values()}
        self.kept, self.calls, self.fastest = {}, 0, math.inf
        return [tensors for call in calls.values() for tensors in call]

    def _chunk(self, count: int) -> list[float]:
        predictor, clock, batches = self.predictor, time.perf_counter, self._batches(count)
        latencies, answers = [], []
        for batch in batches:
            began = clock()
            outputs = predictor(batch)
            latencies.append(clock() - began)
            answers.append(outputs)
        self.calls, self.latest = self.calls + count, sum(latencies) / count
        chosen = {"random": random.randrange(count)} if random.randrange(self.calls) < count else {}
        if min(latencies) < self.fastest:
            self.fastest, chosen["fastest"] = min(latencies), latencies.index(min(latencies))
        copies = {place: self._copied(batches[place], answers[place]) for place in set(chosen.values())}
        self.kept |= {role: copies[place] for role, place in chosen.items()}
        return latencies

    def _batches(self, count: int) -> list[Tensors]:
        """Random examples. The first of each batch begins as another does, so that no answer can be remembered."""
        examples = len(next(iter(self.pool.values())))
        rows, others = (self.random.integers(examples, size=size) for size in ((count, self.graph.batch_size), count))
        shares, arrays = self.random.random((count, 1)), []
        for pool in self.pool.values():
            flat = pool.reshape(examples, -1)
            batches = flat[rows]
            np.copyto(batches[:, 0], flat[others], where=np.arange(flat.shape[1]) < shares * flat.shape[1])
            arrays.append(batches.reshape(count, -1, *pool.shape[1:]))
        return [dict(zip(self.pool, batch, strict=True)) for batch in zip(*arrays, strict=True)]

    def _copied(self, batch: Tensors, outputs: Sequence[Array]) -> tuple[Tensors, Tensors]:
        shapes = [self.graph.shape(name) or (1,) for name in self.graph.outputs]
        if (given := [np.shape(each) or (1,) for each in outputs]) != shapes:
            raise Failed(f"the predictor's outputs have the shapes {given}, not {shapes}")
        if not all(isinstance(each, np.ndarray | np.generic) for each in outputs):  # others may still be computing
            raise Failed("the predictor's outputs are not NumPy arrays")
        inputs, answers = (
            {str(name): np.array(array if self.rows is None else array[self.rows]) for name, array in named}
            for named in (batch.items(), enumerate(outputs))
        )
        return inputs, answers


def _bytes(graph: Graph, names: Sequence[str]) -> int:
    return sum(4 * math.prod(graph.shape(name)) for name in names)
