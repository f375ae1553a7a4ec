"""Training as in Gluon's crash course: DataLoader, autograd and Trainer."""

from typing import Any

from mxnet import autograd, gluon, nd

from samestep.worker.contract import Job, Predictor, Tensors

from .operators import Operators
from .optimizers import SGD, Adam
from .training import Training, context, for_mxnet, on_device, written


class Stock(Training):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors, store: Any = None, rank: int = 0) -> None:
        super().__init__(job, Operators(nd), weights, rank)
        optimizer = (SGD if job.optimizer.kind == "sgd" else Adam)(self.update)
        self.trainer = gluon.Trainer(self.parameters, optimizer, kvstore=store, update_on_kvstore=False)
        self.feed(examples)

    def feed(self, examples: Tensors) -> None:
        self.examples = [for_mxnet(examples[name]) for name in self.program.graph.inputs]

    def use_dropout(self, on: bool) -> None:
        self.table.dropping = on

    def train(self, start: int, steps: int) -> float:
        dataset = gluon.data.ArrayDataset(*(each[self.job.rows(start, steps)] for each in self.examples))
        total = 0.0
        for batch in gluon.data.DataLoader(dataset, self.job.batch_size):
            inputs = [each.as_in_context(self.context) for each in (batch if len(self.examples) > 1 else [batch])]
            with self.context, autograd.record():
                loss, statistics = self.program.forward(self.table, self.arrays, *inputs)
            loss.backward()
            self.trainer.allreduce_grads()  # the first half of `step`, since clipping comes between the two
            self.update.begin(self.gradients)
            self.trainer.update(self.job.nodes)
            for name in self.computed:
                statistics[name].copyto(self.arrays[name])
            total += float(loss.asscalar())
        nd.waitall()
        return total / steps


def predictor(job: Job, weights: Tensors) -> Predictor:
    table = Operators(nd)
    program = written(job, table)
    arrays = on_device(job, weights | program.constants)

    def predict(batch: Tensors) -> list[Any]:
        inputs = on_device(job, {name: batch[name] for name in program.graph.inputs})
        with context(job):
            return [each.asnumpy() for each in program.forward(table, arrays, *inputs.values())]

    return predict
