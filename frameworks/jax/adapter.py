"""JAX, with optax. Its thread pool takes one thread for each core that the process may use."""

import jax
import numpy as np
from jax.extend.backend import get_backend

from samestep.errors import Unavailable
from samestep.worker.contract import Array, Job, Predictor, Trainer, Weights

from .layers import KINDS, Network
from .stock import Stock
from .training import split_weights
from .tuned import Tuned


def prepare(job: Job) -> dict[str, str]:
    jax.config.update("jax_platforms", "cuda" if job.device == "gpu" else "cpu")
    if job.recipe == "shard-per-core":
        jax.config.update("jax_num_cpu_devices", job.threads)
    if job.precision == "fp32":
        jax.config.update("jax_default_matmul_precision", "highest")  # a GPU's default is TF32
    return {"version": jax.__version__, **(_cuda_versions() if job.device == "gpu" else {})}


def _cuda_versions() -> dict[str, str]:
    from jax._src.lib import cuda_versions  # JAX has no public way to ask for cuDNN's version

    if cuda_versions is None:
        raise Unavailable("this JAX is built for the CPU only; install jax[cuda12], or leave out --python")
    try:
        get_backend("cuda")
    except (RuntimeError, AssertionError) as error:
        raise Unavailable("JAX sees no GPU; check that nvidia-smi lists one, and CUDA_VISIBLE_DEVICES") from error
    cuda, cudnn = cuda_versions.cuda_runtime_get_version(), cuda_versions.cudnn_get_version()
    return {
        "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}",
        "cudnn": f"{cudnn // 10000}.{cudnn % 10000 // 100}.{cudnn % 100}",
    }


def trainer(job: Job, weights: Weights, inputs: Array, labels: Array) -> Trainer:
    return (Stock if job.style == "stock" else Tuned)(job, weights, inputs, labels)


def predictor(job: Job, weights: Weights) -> Predictor:
    network, (params, buffers) = Network(job, KINDS), split_weights(weights)
    predict = jax.jit(lambda *arguments: network(*arguments)[0])
    return lambda inputs: np.asarray(predict(params, buffers, inputs))
