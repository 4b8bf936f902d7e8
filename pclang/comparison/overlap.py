"""The divergence of two deterministic circuits, and bounds on their ratio, from one walk over both.

In a deterministic circuit each row passes through one term of each sum. So log(p / q) at a row is a sum of
the logarithms of weights and leaves, and both its mean under p and its extremes can be gathered part by part.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pclang.circuit import LEAF, SUM
from pclang.circuit.arrays import Floats, Ints
from pclang.comparison import leaf_divergence
from pclang.transforms.gaussian_parts import gaussian_kl, gaussian_of, have_like_numbers
from pclang.transforms.pairing import SideBySide, pair_up
from pclang.transforms.single_leaf import Interval, common_support


class CommonPieces:
    """Cuts each endless domain into pieces, inside which no leaf of either circuit begins, ends or jumps."""

    def __init__(self, both: SideBySide) -> None:
        self._both = both
        self._cuts: dict[int, Floats] = {}
        columns = both.graph.leaf_variables
        self._leaves_by_column = np.argsort(columns, kind="stable")
        self._starts = np.searchsorted(columns[self._leaves_by_column], np.arange(len(both.variables) + 1))

    def cuts(self, column: int) -> Floats:
        if column not in self._cuts:
            nodes = self._leaves_by_column[self._starts[column] : self._starts[column + 1]].tolist()
            leaves = [leaf for leaf in map(self._both.leaf, nodes) if not leaf.is_point_mass]
            cuts = np.unique([-np.inf, np.inf, *(cell for leaf in leaves for cell in leaf.breaks)])
            # An open end and a closed one are a float apart. They are one cut, at the lower of them.
            is_whole = self._both.variables[column].domain.is_whole
            is_apart = (cuts[1:] > np.nextafter(cuts[:-1], np.inf)) | is_whole
            self._cuts[column] = cuts[np.append(True, is_apart)]
        return self._cuts[column]

    def positions(self, column: int, breaks: ArrayLike) -> Ints:
        """The piece that starts at each of these breaks of a leaf."""
        return np.asarray(np.searchsorted(self.cuts(column), breaks, side="right") - 1)

    def count(self, column: int, intervals: Iterable[Interval]) -> int:
        """How many pieces lie in the intervals."""
        return int(np.diff(self.positions(column, np.reshape(list(intervals), (-1, 2)))).sum())


class SharedSupport(NamedTuple):
    """Totals for two functions p and q, over the rows at which both are positive."""

    size: int
    """How many such rows there are, exactly, if each of the `CommonPieces` counts as one value."""
    mass: float
    """The total of p."""
    divergence: float
    """The total of p log(p / q)."""
    least: float
    greatest: float
    """Bounds on log(p / q)."""


_NOWHERE = SharedSupport(0, 0.0, 0.0, math.inf, -math.inf)
_EMPTY_PRODUCT = SharedSupport(1, 1.0, 0.0, 0.0, 0.0)


def kl(both: SideBySide) -> float:
    """KL(first ‖ second) in nats, for deterministic circuits over the same variables."""
    overlap, sizes = _overlap(both, "`kl`", integrates=True)
    return math.inf if overlap.size < sizes[0] else max(overlap.divergence, 0.0)


def largest_log_ratio(both: SideBySide) -> float:
    """For deterministic circuits over the same variables, a bound on |log(first / second)| at any row."""
    overlap, sizes = _overlap(both, "a proof of equality", integrates=False)
    return math.inf if overlap.size < max(sizes) else max(-overlap.least, overlap.greatest)


def _overlap(both: SideBySide, query: str, *, integrates: bool) -> tuple[SharedSupport, tuple[int, int]]:
    """The two circuits' shared support, and the `size` of each one's own."""
    both, parts, whole = pair_up(both, query)
    pieces = CommonPieces(both)
    found: list[SharedSupport] = []
    of_leaves: dict[tuple[int, int], SharedSupport] = {}
    for (first, second), side, terms in parts:
        if side is not None:
            found.append(_sum(((w, _product(found[part] for part in inner)) for w, inner in terms), side))
            continue
        if not both.joints.keys().isdisjoint(first + second):
            p, q = gaussian_of(both, first, query), gaussian_of(both, second, query)
            size = math.prod(pieces.count(column, [(-math.inf, math.inf)]) for column in p.variables.tolist())
            bound = 0.0 if have_like_numbers(p, q) else math.inf
            found.append(SharedSupport(size, 1.0, gaussian_kl(p, q), -bound, bound))
            continue
        if (key := (id(both.leaf(first[0])), id(both.leaf(second[0])))) not in of_leaves:
            of_leaves[key] = _leaves(both, pieces, first[0], second[0], integrates)
        found.append(of_leaves[key])
    return _product(found[part] for part in whole), _support_sizes(both, pieces)


def _product(factors: Iterable[SharedSupport]) -> SharedSupport:
    def times(a: SharedSupport, b: SharedSupport) -> SharedSupport:
        if not (a.size and b.size):
            return _NOWHERE
        divergence = (a.divergence * b.mass if b.mass else 0.0) + (b.divergence * a.mass if a.mass else 0.0)
        return SharedSupport(
            a.size * b.size, a.mass * b.mass, divergence, a.least + b.least, a.greatest + b.greatest
        )

    return reduce(times, factors, _EMPTY_PRODUCT)


def _sum(terms: Iterable[tuple[float, SharedSupport]], side: int) -> SharedSupport:
    size, mass, divergence, least, greatest = _NOWHERE
    for weight, term in terms:
        share, log = (1.0, -math.log(weight)) if side else (weight, math.log(weight))
        size += term.size
        mass += share * term.mass
        divergence += share * (term.divergence + term.mass * log)
        least, greatest = min(least, term.least + log), max(greatest, term.greatest + log)
    return SharedSupport(size, mass, divergence, least, greatest)


def _leaves(
    both: SideBySide, pieces: CommonPieces, first: int, second: int, integrates: bool
) -> SharedSupport:
    p, q, column = both.leaf(first), both.leaf(second), int(both.graph.leaf_variables[first])
    if p.domain.is_finite:
        shared = p.log_table + q.log_table > -np.inf
        chances, logs = np.exp(p.log_table[shared]), p.log_table[shared] - q.log_table[shared]
        bounds = logs.min(initial=math.inf), logs.max(initial=-math.inf)
        return SharedSupport(len(logs), *map(float, (chances.sum(), chances @ logs, *bounds)))
    if p.is_point_mass or q.is_point_mass:
        return _EMPTY_PRODUCT if p == q else _NOWHERE
    if p is q:
        return _EMPTY_PRODUCT._replace(size=pieces.count(column, p.support))
    if not (shared_intervals := common_support(p, q)):
        return _NOWHERE
    size = pieces.count(column, shared_intervals)
    if not integrates:
        return SharedSupport(size, 0.0, 0.0, *leaf_divergence.ratios(p, q, shared_intervals))
    name = both.variables[column].name
    return SharedSupport(size, *leaf_divergence.divergence(p, q, shared_intervals, name), -math.inf, math.inf)


def _support_sizes(both: SideBySide, pieces: CommonPieces) -> tuple[int, int]:
    """For each circuit, the `size` of its overlap with itself."""
    sizes: list[int] = []
    for node, kind in enumerate(both.kinds):
        if kind == SUM:
            sizes.append(sum(sizes[term] for _, term in both.terms(node)))
        elif kind != LEAF:
            sizes.append(math.prod(sizes[factor] for factor in both.scopes.children(node)))
        elif (leaf := both.leaf(node)).domain.is_finite:
            sizes.append(int(np.count_nonzero(leaf.log_table > -np.inf)))
        else:
            column = int(both.graph.leaf_variables[node])
            sizes.append(1 if leaf.is_point_mass else pieces.count(column, leaf.support))
    return sizes[both.roots[0]], sizes[both.roots[1]]
