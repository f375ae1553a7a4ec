"""Weights from which every tensor of a graph matters, and no rounding flips a kink.

A model's own won't do: zero biases and tiny layer scales hide faults, and in a deep network some ReLU's input is
always within rounding of zero. So each weight is drawn for the role that the graph gives it, and one walk through
the verified batches then sets each layer's size, and moves each bias to where no input lies near a kink.
"""

import math
import zlib
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from samestep.graph.evaluating import predict
from samestep.graph.records import Array, Graph, Node, Tensors
from samestep.verify.tolerance import KINKS

MOVES = ("reshape", "transpose", "broadcast", "narrow", "split", "concat", "flip")
NORMS = ("batch_norm", "layer_norm", "group_norm", "rms_norm")
PRODUCTS = ("linear", "conv", "conv_transpose")
AFFINE = (*PRODUCTS, *NORMS, "fixed_batch_norm")  # their second input multiplies, and their third is added
QUIET = 0.03  # the size of a norm's input, so that its epsilon matters
GELU_TAIL = -2.0  # where its exact and its tanh form differ by the largest share that still has a gradient
NUDGE = 0.25  # how far a bias may move, in its layer's size


def verification_weights(graph: Graph, own: Tensors, batches: Sequence[Tensors], seed: int) -> Tensors:
    """`graph` has no dropout. A weight without a known role keeps its `own` value."""
    tuning = _Tuning(graph, np.random.default_rng(seed))
    tuning.weights = {name: tuning.drawn(name, own[name], seed) for name in graph.weights}
    values: list[Tensors] = [dict(batch) for batch in batches]
    unread = Counter(graph.readers)
    for node in graph.nodes:
        for each in values:
            each.update(tuning.run(node, each))
        tuning.resize(node, values)
        if node.operator == "batch_norm":
            tuning.near_statistics(node, values[0])
        tuning.shift(node, values)
        unread.subtract(node.inputs)
        values = [{name: array for name, array in each.items() if unread[name]} for each in values]
    return tuning.weights


class _Tuning:
    weights: Tensors

    def __init__(self, graph: Graph, random: np.random.Generator) -> None:
        self.graph, self.random = graph, random
        self.makers = {name: node for node in graph.nodes for name in node.outputs}
        self.readers: dict[str, list[Node]] = defaultdict(list)
        self.varying = set(graph.inputs)
        for node in graph.nodes:
            for name in node.inputs:
                self.readers[name].append(node)
            if not self.varying.isdisjoint(node.inputs):
                self.varying.update(node.outputs)

    def drawn(self, name: str, own: Array, seed: int) -> Array:
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        spread = np.asarray(2 * random.random(own.shape, np.float32) - 1, np.float32)
        roles = [
            self._role(spread, *use)
            for use in self._uses(name)
            if name in self.graph.parameters or use[0].operator in AFFINE or self._is_frozen_table(name, use[0])
        ]
        _, drawn = min(filter(None, roles), key=lambda role: role[0], default=(0, own))
        return np.array(drawn, np.float32)

    def _is_frozen_table(self, name: str, node: Node) -> bool:
        """Such as one of positions, whose own values would drown the epsilon of the norm after it."""
        meets_data = node.operator in ("add", "gather") and node.outputs[0] in self.varying
        return meets_data and name not in self.graph.updates

    def _uses(self, name: str, terms: int = 1) -> Iterator[tuple[Node, int, int]]:
        """Each node that computes with a weight, its place among the inputs, and how many weights add up to that."""
        for node in self.readers[name]:
            joins = node.operator == "add" and not any(
                each in self.varying or each in self.graph.constants for each in node.inputs
            )
            if (node.operator in MOVES and node.outputs[0] not in self.varying) or joins:
                for output in node.outputs:
                    yield from self._uses(output, terms + joins)
            else:
                yield node, node.inputs.index(name), terms

    def _role(self, spread: Array, node: Node, place: int, terms: int) -> tuple[int, Array] | None:
        """Values for one use of a weight, and their rank among those for other uses."""
        operator, shape = node.operator, self.graph.shape(node.inputs[place])
        if operator == "matmul" or (operator in (*PRODUCTS, "lstm", "gru") and place in (1, 2) and len(shape) > 1):
            first = operator.startswith("conv") and not node.settings["channels_last"]
            fan_in = shape[-1 - place] if operator == "matmul" else math.prod(shape[1:] if first else shape[:-1])
            feedback = 0.25 if place == 2 else 1  # with a long memory, or the gradients explode
            return 0, spread * (feedback * math.sqrt(3 / fan_in))
        if operator in ("lstm", "gru") and place == 3 and spread.shape == shape:
            # With the usual bias of the gate that keeps the state, a text's first half leaves no trace.
            gates = np.arange(4 if operator == "lstm" else 3)
            return 1, 0.05 * spread + np.repeat(gates == 1, spread.size // len(gates)) * 3 / terms
        if operator == "mul" or (operator in (*NORMS, "fixed_batch_norm") and place in (1, 4)):
            return 1, 1 + 0.25 * spread
        if operator in (*AFFINE, "lstm", "gru", "add", "sub", "concat", "where", "attention", "gather"):
            return 2, spread * (0.1 if operator == "gather" else 0.05)
        return None

    def run(self, node: Node, values: Tensors) -> Tensors:
        if self.varying.isdisjoint(node.outputs):
            return {}  # computed where it is read, from the weights as they are by then
        known = ChainMap(values, self.weights, dict(self.graph.constants))
        nodes, leaves, waiting = [node], {}, list(filter(None, node.inputs))
        while waiting:
            if (name := waiting.pop()) in known:
                leaves[name] = known[name]
            else:
                nodes.append(self.makers[name])
                waiting += filter(None, nodes[-1].inputs)
        return dict(zip(node.outputs, predict(self.graph.part(*reversed(nodes)), leaves), strict=True))

    def _owned(self, name: str) -> str | None:
        """The weight that this tensor is a reordering of, if nothing else reads that."""
        while self.graph.readers[name] == 1 and name not in self.weights:
            if name not in self.makers or self.makers[name].operator not in ("reshape", "transpose"):
                return None
            name = self.makers[name].inputs[0]
        return name if self.graph.readers[name] == 1 else None

    def _onward(self, name: str, through: Sequence[str]) -> Iterator[Node]:
        """The nodes that read a tensor, directly or through those operators."""
        seen, waiting = {name}, [name]
        while waiting:
            for node in self.readers[waiting.pop()]:
                yield node
                if node.operator in through and node.outputs[0] not in seen:
                    seen.add(node.outputs[0])
                    waiting.append(node.outputs[0])

    def resize(self, node: Node, values: list[Tensors]) -> None:
        """Give a layer's output a size of 1; less in front of a norm, and enough to reach both bounds of a clip."""
        output = node.outputs[0]
        if node.operator not in (*AFFINE, "gather") or output not in values[0]:
            return
        names = [
            self._owned(name) for name in (node.inputs[1:3] if node.operator in AFFINE else node.inputs[:1]) if name
        ]
        if node.operator == "gather" and node.inputs[0] in self.weights and self.readers[node.inputs[0]][0] is node:
            names = [node.inputs[0]]  # a table that is tied to the last layer, which has yet to read it
        onward = list(self._onward(output, ("add", "reshape", "transpose")))
        bounds = [abs(each.settings["high"]) for each in self.readers[output] if each.operator == "clip"]
        if any(each.operator in NORMS or each.settings.get("exponent") == 2 for each in onward):
            wanted = QUIET
        else:
            wanted = 0.0 if node.operator == "gather" else next((each / 2 for each in bounds if 0 < each < 100), 1.0)
        if wanted and None not in names and (size := _size(values[0][output])):
            for name in filter(None, names):
                self.weights[name] *= np.float32(wanted / size)
            for each in values:
                each[output] = each[output] * np.float32(wanted / size)

    def near_statistics(self, node: Node, values: Tensors) -> None:
        """Running statistics that suit the data, so that the same weights also verify predictions."""
        x = values[node.inputs[0]]
        rows = np.moveaxis(x, -1 if node.settings["channels_last"] else 1, 0)
        rows = rows.reshape(len(rows), -1)
        variance = rows.var(1) + 0.1 * rows.var()
        mean = rows.mean(1) + np.sqrt(variance) * self.random.uniform(-0.3, 0.3, len(rows))
        for name, array in zip(
            node.inputs[3:], (mean, variance * self.random.uniform(0.7, 1.3, len(rows))), strict=True
        ):
            if name in self.weights:
                self.weights[name] = array.astype(np.float32)

    def shift(self, node: Node, values: list[Tensors]) -> None:
        """Move the channels of an activation's input to where that activation is best checked."""
        output = node.outputs[0]
        readers = [each for each in self.readers[output] if each.operator in (*KINKS, "gelu")]
        if not readers or output not in values[0] or not (found := self._bias(node)):
            return
        name, axis = found
        bias = self.weights[name]
        rows = np.concatenate([np.moveaxis(each[output], axis, 0).reshape(bias.size, -1) for each in values], 1)
        kinks = [each.settings.get(str(kink), kink) for each in readers for kink in KINKS.get(each.operator, ())]
        shift = _widest_gaps(rows, kinks) if kinks else np.full(len(rows), GELU_TAIL * min(1, _size(rows)))
        bias += shift.reshape(bias.shape).astype(np.float32)
        for each in values:
            each[output] = each[output] + shift.reshape(-1, *[1] * (each[output].ndim - 1 - axis))

    def _bias(self, node: Node) -> tuple[str, int] | None:
        """A weight that is added to each channel of this node's output and to nothing else, and the channels' axis."""
        shape = self.graph.shape(node.outputs[0])
        if (
            node.operator in AFFINE
            and len(node.inputs) > 2
            and (name := node.inputs[2] and self._owned(node.inputs[2]))
        ):
            return name, len(shape) - 1 if node.settings.get("channels_last", True) else 1
        for term in node.inputs if node.operator == "add" else ():
            if self.graph.shape(term) == shape[-1:] and (name := self._owned(term)):
                return name, len(shape) - 1
            alone = self.graph.readers[term] == 1 and self.graph.shape(term) == shape
            if alone and term in self.makers and (found := self._bias(self.makers[term])):
                return found
        return None


def _widest_gaps(rows: Array, kinks: Sequence[float]) -> Array:
    """For each row, the small shift after which its values are farthest from every kink."""
    reach = NUDGE * _size(rows)
    forbidden = np.sort(np.concatenate([kink - rows for kink in kinks], 1).clip(-reach, reach))
    forbidden = np.pad(forbidden, ((0, 0), (1, 1)), constant_values=(-reach, reach))
    widest = np.diff(forbidden).argmax(1)[:, None]
    return np.take_along_axis(forbidden, np.hstack([widest, widest + 1]), 1).mean(1)


def _size(array: Array) -> float:
    return math.sqrt(np.square(array).mean())
