"""Several nodes: the dist_sync parameter server. Each node runs a worker and a server, and the first the scheduler.

The servers add up the gradients and every worker takes the step, since a server neither sees all of a model's
gradients, to clip them, nor gives its moments back. Only sparse embeddings are updated on the servers.
"""

import multiprocessing
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import mxnet as mx
from mxnet import nd
from mxnet.kvstore import KVStore
from mxnet.kvstore.kvstore_server import KVStoreServer

from samestep.graph.source import program
from samestep.worker.contract import Cluster, Job, MakeTrainer, Setup, State, Tensors, Trainer

from .operators import Operators
from .stock import Stock
from .tuned import Tuned


def join(setup: Setup, cluster: Cluster) -> MakeTrainer:
    worker, server, scheduler = cluster.ports[cluster.rank]
    os.environ.update(
        DMLC_NUM_WORKER=str(cluster.size),
        DMLC_NUM_SERVER=str(cluster.size),
        DMLC_PS_ROOT_URI=cluster.addresses[0],
        DMLC_PS_ROOT_PORT=str(cluster.ports[0][2]),
        DMLC_NODE_HOST=cluster.addresses[cluster.rank],
    )
    # Forked, a server knows the optimizer's class, which reaches it as a pickle.
    for role, port in [("server", server), ("scheduler", scheduler)][: 1 if cluster.rank else 2]:
        multiprocessing.get_context("fork").Process(target=_serve, args=(role, port), daemon=True).start()
    os.environ.update(DMLC_ROLE="worker", PORT=str(worker))
    return partial(_trainer, Store(mx.kv.create("dist_sync")))


def _serve(role: str, port: int) -> None:
    os.environ.update(DMLC_ROLE=role, PORT=str(port))
    KVStoreServer(mx.kv.create("dist_sync")).run()


class Store(KVStore):
    """Gives each model new keys. Every model numbers its parameters from 0, and a server never forgets a key."""

    def __init__(self, store: KVStore) -> None:
        super().__init__(store.handle)
        self.owner = store  # which frees the handle when it goes
        self.first = self.end = 0

    def begin(self, parameters: int) -> None:
        """No key is left out, because MXNet's choice of a server overflows above 215,000."""
        self.first, self.end = self.end, self.end + parameters

    def broadcast(self, key: int, value: nd.NDArray, out: object) -> None:
        """The nodes have the same weights already, and a pull could be overtaken by the first gradient's push."""
        self.init(self.first + key, value)

    def pushpull(self, key: int, *arguments: object, **options: object) -> None:
        super().pushpull(self.first + key, *arguments, **options)


class OnServers(mx.optimizer.Optimizer):
    """Keeps the sum that it is sent. With a learning rate, it takes a step of SGD if that sum is sparse."""

    def update(self, index: int, weight: nd.NDArray, grad: nd.NDArray, state: None) -> None:
        if self.lr and grad.stype == "row_sparse":
            nd.sgd_update(weight, grad, lr=self.lr, out=weight)
        else:
            grad.copyto(weight)


def _trainer(store: Store, job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    store.begin(len(job.graph.parameters))
    if job.style == "stock":
        return Stock(job, weights, examples, store, store.rank)
    return ParallelTuned(job, weights, examples, store)


class ParallelTuned(Tuned):
    """Of a sparse embedding, a node pushes its batch's rows, and pulls just those that its next batch reads."""

    def __init__(self, job: Job, weights: Tensors, examples: Tensors, store: Store) -> None:
        super().__init__(job, weights, examples, store.rank)
        self.store, graph = store, self.program.graph
        lookups = {node.inputs[0]: node.inputs[1] for node in graph.nodes if node.operator == "lookup"}
        self.tables = {graph.parameters.index(name): self.arrays[name] for name in lookups}
        self.dense = {key: each for key, each in enumerate(self.operands) if key not in self.tables}
        if lookups:  # the part of the graph that computes their tokens, which is mostly none
            self.eager = Operators(nd)
            self.tokens = program(replace(graph, outputs=(*lookups.values(),), loss="", updates={}), self.eager)
        for key, (weight, _, _) in enumerate(self.operands):
            store.init(store.first + key, _all_rows(weight) if key in self.tables else weight)
        self._serve(job.optimizer.learning_rate)

    def _gradients(self, batch: Sequence[nd.NDArray]) -> nd.NDArray:
        if self.tables:
            inputs = dict(zip(self.inputs, batch, strict=True))
            tokens = self.tokens.forward(self.eager, self.arrays, *map(inputs.get, self.tokens.graph.inputs))
            for key, rows in zip(self.tables, tokens, strict=True):
                self._pull(key, rows)
        return super()._gradients(batch)

    def _update(self) -> None:
        for key in self.tables:
            self.store.push(self.store.first + key, self.gradients[key])
        for key in self.dense:
            self.store.pushpull(key, self.gradients[key])
        self.update.begin(self.gradients)
        for operands in self.dense.values():
            self.update.apply(*operands)

    def state(self) -> State:
        for key, table in self.tables.items():
            self._pull(key, nd.arange(len(table), dtype="int32"))
        return super().state()

    def load(self, state: State) -> None:
        super().load(state)
        self._serve(0)
        for key, table in self.tables.items():
            self.store.push(self.store.first + key, _all_rows(table.zeros_like() if self.rank else table))
        nd.waitall()
        self._serve(self.job.optimizer.learning_rate)

    def _serve(self, learning_rate: float) -> None:
        if self.tables:  # or the servers add up by themselves, without calling Python
            self.store.set_optimizer(OnServers(learning_rate=learning_rate / self.job.nodes))

    def _pull(self, key: int, tokens: nd.NDArray) -> None:
        rows = nd.sparse.zeros("row_sparse", self.tables[key].shape)
        self.store.row_sparse_pull(self.store.first + key, out=rows, row_ids=tokens)
        self.tables[key][rows.indices] = rows.data


def _all_rows(table: nd.NDArray) -> nd.NDArray:
    """`tostype` would leave out the rows of zeros, and a server finds a row by its place."""
    return nd.sparse.row_sparse_array((table, nd.arange(len(table), dtype="int64")), table.shape)
