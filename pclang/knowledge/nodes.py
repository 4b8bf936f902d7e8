"""What a table's entries are made of. The compiler takes the same steps whichever it is."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.circuit.families import Family, Leaves, host

UNIT = -1
"""The node over no column, whose value is 1."""
TOO_FAR = -2
"""In place of a leaf that is cut so far out in its tail that its family cannot hold it."""


class Truncations(NamedTuple):
    """Leaves of one family, each held to an interval of cells."""

    family: Family
    leaves: Leaves
    expressions: Ints | None
    """For each of `leaves.numbers`."""
    columns: Ints
    low: Floats
    high: Floats
    originals: Ints
    """The leaves' numbers in the builder."""


class LinearTerm(NamedTuple):
    """What a leaf adds to a weighted sum of columns: `slope` times its variable, plus independent noise."""

    slope: float = 0.0
    mean: float = 0.0
    variance: float = 0.0


class Nodes:
    """The plainest kind: every column is summed out, so that the entries are numbers and no node is made.

    The four methods that make nodes are therefore left to the subclasses.
    """

    are_normalized = True
    """Whether each sum's weights are to add up to 1, with their total kept in the table."""
    keeps_params = False
    stores_weights = False
    num_edges = 0

    def keeps(self, columns: Ints) -> Bools:
        """Which of these columns get leaves."""
        return np.zeros(len(columns), dtype=np.bool_)

    def existing(self, nodes: Ints) -> Ints | None:
        """What stands for nodes of the builder that the compiler need not look into."""
        return None

    def indicators(self, columns: Ints, cells: Floats) -> Ints:
        raise NotImplementedError

    def truncated(self, cut: Truncations) -> Ints:
        raise NotImplementedError

    def products(self, factors: Ints) -> Ints:
        """A node for each column of `factors`."""
        raise NotImplementedError

    def sums(self, groups: Ints, terms: Ints, weights: Floats, expressions: Ints | None) -> Ints:
        """A node for each group. A term's weight is `weights[i]`, times `expressions[i]` if it has one."""
        raise NotImplementedError


class MomentNodes(Nodes):
    """The mean and the variance of a weighted sum of columns, over those of them that a node has."""

    def __init__(self, coefficients: Mapping[int, float], terms: Mapping[int, LinearTerm]) -> None:
        """A leaf that is in `terms` counts as that says, and not by its column's coefficient."""
        self._terms = terms
        self._columns = np.array(sorted(coefficients), dtype=np.int64)
        self._coefficients = np.array([coefficients[column] for column in sorted(coefficients)], dtype=float)
        self._count = 0
        self._moments = np.zeros((2, 1))  # The last place is UNIT's.

    def moments_of(self, nodes: Ints) -> tuple[Floats, Floats]:
        return self._moments[0, nodes], self._moments[1, nodes]

    def keeps(self, columns: Ints) -> Bools:
        return np.isin(columns, self._columns)

    def indicators(self, columns: Ints, cells: Floats) -> Ints:
        return self._scaled(columns, cells, np.zeros(len(cells)))

    @host.quiet
    def truncated(self, cut: Truncations) -> Ints:
        means, variances = cut.family.moments(cut.leaves, cut.low, cut.high)
        nodes = self._scaled(cut.columns, means, variances)
        for at, leaf in enumerate(cut.originals.tolist() if self._terms else ()):
            if leaf in self._terms:
                slope, mean, variance = self._terms[leaf]
                self._moments[:, nodes[at]] = slope * means[at] + mean, slope**2 * variances[at] + variance
        return nodes

    @host.quiet
    def products(self, factors: Ints) -> Ints:
        return self._add(*self._moments[:, factors].sum(axis=1))

    @host.quiet
    def sums(self, groups: Ints, terms: Ints, weights: Floats, expressions: Ints | None) -> Ints:
        """A moment that any term lacks stays NaN, however light the term."""
        heaviest = _heaviest(groups, weights)
        means, variances = self.moments_of(terms)
        # Measured from the heaviest term, so that a large mean does not cancel a small spread.
        offsets = means - means[heaviest][groups]
        shifts = np.bincount(groups, weights * offsets)
        spreads = np.bincount(groups, weights * (variances + (offsets - shifts[groups]) ** 2))
        # A NaN that no term brought comes from infinities on the way: the moment exists, but is too large.
        moments = [
            np.where(np.isnan(moment) & (np.bincount(groups, np.isnan(parts)) == 0), np.inf, moment)
            for moment, parts in ((means[heaviest] + shifts, means), (spreads, variances))
        ]
        return self._add(*moments)

    @host.quiet
    def _scaled(self, columns: Ints, means: Floats, variances: Floats) -> Ints:
        coefficients = self._coefficients[self._columns.searchsorted(columns)]
        return self._add(*np.where(coefficients, [coefficients * means, coefficients**2 * variances], 0.0))

    def _add(self, means: Floats, variances: Floats) -> Ints:
        first, self._count = self._count, self._count + len(means)
        if self._count >= self._moments.shape[1]:
            self._moments = np.concatenate([self._moments, np.zeros((2, self._count))], axis=1)
        self._moments[:, first : self._count] = means, variances
        return np.arange(first, self._count)


class ExampleNodes(Nodes):
    """Each node is one assignment of some choices: a sum becomes its heaviest term."""

    def __init__(self) -> None:
        self._nodes: list[tuple[int, int] | list[int]] = []
        """A choice with its state, or the factors of a product."""

    def assignments(self, choice: int, states: Ints) -> Ints:
        self._nodes += [(choice, state) for state in states.tolist()]
        return np.arange(len(self._nodes) - len(states), len(self._nodes))

    def states_in(self, root: int) -> dict[int, int]:
        states, pending = {}, [root]
        while pending:
            if (number := pending.pop()) == UNIT:
                continue
            if isinstance(node := self._nodes[number], list):
                pending += node
            else:
                states[node[0]] = node[1]
        return states

    def products(self, factors: Ints) -> Ints:
        self._nodes += factors.T.tolist()
        self.num_edges += factors.size
        return np.arange(len(self._nodes) - factors.shape[1], len(self._nodes))

    def sums(self, groups: Ints, terms: Ints, weights: Floats, expressions: Ints | None) -> Ints:
        return terms[_heaviest(groups, weights)]


def _heaviest(groups: Ints, weights: Floats) -> Ints:
    """The position of each group's greatest weight."""
    return np.asarray(np.lexsort((weights, groups))[np.bincount(groups).cumsum() - 1])
