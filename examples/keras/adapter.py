"""Keras 3 on any of its back ends. It always trains with `fit`."""

from samestep.worker.contract import Job, Predictor, Setup, Tensors, Trainer

from .backends import prepare_backend  # first: it refuses a missing back end, on which importing Keras would crash

# isort: split
import keras

from .model import Model
from .stock import Stock
from .tuned import Tuned


def prepare(setup: Setup) -> dict[str, str]:
    libraries = prepare_backend(setup)
    keras.config.set_dtype_policy("mixed_bfloat16" if setup.precision == "bf16" else "float32")
    return {"version": keras.__version__, **libraries}


def trainer(job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    return Stock(job, Model(job, weights), examples) if job.style == "stock" else Tuned(job, weights, examples)


def predictor(job: Job, weights: Tensors) -> Predictor:
    model = Model(job, weights)
    return lambda batch: model.predict_on_batch(tuple(batch[name] for name in job.graph.inputs))
