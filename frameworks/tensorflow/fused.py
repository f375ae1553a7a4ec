"""The entries that TensorFlow's CPU kernels run faster in another form, and those of the fused operators."""

import math
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from .operators import Axes, Operators, Pads

MOST_UNROLLED = 200  # tokens. The time to trace a recurrent layer grows with them, so a longer one stays a loop


class Fused(Operators):
    """For float32."""

    def pooled_conv(self, x: Tensor, kernel: Tensor, bias: Tensor | None, pads: Pads, window: Axes, **_: Any) -> Tensor:
        """Pools before it adds the bias, which then has fewer pixels to cross in both directions."""
        return self._biased(tf.nn.max_pool2d(self._convolved(x, kernel, pads), window, window, "VALID"), bias)

    def _normalized_batch(self, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> tuple[Tensor, ...]:
        """One kernel each way, where Keras 3 composes a dozen."""
        images = x if x.shape.rank == 4 else x[:, None, None]
        y, mean, unbiased = tf.compat.v1.nn.fused_batch_norm(images, scale, shift, epsilon=epsilon)
        return tf.reshape(y, x.shape), mean, unbiased * (1 - 1 / math.prod(x.shape[:-1]))

    def lstm(self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, *states: Tensor | None) -> Any:
        """Projects all inputs in one product, then takes the tokens one by one without a tf.while_loop."""
        if x.shape[1] > MOST_UNROLLED:
            return super().lstm(x, kernel, recurrent, bias, *states)
        return _unrolled_lstm(self.linear(tf.transpose(x, (1, 0, 2)), kernel, bias), recurrent, *states)

    def lookup_lstm(self, table: Tensor, tokens: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor) -> Any:
        if tokens.shape[1] > MOST_UNROLLED:
            return super().lstm(tf.gather(table, tokens), kernel, recurrent, bias, None, None)
        distinct, places = tf.unique(tf.reshape(tokens, [-1]))
        projected = self.linear(tf.gather(table, distinct), kernel, bias)
        return _unrolled_lstm(tf.gather(projected, tf.transpose(tf.reshape(places, tokens.shape))), recurrent)

    def gru(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, recurrent_bias: Tensor, hidden: Tensor | None
    ) -> Any:
        if x.shape[1] > MOST_UNROLLED:
            return super().gru(x, kernel, recurrent, bias, recurrent_bias, hidden)
        hidden, outputs = tf.zeros((x.shape[0], recurrent.shape[0])) if hidden is None else hidden, []
        for projected in tf.unstack(self.linear(tf.transpose(x, (1, 0, 2)), kernel, bias)):
            r, z, n = tf.split(projected, 3, axis=1)
            own_r, own_z, own_n = tf.split(self.linear(hidden, recurrent, recurrent_bias), 3, axis=1)
            new = tf.tanh(n + tf.sigmoid(r + own_r) * own_n)
            outputs.append(hidden := new + tf.sigmoid(z + own_z) * (hidden - new))
        return tf.stack(outputs, axis=1), hidden


def _unrolled_lstm(
    projected: Tensor, recurrent: Tensor, hidden: Tensor | None = None, cell: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`projected` is (tokens, batch, 4 units)."""
    outputs = []
    for gates in tf.unstack(projected):
        i, f, g, o = tf.split(gates if hidden is None else gates + hidden @ recurrent, 4, axis=1)
        entering = tf.sigmoid(i) * tf.tanh(g)
        cell = entering if cell is None else tf.sigmoid(f) * cell + entering
        outputs.append(hidden := tf.sigmoid(o) * tf.tanh(cell))
    return tf.stack(outputs, axis=1), hidden, cell
