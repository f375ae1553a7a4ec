"""PaddlePaddle, in its default dynamic-graph mode."""

import os
from pathlib import Path

import paddle
from paddle.base import core

from samestep.errors import Unavailable
from samestep.worker.contract import Array, Job, Predictor, Trainer, Weights

from .layers import Network, channels_first, channels_last
from .stock import Stock
from .tuned import Tuned, tuned_network

MKL_AVX2, MKL_AVX512 = "5", "7"


def prepare(job: Job) -> dict[str, str]:
    if job.style == "tuned":
        _widen_mkl()
    core.set_num_threads(job.threads)  # Paddle starts with one, whatever OMP_NUM_THREADS says
    versions = {"version": paddle.__version__} | (_prepare_gpu(job) if job.device == "gpu" else {})
    paddle.set_device(job.device)
    return versions


def _widen_mkl() -> None:
    """Paddle's MKL gives AMD processors its generic kernels, unless told otherwise before its first call."""
    cpuinfo = Path("/proc/cpuinfo")
    words = cpuinfo.read_text().split() if cpuinfo.exists() else []
    if "AuthenticAMD" in words and "avx2" in words:
        os.environ["MKL_DEBUG_CPU_TYPE"] = MKL_AVX512 if "avx512vl" in words else MKL_AVX2


def _prepare_gpu(job: Job) -> dict[str, str]:
    if not paddle.is_compiled_with_cuda():
        raise Unavailable("this Paddle is a CPU-only build; install paddlepaddle-gpu (docs/recipes/paddle.md)")
    if not paddle.device.cuda.device_count():
        raise Unavailable("Paddle sees no GPU; check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES")
    tf32 = job.precision != "fp32"
    paddle.set_flags({"FLAGS_cublas_allow_tf32": tf32, "FLAGS_cudnn_allow_tf32": tf32})
    if not tf32:
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # also binds kernels that don't read those flags
    return {"cuda": paddle.version.cuda(), "cudnn": paddle.version.cudnn()}


def trainer(job: Job, weights: Weights, inputs: Array, labels: Array) -> Trainer:
    return (Stock if job.style == "stock" else Tuned)(job, weights, inputs, labels)


def predictor(job: Job, weights: Weights) -> Predictor:
    network = (Network if job.style == "stock" else tuned_network)(job, weights)
    network.eval()

    @paddle.no_grad()
    def predict(inputs: Array) -> Array:
        return channels_last(network(paddle.to_tensor(channels_first(inputs)))).numpy()

    return predict
