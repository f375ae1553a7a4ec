"""A frozen body: it sees each example once, and the classifier then trains on its features."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from samestep.cache import digest
from samestep.launch.launchers import Announce
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.measure.case import Workload
from samestep.results.records import Extraction
from samestep.verify.predictions import EXAMPLES, output_error
from samestep.worker.contract import Array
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
    assert workload.pretrained
    whole, device, projected = workload.problem, worker.setup.device, mode in ("verify", "sample")
    size = min(whole.job.batch_size, CPU_BATCH) if device == "cpu" else whole.job.batch_size
    body = replace(whole, job=replace(whole.job, layers=whole.job.layers[:-1], batch_size=size))
    count = (
        min(whole.examples.count, max(EXAMPLES, SAMPLED_BATCHES[device] * size)) if projected else whole.examples.count
    )

    announce(f"extracting the features of {count:,} examples")
    worker.build_predictor(body.job, workload.pretrained)
    streamed = worker.predict(replace(whole.examples, count=count))
    error = output_error(worker, body, workload.pretrained, streamed.outputs)
    features = np.resize(streamed.outputs, (whole.examples.count, streamed.outputs.shape[1]))
    test = None
    if mode == "train":
        announce(f"extracting the features of {workload.test.count:,} test examples")
        test = _saved(worker, "test", worker.predict(workload.test).outputs, workload.test)

    head = Problem(
        replace(whole.job, layers=workload.trained_layers, padded=False),
        _saved(worker, "train", features, whole.examples),
        digest(whole.digest, hashlib.sha256(streamed.outputs.tobytes()).hexdigest()),
    )
    scale, dataset = whole.examples.count / streamed.examples if projected else 1, workload.dataset
    extraction = Extraction(
        examples=whole.examples.count,
        decode_seconds=dataset.contents.decode_seconds
        * dataset.train.count
        / (dataset.train.count + dataset.test.count),
        seconds=(streamed.computing + streamed.waiting) * scale,
        waiting_seconds=streamed.waiting * scale,
        projected=projected,
        error=error,
    )
    return Features(head, test, extraction)


def _saved(worker: Worker, part: str, features: Array, source: Examples) -> Examples:
    file = worker.scratch / f"{part}-features.npy"
    np.save(file, np.ascontiguousarray(features, np.float32))
    return Examples(str(file), source.labels, source.count)
