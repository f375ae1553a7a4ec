"""Each node's share of the work: of every batch, node k takes the k-th of equal runs of examples."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib import format as npy

from samestep.errors import Failed, Unsupported
from samestep.launch.nodes.agent import CHUNK
from samestep.worker.contract import STATISTICS, Array, Job, Weights


def node_job(job: Job) -> Job:
    """What one node is asked to compute."""
    check_split(job.batch_size, job.nodes)
    return replace(job, batch_size=job.batch_size // job.nodes, nodes=1)


def check_split(batch_size: int, nodes: int) -> None:
    """The engines average the nodes' gradients, which is the batch's gradient only if the shares are equal."""
    if batch_size % nodes:
        lower = batch_size - batch_size % nodes
        sizes = " or ".join(str(size) for size in (lower, lower + nodes) if size)
        raise Unsupported(f"a batch of {batch_size} doesn't split evenly over {nodes} nodes; use --batch-size {sizes}")


def node_rows(job: Job, rank: int, count: int, head: Sequence[int]) -> Array:
    """The numbers of a node's examples. Those in `head` take the place of the first ones."""
    rows = np.arange(count - count % job.batch_size)
    rows[: len(head)] = head
    return rows.reshape(-1, job.nodes, job.batch_size // job.nodes)[:, rank].ravel()


def npy_chunks(file: str, rows: Array) -> Iterator[bytes]:
    """Those rows of a .npy file, as a .npy file."""
    stored, header = np.load(file, mmap_mode="r"), io.BytesIO()
    shape = (len(rows), *stored.shape[1:])
    npy.write_array_header_1_0(header, {"descr": stored.dtype.str, "fortran_order": False, "shape": shape})
    yield header.getvalue()
    most = max(1, CHUNK // stored.strides[0])
    for start in range(0, len(rows), most):
        yield stored[rows[start : start + most]].tobytes()


def node_weights(weights: Weights, nodes: int, rank: int) -> Weights:
    """Dropout's given masks have a row for each example of the batch."""
    return {
        name: {role: np.split(tensor, nodes)[rank] if role == "mask" else tensor for role, tensor in roles.items()}
        for name, roles in weights.items()
    }


def merged(copies: Sequence[Weights]) -> Weights:
    """The one model that the nodes hold: equal weights to the last bit, and the mean of their running statistics."""
    weights: Weights = {}
    for name, roles in copies[0].items():
        for role, tensor in roles.items():
            if role == "mask":
                continue
            tensors = [copy[name][role] for copy in copies]
            if role in STATISTICS:
                tensor = np.mean(tensors, axis=0, dtype=np.float64).astype(tensor.dtype)
            else:
                for number, other in enumerate(tensors[1:], start=2):
                    if not np.array_equal(tensor, other, equal_nan=True):
                        raise Failed(f"{name}.{role} on node {number} differs from node 1's, so they train two models")
            weights.setdefault(name, {})[role] = tensor
    return weights
