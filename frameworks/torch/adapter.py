"""PyTorch."""

import os
from pathlib import Path

import torch

from samestep.errors import Unavailable, Unsupported
from samestep.worker.contract import Job, Predictor, Setup, Tensors, Trainer

from .model import Model
from .operators import Operators
from .original import Original, original_predictor
from .replaying import Replaying
from .serving import graph_predictor
from .stock import Stock
from .tuned import Tuned


def prepare(setup: Setup) -> dict[str, str]:
    # By default compiled programs are kept in the temporary folder, and so lost at a restart.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path.home() / ".cache/torchinductor")
    torch.set_flush_denormal(setup.style == "tuned")  # before the threads start, which inherit it
    torch.set_num_threads(setup.threads)
    versions = {"version": str(torch.__version__)}
    return versions | _prepare_gpu(setup) if setup.device == "gpu" else versions


def _prepare_gpu(setup: Setup) -> dict[str, str]:
    if torch.version.cuda is None:
        raise Unavailable(f"PyTorch {torch.__version__} is a CPU-only build; use --python with a CUDA build")
    if not torch.cuda.device_count():
        raise Unavailable("PyTorch sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    torch.cuda.init()  # which says what is wrong with a driver
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = setup.precision == "tf32"
    torch.backends.cudnn.benchmark = setup.style == "tuned"
    cudnn = torch.backends.cudnn.version()
    return {"cuda": torch.version.cuda, "cudnn": f"{cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}"}


def trainer(job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    if (job.device, job.precision) == ("gpu", "bf16") and job.graph.operators & {"lstm", "lookup_lstm", "gru"}:
        raise Unsupported("PyTorch's autocast runs cuDNN's recurrent layers in fp16 when bf16 is asked for")
    if job.origin:
        return Stock(job, Original(job, weights), examples)
    if job.style == "stock":
        return Stock(job, Model(job, Operators(), weights), examples)
    return (Tuned if job.recipe == "eager" else Replaying)(job, weights, examples)


def predictor(job: Job, weights: Tensors) -> Predictor:
    return (original_predictor if job.origin else graph_predictor)(job, weights)
