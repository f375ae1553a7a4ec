"""Several nodes: jax.distributed on gloo, with the nodes as one more axis of a `shard_map`'s mesh.

The running statistics are each node's own, although their arrays say that all devices hold the same.
"""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jax._src import distributed, xla_bridge
from jax._src.lib import _jax
from jax.extend.backend import register_backend_factory
from jax.sharding import Mesh, PartitionSpec

from samestep.worker.contract import Cluster, Job, MakeTrainer, Setup, Tensors

from .operators import Operators
from .stock import Stock
from .training import CORES, NODES, Model, TrainState, Tree
from .tuned import WHOLE, Tuned, on_mesh


def join(setup: Setup, cluster: Cluster) -> MakeTrainer:
    jax.distributed.initialize(cluster.endpoint(0), cluster.size, cluster.rank, cluster_detection_method="deactivate")
    # JAX has no public way to choose the interface. It takes the host name's, which on Debian is loopback.
    gloo = _jax.make_gloo_tcp_collectives(distributed.global_state.client, interface=cluster.interface)
    register_backend_factory("cpu", partial(xla_bridge.make_cpu_client, gloo))
    return ParallelStock if setup.style == "stock" else ParallelTuned


class ParallelStock(Stock):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        self.mesh = Mesh(jax.devices(), NODES)
        super().__init__(job, weights, examples)

    def placed(self, tree: Tree) -> Tree:
        return on_mesh(tree, self.mesh, WHOLE)

    def jitted_step(self) -> Callable[..., tuple[TrainState, jax.Array]]:
        own, share = Model(self.job, Operators, (NODES,)).step, PartitionSpec(NODES)
        specs = WHOLE, WHOLE, share
        together = jax.jit(jax.shard_map(own, mesh=self.mesh, in_specs=specs, out_specs=WHOLE, check_vma=False))
        return lambda state, fixed, batch: together(state, fixed, on_mesh(batch, self.mesh, share))


class ParallelTuned(Tuned):
    def make_mesh(self, job: Job) -> Mesh:
        devices = [jax.local_devices(node)[: job.shards] for node in range(jax.process_count())]
        return Mesh(np.array(devices), (NODES, CORES))
