"""Apache MXNet. It takes its thread count from the environment."""

import ctypes
import os

import mxnet as mx

from samestep.errors import Unavailable
from samestep.worker.contract import Job, Predictor, Setup, Tensors, Trainer

from . import stock, tuned


def prepare(setup: Setup) -> dict[str, str]:
    versions = {"version": mx.__version__}
    return versions | _prepare_gpu(setup) if setup.device == "gpu" else versions


def _prepare_gpu(setup: Setup) -> dict[str, str]:
    if not mx.runtime.Features().is_enabled("CUDNN"):
        raise Unavailable("this MXNet is a CPU-only build; install mxnet-cu117 in its place")
    if setup.precision == "tf32":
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


def trainer(job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    return (stock.Stock if job.style == "stock" else tuned.Tuned)(job, weights, examples)


def predictor(job: Job, weights: Tensors) -> Predictor:
    return (stock.predictor if job.style == "stock" else tuned.predictor)(job, weights)
