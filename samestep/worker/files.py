"""How states and examples cross between the driver and a worker."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from samestep.graph.optimizer import State
from samestep.graph.records import Array, Graph, Tensors

CHUNK_BYTES = 2**21


def save_state(path: Path | str, state: State) -> None:
    """A line of names, then the arrays. An .npz would spend most of its time on checksums."""
    groups = [state.weights, *state.moments]
    with Path(path).open("r+b" if Path(path).exists() else "wb") as stream:  # whose pages then needn't be made again
        stream.write(json.dumps([state.steps, *map(list, groups)]).encode() + b"\n")
        for group in groups:
            for array in group.values():
                np.save(stream, np.asarray(array, order="C"))
        stream.truncate()


def load_state(path: Path | str) -> State:
    with Path(path).open("rb") as stream:
        steps, *names = json.loads(stream.readline())
        weights, *moments = ({name: np.load(stream) for name in group} for group in names)
    return State(weights, tuple(moments), steps)


def save_tensors(path: Path | str, tensors: Tensors) -> None:
    save_state(path, State(tensors))


def load_tensors(path: Path | str) -> Tensors:
    return load_state(path).weights


@dataclass(frozen=True)
class Examples:
    """A .npy file for each of a graph's inputs. Pixels lie there as bytes, a quarter of their size as floats."""

    files: Mapping[str, str]
    count: int
    mean: Sequence[float] = (0.0,)  # of pixels scaled to 0..1, for each channel
    deviation: Sequence[float] = (1.0,)

    def read(self, graph: Graph, rows: Array) -> Tensors:
        """Those examples, in that order, with the types and layouts of the graph's inputs."""
        return {name: self._read(graph, name, rows) for name in graph.inputs}

    def _read(self, graph: Graph, name: str, rows: Array) -> Array:
        """By chunks of the file, because mapped pages would count as the worker's memory."""
        stored, tensor = np.load(self.files[name], mmap_mode="r"), graph.tensors[name]
        assert stored.flags.c_contiguous
        result = np.empty((len(rows), *tensor.shape[1:]), tensor.dtype)
        places = np.argsort(rows, kind="stable")
        chunks = rows[places] // max(1, CHUNK_BYTES // stored.strides[0])
        with Path(self.files[name]).open("rb") as stream:
            for own in np.split(places, np.flatnonzero(np.diff(chunks)) + 1):
                first, last = int(rows[own[0]]), int(rows[own[-1]])
                stream.seek(stored.offset + first * stored.strides[0])
                chunk = np.fromfile(stream, stored.dtype, stored[first : last + 1].size)
                values = self._scaled(chunk.reshape(-1, *stored.shape[1:])[rows[own] - first])
                if arrangement := graph.arrangements.get(name):
                    values = arrangement.apply(values)
                result[own] = values.reshape(-1, *tensor.shape[1:])
        return result

    def _scaled(self, values: Array) -> Array:
        if values.dtype != np.uint8:
            return values
        # Constants as long as a row of pixels: NumPy is several times slower on an innermost axis of 3.
        constants = (np.array(each, np.float32) for each in (self.mean, self.deviation))
        mean, deviation = (np.resize(each, values.shape[-2:]) for each in constants)
        scaled = values * (1 / (255 * deviation))
        scaled -= mean / deviation
        return scaled


def whole_batches(rows: Array, size: int) -> Array:
    """With the first rows once more, as many as fill the last batch."""
    return np.resize(rows, len(rows) + -len(rows) % size)
