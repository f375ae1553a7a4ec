"""The table of layer kinds, and the layers that take any input."""

from itertools import pairwise

import numpy as np

from samestep.worker.contract import PADDING, STATISTICS, Array, Job, Layer, Weights, walk

from .images import AvgPool, Conv2d, GlobalAvgPool, MaxPool, NarrowConv2d, PooledConv2d
from .operation import Operation, Pass
from .texts import Attention, Embedding, Lstm, Positions, TokenPool


class Dense(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        self.rows = x.reshape(-1, x.shape[-1])
        y = self.rows @ self.weights["kernel"]
        y += self.weights["bias"]
        return y.reshape(*x.shape[:-1], -1)

    def backward(self, dy: Array) -> Array:
        rows = dy.reshape(-1, dy.shape[-1])
        self.gradients = {"kernel": self.rows.T @ rows, "bias": rows.sum(0)}
        if self.first:
            return dy
        dx = np.empty_like(self.rows)  # in the input's memory order, which the layers before work in
        return np.matmul(rows, self.weights["kernel"].T, out=dx).reshape(*dy.shape[:-1], -1)


class Relu(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        self.y = np.maximum(x, 0)
        return self.y

    def backward(self, dy: Array) -> Array:
        return dy * (self.y > 0)


class Tanh(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        self.y = np.tanh(x)
        return self.y

    def backward(self, dy: Array) -> Array:
        return dy * (1 - self.y * self.y)


class Sigmoid(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        self.y = 0.5 + 0.5 * np.tanh(0.5 * x)
        return self.y

    def backward(self, dy: Array) -> Array:
        return dy * self.y * (1 - self.y)


class Gelu(Operation):
    """The tanh form."""

    A, B = 0.7978845608028654, 0.044715

    def forward(self, x: Array, state: Pass) -> Array:
        self.x, self.gate = x, 0.5 + 0.5 * np.tanh(self.A * x * (1 + self.B * x * x))
        return x * self.gate

    def backward(self, dy: Array) -> Array:
        x, gate = self.x, self.gate
        return dy * gate * (1 + 2 * self.A * x * (1 - gate) * (1 + 3 * self.B * x * x))


class Dropout(Operation):
    random = np.random.default_rng(0)

    def forward(self, x: Array, state: Pass) -> Array:
        if not state.training:
            return x
        if "mask" in self.weights:
            self.mask = self.weights["mask"]
        else:
            kept = self.random.random(x.shape, np.float32) >= self.layer.rate
            self.mask = kept * x.dtype.type(1 / (1 - self.layer.rate))
        return x * self.mask

    def backward(self, dy: Array) -> Array:
        return dy * self.mask


class Flatten(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        return x.reshape(len(x), -1)

    def backward(self, dy: Array) -> Array:
        return dy.reshape(len(dy), *self.layer.input)


class Norm(Operation):
    """Batch norm and layer norm: on rows of channels, they differ in the axis that they average over."""

    def forward(self, x: Array, state: Pass) -> Array:
        rows, weights = x.reshape(-1, x.shape[-1]), self.weights
        self.axis = 0 if self.layer.kind == "batch_norm" else 1
        if self.axis == 0 and not state.training:
            factor = weights["scale"] / np.sqrt(weights["variance"] + self.layer.epsilon)
            return x * factor + (weights["shift"] - weights["mean"] * factor)
        mean = self._average(rows)
        self.normal = rows - mean
        variance = self._average(self.normal * self.normal)
        if self.axis == 0:
            weights["mean"] += (1 - self.layer.momentum) * (mean[0] - weights["mean"])
            weights["variance"] += (1 - self.layer.momentum) * (variance[0] - weights["variance"])
        self.inverse = 1 / np.sqrt(variance + self.layer.epsilon)
        self.normal *= self.inverse
        return (self.normal * weights["scale"] + weights["shift"]).reshape(x.shape)

    def backward(self, dy: Array) -> Array:
        rows = dy.reshape(self.normal.shape)
        ones = np.ones(len(rows), rows.dtype)
        self.gradients = {"scale": ones @ (rows * self.normal), "shift": ones @ rows}
        dx = rows * self.weights["scale"]
        dx -= self._average(dx) + self.normal * self._average(dx * self.normal)
        dx *= self.inverse
        return dx.reshape(dy.shape)

    def _average(self, rows: Array) -> Array:
        """As a product: `mean` down a long axis adds one row at a time, which is slow and loses digits."""
        share = np.full((1, rows.shape[self.axis]), 1 / rows.shape[self.axis], rows.dtype)
        return rows @ share.T if self.axis else share @ rows


class NormByShares(Operation):
    """The reference's batch norm on several nodes: each takes its share alone, and their statistics are averaged."""

    def __init__(self, layer: Layer, weights: dict[str, Array], nodes: int) -> None:
        super().__init__(layer, weights)
        self.norms = [Norm(layer, weights | {role: weights[role].copy() for role in STATISTICS}) for _ in range(nodes)]

    def forward(self, x: Array, state: Pass) -> Array:
        shares = zip(self.norms, np.split(x, len(self.norms)), strict=True)
        y = np.concatenate([norm.forward(share, state) for norm, share in shares])
        self.weights |= {role: np.mean([norm.weights[role] for norm in self.norms], axis=0) for role in STATISTICS}
        return y

    def backward(self, dy: Array) -> Array:
        shares = zip(self.norms, np.split(dy, len(self.norms)), strict=True)
        dx = np.concatenate([norm.backward(share) for norm, share in shares])
        self.gradients = {
            role: np.sum([norm.gradients[role] for norm in self.norms], axis=0) for role in ("scale", "shift")
        }
        return dx


class Chain:
    def __init__(self, layers: tuple[Layer, ...], operations: dict[str, Operation]) -> None:
        self.operations = [operations[layer.name] for layer in layers]
        for number, (before, after) in enumerate(pairwise(tuple(self.operations))):
            if isinstance(before, Relu) and isinstance(after, MaxPool):  # they commute, and ReLU gets less
                self.operations[number : number + 2] = after, before
            if isinstance(before, Embedding) and isinstance(after, Lstm):
                before.distinct, after.embedding = True, before

    def forward(self, x: Array, state: Pass) -> Array:
        for operation in self.operations:
            x = operation.forward(x, state)
        return x

    def backward(self, dy: Array) -> Array:
        for operation in reversed(self.operations):
            dy = operation.backward(dy)
            if operation.first:
                break
        return dy


class Residual(Operation):
    main: Chain
    shortcut: Chain

    def forward(self, x: Array, state: Pass) -> Array:
        return self.main.forward(x, state) + self.shortcut.forward(x, state)

    def backward(self, dy: Array) -> Array:
        return self.main.backward(dy) + self.shortcut.backward(dy)


KINDS: dict[str, type[Operation]] = {
    "dense": Dense,
    "relu": Relu,
    "tanh": Tanh,
    "sigmoid": Sigmoid,
    "gelu": Gelu,
    "dropout": Dropout,
    "batch_norm": Norm,
    "layer_norm": Norm,
    "conv2d": Conv2d,
    "max_pool": MaxPool,
    "avg_pool": AvgPool,
    "global_avg_pool": GlobalAvgPool,
    "flatten": Flatten,
    "embedding": Embedding,
    "positions": Positions,
    "lstm": Lstm,
    "attention": Attention,
    "token_pool": TokenPool,
    "residual": Residual,
    "classifier": Dense,
}


class Network:
    def __init__(self, job: Job, weights: Weights) -> None:
        self.job = job
        self.dtype = np.float64 if job.precision == "fp64" else np.float32
        self.operations: dict[str, Operation] = {}
        for layer in reversed(list(walk(job.layers))):  # a block after the layers inside it
            tensors = {role: tensor.astype(self.dtype) for role, tensor in weights.get(layer.name, {}).items()}
            kind = NarrowConv2d if NarrowConv2d.suits(layer, job.batch_size) else KINDS[layer.kind]
            operation = self.operations[layer.name] = kind(layer, tensors)
            if layer.kind == "batch_norm" and job.nodes > 1:
                self.operations[layer.name] = NormByShares(layer, tensors, job.nodes)
            if isinstance(operation, Residual):
                operation.main = Chain(layer.layers, self.operations)
                operation.shortcut = Chain(layer.shortcut, self.operations)
        self.chain = Chain(job.layers, self.operations)
        steps = self.chain.operations
        if len(steps) > 1 and PooledConv2d.suits(steps[0], steps[1]):
            fused = self.operations[steps[0].layer.name] = PooledConv2d(steps[0], steps[1].layer)
            steps[:2] = [fused]
        for operation in steps:
            if operation.layer.weights or operation.layer.layers:
                operation.first = True
                break

    def forward(self, x: Array, training: bool) -> Array:
        state = Pass(training, x != PADDING if self.job.padded else None)
        return self.chain.forward(x.astype(self.dtype, copy=False) if x.dtype.kind == "f" else x, state)

    def predict(self, x: Array) -> Array:
        return self.forward(x, training=False)
