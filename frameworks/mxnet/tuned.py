"""The network and its loss as one static graph, bound once to its memory, on resident data."""

import math

from mxnet import nd, sym

from samestep.worker.contract import Array, Job, Optimizer, Weights

from .network import Network
from .optimizers import BETA1, BETA2, adam_epsilon


class Graph:
    """The forward and backward pass of one batch. The gradients are those of the summed loss."""

    def __init__(self, network: Network, inputs: nd.NDArray, labels: nd.NDArray) -> None:
        self.inputs, self.labels = inputs.copy(), labels.copy()
        logits, truth = network(sym.var("inputs")), sym.var("labels")
        if network.job.binary:
            logits = logits.reshape(-1)
            losses = sym.Activation(logits, "softrelu") - logits * truth
        else:
            losses = -sym.pick(sym.log_softmax(logits), truth)
        parameters = network.collect_params()
        arrays = {name: each.data() for name, each in parameters.items()}
        gradients = {name: each.grad() for name, each in parameters.items() if each.grad_req != "null"}
        self.learnt = [(arrays[name], gradient) for name, gradient in gradients.items()]
        self.executor = sym.make_loss(losses).bind(
            network.context,
            args=arrays | {"inputs": self.inputs, "labels": self.labels},
            args_grad=gradients,
            grad_req=dict.fromkeys(gradients, "write"),
            aux_states=arrays,
        )

    def run(self, inputs: nd.NDArray, labels: nd.NDArray) -> nd.NDArray:
        """Fill the gradients, and return each example's loss in an array that the next call overwrites."""
        inputs.copyto(self.inputs)
        labels.copyto(self.labels)
        (losses,) = self.executor.forward(is_train=True)
        self.executor.backward()
        return losses


class Update:
    """MXNet's update operators, without the bookkeeping of its Optimizer classes."""

    def __init__(self, spec: Optimizer, learnt: list[tuple[nd.NDArray, nd.NDArray]], batch_size: int) -> None:
        self.spec, self.steps = spec, 0
        self.settings = {"lr": spec.learning_rate, "rescale_grad": 1 / batch_size}
        if spec.kind == "adam":
            self.operator, states = nd.adam_update, 2
            self.settings |= {"beta1": BETA1, "beta2": BETA2}
        elif spec.momentum:
            self.operator, states = nd.sgd_mom_update, 1
            self.settings["momentum"] = spec.momentum
        else:
            self.operator, states = nd.sgd_update, 0
        self.operands = [
            (weight, gradient, *(weight.zeros_like() for _ in range(states))) for weight, gradient in learnt
        ]

    def apply(self) -> None:
        self.steps += 1
        if self.spec.kind == "adam":
            correction = math.sqrt(1 - BETA2**self.steps) / (1 - BETA1**self.steps)
            self.settings |= {"lr": self.spec.learning_rate * correction, "epsilon": adam_epsilon(self.steps)}
        for operands in self.operands:
            self.operator(*operands, out=operands[0], **self.settings)


class Tuned:
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        self.job, self.network = job, Network(job, weights)
        resident = [
            nd.from_numpy(each.reshape(-1, job.batch_size, *each.shape[1:])).as_in_context(self.network.context)
            for each in (inputs, labels)
        ]
        self.batches = list(zip(*resident, strict=True))
        self.graph = Graph(self.network, *self.batches[0])
        self.update = Update(job.optimizer, self.graph.learnt, job.batch_size)

    def train(self, start: int, steps: int) -> float:
        totals = nd.zeros(self.job.batch_size, self.network.context)
        for batch in self.batches[start : start + steps]:
            nd.elemwise_add(totals, self.graph.run(*batch), out=totals)
            self.update.apply()
        nd.waitall()
        return float(totals.asnumpy().mean()) / steps

    def weights(self) -> Weights:
        return self.network.weights()

    def device(self) -> str:
        return self.network.device()
