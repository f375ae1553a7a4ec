"""How jobs, weights and examples cross between the driver and a worker."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from samestep.worker.contract import Array, Job, Layer, Optimizer, Weights


def job_from_json(fields: dict[str, Any]) -> Job:
    return Job(**{**fields, "layers": _layers(fields["layers"]), "optimizer": Optimizer(**fields["optimizer"])})


def _layers(entries: list[dict[str, Any]]) -> tuple[Layer, ...]:
    return tuple(
        Layer(
            **{
                **entry,
                "input": tuple(entry["input"]),
                "output": tuple(entry["output"]),
                "weights": {role: tuple(shape) for role, shape in entry["weights"].items()},
                "layers": _layers(entry["layers"]),
                "shortcut": _layers(entry["shortcut"]),
            }
        )
        for entry in entries
    )


def flatten(weights: Weights) -> dict[str, Array]:
    """Tensors under the names that files and messages use: `conv2d_1.kernel`."""
    return {f"{layer}.{role}": tensor for layer, roles in weights.items() for role, tensor in roles.items()}


def nest(tensors: Mapping[str, Array]) -> Weights:
    weights: Weights = {}
    for name, tensor in tensors.items():
        layer, role = name.split(".")
        weights.setdefault(layer, {})[role] = tensor
    return weights


def save_weights(path: Path | str, weights: Weights) -> None:
    tensors: dict[str, Any] = {name: np.ascontiguousarray(value) for name, value in flatten(weights).items()}
    np.savez(path, **tensors)


def load_weights(path: Path | str) -> Weights:
    with np.load(path) as tensors:
        return nest(tensors)


@dataclass(frozen=True)
class Examples:
    """Shuffled examples in two .npy files. Pixels lie there as bytes, a quarter of their size as floats."""

    inputs: str
    labels: str
    count: int
    mean: Sequence[float] = (0.0,)  # of pixels scaled to 0..1, for each channel
    deviation: Sequence[float] = (1.0,)

    def read(self, start: int, stop: int) -> Array:
        """Inputs as adapters take them. Read, not mapped: mapped pages would count as the worker's memory."""
        stored = np.load(self.inputs, mmap_mode="r")
        assert stored.flags.c_contiguous
        part = stored[start : min(stop, self.count)]
        offset = stored.offset + start * stored.strides[0]
        values = np.fromfile(self.inputs, stored.dtype, part.size, offset=offset).reshape(part.shape)
        if values.dtype != np.uint8:
            return values
        # Constants as long as a row of pixels: NumPy is several times slower on an innermost axis of 3.
        constants = (np.array(each, np.float32) for each in (self.mean, self.deviation))
        mean, deviation = (np.resize(each, part.shape[-2:]) for each in constants)
        scaled = values * (1 / (255 * deviation))
        scaled -= mean / deviation
        return scaled

    def batches(self, size: int) -> Iterator[Array]:
        return (self.read(start, start + size) for start in range(0, self.count, size))

    def read_labels(self) -> Array:
        return np.load(self.labels)[: self.count]
