"""PaddlePaddle, in its default dynamic-graph mode."""

import os
from pathlib import Path

import paddle
from paddle.base import core

from samestep.errors import Unavailable
from samestep.worker.contract import Job, Predictor, Setup, Tensors, Trainer

from .serving import dynamic_predictor, static_predictor
from .stock import Stock
from .tuned import Tuned

MKL_AVX2, MKL_AVX512 = "5", "7"


def prepare(setup: Setup) -> dict[str, str]:
    paddle.disable_signal_handler()  # it allocates, so that a crash inside malloc would hang instead
    if setup.style == "tuned":
        _widen_mkl()
    core.set_num_threads(setup.threads)  # Paddle starts with one, whatever OMP_NUM_THREADS says
    versions = {"version": paddle.__version__}
    if setup.device == "gpu":
        versions |= _prepare_gpu(setup)
    paddle.set_device(setup.device)
    return versions


def _widen_mkl() -> None:
    """Paddle's MKL gives AMD processors its generic kernels, unless told otherwise before its first call."""
    cpuinfo = Path("/proc/cpuinfo")
    words = cpuinfo.read_text().split() if cpuinfo.exists() else []
    if "AuthenticAMD" in words and "avx2" in words:
        os.environ["MKL_DEBUG_CPU_TYPE"] = MKL_AVX512 if "avx512vl" in words else MKL_AVX2


def _prepare_gpu(setup: Setup) -> dict[str, str]:
    if not paddle.is_compiled_with_cuda():
        raise Unavailable("this Paddle is a CPU-only build; install paddlepaddle-gpu (docs/gpu.md)")
    if not paddle.device.cuda.device_count():
        raise Unavailable("Paddle sees no GPU; check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES")
    tf32 = setup.precision != "fp32"
    paddle.set_flags({"FLAGS_cublas_allow_tf32": tf32, "FLAGS_cudnn_allow_tf32": tf32})
    if not tf32:
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # also binds kernels that don't read those flags
    return {"cuda": paddle.version.cuda(), "cudnn": paddle.version.cudnn()}


def trainer(job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    return (Stock if job.style == "stock" else Tuned)(job, weights, examples)


def predictor(job: Job, weights: Tensors) -> Predictor:
    return (static_predictor if job.recipe == "inference" else dynamic_predictor)(job, weights)
