"""PyTorch."""

import os
from pathlib import Path

import torch

from samestep.errors import Unavailable, Unsupported
from samestep.worker.contract import Array, Job, Predictor, Trainer, Weights, walk

from .layers import chain, channels_first
from .replaying import Replaying
from .stock import Stock
from .training import DEVICES, mixed_precision
from .tuned import Tuned
from .weights import load


def prepare(job: Job) -> dict[str, str]:
    # By default compiled programs are kept in the temporary folder, and so lost at a restart.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path.home() / ".cache/torchinductor")
    torch.set_flush_denormal(job.style == "tuned")  # before the threads start, which inherit it
    torch.set_num_threads(job.threads)
    versions = {"version": str(torch.__version__)}
    return versions | _prepare_gpu(job) if job.device == "gpu" else versions


def _prepare_gpu(job: Job) -> dict[str, str]:
    if torch.version.cuda is None:
        raise Unavailable(f"PyTorch {torch.__version__} is a CPU-only build; use --python with a CUDA build")
    if not torch.cuda.device_count():
        raise Unavailable("PyTorch sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    torch.cuda.init()  # which says what is wrong with a driver
    if job.precision != "fp32" and torch.cuda.get_device_capability() < (8, 0):
        raise Unavailable(f"{job.precision} needs a GPU of compute capability 8.0 or more; use fp32")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = job.precision == "tf32"
    torch.backends.cudnn.benchmark = job.style == "tuned"
    cudnn = torch.backends.cudnn.version()
    return {"cuda": torch.version.cuda, "cudnn": f"{cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}"}


def trainer(job: Job, weights: Weights, inputs: Array, labels: Array) -> Trainer:
    if (job.device, job.precision) == ("gpu", "bf16") and any(layer.kind == "lstm" for layer in walk(job.layers)):
        raise Unsupported("PyTorch's autocast runs cuDNN's LSTM in fp16 when bf16 is asked for")
    kind = Stock if job.style == "stock" else Tuned if job.recipe == "eager" else Replaying
    return kind(job, weights, inputs, labels)


def predictor(job: Job, weights: Weights) -> Predictor:
    device = DEVICES[job.device]
    model = load(job, chain(job.layers), weights, training=False)
    model.to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def predict(inputs: Array) -> Array:
        with mixed_precision(job):
            outputs = model(channels_first(torch.from_numpy(inputs).to(device)))
        return (outputs.movedim(1, 3) if outputs.ndim == 4 else outputs).float().cpu().numpy()

    return predict
