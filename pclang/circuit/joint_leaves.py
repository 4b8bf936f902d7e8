"""Finding a graph's `MultivariateNormal` leaves. `families/multivariate.py` says how a graph holds them."""

import numpy as np
from numpy.typing import ArrayLike

from pclang.circuit.arrays import Bools, Ints, owners
from pclang.circuit.families import FAMILIES
from pclang.circuit.families.multivariate import COORDINATE, JointNormal
from pclang.circuit.graph import LEAF, Graph

_COORDINATE = FAMILIES.index(COORDINATE)


def is_coordinate(graph: Graph) -> Bools:
    """For each node, whether it is one variable's part of a `MultivariateNormal`."""
    return np.asarray(graph.leaf_families == _COORDINATE)


def has_joint_leaves(leaf_families: ArrayLike) -> bool:
    """Whether the `leaf_families` of a graph or of a builder include such a leaf."""
    return bool((np.asarray(leaf_families) == _COORDINATE).any())


def joint_leaves(graph: Graph) -> dict[int, Ints]:
    """The product that stands for each such leaf, and its coordinates."""
    coordinates = is_coordinate(graph)
    if not coordinates.any():
        return {}
    products = np.unique(owners(graph.child_starts)[coordinates[graph.children]])
    return {node: graph.children[graph.edges(node)] for node in products.tolist()}


def is_written_leaf(graph: Graph) -> Bools:
    """Which nodes are leaves to a reader, for whom a coordinate is no node of its own."""
    is_leaf = (graph.kinds == LEAF) & ~is_coordinate(graph)
    is_leaf[list(joint_leaves(graph))] = True
    return np.asarray(is_leaf)


def parameter_places(graph: Graph, coordinates: ArrayLike) -> tuple[Ints, Ints]:
    """Where the mean and the covariance of some coordinates of one leaf stand in `graph.parameters`."""
    starts = graph.parameter_starts[np.asarray(coordinates)]
    return starts + 1, starts[:, None] + 2 + graph.parameters[starts].astype(np.int64)


def joint_normal(graph: Graph, coordinates: ArrayLike) -> JointNormal:
    """The distribution of some coordinates of one leaf, in this order."""
    mean, cov = (graph.parameters[places] for places in parameter_places(graph, coordinates))
    return JointNormal(graph.leaf_variables[np.asarray(coordinates)], mean, cov / 2 + cov.T / 2)
