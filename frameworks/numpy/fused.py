"""The operators that only rewrites make."""

from typing import Any

import numpy as np

from . import images
from .arrays import Array, Outcome, as_rows, column_sums, jointly
from .lookups import Rows, Vocabulary
from .operators import Operators
from .products import linear
from .recurrent import lstm_halves, lstm_steps
from .windows import Pads, Pair, Window, batch_first, batch_last


def takes_whole(call: Any) -> bool:
    """Whether the table's entry for a composite operator fits this call."""
    settings = call.settings
    if call.operator == "pooled_conv" and not images.is_narrow(call.inputs[0].shape, call.inputs[1].shape):
        return False
    if call.operator == "conv_transpose" and any(np.greater_equal(settings["output_padding"], settings["strides"])):
        return False
    return settings.get("channels_last", True)


class Fused(Operators):
    def lookup(self, table: Array, tokens: Array) -> Outcome:
        return table.take(tokens, 0), lambda dy: Vocabulary(tokens).sum(dy)

    def lookup_lstm(self, table: Array, tokens: Array, kernel: Array, recurrent: Array, bias: Array) -> Outcome:
        """Each distinct token is projected once."""
        vocabulary, halves = Vocabulary(tokens.T), lstm_halves(len(recurrent))
        vectors = table.take(vocabulary.tokens, 0)
        projected = linear(vectors, kernel * halves, bias * halves)[0]
        each_step = (projected.take(places, 0) for places in vocabulary.places)
        outputs, dsteps = lstm_steps(each_step, tokens.shape[1], len(tokens), recurrent, None, None)

        def backward(dys: Any) -> tuple[Any, ...]:
            dgates, drecurrent, _, _ = dsteps(dys)
            dprojected = vocabulary.sum(dgates).values
            dtable = Rows(vocabulary.tokens, dprojected @ kernel.T)
            return dtable, None, vectors.T @ dprojected, drecurrent, column_sums(dprojected)

        return outputs, *jointly(backward, 5)

    def pooled_conv(
        self, x: Array, kernel: Array, bias: Array | None, *, pads: Pads, window: Pair, channels_last: bool
    ) -> Outcome:
        """By rows of the pool's output, so that the convolution's larger output never leaves the cache."""
        views, matrix = Window(kernel.shape[:2], (1, 1), pads).batch_last_views(x), as_rows(kernel).T.copy()
        (down, across), batch = window, len(x)
        rows, columns = views.shape[0] // down, views.shape[1] // across

        def patches(row: int) -> Array:
            """(places in the pool's window, columns, patch, batch)."""
            band = views[row * down : (row + 1) * down, : columns * across]
            by_place = band.reshape(down, columns, across, *band.shape[2:]).swapaxes(1, 2)
            return by_place.reshape(down * across, columns, -1, batch)

        y = np.empty((rows, columns, len(matrix), batch), np.float32)
        winners = np.empty((rows, down * across, *y.shape[1:]), bool)
        for row in range(rows):
            candidates = matrix @ patches(row)
            candidates.max(0, out=y[row])
            np.equal(candidates, y[row], out=winners[row])
        if bias is not None:  # the same for all of a window's candidates
            y += bias[:, None].repeat(batch, 1)

        def dkernel(dy: Array) -> Array:
            pixels, dmatrix = batch_last(dy), np.zeros_like(matrix)
            unclaimed = np.ones(pixels.shape, bool)  # a tie goes to the first
            for claimed in winners.swapaxes(0, 1):
                claimed &= unclaimed
                unclaimed ^= claimed
            for row, claimed in enumerate(winners):
                dmatrix += ((pixels[row] * claimed) @ patches(row).swapaxes(2, 3)).sum((0, 1))
            return dmatrix.T.reshape(kernel.shape)

        return batch_first(y), None, dkernel, images.narrow_dbias
