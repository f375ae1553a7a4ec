"""Several nodes: jax.distributed on gloo, with the nodes as one more axis of a `shard_map`'s mesh."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax._src import distributed, xla_bridge
from jax._src.lib import _jax
from jax.extend.backend import register_backend_factory
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from samestep.worker.contract import Array, Cluster, Job, Layer, MakeTrainer, Weights

from .fused import fuse
from .layers import KINDS, Apply, Network, Pass
from .stock import Stock
from .training import State, step
from .tuned import AXIS, WHOLE, Tuned, own_mesh, shared_out

NODES = "nodes"


def join(job: Job, cluster: Cluster) -> MakeTrainer:
    jax.distributed.initialize(cluster.endpoint(0), cluster.size, cluster.rank, cluster_detection_method="deactivate")
    # JAX has no public way to choose the interface. It takes the host name's, which on Debian is loopback.
    gloo = _jax.make_gloo_tcp_collectives(distributed.global_state.client, interface=cluster.interface)
    register_backend_factory("cpu", partial(xla_bridge.make_cpu_client, gloo))
    return ParallelStock if job.style == "stock" else ParallelTuned


def per_node(network: Network) -> Network:
    """Batch norm and dropout look no further than their own node, whose axis comes first."""

    def apply(own: Apply, net: Pass, layer: Layer, x: jax.Array) -> jax.Array:
        net.axes = network.axes[1:]
        y = own(net, layer, x)
        net.axes = network.axes
        return y

    kinds = {kind: partial(apply, network.kinds[kind]) for kind in ("batch_norm", "dropout")}
    return replace(network, kinds={**network.kinds, **kinds})


def placed(tree: Any, mesh: Mesh, spec: PartitionSpec) -> Any:
    """Arrays over all nodes, from this node's part of each."""
    return jax.tree.map(partial(jax.make_array_from_process_local_data, NamedSharding(mesh, spec)), tree)


def spread(state: State, mesh: Mesh) -> State:
    """A copy on every device. The key and the running statistics are each node's own."""
    key = jax.random.key_data(jax.random.key(jax.process_index()))
    state = placed(jax.device_get(state._replace(key=key)), mesh, WHOLE)
    return state._replace(key=jax.random.wrap_key_data(state.key))


class ParallelStock(Stock):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights, inputs, labels)
        mesh, share = Mesh(jax.devices(), NODES), PartitionSpec(NODES)
        own = partial(step, per_node(Network(job, KINDS, (NODES,))))
        specs = WHOLE, share, share
        together = jax.jit(jax.shard_map(own, mesh=mesh, in_specs=specs, out_specs=WHOLE, check_vma=False))
        self.state = spread(self.state, mesh)
        self.step = lambda state, *batch: together(state, *placed(batch, mesh, share))


class ParallelTuned(Tuned):
    def _place(self, rows: list[Array]) -> Network:
        cores = own_mesh(self.job).size
        devices = [jax.local_devices(node)[:cores] for node in range(jax.process_count())]
        self.mesh = Mesh(np.array(devices), (NODES, AXIS))
        self.state, self.data = spread(self.state, self.mesh), placed(rows, self.mesh, shared_out(self.mesh))
        return per_node(fuse(self.job, (NODES, AXIS) if cores > 1 else (NODES,)))
