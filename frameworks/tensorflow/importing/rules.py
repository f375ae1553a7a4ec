"""For each of TensorFlow's operations, the graph's form of it. A rule gets the attributes that it names."""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value, constant
from samestep.graph.records import INT


def _fixed(x: Value) -> Any:
    """A number, or lists of them."""
    if x.array is None:
        raise NotImplementedError("a shape, an axis or a bound depends on the data")
    return x.array.tolist()


def _listed(x: Value) -> list[int]:
    return np.ravel(_fixed(x)).astype(int).tolist()


def _reduction(form: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, axes, keep_dims: form(x, _listed(axes), keep_dims)


def _matmul(a: Value, b: Value, turn_a: bool, turn_b: bool) -> Value:
    return forms.matmul(*(forms.swap_axes(x, -1, -2) if turn else x for x, turn in ((a, turn_a), (b, turn_b))))


def _strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    axis, named = 0, begin.size - (ellipsis_mask | new_axis_mask).bit_count()
    skipped = x.ndim - named
    for place, (start, stop, step) in enumerate(zip(_fixed(begin), _fixed(end), _fixed(strides), strict=True)):
        bit = 1 << place
        if ellipsis_mask & bit:
            axis += skipped
        elif new_axis_mask & bit:
            x, axis = forms.unsqueeze(x, axis), axis + 1
        elif shrink_axis_mask & bit:
            x = forms.select(x, axis, start)
        else:
            x = forms.sliced(x, axis, None if begin_mask & bit else start, None if end_mask & bit else stop, step)
            axis += 1
    return x


def _slice(x: Value, begin: Value, size: Value) -> Value:
    for axis, (start, count) in enumerate(zip(_fixed(begin), _fixed(size), strict=True)):
        x = forms.sliced(x, axis, start, None if count < 0 else start + count)
    return x


def _split(x: Value, sizes: Sequence[int], axis: int) -> tuple[Value, ...]:
    return op.split(x, axis=axis % x.ndim, sizes=[x.shape[axis] - sum(sizes) - 1 if own < 0 else own for own in sizes])


def _reverse(x: Value, axes: Value) -> Value:
    return functools.reduce(lambda y, axis: op.flip(y, axis=axis % x.ndim), _listed(axes), x)


def _gather(x: Value, indices: Value, axis: Value, batch_dims: int) -> Value:
    own = _fixed(axis) % x.ndim
    if not batch_dims:
        return op.gather(x, indices, axis=own)
    if own != batch_dims:
        raise NotImplementedError("its axis must follow its batch axes")
    places = np.indices(x.shape[:own], sparse=True)
    rows = [constant(each.reshape(*each.shape, *[1] * (indices.ndim - own))) for each in places]
    return forms.indexed(x, [*rows, indices])


def _one_hot(indices: Value, depth: Value, on: Value, off: Value, axis: int) -> Value:
    return forms.where(forms.one_hot(indices, _fixed(depth), axis), on, off)


def _cumsum(x: Value, axis: Value, exclusive: bool, reverse: bool) -> Value:
    turned = partial(_reverse, axes=axis) if reverse else lambda y: y
    total = turned(op.cumsum(turned(x), axis=_fixed(axis) % x.ndim))
    return total - x if exclusive else total


def _band(x: Value, below: Value, above: Value) -> Value:
    return forms.where(
        constant(tf.linalg.band_part(np.ones(x.shape[-2:], bool), _fixed(below), _fixed(above))), x, False
    )


def _windowed(form: Callable[..., Value]) -> Callable[..., Value]:
    """The form gets channels last, and settings for the spatial axes alone."""

    def rule(
        *inputs: Value,
        strides: list[int],
        padding: str,
        data_format: str,
        dilations: Sequence[int] = (1,) * 5,
        ksize: Sequence[int] = (),
    ) -> Value:
        first = data_format.startswith("NC")
        if padding == "EXPLICIT":
            raise NotImplementedError('its padding must be "same" or "valid"')
        x, *kernel = inputs
        strides, dilations, ksize = (list(each)[1 + first :][: x.ndim - 2] for each in (strides, dilations, ksize))
        x, window = op.move_axis(x, 1, x.ndim - 1) if first else x, ksize or kernel[0].shape[:-2]
        pads = (
            forms.same_pads(x.shape[1:-1], window, strides, dilations) if padding == "SAME" else [(0, 0)] * len(window)
        )
        settings = {"dilations": dilations} if kernel else {"window": window}
        y = form(x, *kernel, strides=strides, pads=pads, channels_last=True, **settings)
        return op.move_axis(y, y.ndim - 1, 1) if first else y

    return rule


def _conv(x: Value, kernel: Value, **settings: Any) -> Value:
    return forms.conv(x, kernel, groups=x.shape[-1] // kernel.shape[-2], **settings)


def _depthwise(x: Value, kernel: Value, **settings: Any) -> Value:
    return _conv(x, forms.reshape(kernel, (*kernel.shape[:2], 1, -1)), **settings)


def _conv_transpose(
    shape: Value, kernel: Value, x: Value, strides: list[int], padding: str, data_format: str, dilations: list[int]
) -> Value:
    if data_format != "NHWC" or padding == "EXPLICIT":
        raise NotImplementedError('it must have channels last, and "same" or "valid" padding')
    sides, window, strides, dilations = _fixed(shape)[1:3], kernel.shape[:2], strides[1:3], dilations[1:3]
    pads = forms.same_pads(sides, window, strides, dilations) if padding == "SAME" else op.NO_PADS
    reached = (np.array(x.shape[1:3]) - 1) * strides + (np.array(window) - 1) * dilations + 1
    settings: dict[str, Any] = {"strides": strides, "pads": pads, "dilations": dilations, "channels_last": True}
    return forms.conv_transpose(x, kernel, output_padding=(sides + np.sum(pads, 1) - reached).tolist(), **settings)


def _space_to_batch(x: Value, block: Value, pads: Value) -> Value:
    """With `_batch_to_space` around a plain convolution, it is how TensorFlow dilates some."""
    blocks, count = _fixed(block), block.size
    x = forms.padded(x, [(0, 0), *_fixed(pads), *[(0, 0)] * (x.ndim - 1 - count)])
    sides, rest = [side // own for side, own in zip(x.shape[1:], blocks, strict=False)], x.shape[1 + count :]
    x = forms.reshape(x, (x.shape[0], *np.column_stack([sides, blocks]).ravel().tolist(), -1))
    x = op.transpose(x, axes=[*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)])
    return forms.reshape(x, (-1, *sides, *rest))


def _batch_to_space(x: Value, block: Value, crops: Value) -> Value:
    blocks, count = _fixed(block), block.size
    batch, sides, rest = x.shape[0] // math.prod(blocks), x.shape[1 : 1 + count], x.shape[1 + count :]
    x = forms.reshape(x, (*blocks, batch, *sides, -1))
    x = op.transpose(x, axes=[count, *(own for axis in range(count) for own in (count + 1 + axis, axis)), x.ndim - 1])
    x = forms.reshape(x, (batch, *np.multiply(sides, blocks).tolist(), *rest))
    return forms.padded(x, [(0, 0), *np.negative(_fixed(crops)).tolist(), *[(0, 0)] * len(rest)])


def _resize(mode: str, x: Value, size: Value, half_pixel_centers: bool) -> Value:
    if not half_pixel_centers:
        raise NotImplementedError("it is TensorFlow 1's; use keras.ops.image.resize")
    if mode == "linear" or not np.mod(_fixed(size), x.shape[1:3]).any():
        return forms.resize(x, _fixed(size), mode, channels_last=True)
    for axis, new in zip((1, 2), _fixed(size), strict=True):
        x = op.gather(x, constant((2 * np.arange(new) + 1) * x.shape[axis] // (2 * new)), axis=axis)
    return x


def _safe_divide(a: Value, b: Value) -> Value:
    zero = forms.equal(b, 0)
    return forms.where(zero, 0.0, a / forms.where(zero, 1.0, b))


RULES: dict[str, Callable[..., Any]] = {
    # The translation casts each result to the operation's own type.
    **dict.fromkeys(("Identity", "ReadVariableOp", "Cast", "EnsureShape", "CheckNumerics"), lambda x: x),
    "IdentityN": lambda *inputs: inputs,
    "StopGradient": lambda x: x if x.dtype == INT else op.stop_gradient(forms.floats(x)),
    "AssignVariableOp": lambda old, new: new,
    "AssignAddVariableOp": forms.add,
    "AssignSubVariableOp": forms.sub,
    # Arithmetic
    **dict.fromkeys(("Add", "AddV2"), forms.add),
    "AddN": lambda *terms: functools.reduce(forms.add, terms),
    "BiasAdd": lambda x, bias, data_format: (
        x + (forms.reshape(bias, (-1, *[1] * (x.ndim - 2))) if data_format == "NCHW" else bias)
    ),
    "Sub": forms.sub,
    "Mul": forms.mul,
    "RealDiv": forms.div,
    "DivNoNan": _safe_divide,
    "FloorDiv": forms.floor_divide,
    "FloorMod": forms.remainder,
    "Pow": forms.power,
    "Neg": lambda x: -x,
    "Abs": forms.absolute,
    "Sign": forms.sign,
    "Floor": forms.floor,
    "Ceil": forms.ceil,
    "Round": forms.rounded,
    "Square": lambda x: x * x,
    "SquaredDifference": lambda a, b: forms.power(a - b, 2),
    "Sqrt": op.sqrt,
    "Rsqrt": lambda x: op.power(x, exponent=-0.5),
    "Reciprocal": lambda x: 1 / x,
    "Exp": op.exp,
    "Expm1": lambda x: op.exp(x) - 1,
    "Log": op.log,
    "Log1p": lambda x: op.log(x + 1),
    "Sin": op.sin,
    "Cos": op.cos,
    "Erf": op.erf,
    "Erfc": lambda x: op.erf(-x) + 1,
    "Maximum": forms.maximum,
    "Minimum": forms.minimum,
    "ClipByValue": forms.clamp,
    "IsFinite": lambda x: op.less(op.absolute(x), float(np.finfo(np.float32).max)),
    "Equal": forms.equal,
    "NotEqual": forms.not_equal,
    "Less": forms.less,
    "LessEqual": forms.less_equal,
    "Greater": forms.greater,
    "GreaterEqual": forms.greater_equal,
    "LogicalAnd": forms.logical_and,
    "LogicalOr": forms.logical_or,
    "LogicalNot": forms.logical_not,
    "SelectV2": forms.where,
    # Activations
    "Relu": op.relu,
    "Relu6": lambda x: op.clip(x, low=0.0, high=6.0),
    "LeakyRelu": lambda x, alpha: op.leaky_relu(x, slope=alpha),
    "Elu": lambda x: forms.elu(x),
    "Selu": forms.selu,
    "Tanh": op.tanh,
    "Sigmoid": op.sigmoid,
    "Softplus": op.softplus,
    "Softsign": forms.softsign,
    "Softmax": lambda x: op.softmax(x, axis=x.ndim - 1),
    "LogSoftmax": lambda x: op.log_softmax(x, axis=x.ndim - 1),
    # Reductions and products
    "Sum": _reduction(forms.reduce_sum),
    "Mean": _reduction(forms.reduce_mean),
    "Max": _reduction(forms.reduce_max),
    "Min": _reduction(forms.reduce_min),
    "Any": _reduction(forms.reduce_any),
    "All": _reduction(forms.reduce_all),
    "ArgMax": lambda x, axis: forms.argmax(x, _fixed(axis)),
    "ArgMin": lambda x, axis: forms.argmin(x, _fixed(axis)),
    "Cumsum": _cumsum,
    "TopKV2": lambda x, count: forms.top_k(x, _fixed(count)),
    "MatMul": lambda a, b, transpose_a, transpose_b: _matmul(a, b, transpose_a, transpose_b),
    **dict.fromkeys(("BatchMatMulV2", "BatchMatMulV3"), lambda a, b, adj_x, adj_y: _matmul(a, b, adj_x, adj_y)),
    "Einsum": lambda *operands, equation: forms.einsum(equation, *operands),
    # Shapes and indices
    "Reshape": lambda x, shape: forms.reshape(x, _listed(shape)),
    "ExpandDims": lambda x, axis: forms.unsqueeze(x, *_listed(axis)),
    "Squeeze": lambda x, squeeze_dims: forms.squeeze(x, *squeeze_dims),
    "Transpose": lambda x, axes: forms.transpose(x, _fixed(axes)),
    "BroadcastTo": lambda x, shape: op.broadcast(x, shape=_fixed(shape)),
    "Fill": lambda shape, x: op.broadcast(x, shape=_fixed(shape)),
    "Tile": lambda x, counts: forms.tile(x, _fixed(counts)),
    "ConcatV2": lambda *inputs: forms.concat([each for each in inputs[:-1] if each.size], _fixed(inputs[-1])),
    "Pack": lambda *parts, axis: forms.stack(parts, axis),
    "Unpack": lambda x, axis: op.unstack(x, axis % x.ndim),
    "Split": lambda axis, x, num_split: _split(x, [x.shape[_fixed(axis)] // num_split] * num_split, _fixed(axis)),
    "SplitV": lambda x, sizes, axis: _split(x, _fixed(sizes), _fixed(axis)),
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "ReverseV2": _reverse,
    "Roll": lambda x, shifts, axes: functools.reduce(
        lambda y, each: forms.roll(y, *each), zip(_listed(shifts), _listed(axes), strict=True), x
    ),
    "Pad": lambda x, pads: forms.padded(x, _fixed(pads)),
    "PadV2": lambda x, pads, value: forms.padded(x, _fixed(pads), value=_fixed(value)),
    "MirrorPad": lambda x, pads, mode: forms.padded(x, _fixed(pads), mode.lower()),
    "GatherV2": _gather,
    "GatherNd": lambda x, indices: forms.indexed(x, op.unstack(indices, indices.ndim - 1)),
    "ResourceGather": lambda x, indices, batch_dims: _gather(x, indices, constant(batch_dims), batch_dims),
    "OneHot": _one_hot,
    "MatrixBandPart": _band,
    # Images
    **dict.fromkeys(("Conv2D", "Conv3D"), _windowed(_conv)),
    "DepthwiseConv2dNative": _windowed(_depthwise),
    "Conv2DBackpropInput": _conv_transpose,
    "MaxPool": _windowed(forms.max_pool),
    "AvgPool": _windowed(partial(forms.avg_pool, count_pads=False)),
    "SpaceToBatchND": _space_to_batch,
    "BatchToSpaceND": _batch_to_space,
    "ResizeBilinear": partial(_resize, "linear"),
    "ResizeNearestNeighbor": partial(_resize, "nearest"),
}
