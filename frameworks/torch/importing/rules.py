"""Each ATen operator as nodes of the graph. For a call that it can't take, a rule raises NotImplementedError.

The parameters with defaults have ATen's names, and `out` has the shape and the type of the result.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value, constant
from samestep.graph.forms import floats
from samestep.graph.records import BOOL, FLOAT

MEAN = 1  # among ATen's reductions
FEW = 16  # of the largest elements, which are found one by one

RESHAPES = ("view", "reshape", "_unsafe_view", "flatten", "unflatten", "squeeze", "unsqueeze", "view_as", "alias")
SPLITS = ("split", "split_with_sizes", "chunk", "unsafe_split", "unsafe_chunk", "tensor_split")


def _swapped(rank: int, first: int = 0, second: int = -1) -> list[int]:
    order = list(range(rank))
    if rank:
        order[first], order[second] = order[second], order[first]
    return order


TRANSPOSES: dict[str, Callable[..., list[int]]] = {
    "transpose": _swapped,
    "swapaxes": _swapped,
    "t": _swapped,
    "permute": lambda rank, dims: [each % rank for each in dims],
}


def only_if(condition: object, reason: str = "") -> None:
    if not condition:
        raise NotImplementedError(reason)


@dataclass(frozen=True)
class Uniform:
    """`offset + rand(shape)`, which can only be floored: that is how stochastic depth draws its masks."""

    shape: tuple[int, ...]
    offset: float = 0.0

    @staticmethod
    def after(name: str, x: Any, other: Any = None) -> "Uniform | Value":
        if name == "add" and isinstance(x, Uniform) and isinstance(other, int | float):
            return Uniform(x.shape, x.offset + other)
        only_if(
            name == "floor" and 0 < x.offset <= 1, "the only random numbers are those of dropout and stochastic depth"
        )
        return _bernoulli(x, x.offset)


def _bernoulli(x: Value | Uniform, p: Any = None) -> Value:
    """As a dropout of its own mean, which is what it gives when dropout is off."""
    only_if(isinstance(p, int | float) and p > 0)
    return op.dropout(op.broadcast(constant(float(p)), shape=x.shape), rate=1 - p)


def _joined(tensors: Sequence[Value], dim: int = 0) -> Value:
    return forms.concat([each for each in tensors if each.size], dim)


def _parts(x: Value, dim: int = 0, *, out: Any) -> Sequence[Value]:
    return op.split(x, axis=dim % x.ndim, sizes=[each.shape[dim] for each in out])


def _slice(
    x: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1, *, out: Any
) -> Value:
    return forms.sliced(x, dim, start, end, step) if out.numel() else x


def _slice_scatter(x: Value, new: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Value:
    places, size = range(x.shape[dim])[start:end:step], x.shape[dim]
    if not places:
        return x
    if step > 1:
        return _put(x, [*[None] * (dim % x.ndim), constant(list(places))], new)
    before = [forms.sliced(x, dim, 0, places.start)] if places.start else []
    return forms.concat([*before, new, *([forms.sliced(x, dim, places.stop)] if places.stop < size else [])], dim)


def _whole_numbers(indices: Sequence[Value | None]) -> list[Value | None]:
    """With the places where a constant mask is true, instead of it."""
    found: list[Value | None] = []
    for each in indices:
        only_if(not each or each.dtype != BOOL or each.array is not None, "a mask of the data chooses its elements")
        found += map(constant, np.nonzero(each.array)) if each and each.dtype == BOOL else [each]  # type: ignore[arg-type]
    return found


def _put(x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False) -> Value:
    mask = indices[-1]
    if mask and mask.dtype == BOOL and not any(indices[:-1]) and values.size == 1 and not accumulate:
        after = x.ndim - mask.ndim - len(indices) + 1
        return forms.where(forms.reshape(mask, mask.shape + (1,) * after), forms.reshape(values, ()), x)
    indices = _whole_numbers(indices)
    if not accumulate and all(not each or each.array is not None for each in indices):
        sources = np.arange(x.size).reshape(x.shape)
        where = tuple(each.array if each else slice(None) for each in indices)
        sources[where] = x.size + np.arange(values.size).reshape(values.shape)
        return op.gather(
            forms.concat([forms.reshape(each, [-1]) for each in (x, values)], 0), constant(sources), axis=0
        )
    leading, rest = (x.shape[: len(indices)], x.shape[len(indices) :]) if all(indices) else (x.shape, ())
    places = forms.indexed(constant(np.arange(math.prod(leading)).reshape(leading)), indices)
    rows = forms.reshape(op.broadcast(values, shape=(*places.shape, *rest)), (-1, *rest))
    y = forms.with_rows(forms.reshape(x, (-1, *rest)), forms.reshape(places, [-1]), rows, accumulate)
    return forms.reshape(y, x.shape)


def _index_put(adding: bool) -> Callable[..., Value]:
    def rule(x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
        rows, new = (op.move_axis(each, dim % x.ndim, 0) for each in (x, forms.mul(source, alpha)))
        return op.move_axis(forms.with_rows(rows, index, new, adding), 0, dim % x.ndim)

    return rule


def _histogram(x: Value, bins: int, low: float, high: float) -> Value:
    only_if(low < high, "the data decides its range")
    inside = forms.logical_and(forms.less_equal(low, x), forms.less_equal(x, high))
    place = forms.minimum(forms.floor(forms.div(forms.mul(forms.sub(x, low), bins), high - low)), bins - 1)
    return forms.reduce_sum(forms.one_hot(forms.reshape(forms.where(inside, place, -1), [-1]), bins), 0)


def _grouped(x: Value, matrices: Value, offs: Value | None = None, bias: Value | None = None) -> Value:
    only_if(offs and not bias and (x.ndim, matrices.ndim) == (2, 3))
    return forms.grouped_matmul(x, matrices, offs)  # type: ignore[arg-type]


def _pad(x: Value, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Value:
    pads = [*[(0, 0)] * (x.ndim - len(pad) // 2), *reversed(list(zip(pad[::2], pad[1::2], strict=True)))]
    return forms.padded(x, pads, {"replicate": "edge", "circular": "wrap"}.get(mode, mode), value or 0.0)


def _roll(x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    y = x if dims else forms.reshape(x, [-1])
    for shift, dim in zip(shifts, dims or [0], strict=True):
        y = forms.roll(y, shift, dim)
    return forms.reshape(y, x.shape)


def _repeat_interleave(x: Value, repeats: Any, dim: int | None = None) -> Value:
    only_if(isinstance(repeats, int))
    return forms.repeat(forms.reshape(x, [-1]) if dim is None else x, repeats, dim or 0)


def _divide(a: Value, b: Value, rounding_mode: str | None = None) -> Value:
    return {None: forms.div, "floor": forms.floor_divide, "trunc": forms.trunc_divide}[rounding_mode](a, b)


def _extreme(largest: bool) -> Callable[..., Any]:
    def rule(x: Value, other: Value | None = None, dim: int | None = None, keepdim: bool = False) -> Any:
        if other:
            return (forms.maximum if largest else forms.minimum)(x, other)
        if dim is None:
            return (forms.reduce_max if largest else forms.reduce_min)(x)
        place = (forms.argmax if largest else forms.argmin)(x, dim, True)  # which alone gets the gradient
        return [each if keepdim else forms.squeeze(each, dim) for each in (forms.take_along(x, place, dim), place)]

    return rule


def _reduction(reduce: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, dim=None, keepdim=False: reduce(x, None if dim in ([], ()) else dim, keepdim)


def _variance(x: Value, dim: Any = None, unbiased: bool = True, correction: Any = None, keepdim: bool = False) -> Value:
    return forms.variance(x, dim or None, keepdim, unbiased if correction is None else correction)


def _top_k(x: Value, k: int, dim: int = -1, largest: bool = True) -> tuple[Value, Value]:
    if k <= FEW:
        return forms.top_k(x, k, dim, largest)
    values, indices = forms.sort(x, dim, largest)
    return forms.sliced(values, dim, 0, k), forms.sliced(indices, dim, 0, k)


def _running_max(x: Value, dim: int) -> list[Value]:
    """Without the indices. Each pass doubles how far back it has looked."""
    size = x.shape[dim]
    for reach in (2**count for count in range((size - 1).bit_length())):
        later = forms.maximum(forms.sliced(x, dim, reach), forms.sliced(x, dim, 0, size - reach))
        x = forms.concat([forms.sliced(x, dim, 0, reach), later], dim)
    return [x]


def _scatter(x: Value, dim: int, index: Value, src: Any, reduce: str | None = None) -> Value:
    only_if(reduce in (None, "add") and op.with_size(index.shape, dim % x.ndim) == op.with_size(x.shape, dim % x.ndim))
    src = floats(src)
    for axis, size in enumerate(index.shape[: src.ndim]):
        src = forms.sliced(src, axis, 0, size)
    return forms.scattered(x, index, src, dim, adding=bool(reduce))


def _each(setting: Sequence[int], count: int) -> list[int]:
    return list(setting) * count if len(setting) == 1 else list(setting)


def _both_sides(padding: Sequence[int], count: int) -> op.Pads:
    return [(each, each) for each in _each(padding, count)]


def _conv(x: Value, weight: Value, bias: Value | None, stride: Any, padding: Any, dilation: Any, groups: int) -> Value:
    count, images = weight.ndim - 2, forms.with_rank(x, weight.ndim)
    strides, dilations = _each(stride, count), _each(dilation, count)
    if padding == "same":
        pads = forms.same_pads(images.shape[2:], weight.shape[2:], strides, dilations)
    else:
        pads = _both_sides([0] if padding == "valid" else padding, count)
    y = forms.conv(images, weight, bias, strides=strides, pads=pads, dilations=dilations, groups=groups)
    return forms.reshape(y, y.shape[-x.ndim :])


def _conv_transpose(
    x: Value, weight: Value, bias: Value | None, stride: Any, padding: Any, more: Any, groups: int, dilation: Any
) -> Value:
    count = weight.ndim - 2
    strides, more, dilations = (_each(each, count) for each in (stride, more, dilation))
    pads = _both_sides(padding, count)
    return forms.conv_transpose(
        x, weight, bias, strides=strides, pads=pads, output_padding=more, dilations=dilations, groups=groups
    )


def _pool(count: int, largest: bool) -> Callable[..., Value]:
    def rule(
        x: Value,
        window: Sequence[int],
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int] = (1,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:
        only_if(set(dilation) == {1} and not divisor_override, "it has a dilation or a divisor")
        sizes = forms.with_rank(x, count + 2), _each(window, count), _each(stride or window, count)
        pool = forms.max_pool if largest else functools.partial(forms.avg_pool, count_pads=count_include_pad)
        y = pool(*sizes, _both_sides(padding, count), ceil=ceil_mode)
        return forms.reshape(y, y.shape[-x.ndim :])

    return rule


def _adaptive(count: int, largest: bool) -> Callable[..., Any]:
    def rule(x: Value, size: Sequence[int]) -> Any:
        y = forms.adaptive_pool(forms.with_rank(x, count + 2), _each(size, count), largest)
        y = forms.reshape(y, y.shape[-x.ndim :])
        return [y] if largest else y  # without the indices

    return rule


def _resize(mode: str) -> Callable[..., Value]:
    def rule(x: Value, align_corners: bool = False, scale_factors: Any = None, *, out: Any) -> Value:
        sizes = zip(x.shape[2:], scale_factors or (), out.shape[2:], strict=False)
        exact = align_corners or all(old * factor == new for old, factor, new in sizes)
        only_if(exact, "its scale gives no whole size; give `size` instead")
        return forms.resize(x, out.shape[2:], mode, align_corners)

    return rule


def _batch_norm(
    x: Value, scale: Any, shift: Any, mean: Any, variance: Any, training: bool, momentum: float, epsilon: float
) -> tuple[Value, ...]:
    """With the next running statistics, if it has any."""
    if not training:
        return (forms.fixed_batch_norm(x, scale, shift, mean, variance, epsilon=epsilon),)
    y = forms.batch_norm(x, scale, shift, mean, variance, epsilon=epsilon, momentum=1 - momentum, unbiased=True)
    return y if mean else y[:1]


def _instance_norm(x: Value, scale: Any, shift: Any, mean: Any, eps: float = 1e-5) -> Value:
    only_if(not mean, "it keeps running statistics")
    return forms.group_norm(x, scale, shift, groups=x.shape[1], epsilon=eps)


def _embedding(table: Value, tokens: Value, padding_idx: int, scale_grad_by_freq: bool, sparse: bool) -> Value:
    only_if(not (scale_grad_by_freq or sparse), "its gradient is sparse or scaled; leave those settings off")
    return forms.embedding(table, tokens, None if padding_idx < 0 else padding_idx)


def _embedding_bag(
    table: Value, tokens: Value, offsets: Value, mode: int = 0, per_sample_weights: Any = None, padding_idx: Any = None
) -> list[Value]:
    size = tokens.size // offsets.size
    even = offsets.array is not None and (offsets.array == np.arange(offsets.size) * size).all()
    only_if(even and padding_idx is None, "its bags differ in size; give it a matrix of indices, without padding")
    rows = forms.embedding(table, forms.reshape(tokens, (-1, size)))
    rows = rows * forms.reshape(per_sample_weights, (-1, size, 1)) if per_sample_weights else rows
    return [(forms.reduce_sum, forms.reduce_mean, forms.reduce_max)[mode](rows, 1)]


def _attention(
    queries: Value, keys: Value, values: Value, mask: Any, dropout: float, causal: bool, scale: float | None = None
) -> Value:
    # Left padding can hide every key from a query, but only by a mask that has a row for each query.
    own = made.inputs[0] if mask and (made := mask.made_by("broadcast", shared=True)) else mask
    attend = (
        forms.guarded_attention if own and own.dtype == BOOL and own.ndim > 1 and own.shape[-2] > 1 else forms.attention
    )
    return attend(queries, keys, values, mask, scale=scale, causal=causal, dropout=dropout)


def _recurrent(cell: Any) -> Callable[..., Any]:
    def rule(
        x: Value,
        hx: Any = None,
        params: Sequence[Value] = (),
        has_biases: bool = True,
        num_layers: int = 1,
        dropout: float = 0.0,
        train: bool = True,
        bidirectional: bool = False,
        batch_first: bool | None = None,
    ) -> Any:
        ways, count = 1 + bidirectional, 2 + 2 * has_biases
        only_if(batch_first is not None, "it takes packed sequences; give it padded ones")
        only_if(len(params) == num_layers * ways * count, "it has a projection")
        states, directions = hx if cell == "lstm" else [hx], []
        for number in range(num_layers * ways):
            kernel, recurrent, *biases = params[number * count :][:count]
            weights = forms.swap_axes(kernel, 0, 1), forms.swap_axes(recurrent, 0, 1), *biases
            own = tuple(forms.select(each, 0, number) for each in states)
            directions.append(forms.Direction(*weights, states=own, backwards=number % ways == 1))  # type: ignore[misc,arg-type]
        layers = [directions[start : start + ways] for start in range(0, len(directions), ways)]
        y, finals = forms.recurrent(cell, x if batch_first else forms.swap_axes(x, 0, 1), layers, dropout * train)
        return y if batch_first else forms.swap_axes(y, 0, 1), *(
            op.stack(each, 0) for each in zip(*finals, strict=True)
        )

    return rule


def _cross_entropy(x: Value, target: Value, weight: Any, reduction: int, ignored: int, smoothing: float) -> Value:
    only_if(not weight and reduction == MEAN and not smoothing and target.dtype != FLOAT and x.ndim > 1)
    target = target if ignored == op.IGNORED else forms.where(forms.equal(target, ignored), op.IGNORED, target)
    return op.cross_entropy_along(x, target, 1, ignoring=True)


def _mean_loss(loss: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def rule(x: Value, target: Value, weight: Any = None, pos_weight: Any = None, reduction: int = MEAN) -> Value:
        only_if(reduction == MEAN and not (weight or pos_weight))
        return loss(x, floats(target))

    return rule


def _linear(x: Value, weight: Value, bias: Value | None) -> Value:
    only_if(weight.ndim == 2)
    return op.linear(x, forms.swap_axes(weight, 0, 1), bias)


def _add_product(x: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    if (beta, alpha) == (1, 1) and b.ndim == 2 and x.shape == b.shape[1:]:
        return op.linear(a, b, x)
    product = forms.mul(forms.matmul(a, b), alpha)
    return forms.add(forms.mul(x, beta), product) if beta else product


def _logical(rule: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def checked(a: Value, b: Any) -> Value:
        both = [each if isinstance(each, Value) else constant(each) for each in (a, b)]
        whole = sum(each.dtype != BOOL for each in both)
        only_if(whole <= (rule is forms.logical_and), "it works on bits")  # a truth has only the lowest one
        return rule(*(each if each.dtype == BOOL else forms.remainder(each, 2) for each in both))

    return checked


def _of_floats(rule: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: rule(floats(x))


def _is_infinite(x: Value) -> Value:
    return forms.less(float(np.finfo(np.float32).max), op.absolute(floats(x)))


_FUNCTIONS = "exp log sin cos erf tanh sigmoid sqrt silu".split()  # noqa: SIM905
_SAME = "clone contiguous to _to_copy type_as expand expand_as broadcast_to lift_fresh_copy resolve_conj".split()  # noqa: SIM905
_LOGIC = {"and": forms.logical_and, "or": forms.logical_or, "xor": forms.logical_xor}

RULES: dict[str, Callable[..., Any]] = {
    # The result is cast and broadcast to what PyTorch gives, which is all that these do.
    **dict.fromkeys(_SAME, lambda x: x),
    **dict.fromkeys(("copy", "fill"), lambda x, new: new),
    "zero": lambda x: 0,
    "detach": lambda x: op.stop_gradient(x) if x.dtype == FLOAT else x,
    # Shapes.
    **dict.fromkeys(RESHAPES, lambda x, *, out: forms.reshape(x, out.shape) if out.numel() else x),
    **dict.fromkeys(("transpose", "swapaxes"), lambda x, a, b: op.transpose(x, axes=_swapped(x.ndim, a, b))),
    "t": lambda x: op.transpose(x, axes=_swapped(x.ndim)),
    "permute": forms.transpose,
    **dict.fromkeys(("cat", "concat", "concatenate"), _joined),
    "stack": forms.stack,
    **dict.fromkeys(SPLITS, _parts),
    "unbind": lambda x, dim: op.unstack(x, dim % x.ndim),
    "slice": _slice,
    "select": forms.select,
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda x, new, dim, at: _slice_scatter(x, forms.unsqueeze(new, dim), dim, at, at + 1 or None),
    **dict.fromkeys(("pad", "constant_pad_nd"), _pad),
    **dict.fromkeys(("repeat", "tile"), forms.tile),
    "repeat_interleave": _repeat_interleave,
    "roll": _roll,
    "flip": lambda x, dims: functools.reduce(lambda y, dim: op.flip(y, axis=dim % x.ndim), dims, x),
    "tril": forms.triangle,
    "triu": lambda x, diagonal: forms.triangle(x, diagonal, upper=True),
    "unfold": forms.windows,
    # Indices.
    "embedding": _embedding,
    "embedding_bag": _embedding_bag,
    **dict.fromkeys(("index", "_unsafe_index"), lambda x, indices: forms.indexed(x, _whole_numbers(indices))),
    "index_put": _put,
    "index_select": lambda x, dim, index: op.gather(x, forms.reshape(index, [-1]), axis=dim % x.ndim),
    "gather": lambda x, dim, index: forms.take_along(x, index, dim),
    "scatter": _scatter,
    "scatter_add": lambda x, dim, index, src: _scatter(x, dim, index, src, "add"),
    "one_hot": lambda x, *, out: forms.one_hot(x, out.shape[-1]),
    "index_add": _index_put(adding=True),
    "index_copy": _index_put(adding=False),
    "topk": _top_k,
    "sort": lambda x, dim=-1, descending=False: forms.sort(x, dim, descending),
    "argsort": lambda x, dim=-1, descending=False: forms.sort(x, dim, descending)[1],
    "searchsorted": lambda edges, x, right=False, side=None: forms.reduce_sum(
        (forms.less_equal if right or side == "right" else forms.less)(
            forms.unsqueeze(edges, -2), forms.unsqueeze(x, -1)
        ),
        -1,
    ),
    "histc": _histogram,
    # Arithmetic.
    "add": lambda a, b, alpha=1: forms.add(a, b if alpha == 1 else forms.mul(b, alpha)),
    "sub": lambda a, b, alpha=1: forms.sub(a, b if alpha == 1 else forms.mul(b, alpha)),
    "rsub": lambda a, b, alpha=1: forms.sub(b, forms.mul(a, alpha)),
    "mul": forms.mul,
    **dict.fromkeys(("div", "true_divide"), _divide),
    "floor_divide": forms.floor_divide,
    "remainder": forms.remainder,
    "fmod": forms.fmod,
    "neg": lambda x: -x,
    "pow": forms.power,
    "square": lambda x: forms.power(x, 2),
    "reciprocal": lambda x: 1 / floats(x),
    "rsqrt": lambda x: op.power(floats(x), exponent=-0.5),
    **{name: _of_floats(getattr(op, name)) for name in _FUNCTIONS},
    "log1p": lambda x: op.log(floats(x) + 1),
    "expm1": lambda x: op.exp(floats(x)) - 1,
    "log2": lambda x: op.log(floats(x)) / math.log(2),
    "log10": lambda x: op.log(floats(x)) / math.log(10),
    "tan": lambda x: op.sin(floats(x)) / op.cos(floats(x)),
    "sinh": lambda x: (op.exp(x) - op.exp(-x)) / 2,
    "cosh": lambda x: (op.exp(x) + op.exp(-x)) / 2,
    "abs": forms.absolute,
    **dict.fromkeys(("sign", "sgn"), forms.sign),
    "floor": forms.floor,
    "ceil": forms.ceil,
    "trunc": forms.trunc,
    "round": lambda x, decimals=0: forms.div(forms.rounded(forms.mul(x, 10**decimals)), 10**decimals),
    "maximum": forms.maximum,
    "minimum": forms.minimum,
    **dict.fromkeys(
        ("clamp", "clip", "clamp_min", "clamp_max"), lambda x, min=None, max=None: forms.clamp(x, min, max)
    ),
    # Logic.
    "eq": forms.equal,
    "ne": forms.not_equal,
    "lt": forms.less,
    "gt": forms.greater,
    "le": forms.less_equal,
    "ge": forms.greater_equal,
    **{f"logical_{name}": rule for name, rule in _LOGIC.items()},
    **{prefix + name: _logical(rule) for name, rule in _LOGIC.items() for prefix in ("", "bitwise_")},
    "logical_not": forms.logical_not,
    "bitwise_not": lambda x: forms.logical_not(x) if x.dtype == BOOL else -1 - x,
    "isinf": _is_infinite,
    "isnan": lambda x: forms.not_equal(x, x),
    "where": forms.where,
    "masked_fill": lambda x, mask, value: forms.where(mask, value, x),
    # Reductions.
    **{name: _reduction(getattr(forms, f"reduce_{name}")) for name in ("sum", "mean", "any", "all")},
    "amax": _reduction(forms.reduce_max),
    "amin": _reduction(forms.reduce_min),
    "argmax": _reduction(forms.argmax),
    "argmin": _reduction(forms.argmin),
    "logsumexp": _reduction(forms.log_sum_exp),
    "max": _extreme(largest=True),
    "min": _extreme(largest=False),
    "var": _variance,
    "std": functools.wraps(_variance)(lambda *args, **kwargs: op.sqrt(_variance(*args, **kwargs))),
    "linalg_vector_norm": lambda x, order, dim, keepdim: forms.vector_norm(x, order, dim, keepdim),
    "cummax": _running_max,
    "cumsum": lambda x, dim: op.cumsum(*forms.promoted(x), axis=dim % x.ndim),
    **dict.fromkeys(("softmax", "_softmax"), lambda x, dim: op.softmax(floats(x), axis=dim % x.ndim)),
    **dict.fromkeys(("log_softmax", "_log_softmax"), lambda x, dim: op.log_softmax(floats(x), axis=dim % x.ndim)),
    # Products.
    "linear": _linear,
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot"), forms.matmul),
    **dict.fromkeys(("addmm", "baddbmm"), _add_product),
    **dict.fromkeys(("_grouped_mm", "grouped_mm_fallback"), _grouped),  # the second is that of `transformers`
    "einsum": lambda equation, tensors: forms.einsum(equation, *tensors),
    # Activations.
    "relu": lambda x: forms.clamp(x, 0),
    "relu6": lambda x: forms.clamp(x, 0, 6),
    "hardtanh": lambda x, low, high: forms.clamp(x, low, high),
    "leaky_relu": lambda x, slope: op.leaky_relu(x, slope=slope),
    "gelu": lambda x, approximate: op.gelu(x, approximate=approximate == "tanh"),
    "softplus": lambda x, beta: forms.div(op.softplus(forms.mul(x, beta)), beta),
    "elu": lambda x, alpha, scale, input_scale: forms.elu(x, alpha, scale, input_scale),
    "celu": lambda x, alpha: forms.elu(x, alpha, input_scale=1 / alpha),
    "hardsigmoid": lambda x: forms.hardsigmoid(x),
    "prelu": lambda x, slopes: forms.prelu(x, forms.reshape(slopes, (-1, *[1] * (x.ndim - 2)))),
    "glu": lambda x, dim: forms.glu(x, dim),
    **{name: getattr(forms, name) for name in ("selu", "hardswish", "mish", "log_sigmoid")},
    # Layers.
    "dropout": lambda x, rate, train: op.dropout(x, rate=rate * train),
    "feature_dropout": lambda x, rate, train: forms.shared_dropout(x, rate * train, x.shape[:2] + (1,) * (x.ndim - 2)),
    "bernoulli": _bernoulli,
    **dict.fromkeys(("rand", "rand_like"), lambda *, out: Uniform(tuple(out.shape))),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), _conv),
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d"), _conv_transpose),
    **{f"{kind}_pool{count}d": _pool(count, kind == "max") for kind in ("max", "avg") for count in (1, 2)},
    **{
        f"adaptive_{kind}_pool{count}d": _adaptive(count, kind == "max")
        for kind in ("max", "avg")
        for count in (1, 2, 3)
    },
    **dict.fromkeys(("upsample_nearest1d", "upsample_nearest2d"), _resize("nearest")),
    **dict.fromkeys(("upsample_linear1d", "upsample_bilinear2d"), _resize("linear")),
    "upsample_bicubic2d": _resize("cubic"),
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "group_norm": lambda x, groups, scale, shift, eps: forms.group_norm(x, scale, shift, groups=groups, epsilon=eps),
    "layer_norm": lambda x, shape, scale, shift, eps: forms.layer_norm(x, scale, shift, epsilon=eps, axes=len(shape)),
    "rms_norm": lambda x, shape, scale, eps: forms.rms_norm(
        x, scale, epsilon=torch.finfo(torch.float32).eps if eps is None else eps, axes=len(shape)
    ),
    "scaled_dot_product_attention": _attention,
    "lstm": _recurrent("lstm"),
    "gru": _recurrent("gru"),
    "rnn_tanh": _recurrent(op.tanh),
    "rnn_relu": _recurrent(op.relu),
    # Losses.
    "cross_entropy_loss": _cross_entropy,
    "mse_loss": _mean_loss(op.squared_error),
    "l1_loss": _mean_loss(op.absolute_error),
    "binary_cross_entropy_with_logits": _mean_loss(op.binary_cross_entropy),
}
