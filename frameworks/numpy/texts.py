"""Layers on texts: (batch, tokens, size)."""

import numpy as np

from samestep.worker.contract import Array

from .operation import Operation, Pass


class Vocabulary:
    """The distinct tokens of an array, and at each of its `places` the number of the one that stands there."""

    def __init__(self, tokens: Array) -> None:
        self.tokens, places, self.counts = np.unique(tokens, return_inverse=True, return_counts=True)
        self.places: Array = places.reshape(tokens.shape)

    def sum(self, vectors: Array) -> Array:
        """From a vector at each place to one for each token. `np.add.reduceat` is several times slower."""
        vectors = vectors.reshape(self.places.size, -1)
        order, starts = np.argsort(self.places, axis=None), self.counts.cumsum() - self.counts
        sums = np.empty((len(self.tokens), vectors.shape[1]), vectors.dtype)
        for count in np.unique(self.counts):
            (equally_common,) = np.nonzero(self.counts == count)
            occurrences = starts[equally_common] + np.arange(count)[:, None]
            sums[equally_common] = vectors.take(order[occurrences], 0).sum(0)
        return sums


class Embedding(Operation):
    """Its gradient is sparse: one row for each of `self.rows`."""

    distinct = False  # give a vector for each distinct token, not for each place

    def forward(self, x: Array, state: Pass) -> Array:
        if self.distinct:
            self.vocabulary = Vocabulary(x.T)  # (tokens, batch), as an LSTM reads them
            x = self.vocabulary.tokens
        self.tokens = x.ravel()
        return self.weights["table"][x]

    def backward(self, dy: Array) -> Array:
        touched = Vocabulary(self.tokens)
        self.rows, self.gradients = touched.tokens, {"table": touched.sum(dy)}
        return dy


class Positions(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        return x + self.weights["table"]

    def backward(self, dy: Array) -> Array:
        self.gradients = {"table": dy.sum(0)}
        return dy


class TokenPool(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        real = np.ones(x.shape[:2], bool) if state.real is None else state.real
        self.shares = (real / real.sum(1, keepdims=True)).astype(x.dtype)[:, :, None]
        return (x * self.shares).sum(1)

    def backward(self, dy: Array) -> Array:
        return dy[:, None] * self.shares


class Lstm(Operation):
    """Gates are (tokens, 4, batch, units), so that each gate of each step is contiguous."""

    embedding: Embedding | None = None  # the layer before, if it gives distinct tokens: each is projected once

    def forward(self, x: Array, state: Pass) -> Array:
        tokens, units = self.layer.input[0], self.layer.output[-1]
        # sigmoid(z) = (1 + tanh(z / 2)) / 2, so with i, f and o halved, one tanh serves all four gates.
        halves = np.repeat(np.array([0.5, 0.5, 1, 0.5], x.dtype), units)
        self.x = x if self.embedding else x.swapaxes(0, 1).reshape(-1, x.shape[-1])
        projected = self.x @ (self.weights["kernel"] * halves)
        projected += self.weights["bias"] * halves
        recurrent = (self.weights["recurrent"] * halves).reshape(units, 4, units).swapaxes(0, 1).copy()
        places = self.embedding.vocabulary.places if self.embedding else np.arange(len(self.x)).reshape(tokens, -1)

        batch = places.shape[1]
        self.gates = np.empty((tokens, 4, batch, units), x.dtype)
        self.h, self.c, self.squashed = h, c, squashed = np.empty((3, tokens + 1, batch, units), x.dtype)
        h[0] = c[0] = 0
        for t, gates in enumerate(self.gates):
            np.matmul(h[t], recurrent, out=gates)
            gates += projected[places[t]].reshape(batch, 4, units).swapaxes(0, 1)
            i, f, g, o = np.tanh(gates, out=gates)
            for sigmoids in gates[:2], o:
                sigmoids += 1
                sigmoids *= 0.5
            np.add(f * c[t], i * g, out=c[t + 1])
            np.multiply(o, np.tanh(c[t + 1], out=squashed[t]), out=h[t + 1])
        if self.layer.sequence:
            return h[1:].swapaxes(0, 1)
        self.last = np.full(batch, tokens - 1) if state.real is None else state.real.sum(1) - 1
        return h[self.last + 1, np.arange(batch)]

    def backward(self, dy: Array) -> Array:
        tokens, _, batch, units = self.gates.shape
        dgates = self.gates.reshape(tokens, batch, 4 * units)  # overwrites each step's gates once they are used
        dstep = np.empty_like(self.gates[0])
        di, df, dg, do = dstep
        recurrent = self.weights["recurrent"].T.copy()
        dh, dc = np.zeros((2, batch, units), dy.dtype)
        for t in reversed(range(tokens)):
            (i, f, g, o), h = self.gates[t], self.h[t + 1]
            if self.layer.sequence:
                dh += dy[:, t]
            elif (ending := self.last == t).any():
                dh[ending] += dy[ending]
            # With h = o tanh(c), the slope of h in c is o - h tanh(c), and in o's input h (1 - o).
            dc += dh * (o - h * self.squashed[t])
            np.multiply(dh * h, 1 - o, out=do)
            written = dc * i
            np.multiply(written * g, 1 - i, out=di)
            np.multiply(written, 1 - g * g, out=dg)
            dc *= f
            np.multiply(dc * self.c[t], 1 - f, out=df)
            dgates[t].reshape(batch, 4, units)[...] = dstep.swapaxes(0, 1)
            np.matmul(dgates[t], recurrent, out=dh)
        rows = dgates.reshape(tokens * batch, -1)
        dprojected = self.embedding.vocabulary.sum(dgates) if self.embedding else rows
        self.gradients = {
            "kernel": self.x.T @ dprojected,
            "recurrent": self.h[:-1].reshape(-1, units).T @ rows,
            "bias": dprojected.sum(0),
        }
        dx = dprojected @ self.weights["kernel"].T
        return dx if self.embedding else dx.reshape(tokens, batch, -1).swapaxes(0, 1)


class Attention(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        batch, tokens, size = x.shape
        self.x = x.reshape(-1, size)
        projected = self.x @ self.weights["kernel"] + self.weights["bias"]
        self.q, self.k, self.v = projected.reshape(batch, tokens, 3, self.layer.heads, -1).transpose(2, 0, 3, 1, 4)
        self.scale = self.q.shape[-1] ** -0.5
        scores = (self.q * self.scale) @ self.k.swapaxes(2, 3)
        if state.real is not None:
            scores = np.where(state.real[:, None, None], scores, -np.inf)
        self.shares = np.exp(scores - scores.max(-1, keepdims=True))
        self.shares /= self.shares.sum(-1, keepdims=True)
        self.mixed = (self.shares @ self.v).swapaxes(1, 2).reshape(-1, size)
        return (self.mixed @ self.weights["output_kernel"] + self.weights["output_bias"]).reshape(x.shape)

    def backward(self, dy: Array) -> Array:
        rows = dy.reshape(self.mixed.shape)
        dmixed = (rows @ self.weights["output_kernel"].T).reshape(*dy.shape[:2], self.layer.heads, -1).swapaxes(1, 2)
        dshares = dmixed @ self.v.swapaxes(2, 3)
        dscores = self.scale * self.shares * (dshares - (dshares * self.shares).sum(-1, keepdims=True))
        parts = [dscores @ self.k, dscores.swapaxes(2, 3) @ self.q, self.shares.swapaxes(2, 3) @ dmixed]
        dprojected = np.stack(parts).transpose(1, 3, 0, 2, 4).reshape(len(rows), -1)
        self.gradients = {
            "kernel": self.x.T @ dprojected,
            "bias": dprojected.sum(0),
            "output_kernel": self.mixed.T @ rows,
            "output_bias": rows.sum(0),
        }
        return (dprojected @ self.weights["kernel"].T).reshape(dy.shape)
