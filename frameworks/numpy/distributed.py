"""Several nodes: mpi4py adds the gradients up after each backward pass."""

import os
import socket
import time
from functools import partial
from typing import Any

import numpy as np

from samestep.worker.contract import Cluster, Job, MakeTrainer, Setup, Tensors

from .lookups import Rows, Vocabulary
from .tuned import Tuned

World = Any  # an MPI.Intracomm


def join(setup: Setup, cluster: Cluster) -> MakeTrainer:
    # Left to itself, UCX finds shared memory between emulated nodes, and any other interface on real ones.
    os.environ.update(UCX_TLS="tcp,self", UCX_NET_DEVICES=cluster.interface)
    from mpi4py import MPI  # which starts MPI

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
    def __init__(self, world: World, job: Job, weights: Tensors, examples: Tensors) -> None:
        self.world, self.rank = world, world.rank
        super().__init__(job, weights, examples)

    def gradients(self) -> dict[str, Any]:
        gradients = super().gradients()
        dense = {name: each for name, each in gradients.items() if not isinstance(each, Rows)}
        own = np.concatenate([*dense.values(), np.empty(0, np.float32)], axis=None)
        own /= self.world.size
        total = np.empty_like(own)
        adding = self.world.Iallreduce(own, total)
        means: dict[str, Any] = {name: self._mean(each) for name, each in gradients.items() if isinstance(each, Rows)}
        adding.Wait()
        for name, each in dense.items():
            means[name], total = total[: each.size].reshape(each.shape), total[each.size :]
        return means

    def _mean(self, own: Rows) -> Rows:
        """Only the rows that a node touched cross the link. Those that several did are then summed."""
        tokens, size = self.world.allgather(own.tokens), own.values.shape[1]
        gathered = np.empty((sum(map(len, tokens)), size), np.float32)
        self.world.Allgatherv(own.values / self.world.size, (gathered, [len(each) * size for each in tokens]))
        return Vocabulary(np.concatenate(tokens)).sum(gathered)
