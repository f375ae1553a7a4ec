"""A model of `keras.applications`, or one around a recurrent or attention layer: `--model keras_models.py:LSTM`."""

import functools
import random

BATCH, TOKENS, VOCABULARY, WIDTH, CLASSES = 4, 12, 50, 16, 3

# The smallest member of each family, and the smallest side that it takes. The others differ in depth and width.
APPLICATIONS = {
    **dict.fromkeys(("ConvNeXtTiny", "DenseNet121", "EfficientNetB0", "EfficientNetV2B0", "NASNetMobile"), 32),
    **dict.fromkeys(("MobileNet", "MobileNetV2", "MobileNetV3Small", "ResNet50", "ResNet50V2", "VGG16"), 32),
    **dict.fromkeys(("InceptionResNetV2", "InceptionV3"), 75),
    "Xception": 71,
}
# Each takes `keras.layers`, and embedded tokens with their mask.
LAYERS = {
    "SimpleRNN": lambda L, x: L.SimpleRNN(WIDTH)(x),
    "LSTM": lambda L, x: L.LSTM(WIDTH)(x),
    "GRU": lambda L, x: L.GRU(WIDTH)(x),
    "Bidirectional": lambda L, x: L.Bidirectional(L.LSTM(WIDTH, return_sequences=True))(x),
    "StackedRNNCells": lambda L, x: L.RNN(L.StackedRNNCells([L.LSTMCell(WIDTH), L.GRUCell(WIDTH)]))(x),
    "ConvLSTM1D": lambda L, x: L.ConvLSTM1D(2, 3)(L.Reshape((TOKENS, 8, 2))(x)),
    "ConvLSTM2D": lambda L, x: L.ConvLSTM2D(2, 2)(L.Reshape((TOKENS, 4, 4, 1))(x)),
    "ConvLSTM3D": lambda L, x: L.ConvLSTM3D(2, 2)(L.Reshape((TOKENS, 2, 2, 4, 1))(x)),
    "Attention": lambda L, x: L.Attention(use_scale=True)([x, x]),
    "AdditiveAttention": lambda L, x: L.AdditiveAttention()([x, x]),
    "MultiHeadAttention": lambda L, x: L.MultiHeadAttention(2, 8, dropout=0.1)(x, x),
    "GroupQueryAttention": lambda L, x: L.GroupQueryAttention(4, 4, 2)(x, x, use_causal_mask=True),
}


def make(name):
    import keras
    import numpy as np

    targets = np.random.randint(CLASSES, size=BATCH)
    if side := APPLICATIONS.get(name):
        model = getattr(keras.applications, name)(weights=None, input_shape=(side, side, 3), classes=CLASSES)
        return model, np.random.uniform(0, 255, (BATCH, side, side, 3)), targets
    tokens, layers = keras.Input((TOKENS,), dtype="int32"), keras.layers
    features = LAYERS[name](layers, layers.Embedding(VOCABULARY, WIDTH, mask_zero=True)(tokens))
    model = keras.Model(tokens, layers.Dense(CLASSES, "softmax")(layers.Flatten()(features)))
    real = np.arange(TOKENS) < np.array([[TOKENS], [TOKENS - 5], [TOKENS - 3], [TOKENS]])
    return model, np.random.randint(1, VOCABULARY, (BATCH, TOKENS)) * real, targets


def __getattr__(function):
    if function not in APPLICATIONS | LAYERS:
        raise AttributeError(function)
    return functools.partial(make, function)


def draw(seed, count):
    """Half from each list."""
    sample = random.Random(seed).sample
    return {"drawn": sample(sorted(LAYERS), count // 2) + sample(sorted(APPLICATIONS), count - count // 2)}
