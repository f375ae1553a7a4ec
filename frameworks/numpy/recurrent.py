"""The recurrent layers. Inside, tokens come first, and gates are (tokens, gates, batch, units), each one contiguous."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .activations import sigmoid
from .arrays import Array, Outcome, as_rows, column_sums, jointly
from .products import linear


def _by_gate(matrix: Array, gates: int) -> Array:
    """From (rows, gates × units) to a view of (gates, rows, units)."""
    return matrix.reshape(len(matrix), gates, -1).swapaxes(0, 1)


def _start(gradient: Array | None, like: Array) -> Array:
    return np.zeros_like(like) if gradient is None else gradient.copy()


def lstm_halves(units: int) -> Array:
    """sigmoid(z) = (1 + tanh(z / 2)) / 2, so with i, f and o halved, one tanh serves all four gates."""
    return np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), units)


def lstm_steps(
    projected: Iterable[Array], tokens: int, batch: int, recurrent: Array, hidden: Array | None, cell: Array | None
) -> tuple[tuple[Array, ...], Callable[[Any], tuple[Array, ...]]]:
    """From each token's projection, times `lstm_halves`. The gradients are of the whole projections, and the rest."""
    units = len(recurrent)
    halved = _by_gate(recurrent * lstm_halves(units), 4).copy()
    all_gates = np.empty((tokens, 4, batch, units), np.float32)
    h, c, squashed = np.empty((3, tokens + 1, batch, units), np.float32)
    h[0], c[0] = (0 if state is None else state for state in (hidden, cell))
    for t, (gates, own) in enumerate(zip(all_gates, projected, strict=True)):
        np.matmul(h[t], halved, out=gates)
        gates += _by_gate(own, 4)
        i, f, g, o = np.tanh(gates, out=gates)
        for sigmoids in gates[:2], o:
            sigmoids += 1
            sigmoids *= 0.5
        np.add(f * c[t], i * g, out=c[t + 1])
        np.multiply(o, np.tanh(c[t + 1], out=squashed[t]), out=h[t + 1])

    def backward(dys: Any) -> tuple[Array, ...]:
        dsequence, dh, dc = dys[0], _start(dys[1], h[0]), _start(dys[2], c[0])
        dgates = all_gates.reshape(tokens, batch, 4 * units)  # overwrites each step's gates once they are used
        dstep, transposed = np.empty_like(all_gates[0]), recurrent.T.copy()
        di, df, dg, do = dstep
        for t in reversed(range(tokens)):
            i, f, g, o = all_gates[t]
            if dsequence is not None:
                dh += dsequence[:, t]
            # With h = o tanh(c), the slope of h in c is o - h tanh(c), and in o's input h (1 - o).
            dc += dh * (o - h[t + 1] * squashed[t])
            np.multiply(dh * h[t + 1], 1 - o, out=do)
            written = dc * i
            np.multiply(written * g, 1 - i, out=di)
            np.multiply(written, 1 - g * g, out=dg)
            dc *= f
            np.multiply(dc * c[t], 1 - f, out=df)
            dgates[t].reshape(batch, 4, units)[...] = dstep.swapaxes(0, 1)
            np.matmul(dgates[t], transposed, out=dh)
        return as_rows(dgates), as_rows(h[:-1]).T @ as_rows(dgates), dh, dc

    return (h[1:].swapaxes(0, 1), h[-1], c[-1]), backward


def lstm(x: Array, kernel: Array, recurrent: Array, bias: Array, hidden: Array | None, cell: Array | None) -> Outcome:
    (batch, tokens, _), rows, halves = x.shape, as_rows(x.swapaxes(0, 1)), lstm_halves(len(recurrent))
    projected = linear(rows, kernel * halves, bias * halves)[0].reshape(tokens, batch, -1)
    outputs, dsteps = lstm_steps(projected, tokens, batch, recurrent, hidden, cell)
    dprojected, drecurrent, dhidden, dcell = jointly(dsteps, 4)
    dx, dkernel, dbias = _dprojection(dprojected, rows, kernel, batch)
    return outputs, dx, dkernel, drecurrent, dbias, dhidden, dcell


def _dprojection(dprojected: Callable[[Any], Array], rows: Array, kernel: Array, batch: int) -> Outcome:
    """The functions for the gradients of the input, the kernel and the bias."""
    return (
        lambda dys: (dprojected(dys) @ kernel.T).reshape(-1, batch, len(kernel)).swapaxes(0, 1),
        lambda dys: rows.T @ dprojected(dys),
        lambda dys: column_sums(dprojected(dys)),
    )


def gru(x: Array, kernel: Array, recurrent: Array, bias: Array, recurrent_bias: Array, hidden: Array | None) -> Outcome:
    (batch, tokens, _), rows, units = x.shape, as_rows(x.swapaxes(0, 1)), len(recurrent)
    projected = linear(rows, kernel, bias)[0].reshape(tokens, batch, -1)
    matrices, biases = _by_gate(recurrent, 3).copy(), recurrent_bias.reshape(3, 1, units).repeat(batch, 1)
    all_gates = np.empty((tokens, 3, batch, units), np.float32)  # r, z, and the recurrent part of n
    h, new = np.empty((2, tokens + 1, batch, units), np.float32)
    h[0] = 0 if hidden is None else hidden
    for t, gates in enumerate(all_gates):
        np.matmul(h[t], matrices, out=gates)
        gates += biases
        own = _by_gate(projected[t], 3)
        gates[:2] = sigmoid(gates[:2] + own[:2])
        r, z, remembered = gates
        n = np.tanh(r * remembered + own[2], out=new[t])
        np.add(n, z * (h[t] - n), out=h[t + 1])

    def backward(dys: Any) -> tuple[Array, ...]:
        dsequence, dh, transposed = dys[0], _start(dys[1], h[0]), recurrent.T.copy()
        dgates, dnew = projected.reshape(tokens, batch, 3, units), np.empty_like(new[:-1])
        for t in reversed(range(tokens)):
            (r, z, remembered), n = all_gates[t], new[t]
            if dsequence is not None:
                dh += dsequence[:, t]
            written = dh * (1 - z)
            np.multiply(written, h[t + 1] - n, out=dgates[t, :, 1])  # that difference is z (h - n)
            dgates[t, :, 2] = dremembered = r * np.multiply(written, 1 - n * n, out=dnew[t])
            np.multiply(dremembered * remembered, 1 - r, out=dgates[t, :, 0])
            dh *= z
            dh += dgates[t].reshape(batch, -1) @ transposed
        drows = dgates.reshape(tokens * batch, -1)
        drecurrent, drecurrent_bias = as_rows(h[:-1]).T @ drows, column_sums(drows)
        dgates[:, :, 2] = dnew  # the projections' gradients differ in this gate alone
        return drows, drecurrent, drecurrent_bias, dh

    dprojected, drecurrent, drecurrent_bias, dhidden = jointly(backward, 4)
    dx, dkernel, dbias = _dprojection(dprojected, rows, kernel, batch)
    return (h[1:].swapaxes(0, 1), h[-1]), dx, dkernel, drecurrent, dbias, drecurrent_bias, dhidden
