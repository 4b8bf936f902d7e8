"""Leaf families. Each is described once, and listed here."""

from collections.abc import Iterator

import numpy as np

from pclang.circuit.arrays import Bools, Floats, Ints, select_segments
from pclang.circuit.families import host
from pclang.circuit.families.base import Family, Leaves
from pclang.circuit.families.counts import Binomial, Geometric, NegativeBinomial, Poisson
from pclang.circuit.families.exponential import Exponential
from pclang.circuit.families.finite import Bernoulli, Categorical, Indicator
from pclang.circuit.families.flat import Histogram, Uniform
from pclang.circuit.families.gammas import Beta, Gamma
from pclang.circuit.families.laplace import Laplace
from pclang.circuit.families.multivariate import COORDINATE
from pclang.circuit.families.normal_like import LogNormal, Normal, StudentT
from pclang.circuit.families.rounded import on_domain
from pclang.circuit.families.weibull import Weibull
from pclang.circuit.graph import LEAF, Graph
from pclang.circuit.variables import Domain

FAMILIES: tuple[Family, ...] = (
    Indicator(),
    Bernoulli(),
    Categorical(),
    Binomial(),
    Poisson(),
    Geometric(),
    NegativeBinomial(),
    Normal(),
    LogNormal(),
    StudentT(),
    Exponential(),
    Gamma(),
    Beta(),
    Uniform(),
    Histogram(),
    Weibull(),
    Laplace(),
    COORDINATE,
)
BY_NAME = {family.name: family for family in FAMILIES if family is not COORDINATE}
"""The families of one variable."""

__all__ = ["BY_NAME", "FAMILIES", "Family", "Leaves", "groups", "has_family", "host", "point_masses"]


def has_family(graph: Graph, name: str) -> Bools:
    """For each node, whether it is a leaf of this family."""
    return np.asarray(graph.leaf_families == FAMILIES.index(BY_NAME[name]))


def _split(keys: Ints) -> list[Ints]:
    """The positions of each key, in rising order."""
    if len(keys) and keys.min() == keys.max():
        return [np.arange(len(keys))]
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def groups(circuit: Graph) -> Iterator[tuple[Family, Ints, Leaves]]:
    """For each family and domain in use: the family, its nodes in rising order, and their parameters."""
    numbers: dict[Domain, int] = {}
    # Variables share their domain objects, and a large domain is slow to hash.
    distinct = {id(variable.domain): variable.domain for variable in circuit.variables}
    by_identity = {key: numbers.setdefault(domain, len(numbers)) for key, domain in distinct.items()}
    domains = np.array([by_identity[id(variable.domain)] for variable in circuit.variables], dtype=np.int64)
    leaves = np.flatnonzero(circuit.kinds == LEAF)
    keys = circuit.leaf_families[leaves]
    if len(numbers) > 1:
        keys = keys * len(numbers) + domains[circuit.leaf_variables[leaves]]
    for chosen in _split(keys):
        if len(chosen) == len(leaves):  # One group has all the parameters, so none need picking out.
            nodes, parameters = leaves, circuit.parameters.copy()
            starts = np.append(circuit.parameter_starts[nodes], len(parameters))
        else:
            starts, positions = select_segments(circuit.parameter_starts, nodes := leaves[chosen])
            parameters = circuit.parameters[positions]
        domain = circuit.variables[circuit.leaf_variables[nodes[0]]].domain
        yield (
            on_domain(FAMILIES[circuit.leaf_families[nodes[0]]], domain),
            nodes,
            Leaves(domain, starts, parameters),
        )


def point_masses(circuit: Graph) -> dict[int, Floats]:
    """For the position of each `real` variable that has indicators, their sorted, distinct values."""
    is_real = np.array([variable.domain.kind == "real" for variable in circuit.variables], dtype=np.bool_)
    nodes = np.flatnonzero(has_family(circuit, "Indicator"))
    if not len(nodes := nodes[is_real[circuit.leaf_variables[nodes]]]):
        return {}
    variables, values = circuit.leaf_variables[nodes], circuit.parameters[circuit.parameter_starts[nodes]]
    return {int(variables[chosen[0]]): np.unique(values[chosen]) for chosen in _split(variables)}
