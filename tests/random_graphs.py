"""Seeded random graphs, with branches and shared weights, on the conformance suite's examples."""

import random
from functools import partial

from samestep.graph import operators as op
from samestep.graph.building import constant
from samestep.graph.optimizer import Optimizer
from samestep.verify.conformance.graphs import TOKENS, WORDS, sketched

OPTIMIZERS = [
    Optimizer("sgd", 0.02),
    Optimizer("adamw", 1e-3, weight_decay=0.05, clip_norm=1.0),
    Optimizer("sgd", 0.01, momentum=0.9),
    Optimizer("adam", 1e-3, betas=(0.8, 0.99)),
    Optimizer("sgd", 0.02, weight_decay=0.01),
]
ACTIVATIONS = [op.relu, op.relu, op.tanh, op.sigmoid, op.silu, op.gelu, partial(op.leaky_relu, slope=0.1)]


def random_problem(seed):
    return sketched(lambda sketch: Draw(sketch, seed).graph(), OPTIMIZERS[seed % len(OPTIMIZERS)])


class Draw:
    """Nothing that it draws depends on the batch size."""

    def __init__(self, sketch, seed):
        self.s, self.random, self.kernels = sketch, random.Random(seed), {}
        self.last = self.random.random() < 0.5
        self.layout = {"channels_last": self.last}

    def graph(self):
        s, towers = self.s, self.random.sample([self.images, self.images, self.words, self.vectors], 2)
        parts = [tower() for tower in towers]
        if self.random.random() < 0.7:
            return s.classifier(*parts)
        return s.regressor(*parts)

    def kernel(self, *shape):
        """Every other time, one that an earlier layer has."""
        if shape not in self.kernels or self.random.random() < 0.5:
            self.kernels[shape] = self.s.weight(*shape)
        return self.kernels[shape]

    def grow(self, x, layers, axis):
        """Each layer reads the newest tensor, which may first be joined with an earlier one."""
        made = [x]
        for _ in range(self.random.randint(2, 4)):
            y = self.random.choice(layers)(made[-1])
            alike = [each for each in made if each.shape == y.shape]
            join = self.random.choice([op.add, op.mul, partial(op.concat, axis=axis), None, None])
            made.append(join(y, self.random.choice(alike)) if join and alike else y)
        return made[-1]

    def activation(self, x):
        return self.random.choice(ACTIVATIONS)(x)

    def dense(self, x):
        units = self.random.choice([1, 4, 8, 8, 40])
        return self.activation(op.linear(x, self.kernel(x.shape[-1], units), self.s.weight(units)))

    def layer_norm(self, x):
        size = x.shape[-1]
        return op.layer_norm(x, self.s.weight(size), self.s.weight(size), epsilon=1e-4) if size > 2 else x

    def vectors(self):
        layers = [self.dense, self.dense, self.layer_norm, partial(op.dropout, rate=0.2)]
        return self.grow(self.s.batch_norm(self.s.linear(self.s.vectors, 8)), layers, 1)

    def images(self):
        x = op.transpose(self.s.images, axes=op.TO_LAST) if self.last else self.s.images
        x = self.pool(op.relu(self.conv(x, plain=self.random.random() < 0.7)), halving=self.random.random() < 0.7)
        layers = [self.conv, self.normed_conv, self.pool, self.enlarge, self.gate]
        x = self.grow(x, layers, 3 if self.last else 1)
        if self.random.random() < 0.3:
            return op.reduce_mean(x, axes=(1, 2) if self.last else (2, 3))
        return self.s.linear(op.reshape(x, shape=(self.s.batch, x.size // self.s.batch)), 5)

    def sides(self, x):
        return x.shape[1:3] if self.last else x.shape[2:]

    def conv(self, x, plain=False):
        draw, channels = self.random, x.shape[3 if self.last else 1]
        groups = 1 if plain else draw.choice([each for each in (1, 1, 2, channels) if channels % each == 0])
        filters = channels if groups > 2 else draw.choice([4, 6, 20])
        window = [draw.randint(1, min(3, side)) for side in self.sides(x)]
        shape = filters, channels // groups, *window
        kernel = self.kernel(*(shape[axis] for axis in (op.KERNEL_TO_LAST if self.last else range(4))))
        pads = [(draw.randrange(size), draw.randrange(size)) for size in window]
        strides = (1, 1) if plain else draw.choice([(1, 1), (1, 1), (2, 1), (2, 2)])
        bias = self.s.weight(filters) if draw.random() < 0.7 else None
        return op.conv(x, kernel, bias, strides=strides, pads=pads, groups=groups, **self.layout)

    def normed_conv(self, x):
        return self.activation(self.s.batch_norm(self.conv(x), self.last))

    def pool(self, x, halving=False):
        if min(self.sides(x)) < 2:
            return x
        if halving:
            return op.max_pool(x, window=(2, 2), strides=(2, 2), **self.layout)
        kind, size = self.random.choice([op.max_pool, op.avg_pool]), self.random.choice([2, 3])
        return kind(x, window=(size, size), strides=(2, 2), pads=[(size // 3, size // 3)] * 2, **self.layout)

    def enlarge(self, x):
        mode = self.random.choice(["nearest", "linear"])
        return op.resize(x, size=[side + 2 for side in self.sides(x)], mode=mode, **self.layout)

    def gate(self, x):
        return x * op.sigmoid(op.reduce_mean(x, axes=(1, 2) if self.last else (2, 3), keepdims=True))

    def words(self):
        x = op.gather(self.s.weight(WORDS, 8), self.s.words, axis=0)
        x = self.recurrent(x, op.lstm) if self.random.random() < 0.5 else x
        x = self.grow(x, [self.dense, self.layer_norm, self.attention, self.recurrent], 2)
        x = self.s.linear(x, 4)
        return self.random.choice([op.reduce_mean, op.reduce_max])(x, axes=[1]) + op.gather(x, constant(0), axis=1)

    def recurrent(self, x, kind=None):
        kind = kind or self.random.choice([op.lstm, op.gru])
        gates = 8 * (4 if kind is op.lstm else 3)
        biases = [self.s.weight(gates) for _ in range(1 if kind is op.lstm else 2)]
        return kind(x, self.kernel(x.shape[-1], gates), self.s.weight(8, gates), *biases)[0]

    def attention(self, x):
        batch = self.s.batch
        parts = op.split(self.s.linear(x, 24), axis=2, sizes=[8] * 3)
        heads = [op.move_axis(op.reshape(part, shape=(batch, TOKENS, 2, 4)), 2, 1) for part in parts]
        real = op.reshape(op.less(0, self.s.words), shape=(batch, 1, 1, TOKENS))
        mask, causal = self.random.choice([(None, False), (None, True), (real, False), (real, True)])
        mixed = op.attention(*heads, mask, scale=0.5, causal=causal)
        return op.reshape(op.move_axis(mixed, 1, 2), shape=(batch, TOKENS, 8))
