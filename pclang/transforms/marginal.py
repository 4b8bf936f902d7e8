"""Summing variables out of a circuit, which for a checked circuit means dropping their leaves."""

from dataclasses import replace

import numpy as np

from pclang import analysis
from pclang.analysis import determinism
from pclang.circuit import LEAF, Graph
from pclang.circuit.arrays import Bools, Floats, owners, reachable_along, select_segments, starts_of
from pclang.circuit.families import has_family
from pclang.transforms.chain_rule import with_separate_leaves


def summed_out(circuit: Graph, dropped: Bools) -> Graph:
    """The distribution of the variables that are not marked."""
    circuit = with_separate_leaves(circuit, np.full(len(dropped), np.nan), dropped)
    return restricted(circuit, ~dropped, circuit.weights)


def restricted(circuit: Graph, variables: Bools, weights: Floats) -> Graph:
    """The circuit with these weights, and without the leaves of the variables that are not marked."""
    parents, children = owners(circuit.child_starts), circuit.children
    size = circuit.num_nodes
    leaves = (circuit.kinds == LEAF) & variables[circuit.leaf_variables]
    is_real = np.array([variable.domain.kind == "real" for variable in circuit.variables])
    point_masses = leaves & has_family(circuit, "Indicator") & is_real[circuit.leaf_variables]

    # A point mass makes its variable's densities 0 there, so its term stays even at weight 0.
    above_a_point_mass, above_a_leaf = (
        reachable_along(children, parents, np.flatnonzero(each).tolist(), size)
        for each in (point_masses, leaves)
    )
    edges = np.flatnonzero(((weights > 0) | above_a_point_mass[children]) & above_a_leaf[children])

    # A node that is left with one child gives way to it.
    stand_in = np.arange(size)
    lone = np.bincount(parents[edges], minlength=size)[parents[edges]] == 1
    stand_in[parents[edges[lone]]] = children[edges[lone]]
    while not np.array_equal(further := stand_in[stand_in], stand_in):
        stand_in = further
    edges = edges[~lone]
    parents, children, weights = parents[edges], stand_in[children[edges]], weights[edges]

    kept = reachable_along(parents, children, [int(stand_in[-1])], size)
    nodes, numbers, edges = np.flatnonzero(kept), np.cumsum(kept) - 1, np.flatnonzero(kept[parents])
    parameter_starts, parameters = select_segments(circuit.parameter_starts, nodes)
    result = Graph(
        name=circuit.name,
        variables=tuple(circuit.variables[position] for position in np.flatnonzero(variables)),
        kinds=circuit.kinds[nodes],
        child_starts=starts_of(np.bincount(parents, minlength=size)[nodes]),
        children=numbers[children[edges]],
        weights=weights[edges],
        leaf_variables=np.where(leaves, np.cumsum(variables)[circuit.leaf_variables] - 1, -1)[nodes],
        leaf_families=circuit.leaf_families[nodes],
        parameter_starts=parameter_starts,
        parameters=circuit.parameters[parameters],
        # Scopes that nest still nest without some of their variables.
        claims=circuit.claims - {"deterministic"},
        origin=circuit.origin and circuit.origin.of_nodes(nodes),
    )
    analysis.verify(result)
    if "deterministic" in circuit.claims and determinism.check(result, first_only=True):
        return replace(result, claims=circuit.claims)
    return result
