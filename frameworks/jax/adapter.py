"""JAX, with optax. Its thread pool takes one thread for each core that the process may use."""

from functools import partial

import jax
import numpy as np
from jax.extend.backend import get_backend

from samestep.errors import Unavailable
from samestep.worker.contract import Job, Predictor, Setup, Tensors, Trainer

from .fused import table_for
from .operators import Operators
from .stock import Stock
from .training import Model, Weights
from .tuned import Tuned


def prepare(setup: Setup) -> dict[str, str]:
    jax.config.update("jax_platforms", "cuda" if setup.device == "gpu" else "cpu")
    if setup.recipe == "shard-per-core":
        jax.config.update("jax_num_cpu_devices", setup.threads)
    if setup.recipe in ("folded", "frozen"):
        jax.config.update("jax_cpu_enable_async_dispatch", False)  # the caller waits anyway
    if setup.precision == "fp32":
        jax.config.update("jax_default_matmul_precision", "highest")  # a GPU's default is TF32
    versions = {"version": jax.__version__}
    return versions | _cuda_versions() if setup.device == "gpu" else versions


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


def trainer(job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    return (Stock if job.style == "stock" else Tuned)(job, weights, examples)


def predictor(job: Job, weights: Tensors) -> Predictor:
    table = Operators if job.style == "stock" else table_for(job.device, job.graph.nodes, job.graph.shape)
    model, inputs = Model(job, table), job.graph.inputs

    def forward(weights: Weights, *batch: jax.Array) -> list[jax.Array]:
        outputs = zip(model.forward(weights, batch), job.graph.outputs, strict=True)
        return [each.astype(job.graph.tensors[name].dtype) for each, name in outputs]

    placed = jax.device_put(weights)
    predict = jax.jit(partial(forward, placed)) if job.recipe == "frozen" else partial(jax.jit(forward), placed)
    return lambda batch: list(map(np.asarray, predict(*(batch[name] for name in inputs))))
