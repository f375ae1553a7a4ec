"""The user's own module and batch, behind one plain call."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from samestep.errors import BadInput
from samestep.worker import user_code
from samestep.worker.contract import Array, Origin


class UsersModel(nn.Module):
    """It takes the tensors of `given` in order. It gives the output, and after that the loss if that is its own."""

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        torch.manual_seed(0)
        model, inputs, targets = user_code.call(origin)
        if not isinstance(model, nn.Module):
            raise BadInput(
                f"its model is a {type(model).__name__}, not a torch.nn.Module; "
                "for a Keras model, `import keras` in the file"
            )
        self.model = model.train() if not any(each.training for each in model.modules()) else model
        places, self.layout = pytree.tree_flatten_with_path(inputs)
        self.leaves = [_tensor(each) if hasattr(each, "__array__") else each for _, each in places]
        # A tensor without axes is a setting, as a number is.
        self.places = [place for place, each in enumerate(self.leaves) if isinstance(each, Tensor) and each.ndim]
        self.given = {_name(model, inputs, places[place][0]): self.leaves[place] for place in self.places}
        if targets is not None and not hasattr(targets, "__array__"):
            raise BadInput(f"its targets are a {type(targets).__name__}; return one tensor, or None for its own loss")
        self.targets = None if targets is None else _tensor(targets)
        sizes = {name: len(each) for name, each in self.given.items()}
        if not sizes:
            raise BadInput(f"its inputs hold no tensor; {user_code.RETURN}")
        sizes |= {} if self.targets is None else {"the targets": len(self.targets) if self.targets.ndim else 0}
        if len(set(sizes.values())) > 1 or 0 in sizes.values():
            found = ", ".join(f"{size} in {name}" for name, size in sizes.items())
            raise BadInput(f"the first axis of every input and of the targets must count the examples, but is {found}")

    def batch(self, size: int) -> list[Tensor]:
        """The given one, cut or repeated."""
        return [each[torch.arange(size) % len(each)] for each in self.given.values()]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        leaves = list(self.leaves)
        for place, tensor in zip(self.places, tensors, strict=True):
            leaves[place] = tensor
        inputs = pytree.tree_unflatten(leaves, self.layout)
        result = self.model(**inputs) if isinstance(inputs, dict) else self.model(*inputs)
        found = _tensors(result)
        if self.targets is not None:
            found = [each for each in found if each.ndim or len(tensors[0]) == 1]  # which `squeeze` leaves no axis
            if not found:
                raise BadInput("its model gives no tensor with axes; if it gives its loss, return None for the targets")
            return (found[0],)
        if not (losses := [each for each in found if each.numel() == 1 and each.ndim < 2]):
            raise BadInput("without targets its model must give its loss, alone or as `.loss`; return targets")
        beside = [each for each in found if each.ndim > 1 and each.shape[0] == tensors[0].shape[0]]
        return (*beside, losses[0].reshape(()))[0], losses[0].reshape(())


def _tensor(given: Any) -> Tensor:
    return torch.as_tensor(given).detach().cpu()


def _tensors(result: Any) -> list[Tensor]:
    """Those called loss and logits first."""
    if isinstance(result, Tensor):
        return [result]
    fields = result if isinstance(result, Mapping) else {}
    named = [fields.get(name, getattr(result, name, None)) for name in ("loss", "logits")]
    rest = fields.values() if fields else result if isinstance(result, tuple | list) else []
    return [tensor for each in (*named, *rest) if each is not None for tensor in _tensors(each)]


def _name(model: nn.Module, inputs: Any, path: tuple[Any, ...]) -> str:
    """As the parameters of `forward` are called."""
    words = [re.sub(r"\W", "", str(each)) for each in path]
    if isinstance(inputs, tuple):
        parameters = [each for each in inspect.signature(model.forward).parameters.values() if each.kind < 3]
        own = parameters[min(path[0].idx, len(parameters) - 1)] if parameters else None
        numbered = not own or path[0].idx >= len(parameters) or (own.kind == own.VAR_POSITIONAL and len(inputs) > 1)
        words[:1] = [own.name if own else "input", *words[:numbered]]
    return "_".join(words)


def as_array(tensor: Tensor) -> Array:
    """In the graph's types."""
    if tensor.is_floating_point():
        return tensor.float().numpy(force=True)
    return (tensor if tensor.dtype == torch.bool else tensor.long().clamp(-(2**31), 2**31 - 1).int()).numpy(force=True)
