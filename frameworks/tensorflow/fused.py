"""The entries that TensorFlow's CPU kernels run faster in another form, and those of the fused operators."""

import math
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from .operators import Axes, Operators, Pads

MANY_CLASSES = 64  # from which several fast kernels beat one slow one
MOST_UNROLLED = 200  # tokens. The time to trace a recurrent layer grows with them, so a longer one stays a loop


class Compiled(Operators):
    """For XLA on a CPU."""

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        """By a hash of each element's place, on MurmurHash3's constants, which XLA fuses where it can't fuse Philox."""
        first, second = tf.unstack(tf.random.stateless_uniform([2], next(self.seeds), None, None, tf.uint32))
        draws = tf.reshape(tf.cast(tf.range(x.shape.num_elements()), tf.uint32), x.shape) + first
        draws = (draws ^ tf.bitwise.right_shift(draws, 16)) * 0x85EBCA6B + second
        draws = (draws ^ tf.bitwise.right_shift(draws, 13)) * 0xC2B2AE35
        chance = rate * self.dropping
        return tf.where(draws >= tf.cast(chance * 2.0**32, tf.uint32), x * (1 / (1 - chance)), 0.0)


class Fused(Operators):
    """For float32."""

    def pooled_conv(self, x: Tensor, kernel: Tensor, bias: Tensor | None, pads: Pads, window: Axes, **_: Any) -> Tensor:
        """Pools before it adds the bias, which then has fewer pixels to cross in both directions."""
        return self._biased(tf.nn.max_pool2d(self._convolved(x, kernel, pads), window, window, "VALID"), bias)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        """Each random number serves two elements."""
        count, dropped = x.shape.num_elements(), min(round(rate * 2**16), 2**16 - 1) * self.dropping
        words = tf.random.stateless_uniform([-(-count // 2)], next(self.seeds), None, None, tf.int32)
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:count], x.shape)
        kept = tf.cast(draws >= tf.cast(dropped - 2**15, tf.int16), tf.float32)
        return x * (kept * (2**16 / (2**16 - dropped)))

    def _cross_entropies(self, logits: Tensor, targets: Tensor) -> Tensor:
        """TensorFlow's own kernel goes element by element, and its softmax doesn't."""
        if logits.shape[1] < MANY_CLASSES:
            return super()._cross_entropies(logits, targets)
        places = tf.stack([tf.range(logits.shape[0]), targets], axis=1)

        @tf.custom_gradient
        def losses(logits: Tensor) -> Any:
            chances = tf.nn.softmax(logits)

            def gradient(shares: Tensor) -> Tensor:
                return tf.tensor_scatter_nd_sub(chances * shares[:, None], places, shares)

            # The likeliest class gives the logarithm of the sum, where the target's own chance may have underflowed.
            total = tf.reduce_max(logits, axis=1) - tf.math.log(tf.reduce_max(chances, axis=1))
            return total - tf.gather_nd(logits, places), gradient

        return losses(logits)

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
