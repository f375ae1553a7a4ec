"""The weights that every framework starts from."""

import math
import zlib

import numpy as np

from samestep.worker.contract import Array, Job, Layer, Weights, walk


def initial_weights(job: Job, seed: int = 0) -> Weights:
    """A usual initialisation, for whole trainings."""
    return {layer.name: _usual(layer, _random(layer, seed)) for layer in walk(job.layers) if layer.weights}


def verification_weights(job: Job, seed: int = 0) -> Weights:
    """Weights from which every part of the model matters, and rounding errors don't grow."""
    weights = initial_weights(job, seed)
    layers = list(walk(job.layers))
    branch_ends = {layer.layers[-1].name for layer in layers if layer.layers}
    for number, layer in enumerate(layers):
        random, tensors = _random(layer, seed + 1000), weights.get(layer.name, {})
        for role, tensor in tensors.items():
            if tensor.ndim == 1:  # a bias of zero would hide that it isn't added
                tensor += _uniform(random, tensor.shape, 0.5 if role == "variance" else 0.05)
        if layer.kind == "lstm":
            # With the usual forget bias, a text's first half leaves no trace in the gradients. A memory this
            # long needs a weak feedback, or the gradients explode.
            tensors["bias"].reshape(4, -1)[1] += 2
            tensors["recurrent"] *= 0.25
        elif layer.kind == "batch_norm" and all(each.kind != "max_pool" for each in layers[number : number + 3]):
            # From a scale of 1, ResNet-50 is chaotic by the third step. These keep most inputs of the next
            # ReLU far from its kink, on both sides. Before a max pool they would only make near-ties.
            scale = 0.02 if layer.name in branch_ends else 0.1  # along a residual path they add up
            shift = 6 * scale
            tensors["scale"] *= scale
            tensors["shift"] *= 10 * scale
            tensors["shift"] += np.where(np.arange(layer.input[-1]) % 4 == 3, -shift, shift).astype(np.float32)
    return weights


def dropout_masks(job: Job, examples: int, seed: int = 0) -> Weights:
    """For each dropout layer, what to multiply by: (examples, *shape)."""
    return {
        layer.name: {"mask": (kept / (1 - layer.rate)).astype(np.float32)}
        for layer in walk(job.layers)
        if layer.kind == "dropout"
        for kept in [_random(layer, seed).random((examples, *layer.input)) >= layer.rate]
    }


def _random(layer: Layer, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(layer.name.encode())])


def _uniform(random: np.random.Generator, shape: tuple[int, ...], limit: float) -> Array:
    return (2 * random.random(shape, np.float32) - 1) * np.float32(limit)


def _usual(layer: Layer, random: np.random.Generator) -> dict[str, Array]:
    tensors = {}
    for role, shape in layer.weights.items():
        if role == "table":
            tensors[role] = _uniform(random, shape, 0.1)
        elif len(shape) > 1:
            tensors[role] = _uniform(random, shape, math.sqrt(3 / math.prod(shape[:-1])))  # LeCun's
        else:
            tensors[role] = np.full(shape, role in ("scale", "variance"), np.float32)
    if layer.kind == "lstm":
        tensors["bias"].reshape(4, -1)[1] = 1
    return tensors
