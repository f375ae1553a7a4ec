"""What both styles share: the device, the precision, and the state that the harness reads and replaces."""

import shutil
import sys
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, distributed, nn

from samestep.errors import Unavailable
from samestep.worker.contract import Array, Job, State, Tensors

DEVICES = {"cpu": "cpu", "gpu": "cuda"}


def mixed_precision(job: Job) -> AbstractContextManager[None]:
    if job.precision != "bf16":
        return nullcontext()
    # A CUDA graph can't hold autocast's cache of cast weights.
    return torch.autocast(DEVICES[job.device], torch.bfloat16, cache_enabled=job.style != "tuned")


def require_compiler(job: Job) -> None:
    compiler = "gcc" if job.device == "gpu" else "clang++" if sys.platform == "darwin" else "g++"
    if not shutil.which(compiler):
        raise Unavailable(f"torch.compile needs {compiler}, which isn't installed")


def as_tensor(array: Array) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.long() if tensor.dtype == torch.int32 else tensor


class Training:
    """Around any module that is on the job's device and gives the loss of a batch, in the order of the graph's inputs.

    The module has `weights`, its tensors by the graph's names, and `use_dropout(on)`. Afterwards `model` may be
    replaced by a wrapper of it. The state never moves in memory, as compiled programs and CUDA graphs need.
    """

    def __init__(self, job: Job, model: nn.Module) -> None:
        self.job, self.model, self.module = job, model, model
        self.weights: dict[str, Tensor] = model.weights
        self.parameters = {name: self.weights[name] for name in job.graph.parameters}
        self.moments = tuple(
            {name: torch.zeros_like(weight) for name, weight in self.parameters.items()}
            for _ in range(job.optimizer.moments)
        )
        self.counts: list[Tensor] = []  # Adam's steps so far
        _seed(0)

    def state(self) -> State:
        weights = {name: self.weights[name] for name in self.job.graph.weights}
        return State(_arrays(weights), tuple(map(_arrays, self.moments)))

    @torch.no_grad()
    def load(self, state: State) -> None:
        for tensors, arrays in zip((self.weights, *self.moments), (state.weights, *state.moments), strict=True):
            for name, array in arrays.items():
                tensors[name].copy_(torch.from_numpy(array))
        for count in self.counts:
            count.fill_(state.steps)
        _seed(state.steps)

    def use_dropout(self, on: bool) -> None:
        self.module.use_dropout(on)

    def device(self) -> str:
        return "gpu" if all(weight.is_cuda for weight in self.parameters.values()) else "cpu"


def _arrays(tensors: dict[str, Tensor]) -> Tensors:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def _seed(steps: int) -> None:
    """Each node has masks of its own."""
    joined = distributed.is_initialized()
    torch.manual_seed(steps * distributed.get_world_size() + distributed.get_rank() if joined else steps)
