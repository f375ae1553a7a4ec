"""NumPy. In float64 (`job.precision == "fp64"`) this adapter is also the reference for all the others."""

import numpy as np

from samestep.worker.contract import Array, Job, Predictor, Trainer, Weights

from .layers import Network
from .tuned import Tuned


def prepare(job: Job) -> dict[str, str]:
    return {"version": np.__version__}  # the BLAS takes its thread count from the environment


def trainer(job: Job, weights: Weights, inputs: Array, labels: Array) -> Trainer:
    return Tuned(job, weights, inputs, labels)


def predictor(job: Job, weights: Weights) -> Predictor:
    return Network(job, weights).predict
