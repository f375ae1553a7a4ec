"""From the user's module to a graph, by way of `torch.export`."""

import warnings
from traceback import FrameSummary, extract_tb, walk_stack
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.fx.traceback import annotate, preserve_node_meta
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from samestep.errors import BadInput
from samestep.graph.building import Value, batch_input, buffer, build, forward, parameter
from samestep.graph.records import Graph, Tensors
from samestep.worker import user_code
from samestep.worker.contract import Origin

from ..users_model import UsersModel, as_array
from .translating import Translation, changing


class Importer:
    loss, channels_last = "", False

    def __init__(self, origin: Origin) -> None:
        self.users = users = UsersModel(origin)
        self.inputs = {name: as_array(each) for name, each in users.given.items()}
        self.targets = None if users.targets is None else as_array(users.targets)
        self.batch_size = len(next(iter(self.inputs.values())))
        self.notes = list[str]()
        # A shared weight goes by its first name, as in `named_parameters`.
        self.names = {id(each): name for name, each in [*users.model.named_parameters(), *users.model.named_buffers()]}
        state = users.model.state_dict(keep_vars=True)
        self.state = {name: each for name, each in state.items() if isinstance(each, Tensor)}
        self.aliases = {
            name: self.names[id(each)] for name, each in self.state.items() if self.names.get(id(each), name) != name
        }
        for name, weight in users.model.named_parameters():
            if torch.nn.parameter.is_lazy(weight):
                raise BadInput(f"{name} has no shape yet; call the model once in your function")
            if weight.is_floating_point() and weight.dtype != torch.float32:
                raise BadInput(f"{name} is {weight.dtype}; return `model.float()`, and use --precision for bfloat16")

    def weights(self) -> Tensors:
        """The state dict, and any buffer outside it that training changes."""
        tensors = {name: each for name, each in self.state.items() if name not in self.aliases} | self.used
        return {name: as_array(each) if each.is_floating_point() else each.numpy() for name, each in tensors.items()}

    def graph(self, batch_size: int) -> Graph:
        batch = self.users.batch(batch_size)
        program = self._exported(batch)
        inputs = (
            batch_input(name, each.shape, self.inputs[name].dtype.name)
            for name, each in zip(self.inputs, batch, strict=True)
        )
        if any("grouped_mm" in str(node.target) for node in program.graph.nodes):
            self.notes = [
                "Shapes are static, so in the graph every token goes through every expert, unlike in your model."
            ]
        held, changed = program.state_dict | program.constants, changing(program.graph_module)
        leaves: dict[str, Value] = {}
        self.used: dict[str, Tensor] = {}

        def placeholder(spec: Any) -> Value | Tensor:
            if spec.target is None:
                return next(inputs)
            tensor = held[spec.target]
            name, is_parameter = self.names.get(id(tensor)), isinstance(tensor, torch.nn.Parameter)
            if not (name and tensor.is_floating_point() and (is_parameter or spec.arg.name in changed)):
                return tensor.detach().clone()  # a constant
            self.used[name] = tensor
            return leaves.setdefault(name, (parameter if tensor.requires_grad else buffer)(name, tensor.shape))

        translation = Translation()
        outputs, updates = translation.of(
            program.graph_module, list(map(placeholder, program.graph_signature.input_specs))
        )
        return forward(outputs, updates) if self.targets is not None else build(outputs[:1], outputs[1], updates)

    def _exported(self, batch: list[Tensor]) -> ExportedProgram:
        try:
            with warnings.catch_warnings(action="ignore"), preserve_node_meta(), _Tracing():
                return torch.export.export(_Assigning(self.users), tuple(batch))
        except BadInput:
            raise
        except Exception as error:
            with user_code.explained("its model fails on its inputs: "):
                self.users(*self.users.given.values())
            place = user_code.source_line(reversed(extract_tb(error.__traceback__)), ["torch"])
            if isinstance(error, GuardOnDataDependentSymNode) or "data-dependent" in str(error).lower():
                raise BadInput(
                    f"its control flow depends on the data{place}; every step must run the same operators, "
                    "so compute both branches and choose by torch.where"
                ) from None
            said = str(error).strip().partition("\n")[0][:300]
            raise BadInput(
                f"torch.export can't trace it ({type(error).__name__}: {said}){place}; write that with tensor operators"
            ) from None


class _Assigning(torch.nn.Module):
    """Export loses a new tensor that is assigned to a buffer, so this copies it into the old one."""

    def __init__(self, users: UsersModel) -> None:
        super().__init__()
        self.users = users

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        before = dict(self.named_buffers())
        outputs = self.users(*tensors)
        for name, new in self.named_buffers():
            if (old := before.get(name, new)) is not new and old.shape == new.shape:
                old.copy_(new.detach())
        return outputs


class _Tracing(TorchFunctionMode):
    """Lets two things pass that only seem to be in the way.

    Many transformers skip a layer `if torch.rand([]) < rate`, which at a rate of zero depends on nothing. And batch
    norm refuses to train on one value, but the graph for a batch of one is wanted for predicting.
    """

    drawn: Tensor | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.lt, Tensor.__lt__) and args[0] is self.drawn and args[1] == 0:
            return False
        if function is F.batch_norm and args[0].numel() == args[0].shape[1]:
            kwargs = kwargs | {"training": False}
        # PyTorch's own record of the source leaves out every function but `forward`.
        frames = (FrameSummary(each.f_code.co_filename, line, "", lookup_line=False) for each, line in walk_stack(None))
        with annotate({"source": user_code.source_line(frames, ["torch"])}):
            result = function(*args, **kwargs or {})
        if function is torch.rand and not result.ndim:
            self.drawn = result
        return result
