"""Several nodes: the dist_sync parameter server. Each node runs a worker and a server, and the first the scheduler."""

import multiprocessing
import os
from functools import partial

import mxnet as mx
from mxnet import gluon, nd
from mxnet.kvstore import KVStore
from mxnet.kvstore.kvstore_server import KVStoreServer

from samestep.worker.contract import Array, Cluster, Job, MakeTrainer, Trainer, Weights

from .adapter import converted
from .optimizers import optimizer
from .stock import Stock
from .tuned import Tuned

KEYS_PER_MODEL = 10_000


def join(job: Job, cluster: Cluster) -> MakeTrainer:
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
    mx.random.seed(cluster.rank)
    return partial(_trainer, Store(mx.kv.create("dist_sync")))


def _serve(role: str, port: int) -> None:
    os.environ.update(DMLC_ROLE=role, PORT=str(port))
    KVStoreServer(mx.kv.create("dist_sync")).run()


class Store(KVStore):
    """Gives each model new keys. Every model numbers its parameters from 0, and a server never forgets a key."""

    def __init__(self, store: KVStore) -> None:
        super().__init__(store.handle)
        self.owner = store  # which frees the handle when it goes
        self.first = 0

    def begin(self) -> None:
        self.first += KEYS_PER_MODEL

    def broadcast(self, key: int, *arguments: object) -> None:
        super().broadcast(self.first + key, *arguments)

    def pushpull(self, key: int, *arguments: object, **options: object) -> None:
        super().pushpull(self.first + key, *arguments, **options)


def _trainer(store: Store, job: Job, weights: Weights, inputs: Array, labels: Array) -> Trainer:
    store.begin()
    style = ParallelStock if job.style == "stock" else ParallelTuned
    return style(store, job, weights, *converted(job, inputs, labels))


class ParallelStock(Stock):
    def __init__(self, store: Store, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights, inputs, labels)
        on_servers = optimizer(job.optimizer)
        on_servers.rescale_grad = 1 / store.num_workers  # `step` divides by this node's share of the batch
        # A Trainer would copy the first node's other parameters to all, and with them its dropout masks.
        learnt = [each for each in self.network.collect_params().values() if each.grad_req != "null"]
        self.trainer = gluon.Trainer(learnt, on_servers, kvstore=store)


class ParallelTuned(Tuned):
    """The servers update the weights. Of an embedding, a node pulls just the rows that its next batch uses."""

    def __init__(self, store: Store, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights, inputs, labels)
        self.store = store
        on_servers = optimizer(job.optimizer)
        on_servers.rescale_grad = 1 / (job.batch_size * store.num_workers)
        store.set_optimizer(on_servers)
        learnt = [(key, *pair) for key, pair in enumerate(self.graph.learnt)]
        for key, weight, gradient in learnt:
            store.init(store.first + key, weight.tostype(gradient.stype))
        self.dense = [each for each in learnt if each[2].stype == "default"]
        self.sparse = [each for each in learnt if each[2].stype != "default"]

    def train(self, start: int, steps: int) -> float:
        totals = nd.zeros(self.job.batch_size)
        for inputs, labels in self.batches[start : start + steps]:
            self._pull_rows(inputs)
            nd.elemwise_add(totals, self.graph.run(inputs, labels), out=totals)
            for key, _, gradient in self.sparse:
                self.store.push(self.store.first + key, gradient)
            for key, weight, gradient in self.dense:
                self.store.pushpull(key, gradient, out=weight)
        nd.waitall()
        return float(totals.asnumpy().mean()) / steps

    def weights(self) -> Weights:
        for _, table, _ in self.sparse:
            self._pull_rows(nd.arange(len(table), dtype="int32"))
        return super().weights()

    def _pull_rows(self, tokens: nd.NDArray) -> None:
        for key, table, _ in self.sparse:
            rows = nd.sparse.zeros("row_sparse", table.shape)
            self.store.row_sparse_pull(self.store.first + key, out=rows, row_ids=tokens)
            table[rows.indices] = rows.data
