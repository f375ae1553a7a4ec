"""Matrix products of any ranks."""

import math
from collections.abc import Sequence

from samestep.graph import operators as op
from samestep.graph.building import Value, expect
from samestep.graph.forms.arithmetic import cast, floats, promoted
from samestep.graph.forms.shapes import reshape, squeeze, unsqueeze


def matmul(a: Value, b: Value) -> Value:
    """NumPy's. A product with a matrix is a `linear`."""
    if a.ndim == 1:
        return squeeze(matmul(unsqueeze(a, 0), b), -min(2, b.ndim))
    if b.ndim == 1:
        return squeeze(matmul(a, unsqueeze(b, 1)), -1)
    return cast((op.linear if b.ndim == 2 else op.matmul)(floats(a), floats(b)), promoted(a, b)[0].dtype)


def einsum(equation: str, *operands: Value) -> Value:
    """From left to right. No operand may name an axis twice."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    dots = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    spare = "0123456789"[: max(dots)]
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, dots, strict=True)]
    expect(all(len(set(term)) == len(term) for term in terms), f"{equation} takes a diagonal")
    once = sorted(name for name in left if name.isalpha() and left.count(name) == 1)
    wanted = right.replace("...", spare) if arrow else spare + "".join(once)
    y, names = floats(operands[0]), list(terms[0])
    for place in range(1, len(operands)):
        y, names = _contracted(y, names, floats(operands[place]), terms[place], wanted + "".join(terms[place + 1 :]))
    y, names = _summed(y, names, wanted)
    return op.transpose(y, axes=[names.index(name) for name in wanted])


def _summed(x: Value, names: Sequence[str], kept: Sequence[str]) -> tuple[Value, list[str]]:
    axes = [axis for axis, name in enumerate(names) if name not in kept]
    return op.reduce_sum(x, axes=axes), [name for name in names if name in kept]


def _contracted(a: Value, of_a: Sequence[str], b: Value, of_b: Sequence[str], kept: str) -> tuple[Value, list[str]]:
    (a, of_a), (b, of_b) = _summed(a, of_a, [*kept, *of_b]), _summed(b, of_b, [*kept, *of_a])
    pairs = [*zip(of_a, a.shape, strict=True), *zip(of_b, b.shape, strict=True)]
    sizes = dict(sorted(pairs, key=lambda pair: pair[1]))  # an axis of size 1 broadcasts
    batch, inner = ([name for name in of_a if name in of_b and (name in kept) == each] for each in (True, False))
    rows, columns = [name for name in of_a if name not in of_b], [name for name in of_b if name not in of_a]

    def grouped(x: Value, names: Sequence[str], *groups: list[str]) -> Value:
        x = op.broadcast(x, shape=[sizes[name] for name in names])
        x = op.transpose(x, axes=[names.index(name) for group in groups for name in group])
        return reshape(x, [math.prod(sizes[name] for name in group) for group in groups[not batch :]])

    product = matmul(grouped(a, of_a, batch, rows, inner), grouped(b, of_b, batch, inner, columns))
    names = batch + rows + columns
    return reshape(product, [sizes[name] for name in names]), names
