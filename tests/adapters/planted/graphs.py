"""Faults in what one step computes."""

import numpy as np

from samestep.graph import operators as op
from samestep.graph.building import batch_input
from samestep.graph.rewriting import rewrite


def planted(graph, fault):
    if fault not in FAULTS:
        return graph
    operator, wrong = FAULTS[fault]
    return rewrite(graph, lambda call: wrong(call, *call.inputs) if call.operator.endswith(operator) else None)


def with_gradient(x, factor):
    """The same values."""
    return op.stop_gradient(x) + (x - op.stop_gradient(x)) * factor


def last_occurrences(tokens, batch_size):
    batches, last = tokens.reshape(len(tokens) // batch_size, -1), np.zeros(tokens.shape, np.float32)
    for own, marks in zip(batches, last.reshape(batches.shape), strict=True):
        marks[len(own) - 1 - np.unique(own[::-1], return_index=True)[1]] = 1
    return last[..., None]


def swapped_gates(call, x, *weights):
    def swapped(weight):
        i, f, g, o = op.split(weight, axis=weight.ndim - 1, sizes=[weight.shape[-1] // 4] * 4)
        return op.concat(o, f, g, i, axis=weight.ndim - 1)

    return call.again(x, *map(swapped, weights[:3]))


def cut_short(call, x, *weights):
    early, late = op.split(x, axis=1, sizes=[x.shape[1] - 40, 40])
    return call.again(late, *weights[:3], *map(op.stop_gradient, call.again(early)[1:]))


FAULTS = {
    "summed_loss": ("cross_entropy", lambda call, logits, _: with_gradient(call.again(), logits.shape[0])),
    "frozen_embedding": ("gather", lambda call, *_: with_gradient(call.again(), 0)),
    "overwritten_rows": ("gather", lambda call, _, x: with_gradient(call.again(), batch_input("last", (*x.shape, 1)))),
    "swapped_gates": ("lstm", swapped_gates),
    "second_bias": ("lstm", lambda call, *inputs: call.again(*inputs[:3], with_gradient(inputs[3], 2))),
    "first_token": ("lstm", lambda call, x, *_: call.again(op.narrow(x, axis=1, start=1, stop=x.shape[1]))),
    "cut_short": ("lstm", cut_short),
    "unbiased_variance": ("batch_norm", lambda call, x, *_: call.again(variance_factor=1 + 1 / (x.shape[0] - 1))),
    "wrong_epsilon": ("_norm", lambda call, *_: call.again(epsilon=call.settings["epsilon"] / 10)),
    "exact_gelu": ("gelu", lambda call, _: call.again(approximate=False)),
    "no_mask": ("attention", lambda call, *inputs: call.again(*inputs[:3], None)),
    "weak_dropout": ("dropout", lambda call, _: call.again(rate=call.settings["rate"] / 4)),
}
