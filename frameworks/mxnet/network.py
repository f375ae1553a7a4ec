"""The model as one Gluon block, which both styles train."""

from typing import Any

import mxnet as mx
import numpy as np
from mxnet.gluon import HybridBlock

from samestep.worker.contract import PADDING, Array, Job, Layer, Weights

from .layers import KINDS, Multiply, NeedsLengths, Tensor
from .rewriting import flatten_inside_dense, pool_before_relu, whole_blocks
from .weights import Placed

_TO_MXNET = {2: (0, 1), 3: (1, 0, 2), 4: (0, 3, 1, 2)}  # axes by rank: vectors, texts, images


def channels_first(inputs: Array) -> Array:
    return np.ascontiguousarray(inputs.transpose(_TO_MXNET[inputs.ndim]))


class Chain(NeedsLengths):
    def __init__(self, blocks: list[HybridBlock]) -> None:
        super().__init__()
        for block in blocks:
            self.register_child(block)
        self.blocks = blocks

    def hybrid_forward(self, F: Any, x: Tensor, lengths: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, lengths) if isinstance(block, NeedsLengths) else block(x)
        return x


class Residual(NeedsLengths):
    def __init__(self, main: Chain, shortcut: Chain) -> None:
        super().__init__()
        self.main, self.shortcut = main, shortcut

    def hybrid_forward(self, F: Any, x: Tensor, lengths: Tensor) -> Tensor:
        return self.main(x, lengths) + self.shortcut(x, lengths)


class Network(HybridBlock):
    """From a batch of `channels_first` inputs to the last layer's output."""

    def __init__(self, job: Job, weights: Weights, training: bool = True) -> None:
        super().__init__()
        self.job, self.training = job, training
        self.context = mx.gpu() if job.device == "gpu" else mx.cpu()
        self.placed: list[Placed] = []
        self.chain = self._chain(job.layers, weights)
        self.initialize(mx.init.Zero(), self.context)
        for each in self.placed:
            each.load(weights[each.layer.name], training)

    def _chain(self, layers: tuple[Layer, ...], weights: Weights) -> Chain:
        plain = built = flatten_inside_dense(layers)
        if self.job.style == "tuned":
            plain = pool_before_relu(plain)
            built = whole_blocks(plain) if self.job.device == "cpu" else plain
        return Chain([self._block(*pair, weights) for pair in zip(plain, built, strict=True)])

    def _block(self, layer: Layer, built: Layer, weights: Weights) -> HybridBlock:
        if layer.kind == "residual":
            return Residual(self._chain(layer.layers, weights), self._chain(layer.shortcut, weights))
        if self.training and "mask" in weights.get(layer.name, {}):
            return Multiply(channels_first(weights[layer.name]["mask"]))
        block = KINDS[layer.kind](built, self.job)
        if layer.weights:
            self.placed.append(Placed(layer, built, block, self.job))
        return block

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        lengths = F.sum(x != PADDING, axis=1).astype("float32") if self.job.padded else None
        return self.chain(F.transpose(x) if self.job.layers[0].kind == "embedding" else x, lengths)

    def predict(self, inputs: Array) -> Array:
        outputs = self(mx.nd.array(channels_first(inputs), self.context, inputs.dtype)).asnumpy()
        return outputs.transpose(np.argsort(_TO_MXNET[outputs.ndim]))

    def weights(self) -> Weights:
        return {each.layer.name: each.export() for each in self.placed}

    def device(self) -> str:
        return next(iter(self.collect_params().values())).data().context.device_type
