"""Keras models for --model."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops


def pictures():
    """Nested, partly frozen, with a shared layer and a penalty. It ends in a softmax, and its targets are one-hot."""
    body = keras.Sequential([layers.Conv2D(4, 3, name="stem"), layers.BatchNormalization(name="fixed")], name="body")
    x, twice = keras.Input((8, 8, 3), name="pixels"), layers.Conv2D(4, 3, padding="same", name="twice")
    y = body(layers.Normalization(mean=0.5, variance=2.0)(x))
    body.trainable = False
    y = ops.relu(layers.BatchNormalization(name="norm")(twice(y))) + twice(y * y)
    head = layers.Dense(3, "softmax", kernel_regularizer=keras.regularizers.L2(0.1), name="head")
    model = keras.Model(x, head(layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(y))))
    return model, (np.random.rand(4, 8, 8, 3),), np.eye(3)[[0, 1, 2, 1]]


class Tagger(keras.Model):
    """Its output has a mask, which Keras's loss follows."""

    def __init__(self):
        super().__init__()
        self.words, self.attend = layers.Embedding(9, 4, mask_zero=True), layers.MultiHeadAttention(2, 2)
        self.norm, self.head = layers.LayerNormalization(), layers.Dense(3)
        self.spare = self.add_weight(shape=(2,), name="spare")

    def call(self, inputs):
        x = self.words(inputs["tokens"])
        return self.head(self.norm(self.attend(x, x)))


def tagger():
    tokens = np.random.randint(1, 9, (4, 5)) * (np.arange(5) < np.array([[5], [2], [3], [4]]))
    return Tagger(), {"tokens": tokens}, np.random.randint(3, size=(4, 5))


class Autoencoder(keras.Model):
    def __init__(self):
        super().__init__()
        self.down, self.up = layers.Dense(2, "tanh"), layers.Dense(4)

    def call(self, x):
        self.add_loss(ops.mean(ops.square((y := self.up(self.down(x))) - x)))
        return y


def autoencoder():
    return Autoencoder(), np.random.randn(8, 4), None


def signals():
    """Two inputs, and a masked squared error."""
    x, start = keras.Input((5, 2), name="x"), keras.Input((3,), name="start")
    y = layers.GRU(3, return_sequences=True, dropout=0.1)(layers.Masking()(x), initial_state=start)
    real = np.arange(5)[:, None] < np.array([5, 2, 3, 4])[:, None, None]
    batch = np.random.randn(4, 5, 2) * real, np.random.randn(4, 3)
    return keras.Model([x, start], layers.Dense(2)(y)), batch, np.random.randn(4, 5, 2)


def rare(x):
    return tf.math.lgamma(x)


class Odd(layers.Layer):
    def call(self, x):
        return rare(x)


def odd():
    stack = [Odd(name="first"), layers.GaussianNoise(0.1, name="noise"), layers.Dense(1, kernel_constraint="non_neg")]
    model = keras.Sequential([keras.Input((4, 3), batch_size=2), layers.GRU(2, stateful=True, name="kept"), *stack])
    return model, np.ones((2, 4, 3)), np.ones((2, 1))


class Branching(keras.Model):
    def build(self, shape):
        self.scale = self.add_weight(shape=())

    def call(self, x):
        return x if ops.sum(x) > 0 else x * self.scale


def branching():
    return Branching(), np.ones((2, 3)), np.ones((2, 3))
