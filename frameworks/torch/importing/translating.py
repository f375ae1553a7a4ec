"""Walks a program of ATen operators: constants are computed by PyTorch, and the rest become nodes by rules.py."""

import inspect
import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import core_aten_decompositions
from torch.fx import GraphModule, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import ShapeError, Value, constant
from samestep.graph.records import BOOL, FLOAT, INT
from samestep.worker import user_code

from ..users_model import as_array
from .rules import RESHAPES, RULES, SPLITS, TRANSPOSES, Uniform

_UNKNOWN = object()  # what follows from a tensor whose shape depends on the data
_REGIONS = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}  # the place of the body among the arguments
_BY_SHAPE = re.compile(r"new_\w+|(zeros|ones|full|empty)_like|sym_\w+")  # these read no element
_RANDOM = re.compile(r"rand.*|bernoulli|normal|uniform|multinomial|exponential|.*dropout|rrelu.*")


def _name(node: Node) -> str:
    """Without the overload, and for an operator that works in place without its underscore."""
    name = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
    return name.replace("__i", "__").strip("_") if name.startswith("__") else name.removesuffix("_")


def _writes(node: Node) -> bool:
    arguments = node.target._schema.arguments if hasattr(node.target, "_schema") else []
    return bool(arguments and arguments[0].alias_info and arguments[0].alias_info.is_write)


def _memory(node: Any) -> set[int]:
    tensors = pytree.tree_leaves(node.meta.get("val")) if isinstance(node, Node) else []
    return {each.untyped_storage()._cdata for each in tensors if isinstance(each, Tensor)}


def changing(module: GraphModule) -> set[str]:
    """The placeholders that the program writes to, or takes for running statistics."""
    written: set[int] = set()
    for node in (node for each in module.modules() if isinstance(each, GraphModule) for node in each.graph.nodes):
        statistics = node.args[3:5] if _name(node) in ("batch_norm", "instance_norm") else ()
        written.update(*map(_memory, (*node.args[: _writes(node)], *statistics)))
    return {node.name for node in module.graph.nodes if node.op == "placeholder" and _memory(node) & written}


class Translation:
    """A node stands for a Value, or for a real tensor or number where that depends on no input and no weight.

    A write goes up through the views to the tensor that owns the memory, and its other views are then made again.
    """

    def __init__(self) -> None:
        self.found: dict[Node, Any] = {}
        self.bases: dict[Node, Node] = {}
        self.views: dict[Node, list[Node]] = {}
        self.refused: dict[str, None] = {}

    def of(self, module: GraphModule, inputs: Sequence[Any]) -> tuple[list[Value], dict[Value, Value]]:
        """The outputs, and the next value of each buffer that changes. Raises BadInput."""
        module.graph.eliminate_dead_code(lambda node: node.op != "call_function" or _has_effect(node))
        outputs, updates = self._walk(module, inputs), {}
        for node, before in zip(module.graph.nodes, inputs, strict=False):
            if isinstance(before, Value) and before.kind != "input" and (after := self._read(node)) is not before:
                updates[before] = op.stop_gradient(_lifted(after)) if not _is_statistic(after) else after
                if before.kind == "parameter":
                    self.refused[f"a change to the parameter {before.name} in `forward`"] = None
        user_code.refuse(self.refused)
        return list(map(_lifted, outputs)), updates

    def _walk(self, module: GraphModule, inputs: Sequence[Any], inside: bool = False) -> Any:
        """`inputs` are what the placeholders stand for, or the nodes whose other names they are."""
        given, (*nodes, output) = iter(inputs), module.graph.nodes
        for node in nodes:
            if node.op == "get_attr":
                self.found[node] = operator.attrgetter(node.target)(module)
            elif node.op == "placeholder" and isinstance(each := next(given), Node):
                self._link(node, each)
            elif node.op == "placeholder":
                self.found[node] = each
            else:
                try:
                    self._take(node)
                except (NotImplementedError, ShapeError) as error:
                    if inside:
                        raise
                    self._refuse(node, str(error))
        return map_arg(output.args[0], self._read)

    def _take(self, node: Node) -> None:
        result = self._result(node)
        if _writes(node) and result is not self._read(node.args[0]):
            self._write(node.args[0], result)
        if _writes(node) or (node.args and _memory(node) & _memory(node.args[0])):
            self._link(node, node.args[0])
        self.found[node] = result

    def _link(self, view: Node, base: Node) -> None:
        self.bases[view] = base
        self.views.setdefault(base, []).append(view)

    def _read(self, node: Node) -> Any:
        if node not in self.found:
            same = node.op == "placeholder" or _writes(node)
            self.found[node] = self._read(self.bases[node]) if same else self._result(node)
        return self.found[node]

    def _write(self, node: Node, new: Any) -> None:
        if base := self.bases.get(node):
            same = node.op == "placeholder" or _writes(node) or new is _UNKNOWN
            self._write(base, new if same else _written_back(node, self._read(base), new))
        else:
            waiting = list(self.views.get(node, ()))
            while waiting:
                self.found.pop(view := waiting.pop(), None)
                waiting += self.views.get(view, ())
        self.found[node] = new

    def _result(self, node: Node) -> Any:
        name = _name(node)
        if name.startswith("_assert"):
            return None
        if name in _REGIONS:
            return self._region(node, name)
        args, kwargs = map_arg((node.args, node.kwargs), self._read)
        if _BY_SHAPE.fullmatch(name):
            args = _zeros(node.args[0].meta["val"]), *args[1:]
        if "empty" in name:  # whose elements would differ from one import to the next
            return node.target(*args, **kwargs).zero_()
        leaves = pytree.tree_leaves((args, kwargs))
        if any(each is _UNKNOWN for each in leaves):
            return _UNKNOWN
        if node.target is operator.getitem:
            if args[1] >= len(args[0]):
                raise NotImplementedError("only the first of that operator's results is imported")
            return args[0][args[1]]
        if not any(isinstance(each, Value | Uniform) for each in leaves) and not _RANDOM.fullmatch(name):
            return node.target(*args, **kwargs)
        if not hasattr(node.target, "_schema") or not _is_static(node.meta.get("val")):
            raise NotImplementedError("its result's shape, or which operators run, depends on the data")
        if any(isinstance(each, Uniform) for each in leaves):
            return Uniform.after(name, *args)
        try:
            return self._by_rule(node, name, args, kwargs)
        except (NotImplementedError, ShapeError) as error:
            return self._by_decomposition(node, name, args, kwargs, error)

    def _region(self, node: Node, name: str) -> Any:
        """The body of a `torch.no_grad` or `torch.autocast`."""
        if name == "wrap_with_autocast" and node.args[2] and node.args[1] != torch.float32:
            raise NotImplementedError("the model chooses its own precision; use --precision")
        body, *inputs = node.args[_REGIONS[name] :]
        outputs = self._walk(self._read(body), inputs)
        if name == "wrap_with_autocast" or node.args[0]:
            return outputs
        return pytree.tree_map_only(Value, RULES["detach"], outputs)

    def _by_rule(self, node: Node, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A rule gets its required parameters in the operator's order, the others by name, and `out` if it asks."""
        if name not in RULES:
            raise NotImplementedError
        rule, out, schema = RULES[name], node.meta["val"], node.target._schema.arguments
        named = {each.name: each.default_value for each in schema} | kwargs
        named |= zip((each.name for each in schema), args, strict=False)
        named = pytree.tree_map_only(Tensor, _lifted, named) | {"out": out}
        wanted = inspect.signature(rule).parameters.values()
        required = sum(each.default is each.empty and each.kind != each.KEYWORD_ONLY for each in wanted)
        by_name = {each.name: named[each.name] for each in list(wanted)[required:] if each.name in named}
        result = rule(*list(named.values())[:required], **by_name)
        if name == "batch_norm":
            result, *statistics = result
            for place, each in zip(node.args[3:5], statistics, strict=False):
                self._write(place, each)
        if isinstance(out, Tensor):
            return result if isinstance(result, Uniform) else _conformed(result, out)
        return list(map(_conformed, result, out))

    def _by_decomposition(self, node: Node, name: str, args: Any, kwargs: Any, error: Exception) -> Any:
        """PyTorch can write most rare operators with common ones."""
        target, (leaves, layout) = node.target, pytree.tree_flatten((args, kwargs))
        if _RANDOM.fullmatch(name):
            raise NotImplementedError("the only random numbers are those of dropout and stochastic depth")
        metas = pytree.tree_leaves(map_arg((node.args, node.kwargs), lambda each: each.meta.get("val")))
        places = [place for place, each in enumerate(leaves) if isinstance(each, Value | Tensor)]

        def call(*tensors: Tensor) -> Any:
            own = dict(zip(places, tensors, strict=True))
            (first, *args), kwargs = pytree.tree_unflatten([own.get(*each) for each in enumerate(leaves)], layout)
            return target(first.clone() if _writes(node) else first, *args, **kwargs)

        try:
            module = make_fx(call, core_aten_decompositions(), "fake")(*(_zeros(metas[place]) for place in places))
        except Exception:
            raise error from None
        if any(_name(each) == name for each in module.graph.nodes if each.op == "call_function"):
            raise error
        module.graph.eliminate_dead_code()
        return self._walk(module, [leaves[place] for place in places], inside=True)

    def _refuse(self, node: Node, reason: str) -> None:
        """Go on with a stand-in, so that all such operators are named at once."""
        path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
        owner = f"{path.removeprefix('users.model').lstrip('.')} ({str(kind).rpartition('.')[2]})".strip()
        place = node.meta.get("custom", {}).get("source", "")
        # The same line fails in every layer, and is named once.
        if not any(each.startswith(f"{_name(node)} in") and place and place in each for each in self.refused):
            self.refused[f"{_name(node)} in {owner}{place}{': ' * bool(reason)}{reason}"] = None
        out = node.meta.get("val")
        stand_in = pytree.tree_map_only(Tensor, lambda each: Value(tuple(each.shape), _dtype(each)), out)
        self.found[node] = stand_in if _is_static(out) else _UNKNOWN


def _has_effect(node: Node) -> bool:
    return _writes(node) or _name(node) in (*_REGIONS, "batch_norm") or "out" in node.kwargs


def _is_statistic(value: Any) -> bool:
    return isinstance(value, Value) and bool(value.made_by("batch_norm", shared=True))


def _is_static(out: Any) -> bool:
    tensors = [each for each in pytree.tree_leaves(out) if each is not None]
    return all(isinstance(each, Tensor) and all(type(size) is int for size in each.shape) for each in tensors)


def _zeros(like: Tensor) -> Tensor:
    if not _is_static(like):
        raise NotImplementedError("its input's shape depends on the data")
    return torch.zeros((), dtype=like.dtype).expand(like.shape).contiguous()


def _dtype(tensor: Tensor) -> str:
    return FLOAT if tensor.is_floating_point() else BOOL if tensor.dtype == torch.bool else INT


def _lifted(x: Any) -> Value:
    if isinstance(x, Tensor) and (x.is_complex() or not x.numel()):
        if x.is_complex():
            raise NotImplementedError("a graph has no complex numbers")
        return Value(tuple(x.shape), _dtype(x))  # only `cat` takes it
    return x if isinstance(x, Value) else constant(as_array(x))


def _conformed(result: Any, out: Tensor) -> Value:
    """In the type and the shape that PyTorch gives."""
    if out.dtype in (torch.float16, torch.bfloat16) or out.is_complex():
        raise NotImplementedError(f"a graph has no {out.dtype}")
    if not out.numel():
        return Value(tuple(out.shape), _dtype(out))
    result = result if isinstance(result, Value) else constant(result)
    return op.broadcast(forms.cast(result, _dtype(out)), shape=out.shape)


def _written_back(view: Node, base: Any, new: Any) -> Any:
    """The base of a view that has been written to."""
    name, settings = _name(view), view.args[1:]
    if name == "getitem":
        return [new if place == settings[0] else each for place, each in enumerate(base)]
    base, new = pytree.tree_map(_lifted, (base, new))
    if name in SPLITS:
        return forms.concat(new, settings[1] if settings[1:] else 0)
    if name in (*RESHAPES, "to", "detach", "contiguous", "dropout") or (name == "slice" and new.shape == base.shape):
        return forms.reshape(new, base.shape)
    if name in TRANSPOSES:
        order = TRANSPOSES[name](base.ndim, *settings)
        return op.transpose(new, axes=sorted(range(base.ndim), key=order.__getitem__))
    if name in ("slice", "select"):
        return RULES[f"{name}_scatter"](base, new, *settings)
    raise NotImplementedError(f"it writes into a view that {name} made")
