"""An embedding on several nodes under plain SGD: most of its gradient crosses the link during the next step."""

import torch
from torch import Tensor, distributed


class Rows:
    """Some rows of every node's gradient, on their way to all nodes."""

    def __init__(self, rows: list[Tensor], own: Tensor) -> None:
        self.rows, self.gradients = rows, [torch.empty_like(own) for _ in rows]
        self.work = distributed.all_gather(self.gradients, own, async_op=True)

    def descend(self, table: Tensor, rate: float) -> None:
        self.work.wait()
        for rows, gradient in zip(self.rows, self.gradients, strict=True):
            table.index_add_(0, rows, gradient[: len(rows)], alpha=-rate / len(self.rows))


class SharedTable:
    """Only the rows that some node's next batch reads must arrive before it. No step sees a stale row."""

    def __init__(self, table: Tensor, rate: float) -> None:
        self.table, self.rate = table, rate
        self.late: Rows | None = None

    def begin(self, batches: Tensor) -> None:
        """Tell the nodes each other's tokens for a block of steps."""
        everyone = [torch.empty_like(batches) for _ in range(distributed.get_world_size())]
        distributed.all_gather(everyone, batches)
        self.ahead = torch.stack(everyone, dim=1)  # (steps, nodes, tokens)

    def send(self, tokens: Tensor, gradient: Tensor) -> None:
        """During the backward pass."""
        touched, self.ahead = [each.unique() for each in self.ahead[0]], self.ahead[1:]
        read_next = torch.zeros(len(self.table), dtype=torch.bool)
        read_next[self.ahead[:1].flatten()] = True
        urgent, late = ([rows[read_next[rows] == wanted] for rows in touched] for wanted in (True, False))
        # gloo gathers equal sizes only, so each part is as long as the longest node's.
        rank, (first, second) = distributed.get_rank(), (max(1, *map(len, part)) for part in (urgent, late))
        places = torch.empty(len(self.table), dtype=torch.long)
        places[urgent[rank]] = torch.arange(len(urgent[rank]))
        places[late[rank]] = first + torch.arange(len(late[rank]))
        sums = gradient.new_zeros(first + second, gradient.shape[1]).index_add_(0, places[tokens], gradient)
        self.urgent, self.waiting = Rows(urgent, sums[:first]), (late, sums[first:])

    def descend(self) -> None:
        """After the backward pass."""
        self.finish()
        self.urgent.descend(self.table, self.rate)
        self.late = Rows(*self.waiting)

    def finish(self) -> None:
        if self.late:
            self.late.descend(self.table, self.rate)
            self.late = None
