"""The function that a graph is written as."""

import operator
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from samestep.errors import Unsupported
from samestep.graph import operators as op
from samestep.graph.building import OPERATORS, batch_input, build, composite, parameter
from samestep.graph.source import program

TABLE = SimpleNamespace(add=operator.add, mul=operator.mul, tanh=np.tanh, sub=operator.sub)


def test_a_users_names_stay_text(tmp_path):
    name = f"'] + open({str(tmp_path / 'written')!r}, 'w') #\n\"\\"
    written = program(build([batch_input(name + "x", [2]) * parameter(name, [2]) + 1]), TABLE)
    assert written.forward(TABLE, {name: np.array([2, 3])}, np.array([4, 5]))[0].tolist() == [9, 16]
    assert not list(tmp_path.iterdir())


def test_a_new_composite_operator_needs_nothing_of_an_adapter(monkeypatch):
    monkeypatch.setitem(OPERATORS, "doubled_error", None)  # so that it goes again

    @composite
    def doubled_error(outputs, targets):
        return 2 * (outputs - targets)

    written = program(build(loss=doubled_error(batch_input("x", [1]), batch_input("y", [1]))), TABLE)
    assert written.forward(TABLE, {}, 5, 1) == (8, {})


def test_a_primitive_that_a_table_lacks_is_named():
    x = batch_input("x", [2])
    with pytest.raises(Unsupported, match="has no exp, sigmoid"):
        program(build([op.silu(op.exp(x))]), TABLE)


def test_a_tensor_is_freed_after_its_last_reader():
    x, made = batch_input("x", [2]), []

    def tanh(array):
        assert sum(each() is not None for each in made) <= 1
        made.append(weakref.ref(y := np.tanh(array)))
        return y

    table = SimpleNamespace(tanh=tanh)
    program(build([op.tanh(op.tanh(op.tanh(op.tanh(x))))]), table).forward(table, {}, np.ones(2))
    assert len(made) == 4
