"""Layers rewritten into equal forms that TensorFlow's CPU kernels run faster."""

import math
from dataclasses import replace

import keras
import tensorflow as tf
from keras import layers

from samestep.worker.contract import Layer

from .layers import KINDS, Kinds, conv2d


class PooledConv2D(layers.Conv2D):
    """Pools before it adds the bias, which then has fewer pixels to cross in both directions."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(self.pool(self.convolution_op(x, self.kernel)), self.bias)


class FusedBatchNorm(layers.BatchNormalization):
    """For training only: one kernel each way, where Keras 3 composes a dozen."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        images = x if x.shape.rank == 4 else x[:, None, None]
        y, mean, unbiased = tf.compat.v1.nn.fused_batch_norm(
            images, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        variance = unbiased * (1 - 1 / math.prod(x.shape[:-1]))
        for running, batch in (self.moving_mean.value, mean), (self.moving_variance.value, variance):
            running.assign_add((1 - self.momentum) * (batch - running))
        return tf.reshape(y, x.shape)


class DistinctEmbedding(layers.Embedding):
    """Gives the vectors of a batch's distinct tokens, and each token's place among them."""

    def call(self, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        distinct, places = tf.unique(tf.reshape(tokens, [-1]))
        vectors = tf.gather(self.embeddings.value, distinct)  # Keras's own lookup copies the whole table first
        return tf.cast(vectors, self.compute_dtype), tf.reshape(places, tokens.shape)


class UnrolledLstm(layers.LSTM):
    """Projects all inputs in one product, then takes the tokens one by one without a tf.while_loop."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer.output[-1], return_sequences=layer.sequence)
        self.input_spec = None  # it also takes DistinctEmbedding's pair

    def call(self, x: tf.Tensor | tuple[tf.Tensor, tf.Tensor], mask: tf.Tensor | None = None) -> tf.Tensor:
        if isinstance(x, tuple):
            vectors, places = x
            mask = keras.tree.flatten(mask)[0]  # for no mask, Keras gives a pair a None each
            projected = tf.gather(self._project(vectors), tf.transpose(places))
        else:
            projected = self._project(tf.transpose(x, (1, 0, 2)))
        recurrent = keras.ops.convert_to_tensor(self.cell.recurrent_kernel)
        outputs: list[tf.Tensor] = []
        c = 0.0
        for gates in tf.unstack(projected):
            i, f, g, o = tf.split(gates + outputs[-1] @ recurrent if outputs else gates, 4, axis=1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            outputs.append(tf.sigmoid(o) * tf.tanh(c))
        if self.return_sequences:
            return tf.stack(outputs, axis=1)
        if mask is None:
            return outputs[-1]
        return tf.gather(tf.stack(outputs, axis=1), tf.math.count_nonzero(mask, axis=1) - 1, batch_dims=1)

    def _project(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.cell.kernel), self.cell.bias)


def _pooled_conv2d(layer: Layer) -> PooledConv2D:
    (pool,) = layer.layers
    part = conv2d(layer, PooledConv2D)
    part.pool = KINDS[pool.kind](pool)
    return part


FUSED_KINDS: Kinds = {
    **KINDS,
    "conv2d": lambda layer: _pooled_conv2d(layer) if layer.layers else conv2d(layer),
    "batch_norm": lambda layer: FusedBatchNorm(momentum=layer.momentum, epsilon=layer.epsilon),
    "distinct_embedding": lambda layer: DistinctEmbedding(*layer.weights["table"]),
    "lstm": UnrolledLstm,
}


def fuse(chain: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """The same function in layers for FUSED_KINDS, where a conv2d may hold its pool in `layers`.

    A maximum commutes with a bias and with ReLU. Names and weights stay as they are.
    """
    fused: list[Layer] = []
    for layer in chain:
        fused.append(replace(layer, layers=fuse(layer.layers), shortcut=fuse(layer.shortcut)))
        match fused:
            case [Layer(kind="embedding") as embedding, Layer(kind="lstm")]:
                fused[0] = replace(embedding, kind="distinct_embedding")
            case [*_, Layer(kind="conv2d", layers=()) as conv, Layer(kind="relu") as relu, pool] if _takes(conv, pool):
                fused[-3:] = replace(conv, layers=(pool,)), relu
            case [*_, Layer(kind="relu") as relu, Layer(kind="max_pool") as pool]:
                fused[-2:] = pool, relu
    return tuple(fused)


def _takes(conv: Layer, pool: Layer) -> bool:
    return "bias" in conv.weights and pool.kind == "max_pool" and not pool.padding
