"""A frozen body: it sees each example once, and the classifier then trains on its features."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from samestep.cache import digest
from samestep.graph.records import Array, Graph
from samestep.graph.rewriting import for_predicting
from samestep.launch.launchers import Announce
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.measure.case import Workload
from samestep.results.records import Extraction
from samestep.verify.predictions import output_error
from samestep.worker.files import Examples

CPU_BATCH = 32  # more only costs memory there
SAMPLED_BATCHES = {"cpu": 2, "gpu": 16}


@dataclass(frozen=True)
class Features:
    problem: Problem  # the classifier alone
    test: Examples | None
    extraction: Extraction


def extract(worker: Worker, workload: Workload, mode: str, announce: Announce) -> Features:
    """Run the body in the worker, and verify it. A sample sees a few batches, whose features are then repeated."""
    whole, frozen, device = workload.problem, workload.network.frozen, worker.setup.device
    assert frozen

    def body(size: int) -> Graph:
        return for_predicting(whole.graph_for(size), [frozen.features])

    projected, weights = mode in ("verify", "sample"), whole.own_weights()
    size = min(whole.batch_size, CPU_BATCH) if device == "cpu" else whole.batch_size
    count = min(whole.examples.count, SAMPLED_BATCHES[device] * size) if projected else whole.examples.count
    announce(f"extracting the features of {count:,} examples")
    worker.build_predictor(body(size), weights)
    streamed = worker.predict(seen := replace(whole.examples, count=count))
    error = output_error(body, weights, seen, streamed.outputs, worker.setup.precision)
    (features,), test = streamed.outputs, None
    if mode == "train":
        announce(f"extracting the features of {workload.test.count:,} test examples")
        test = _saved(worker, "test", worker.predict(workload.test).outputs[0], workload.test)

    head = replace(
        whole,
        graph_for=frozen.head.graph_for,
        examples=_saved(
            worker, "train", np.resize(features, (whole.examples.count, features.shape[1])), whole.examples
        ),
        digest=digest(whole.digest, hashlib.sha256(features.tobytes()).hexdigest()),
    )
    scale, dataset = whole.examples.count / streamed.examples if projected else 1, workload.dataset
    training_share = dataset.train.count / (dataset.train.count + dataset.test.count)
    extraction = Extraction(
        examples=whole.examples.count,
        decode_seconds=dataset.contents.decode_seconds * training_share,
        seconds=(streamed.computing + streamed.waiting) * scale,
        waiting_seconds=streamed.waiting * scale,
        projected=projected,
        error=error,
    )
    return Features(head, test, extraction)


def _saved(worker: Worker, part: str, features: Array, source: Examples) -> Examples:
    file = worker.scratch / f"{part}-features.npy"
    np.save(file, np.ascontiguousarray(features, np.float32))
    return Examples({**source.files, "inputs": str(file)}, source.count)
