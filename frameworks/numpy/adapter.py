"""NumPy, with every gradient written out."""

import numpy as np

from samestep.graph.source import program
from samestep.worker.contract import Job, Predictor, Setup, Tensors, Trainer

from .backward import Tape
from .fused import Fused, takes_whole
from .tuned import Tuned


def prepare(setup: Setup) -> dict[str, str]:
    np.seterr(all="ignore")  # a branch that `where` discards may overflow
    return {"version": np.__version__}  # the BLAS takes its thread count from the environment


def trainer(job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    return Tuned(job, weights, examples)


def predictor(job: Job, weights: Tensors) -> Predictor:
    table = Fused()
    model = program(job.graph, table, takes_whole)
    tape, tensors = Tape(model.graph, table), weights | model.constants
    return lambda batch: model.forward(tape, tensors, *(batch[name] for name in model.graph.inputs))
