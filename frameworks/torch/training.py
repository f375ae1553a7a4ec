"""What both styles share: the device, the precision and the loss."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from samestep.worker.contract import Array, Job, Weights

from .layers import Network
from .weights import export

DEVICES = {"cpu": "cpu", "gpu": "cuda"}


def compiles(job: Job) -> bool:
    return job.recipe in ("compiled", "compiled-graphs")


def mixed_precision(job: Job) -> AbstractContextManager[None]:
    if job.precision != "bf16":
        return nullcontext()
    # A CUDA graph can't hold autocast's cache of cast weights, and no weight is used twice in a step anyway.
    return torch.autocast(DEVICES[job.device], torch.bfloat16, cache_enabled=False)


def targets(job: Job, labels: Array) -> Tensor:
    """The labels as the loss takes them."""
    classes = torch.from_numpy(labels)
    return classes.float()[:, None] if job.binary else classes.long()


class Training:
    def __init__(self, job: Job, model: Network) -> None:
        self.job = job
        self.model = model.to(DEVICES[job.device])
        self.loss_fn = nn.BCEWithLogitsLoss() if job.binary else nn.CrossEntropyLoss()

    def weights(self) -> Weights:
        return export(self.job, self.model)

    def device(self) -> str:
        return "gpu" if all(weight.is_cuda for weight in self.model.parameters()) else "cpu"
