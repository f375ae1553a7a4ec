"""Layers on texts: (batch, tokens, size)."""

import numpy as np

from samestep.contract import Array

from .operation import Operation, Pass


class Embedding(Operation):
    """Its gradient is sparse: one row for each of `self.rows`."""

    def forward(self, x: Array, state: Pass) -> Array:
        self.tokens = x.ravel()
        return self.weights["table"][x]

    def backward(self, dy: Array) -> Array:
        order = np.argsort(self.tokens, kind="stable")
        self.rows, starts = np.unique(self.tokens[order], return_index=True)
        self.gradients = {"table": np.add.reduceat(dy.reshape(len(order), -1)[order], starts)}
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
    def forward(self, x: Array, state: Pass) -> Array:
        (batch, tokens, _), units = x.shape, self.layer.output[-1]
        self.x = x.transpose(1, 0, 2).reshape(tokens * batch, -1)
        self.gates = (self.x @ self.weights["kernel"] + self.weights["bias"]).reshape(tokens, batch, 4, units)
        self.h, self.c = np.zeros((2, tokens + 1, batch, units), x.dtype)
        for t, gates in enumerate(self.gates):
            gates += (self.h[t] @ self.weights["recurrent"]).reshape(gates.shape)
            g = np.tanh(gates[:, 2])
            gates[:] = 0.5 + 0.5 * np.tanh(0.5 * gates)
            gates[:, 2] = g
            self.c[t + 1] = gates[:, 1] * self.c[t] + gates[:, 0] * g
            self.h[t + 1] = gates[:, 3] * np.tanh(self.c[t + 1])
        if self.layer.sequence:
            return self.h[1:].transpose(1, 0, 2)
        self.last = np.full(batch, tokens - 1) if state.real is None else state.real.sum(1) - 1
        return self.h[self.last + 1, np.arange(batch)]

    def backward(self, dy: Array) -> Array:
        tokens, batch, _, units = self.gates.shape
        if self.layer.sequence:
            outputs = dy.transpose(1, 0, 2)
        else:
            outputs = np.zeros_like(self.h[1:])
            outputs[self.last, np.arange(batch)] = dy
        dgates = np.empty_like(self.gates)
        dh, dc = np.zeros((2, batch, units), dy.dtype)
        for t in reversed(range(tokens)):
            i, f, g, o = self.gates[t].transpose(1, 0, 2)
            squashed = np.tanh(self.c[t + 1])
            dh = dh + outputs[t]
            dc = dc + dh * o * (1 - squashed * squashed)
            dgates[t, :, 0] = dc * g * i * (1 - i)
            dgates[t, :, 1] = dc * self.c[t] * f * (1 - f)
            dgates[t, :, 2] = dc * i * (1 - g * g)
            dgates[t, :, 3] = dh * squashed * o * (1 - o)
            dh, dc = dgates[t].reshape(batch, -1) @ self.weights["recurrent"].T, dc * f
        rows = dgates.reshape(tokens * batch, -1)
        self.gradients = {
            "kernel": self.x.T @ rows,
            "recurrent": self.h[:-1].reshape(-1, units).T @ rows,
            "bias": rows.sum(0),
        }
        return (rows @ self.weights["kernel"].T).reshape(tokens, batch, -1).transpose(1, 0, 2)


class Attention(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        batch, tokens, size = x.shape
        self.x = x.reshape(-1, size)
        projected = self.x @ self.weights["kernel"] + self.weights["bias"]
        self.q, self.k, self.v = projected.reshape(batch, tokens, 3, self.layer.heads, -1).transpose(
            2, 0, 3, 1, 4
        )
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
        dmixed = (
            (rows @ self.weights["output_kernel"].T)
            .reshape(*dy.shape[:2], self.layer.heads, -1)
            .swapaxes(1, 2)
        )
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
