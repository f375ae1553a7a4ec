"""Keras 3 on any of its back ends. It always trains with `fit`."""

from collections.abc import Callable

from samestep.worker.contract import Array, Job, Trainer, Weights

from .backends import prepare_backend  # first: it refuses a missing back end, on which importing Keras would crash

# isort: split
import keras

from . import stock, tuned
from .layers import build


def prepare(job: Job) -> dict[str, str]:
    libraries = prepare_backend(job)
    keras.config.set_dtype_policy("mixed_bfloat16" if job.precision == "bf16" else "float32")
    return {"version": keras.__version__, **libraries}


def trainer(job: Job, weights: Weights, inputs: Array, labels: Array) -> Trainer:
    style = stock if job.style == "stock" else tuned
    return style.trainer(job, weights, inputs, labels)


def predictor(job: Job, weights: Weights) -> Callable[[Array], Array]:
    model = build(job, weights)
    return lambda batch: model.predict_on_batch(batch).astype("float32")
