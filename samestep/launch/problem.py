"""What is computed, apart from who computes it and where."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from samestep.graph.optimizer import Optimizer
from samestep.graph.records import Array, Graph, Tensors
from samestep.graph.rewriting import for_training
from samestep.worker.contract import Origin
from samestep.worker.files import Examples


@dataclass(frozen=True, eq=False)
class Problem:
    graph_for: Callable[[int], Graph]  # the model with its outputs and its loss, at any batch size
    own_weights: Callable[[], Tensors]  # from which a training starts
    optimizer: Optimizer
    batch_size: int
    examples: Examples
    order: Array  # the numbers of the examples that a trainer holds, in whole batches
    digest: str  # of the model, the optimizer, the batch size and the examples
    origin: Origin | None = None  # of an imported model whose own object can be trained
    divisible: bool = True  # whether a part of a batch takes only its share of the work

    @cached_property
    def graph(self) -> Graph:
        """For training on a whole batch."""
        return for_training(self.graph_for(self.batch_size))

    @property
    def batches(self) -> int:
        return len(self.order) // self.batch_size
