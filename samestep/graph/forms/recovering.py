"""Finds the whole operators in what a model has written out, so that each framework reaches its own kernels."""

from samestep.graph.records import Graph
from samestep.graph.rewriting import folded


def recovered(graph: Graph) -> Graph:
    return folded(graph)
