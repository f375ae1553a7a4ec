"""ONNX's convolutions, pools and resizing, as the graph's operators."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value, constant, expect
from samestep.graph.records import Array
from samestep.importers.onnx.nodes import Entry, Node

LONGEST_SIDE = 2**14  # after resizing, which may take a matrix of old by new

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
}


def _steps(n: Node) -> tuple[list[int], list[int]]:
    ones = [1] * (n.x.ndim - 2)
    return n("strides", ones), n("dilations", ones)


def _pads(n: Node, window: Sequence[int]) -> op.Pads:
    given = n("pads", [0] * 2 * len(window))
    if n("auto_pad").startswith("SAME"):
        return forms.same_pads(forms.sides(n.x), window, *_steps(n), more_before=n("auto_pad") == "SAME_LOWER")
    return list(zip(given[: len(window)], given[len(window) :], strict=True))


def _conv(n: Node) -> Value:
    (strides, dilations), pads = _steps(n), _pads(n, n[1].shape[2:])
    return forms.conv(*n.inputs, strides=strides, pads=pads, dilations=dilations, groups=n("group"))


def _conv_transpose(n: Node) -> Value:
    (strides, dilations), sides, window = _steps(n), np.array(forms.sides(n.x)), np.array(n[1].shape[2:])
    pads, more = _pads(n, list(window)), np.array(n("output_padding", [0] * len(sides)))
    if n("output_shape") or n("auto_pad").startswith("SAME"):
        wanted = n("output_shape", sides * strides)[-len(sides) :]
        spare = (sides - 1) * strides + (window - 1) * dilations + 1 + more - wanted
        more, spare = more + np.maximum(0, -spare), np.maximum(0, spare)
        pads = [(each // 2, each - each // 2)[:: 1 if n("auto_pad") == "SAME_UPPER" else -1] for each in spare]
    return forms.conv_transpose(
        *n.inputs, strides=strides, pads=pads, output_padding=list(more), dilations=dilations, groups=n("group")
    )


def _pool(pool: Any, n: Node, **settings: bool) -> Value:
    window, (strides, dilations) = n("kernel_shape"), _steps(n)
    expect(set(dilations) == {1}, "dilated pools are not imported")
    ceil = bool(n("ceil_mode")) and n("auto_pad") == "NOTSET"
    return pool(n.x, window, strides, _pads(n, window), ceil=ceil, **settings)


def _resize(n: Node) -> Value:
    x, mode = n.x, n("mode")
    axes, scales = [axis % x.ndim for axis in n("axes", range(x.ndim))], n("scales")
    old, policy = np.array([x.shape[axis] for axis in axes]), n("keep_aspect_ratio_policy", "stretch")
    if sizes := n("sizes"):
        scales = sizes / old
        if policy != "stretch":
            scales[:] = scales.min() if policy == "not_larger" else scales.max()
            sizes = np.floor(scales * old + 0.5)
    else:
        sizes = np.floor(np.float32(scales) * old.astype(np.float32))
    changed = {axis: (int(size), scale) for axis, size, scale in zip(axes, sizes, scales, strict=True) if scale != 1}
    expect(all(0 < size <= LONGEST_SIDE for size, _ in changed.values()), f"a side is from 1 to {LONGEST_SIDE:,} long")
    # These three matter only to cropping, which is refused, and to cubes.
    n("roi"), n("extrapolation_value"), n("cubic_coeff_a")
    rounding, antialias, inside = ROUNDINGS[n("nearest_mode", "floor")], n("antialias"), bool(n("exclude_outside"))
    kind = n("coordinate_transformation_mode", "asymmetric")
    places = {axis: _places(kind, x.shape[axis], *each) for axis, each in changed.items()}
    if mode == "nearest":
        places = {axis: rounding(each).clip(0, x.shape[axis] - 1) for axis, each in places.items()}
    if x.ndim in (3, 4) and min(places, default=0) >= 2 and mode != "cubic" and not (antialias or inside):
        size = [len(places[axis]) if axis in places else x.shape[axis] for axis in range(2, x.ndim)]
        for corners in (False, True):
            if all(np.allclose(each, _own(mode, corners, x.shape[axis], len(each))) for axis, each in places.items()):
                return forms.resize(x, size, mode, corners)
    for axis, each in places.items():
        if mode == "nearest":
            x = op.gather(x, constant(each.astype(int)), axis=axis)
            continue
        cubic, width = n("cubic_coeff_a") if mode == "cubic" else None, 1 / min(1, changed[axis][1]) if antialias else 1
        x = forms.blended(x, axis, forms.shares_of(each, x.shape[axis], cubic, width, inside))
    return x


def _own(mode: str, corners: bool, old: int, new: int) -> Array:
    """The places of the graph's own operator."""
    if mode == "nearest":
        return np.arange(new) * old // new
    return _places("align_corners" if corners else "half_pixel", old, new, new / old)


def _places(kind: str, old: int, new: int, scale: float) -> Array:
    """Where each new pixel lies among the old."""
    pixels = np.arange(new)
    centres = (pixels + 0.5) / scale - 0.5
    kinds = {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + (old - new / scale) / 2,
        "pytorch_half_pixel": centres * (new > 1),
        "tf_half_pixel_for_nn": centres + 0.5,
        "align_corners": pixels * (old - 1) / max(1, new - 1),
        "asymmetric": pixels / scale,
    }
    expect(kind in kinds, f"coordinate_transformation_mode={kind!r} is not imported")
    return kinds[kind]


def _local_response_norm(n: Node) -> Value:
    size = n("size")
    squares = forms.reshape(n.x * n.x, (n.x.shape[0], 1, n.x.shape[1], -1))
    means = forms.avg_pool(squares, (size, 1), (1, 1), [((size - 1) // 2, size // 2), (0, 0)])
    return n.x * op.power(forms.reshape(means, n.x.shape) * n("alpha") + n("bias"), exponent=-n("beta"))


def _depth_to_space(n: Node) -> Value:
    (batch, _, height, width), block, columns_first = n.x.shape, n("blocksize"), n("mode") == "CRD"
    inner, axes = ((-1, block, block), (1, 4, 2, 5, 3)) if columns_first else ((block, block, -1), (3, 4, 1, 5, 2))
    y = forms.transpose(forms.reshape(n.x, (batch, *inner, height, width)), (0, *axes))
    return forms.reshape(y, (batch, -1, height * block, width * block))


def _space_to_depth(n: Node) -> Value:
    (batch, channels, *sides), block = n.x.shape, n("blocksize")
    height, width = (math.ceil(side / block) for side in sides)
    axes = (0, 1, 3, 5, 2, 4) if n("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    y = forms.transpose(forms.reshape(n.x, (batch, channels, height, block, width, block)), axes)
    return forms.reshape(y, (batch, -1, height, width))


ENTRIES: dict[str, Entry] = {
    "AveragePool": lambda n: _pool(forms.avg_pool, n, count_pads=bool(n("count_include_pad"))),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "GlobalAveragePool": lambda n: forms.reduce_mean(n.x, range(2, n.x.ndim), True),
    "GlobalMaxPool": lambda n: forms.reduce_max(n.x, range(2, n.x.ndim), True),
    "LRN": _local_response_norm,
    "MaxPool": lambda n: _pool(forms.max_pool, n),
    "Resize": _resize,
    "SpaceToDepth": _space_to_depth,
    "Upsample": _resize,
}
