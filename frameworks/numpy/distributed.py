"""Several nodes: mpi4py adds the gradients up after each backward pass."""

import os
import socket
import time
from functools import partial
from typing import Any

import numpy as np

from samestep.worker.contract import Array, Cluster, Job, MakeTrainer, Weights

from .layers import Dropout
from .texts import Embedding
from .tuned import Tuned

World = Any  # an MPI.Intracomm


def join(job: Job, cluster: Cluster) -> MakeTrainer:
    # Left to itself, UCX finds shared memory between emulated nodes, and any other interface on real ones.
    os.environ.update(UCX_TLS="tcp,self", UCX_NET_DEVICES=cluster.interface)
    from mpi4py import MPI  # which starts MPI

    Dropout.random = np.random.default_rng(cluster.rank)
    # The nodes are running already, so they connect one by one instead of starting under mpiexec.
    first, world, port = (cluster.addresses[0], cluster.ports[0][0]), MPI.COMM_SELF, None
    if cluster.rank:
        world = world.Connect(_hear(first)).Merge(high=True)
    else:
        port, listener = MPI.Open_port(), socket.create_server(first)
    while world.size < cluster.size:
        if port:
            with listener.accept()[0] as newcomer:
                newcomer.sendall(port.encode())
        world = world.Accept(port).Merge()
    return partial(Parallel, world)


def _hear(first: tuple[str, int]) -> str:
    """The name of the first node's MPI port, as soon as it tells."""
    while True:
        try:
            with socket.create_connection(first) as connection:
                return connection.makefile().read()
        except ConnectionRefusedError:
            time.sleep(0.05)


class Parallel(Tuned):
    def __init__(self, world: World, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights, inputs, labels)
        self.world = world

    def backward(self, dy: Array) -> None:
        super().backward(dy / self.world.size)
        dense = [each.gradients for each in self.learners if not isinstance(each, Embedding)]
        own = np.concatenate([gradient.ravel() for gradients in dense for gradient in gradients.values()])
        total = np.empty_like(own)
        adding = self.world.Iallreduce(own, total)
        for learner in self.learners:
            if isinstance(learner, Embedding):
                self._add_rows(learner)
        adding.Wait()
        for gradients in dense:
            for role, gradient in gradients.items():
                gradients[role], total = total[: gradient.size].reshape(gradient.shape), total[gradient.size :]

    def _add_rows(self, embedding: Embedding) -> None:
        """Only the rows that a node touched cross the link. The layer then sums those that several did."""
        own, rows = embedding.gradients["table"], self.world.allgather(embedding.rows)
        embedding.tokens = np.concatenate(rows)
        gathered = np.empty((len(embedding.tokens), own.shape[1]), own.dtype)
        self.world.Allgatherv(own, (gathered, [len(each) * own.shape[1] for each in rows]))
        embedding.backward(gathered)
