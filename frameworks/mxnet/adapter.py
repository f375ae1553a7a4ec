"""Apache MXNet. It takes its thread count from the environment."""

import ctypes
import os

import mxnet as mx

from samestep.errors import Unavailable
from samestep.worker.contract import Array, Job, Predictor, Trainer, Weights

from .network import Network, channels_first
from .stock import Stock
from .tuned import Tuned


def prepare(job: Job) -> dict[str, str]:
    mx.random.seed(0)
    return {"version": mx.__version__} | (_prepare_gpu(job) if job.device == "gpu" else {})


def _prepare_gpu(job: Job) -> dict[str, str]:
    if not mx.runtime.Features().is_enabled("CUDNN"):
        raise Unavailable("this MXNet is a CPU-only build; install mxnet-cu117 in its place")
    if job.precision == "tf32":
        del os.environ["NVIDIA_TF32_OVERRIDE"]  # MXNet has no switch of its own
    if not mx.context.num_gpus():
        raise Unavailable("MXNet sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    # MXNet doesn't report these versions, but its library links to the functions that do.
    library, cuda = ctypes.CDLL(mx.libinfo.find_lib_path()[0]), ctypes.c_int()
    library.cudaRuntimeGetVersion(ctypes.byref(cuda))
    cudnn = library.cudnnGetVersion()
    return {
        "cuda": f"{cuda.value // 1000}.{cuda.value % 1000 // 10}",
        "cudnn": f"{cudnn // 1000}.{cudnn % 1000 // 100}.{cudnn % 100}",
    }


def trainer(job: Job, weights: Weights, inputs: Array, labels: Array) -> Trainer:
    style = Stock if job.style == "stock" else Tuned
    return style(job, weights, *converted(job, inputs, labels))


def converted(job: Job, inputs: Array, labels: Array) -> tuple[Array, Array]:
    """In place, batch by batch, because a second copy of all the images can take gigabytes."""
    batches = inputs.reshape(-1, job.batch_size, *inputs.shape[1:])
    for batch in batches:
        batch.reshape(-1)[:] = channels_first(batch).reshape(-1)
    return inputs.reshape(-1, *channels_first(batches[0]).shape[1:]), labels.astype("float32")


def predictor(job: Job, weights: Weights) -> Predictor:
    network = Network(job, weights, training=False)
    network.hybridize(job.style == "tuned", static_alloc=True, static_shape=True)
    return network.predict
