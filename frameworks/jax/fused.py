"""Rewrites a model's layers into faster ones that compute the same, by their kinds and shapes."""

from dataclasses import replace

from samestep.worker.contract import Job, Layer

from . import direct, images, recurrent
from .layers import KINDS, Apply, Network

Layers = tuple[Layer, ...]

THIN = {"cpu": 32, "gpu": 4}  # the most input channels at which a matrix product beats XLA's convolution
THINNEST = 4  # the most at which it also pays to widen the patches for the pool
RISING = ("relu", "tanh", "sigmoid")  # these commute with a maximum
TILED = ("tiled_max_pool", "tiled_avg_pool")

FUSED_KINDS: dict[str, Apply] = KINDS | {
    "batch_last": lambda net, layer, x: x.transpose(3, 1, 2, 0),
    "batch_first": lambda net, layer, x: x.transpose(3, 1, 2, 0),
    "conv": images.conv,
    "conv_max_pool": images.conv_max_pool,
    "direct_conv_max_pool": direct.conv_max_pool,
    "flat_dense": images.flat_dense,
    **dict.fromkeys(TILED, lambda net, layer, x: images.tiled_pool(layer, x)),
    "embedding": lambda net, layer, x: net.weight(layer, "table"),  # `sparse_step` has looked the rows up
    "embedded_lstm": recurrent.embedded_lstm,
}


def fuse(job: Job, axes: tuple[str, ...]) -> Network:
    layers = _thin_start(_cheaper_pools(job.layers), job.device)
    if job.device == "cpu" and _kinds(layers[:2]) == ("embedding", "lstm"):
        layers = (_joined("embedded_lstm", layers[:2]), *layers[2:])
    lstm = recurrent.cpu_lstm if job.device == "cpu" else recurrent.gpu_lstm
    return Network(replace(job, layers=layers), FUSED_KINDS | {"lstm": lstm}, axes)


def compiler_options(network: Network) -> dict[str, bool]:
    return direct.REORDERED_SUMS if "direct_conv_max_pool" in _kinds(network.job.layers) else {}


def _kinds(layers: Layers) -> tuple[str, ...]:
    return tuple(layer.kind for layer in layers)


def _joined(kind: str, layers: Layers) -> Layer:
    return Layer(kind, layers[0].name, layers[0].input, layers[-1].output, layers=layers)


def _cheaper_pools(layers: Layers) -> Layers:
    """Pool before the activation, which then sees fewer values, and by reshaping where the windows tile."""
    result: list[Layer] = []
    for layer in layers:
        early = layer.kind == "max_pool" and bool(result) and result[-1].kind in RISING
        tiles = layer.kind in ("max_pool", "avg_pool") and layer.window == layer.stride and not layer.padding
        result.insert(len(result) - early, replace(layer, kind=f"tiled_{layer.kind}") if tiles else layer)
    return tuple(result)


def _thin_start(layers: Layers, device: str) -> Layers:
    """Put the batch last for as long as the model begins with thin convolutions, pools and activations."""
    start: list[Layer] = []
    while True:
        layer, following = layers[0], layers[1:2]
        if layer.kind == "conv2d" and layer.input[2] <= THIN[device]:
            pooled = _kinds(following) == ("tiled_max_pool",) and following[0].window == 2
            if pooled and layer.stride == 1 and layer.input[2] <= THINNEST:
                is_direct = device == "cpu" and not start and layer.window <= direct.WIDEST
                start.append(_joined("direct_conv_max_pool" if is_direct else "conv_max_pool", layers[:2]))
            else:
                start.append(replace(layer, kind="conv"))
        elif start and layer.kind in (*RISING, "gelu", *TILED):
            start.append(layer)
        else:
            break
        layers = layers[len(start[-1].layers) or 1 :]
    if not start:
        return layers
    turn = Layer("batch_last", "", (), ())
    if _kinds(layers[:2]) in (("flatten", "dense"), ("flatten", "classifier")):
        return (turn, *start, _joined("flat_dense", layers[:2]), *layers[2:])
    return (turn, *start, replace(turn, kind="batch_first"), *layers)
