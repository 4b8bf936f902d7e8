"""From clusters to a circuit."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from pclang.circuit import Builder, Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.learning.background import add_background, background_share
from pclang.learning.mixtures.clusters import Clusters
from pclang.learning.mixtures.links import Link
from pclang.learning.nodes import add_categoricals, add_layer, add_product, finish_rounded, rounded

_LAST_RESORT = 1e-30
"""Beside broad clusters the background is this much lighter: a row that falls to it predicts nothing."""


def assemble(clusters: Clusters, links: Sequence[Link], name: str) -> Graph:
    builder, coding = Builder(), clusters.layout.coding
    leaves, is_alone = _ColumnNodes(builder, clusters), clusters.is_alone
    factors = np.full(is_alone.shape, -1)
    for link in links:
        if len(chosen := np.flatnonzero(is_alone[:, link.key] & is_alone[:, link.follower])):
            factors[chosen, link.key] = leaves.linked(link, chosen)
            is_alone[chosen, link.key] = is_alone[chosen, link.follower] = False
    for column, chosen in enumerate(map(np.flatnonzero, is_alone.T)):
        if len(chosen):
            factors[chosen, column] = leaves.of(
                column, clusters.shares[chosen, clusters.layout.states_of(column)]
            )
    terms = []
    for cluster, alone in enumerate(factors):
        nodes = alone[alone >= 0].tolist()
        if clusters.is_member[cluster].any():
            nodes.append(_add_normal(builder, clusters, cluster))
        terms.append(add_product(builder, nodes))
    order = np.argsort(-clusters.sizes, kind="stable")
    terms, weights = [terms[at] for at in order], clusters.sizes[order].tolist()
    if coding.numerics:
        terms.append(add_background(builder, coding))
        weights.append(
            sum(weights) * background_share(coding) * (_LAST_RESORT if clusters.is_member.any() else 1)
        )
    root = terms[0] if len(terms) == 1 else builder.sum(terms, weights)
    return finish_rounded(builder, root, name, coding.table.variables)


class _ColumnNodes:
    """Adds the nodes of the columns that stand alone. All clusters share the nodes of a column's states."""

    def __init__(self, builder: Builder, clusters: Clusters) -> None:
        self._builder, self._clusters, self._layout = builder, clusters, clusters.layout
        self._states = cache(partial(clusters.layout.pieces.add, builder))

    def of(self, column: int, shares: Floats) -> Ints:
        """A node for each row of `shares`."""
        if column in self._layout.coding.numerics:
            return add_layer(self._builder, self._states(column), shares)
        return add_categoricals(self._builder, self._layout.coding, column, shares)

    def linked(self, link: Link, chosen: Ints) -> Ints:
        """For each chosen cluster, a sum over the key's states, each times the follower given that state."""
        builder, states = self._builder, self._states(link.key)
        shared = builder.products(np.column_stack([states, self.of(link.follower, link.overall)]))
        branches = np.tile(shared, (len(chosen), 1))
        rows, keys = np.nonzero(link.has_branch(self._clusters)[chosen])
        if len(rows):
            followers = self.of(link.follower, link.table[keys] * link.factors[chosen[rows]])
            branches[rows, keys] = builder.products(np.column_stack([states[keys], followers]))
        return builder.sums(branches, self._clusters.shares[chosen, self._layout.states_of(link.key)])


def _add_normal(builder: Builder, clusters: Clusters, cluster: int) -> int:
    """The closer a column follows the others, the more digits its numbers keep."""
    layout, members = clusters.layout, np.flatnonzero(clusters.is_member[cluster])
    chosen, covariance = layout.joint[members], clusters.covariances[cluster][np.ix_(members, members)]
    units = layout.units[chosen]
    residuals: Floats = units / np.sqrt(np.diag(np.linalg.inv(covariance)))
    mean = rounded(layout.centers[chosen] + units * clusters.means[cluster, members], residuals)
    covariance = rounded(
        (covariance + covariance.T) / 2 * np.outer(units, units), np.outer(residuals, residuals)
    )
    return builder.multivariate_normal(layout.numeric[chosen].tolist(), mean.tolist(), covariance.tolist())
