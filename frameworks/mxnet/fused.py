"""The table for a graph that is bound once."""

from typing import Any

from mxnet import sym

from .operators import Operators, Tensor

DROPPING = "is dropout on?"  # the name of a variable that is one or zero


class Fused(Operators):
    split: Any = None  # MXNet's goes element by element, and slices copy whole rows

    def __init__(self) -> None:
        super().__init__(sym)
        self.dropping = sym.var(DROPPING)

    def lookup(self, table: Tensor, tokens: Tensor) -> Tensor:
        return sym.Embedding(tokens, table, *table.shape, sparse_grad=True)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        """The rate of MXNet's own is fixed when the graph is bound."""
        chance = self.dropping * rate
        kept = sym.broadcast_greater_equal(sym.random.uniform(shape=x.shape), chance)
        return x * sym.stop_gradient(sym.broadcast_div(kept, 1 - chance))
