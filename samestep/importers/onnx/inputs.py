"""The shapes of a file's inputs, with a size for each axis that it leaves open."""

import json
from collections.abc import Mapping

import onnx

from samestep.errors import BadInput, unknown
from samestep.graph.records import Tensor
from samestep.importers.onnx.nodes import graph_type
from samestep.reading import at


class Inputs:
    def __init__(self, graph: onnx.GraphProto, sizes: Mapping[str, int], file_name: str) -> None:
        stored = {each.name for each in graph.initializer}  # old files list their weights among the inputs
        declared = {each.name: each.type.tensor_type for each in graph.input if each.name not in stored}
        if not declared:
            raise BadInput("it has no input; export it with a batch of examples")
        self.types, self.axes = dict[str, str](), dict[str, list[int | str]]()
        for name, tensor in declared.items():
            with at(f"the input {name}"):
                if not tensor.shape.dim:
                    raise BadInput("it should be a tensor whose first axis counts the examples; export it as one")
                self.types[name] = graph_type(tensor.elem_type)
            self.axes[name] = [
                each.dim_value if each.dim_value > 0 else each.dim_param.strip("?") or f"{name}.{axis}"
                for axis, each in enumerate(tensor.shape.dim)
            ]
        firsts = {axes[0] for axes in self.axes.values()}
        self.batch_names = {each for each in firsts if isinstance(each, str)}
        if len(firsts - self.batch_names) + bool(self.batch_names) > 1:
            listed = ", ".join(f"{name} has {axes[0]}" for name, axes in self.axes.items())
            raise BadInput(f"the first axis of every input should count the examples, but {listed}; export it so")
        named = dict.fromkeys(each for axes in self.axes.values() for each in axes if isinstance(each, str))
        self._check(sizes, list(named), file_name)
        self.sizes = sizes
        self.fixed_batch = next((each for each in firsts if isinstance(each, int)), 0)

    def _check(self, sizes: Mapping[str, int], names: list[str], file_name: str) -> None:
        needed = [name for name in names if name not in self.batch_names]
        for name in sizes.keys() - needed:
            if name in self.batch_names:
                raise BadInput(f"{name} is the batch; set it by `batch_size` under [training], or by --batch-size")
            raise unknown("axis", name, needed) if needed else BadInput("it leaves no size open; remove `sizes`")
        if missing := [name for name in needed if name not in sizes]:
            example = ", ".join(f"{json.dumps(name)} = {sizes.get(name, 128)}" for name in needed)
            raise BadInput(
                f"it leaves the size of {' and '.join(missing)} open; give --model a TOML file beside it, with these "
                f"two lines and your own sizes:\n  source = {json.dumps(file_name)}\n  sizes = {{ {example} }}"
            )

    def at_batch(self, size: int) -> dict[str, Tensor]:
        sizes = {**self.sizes, **dict.fromkeys(self.batch_names, size)}
        return {
            name: Tensor(
                (size, *(sizes[each] if isinstance(each, str) else each for each in axes[1:])), self.types[name]
            )
            for name, axes in self.axes.items()
        }
