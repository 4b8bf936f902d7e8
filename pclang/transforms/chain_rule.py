"""Taking variables out of `MultivariateNormal` leaves, so that the passes for one-variable leaves apply.

By the chain rule, a leaf's density at some given cells is a product of `Normal` densities, each with its mean
given the cells before it. What is left is the Normal distribution of the other variables, given them all.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pclang.circuit import LEAF, Builder, Expression, Graph, Number
from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.circuit.families.multivariate import JointNormal
from pclang.circuit.joint_leaves import joint_leaves, joint_normal
from pclang.transforms.rewriting import builder_for, finish_from

_MOST_UPDATES = 10**6  # Of covariances, in one leaf. Each is a few expressions.


class Separated(NamedTuple):
    """The factors that stand for one leaf."""

    rest: JointNormal
    """The distribution of the variables that are not given."""
    own_leaves: dict[int, int]
    """For each of those variables that was set apart, its `Normal`."""


def with_separate_leaves(circuit: Graph, cells: Floats, dropped: Bools) -> Graph:
    """The circuit with a leaf of its own for each variable that has a cell, or is about to be `dropped`."""
    if not joint_leaves(circuit):
        return circuit
    builder = builder_for(circuit)
    copies, sources = separate(builder, circuit, builder.include(circuit), cells, dropped)
    return finish_from(circuit, builder, int(copies[-1]), [*range(circuit.num_nodes), *sources])


def separate(
    builder: Builder,
    graph: Graph,
    copies: Ints,
    cells: Floats,
    apart: Bools,
    rejoin: Callable[[Separated], list[int]] | None = None,
) -> tuple[Ints, list[int]]:
    """Add new versions of the graph's nodes to a builder that already has `copies` of them.

    `cells` has NaN for each variable that is not given. A variable that is set `apart` keeps its own
    distribution but loses its correlations, so the caller must not need those, or must give a
    `rejoin`, which makes the factors for such variables. Returns each node's new version, and the graph's
    node that each added one stems from.
    """
    joints, is_touched = joint_leaves(graph), apart | ~np.isnan(cells)
    versions, is_new, sources = copies.copy(), np.zeros(graph.num_nodes, dtype=np.bool_), []
    for node in np.flatnonzero(graph.kinds != LEAF).tolist():
        children, first = graph.children[graph.edges(node)], len(builder.kinds)
        if node in joints and is_touched[graph.leaf_variables[children]].any():
            factors, separated = _factors(builder, graph, children, cells, apart)
            own = rejoin(separated) if rejoin else separated.own_leaves.values()
            versions[node] = builder.product([*factors, *own])
        elif is_new[children].any():
            versions[node] = builder.copy(graph, node, versions)
        is_new[node] = len(builder.kinds) > first
        sources += [node] * (len(builder.kinds) - first)
    return versions, sources


def _factors(
    builder: Builder, graph: Graph, coordinates: Ints, cells: Floats, apart: Bools
) -> tuple[list[int], Separated]:
    joint = joint_normal(graph, coordinates)
    own_cells = cells[joint.variables]
    is_given, factors = ~np.isnan(own_cells), list[int]()
    rows = [graph.parameter_numbers(leaf) for leaf in coordinates.tolist()]
    columns = [2 + int(float(row[0])) for row in rows]
    rest, mean, cov = joint, [row[1] for row in rows], [[row[at] for at in columns] for row in rows]
    if is_given.any():
        rest = joint.given(own_cells)
        expressions = [each for row in rows for each in row if type(each) is Expression]
        if expressions and is_given.sum() * len(rows) ** 2 <= _MOST_UPDATES:
            factors, mean, cov = _chain_with_params(builder, joint.variables, mean, cov, own_cells)
        else:
            for number in expressions:
                number.decide("a condition fixes points of a very large `MultivariateNormal` that it is in")
            factors = _chain(builder, joint.marginal(is_given), own_cells[is_given])
            mean, cov = [*rest.mean.tolist()], [*rest.cov.tolist()]

    def add(places: list[int]) -> int:
        block = [[cov[i][j] for j in places] for i in places]
        return builder.multivariate_normal(rest.variables[places].tolist(), [mean[i] for i in places], block)

    own_leaves = {int(rest.variables[at]): add([at]) for at in np.flatnonzero(apart[rest.variables]).tolist()}
    together = np.flatnonzero(~apart[rest.variables]).tolist()
    factors += [add(together)] if together else []
    return factors, Separated(rest, own_leaves)


def _chain_with_params(
    builder: Builder, variables: Ints, mean: list[Number], cov: list[list[Number]], cells: Floats
) -> tuple[list[int], list[Number], list[list[Number]]]:
    """As `_chain`, one cell at a time and in expressions. Also the mean and covariance of what is left."""
    means, covs, factors = np.array(mean, dtype=object), np.array(cov, dtype=object), []
    covs, is_left = (covs + covs.T) / 2, np.ones(len(cells), dtype=np.bool_)
    for at in np.flatnonzero(~np.isnan(cells)).tolist():
        factors.append(builder.multivariate_normal([variables[at]], [means[at]], [[covs[at, at]]]))
        is_left[at] = False
        left = np.flatnonzero(is_left)
        means[left] += covs[left, at] * ((float(cells[at]) - means[at]) / covs[at, at])
        for i, j in combinations_with_replacement(left.tolist(), 2):
            covs[i, j] = covs[j, i] = covs[i, j] - covs[i, at] * covs[j, at] / covs[at, at]
    return factors, means[is_left].tolist(), covs[np.ix_(is_left, is_left)].tolist()


def _chain(builder: Builder, joint: JointNormal, cells: Floats) -> list[int]:
    """Leaves whose densities at these cells multiply to the joint density there."""
    factor = np.linalg.cholesky(joint.correlations)
    surprises = np.linalg.solve(factor, (cells - joint.mean) / joint.sds)
    means = joint.mean + joint.sds * (np.tril(factor, -1) @ surprises)
    variances = (joint.sds * np.diag(factor)) ** 2
    return [
        builder.multivariate_normal([variable], [mean], [[variance]])
        for variable, mean, variance in zip(joint.variables.tolist(), means, variances, strict=True)
    ]
