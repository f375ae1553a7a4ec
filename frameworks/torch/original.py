"""The styles `original` and `compiled`: the user's own module under PyTorch's usual loss calls."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import cache as remembered
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from samestep.errors import Failed
from samestep.worker.contract import Array, Job, Origin, Predictor, Tensors

from .training import DEVICES, as_tensor, mixed_precision, require_compiler
from .users_model import UsersModel, as_array

LOSSES = {
    "binary_cross_entropy": F.binary_cross_entropy_with_logits,
    "squared_error": F.mse_loss,
    "absolute_error": F.l1_loss,
}


@remembered
def _made(origin: Origin) -> tuple[UsersModel, dict[nn.Module, bool]]:
    """One object for the trainer and the predictors, and which of its parts the user has left in training mode."""
    users = UsersModel(origin)
    return users, {each: each.training for each in users.modules()}


class Original(nn.Module):
    """It takes a batch in the order of the graph's inputs, and gives the loss."""

    def __init__(self, job: Job, weights: Tensors) -> None:
        super().__init__()
        assert job.origin
        self.origin, self.names, self.dropping = job.origin, job.graph.inputs, True
        self.users, self.modes = _made(job.origin)
        self.users.to(DEVICES[job.device])
        self.weights = _Weights(self.users.model, job.graph.weights)
        with torch.no_grad():
            for name, array in weights.items():
                self.weights[name].copy_(torch.from_numpy(array))
        if job.graph.loss:
            self._watch_others(job)
        # The graph lacks an input that changes nothing, but the module may still want it.
        usual = self.users.batch(job.batch_size)
        self.usual = {name: each.to(DEVICES[job.device]) for name, each in zip(self.users.given, usual, strict=True)}
        if job.style == "compiled":
            require_compiler(job)
        self.run: list[Callable[..., Any]] = [torch.compile(self.users) if job.style == "compiled" else self.users]

    def _watch_others(self, job: Job) -> None:
        """The optimizer has the graph's parameters, so no other may have a gradient."""
        own = {id(self.weights[name]) for name in job.graph.parameters}
        for name, weight in self.users.model.named_parameters():
            if weight.requires_grad and id(weight) not in own:
                weight.register_hook(partial(_refuse_gradient, name))
                weight.requires_grad_(job.nodes == 1)  # or DistributedDataParallel would wait for it

    def use_dropout(self, on: bool) -> None:
        self.dropping = on

    def outputs(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        return self.run[0](*(batch.get(name, each).to(each.dtype) for name, each in self.usual.items()))

    def forward(self, *tensors: Tensor) -> Tensor:
        if not self.users.training:  # a predictor has had it
            for module, training in self.modes.items():
                module.training = training
        batch = dict(zip(self.names, tensors, strict=True))
        with nullcontext() if self.dropping else WithoutDropout():
            outputs = self.outputs(batch)[-1]
        if self.origin.loss != "cross_entropy":
            return LOSSES[self.origin.loss](outputs, batch["labels"]) if self.origin.loss else outputs
        if self.origin.class_axis == outputs.ndim - 1:
            return F.cross_entropy(outputs.flatten(0, -2), batch["labels"].flatten())
        return F.cross_entropy(outputs.movedim(self.origin.class_axis, 1), batch["labels"])


def _refuse_gradient(name: str, gradient: Tensor | None) -> None:
    if gradient is not None and gradient.any():
        raise Failed(f"{name} has a gradient in your model, but none in the imported graph")


def original_predictor(job: Job, weights: Tensors) -> Predictor:
    """In `eval` mode. It shares the trainer's object, and so sets the trainer's weights too."""
    model, device = Original(job, weights), DEVICES[job.device]
    shape = job.graph.shape(job.graph.outputs[0])  # without axes, it is the model's own loss

    @torch.no_grad()
    def predict(batch: Tensors) -> list[Array]:
        if model.users.training:
            model.users.eval()
        with mixed_precision(job):
            outputs = model.outputs({name: as_tensor(each).to(device) for name, each in batch.items()})
        return [as_array(outputs[0 if shape else -1]).reshape(shape)]

    return predict


class _Weights(Mapping[str, Tensor]):
    """Looked up each time, since a module may assign a new tensor to its buffer."""

    def __init__(self, model: nn.Module, names: tuple[str, ...]) -> None:
        self.model, self.names = model, names

    def __getitem__(self, name: str) -> Tensor:
        owner, _, attribute = name.rpartition(".")
        return getattr(self.model.get_submodule(owner), attribute)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


_DROPOUTS = {F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, torch.dropout, torch.dropout_, torch.feature_dropout}
_RATES = {
    F.scaled_dot_product_attention: 4,
    F.multi_head_attention_forward: list(inspect.signature(F.multi_head_attention_forward).parameters).index(
        "dropout_p"
    ),
    **dict.fromkeys((torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu), 5),
}
"""The place of the dropout rate among each function's arguments."""


class WithoutDropout(TorchFunctionMode):
    """Only in force while dropout is off, so it costs the timed steps nothing. A module's `training` stays as it is.

    Stochastic depth draws by `bernoulli_(keep)` or `floor(keep + rand)`, and both give their mean, `keep`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.drawn = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _DROPOUTS:
            return args[0]
        if (place := _RATES.get(function)) and place < len(args):
            args = (*args[:place], 0.0, *args[place + 1 :])
        elif place:
            kwargs = {**kwargs, "dropout_p": 0.0}
        if function == Tensor.bernoulli_:
            return args[0].fill_(args[1] if args[1:] else kwargs.get("p", 0.5))
        if function in (torch.rand, torch.rand_like):
            zeros = function(*args, **kwargs) * 0
            self.drawn = zeros.ndim > 0
            return zeros
        if self.drawn and function in (torch.floor, Tensor.floor, Tensor.floor_):
            self.drawn = False
            return args[0]
        return function(*args, **kwargs)
