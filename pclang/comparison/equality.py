"""Proving that two circuits are the same distribution. Failing to do so proves nothing.

The main proof goes up through both circuits, from small scopes to large. Each node gets a *fingerprint*, its
value at random inputs, which suggests the earlier nodes that it may equal. Such a pair is then multiplied
out, down to the nodes that both are already known to use, and is equal if every coefficient is. No
coefficient is negative, so coefficients that are relatively close give probabilities that are relatively
close, at every row.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pclang import limits
from pclang.circuit import LEAF, PRODUCT, Graph, families
from pclang.circuit.families import host
from pclang.circuit.families.multivariate import COORDINATE
from pclang.circuit.graph import ARRAY_FIELDS
from pclang.circuit.joint_leaves import is_coordinate, joint_normal
from pclang.circuit.normalization import log_values
from pclang.comparison.overlap import CommonPieces, largest_log_ratio
from pclang.errors import NotTractable
from pclang.runtime.tractability import determinism_fault
from pclang.transforms.gaussian_parts import gaussian_of, have_like_numbers
from pclang.transforms.pairing import SideBySide
from pclang.transforms.rerooting import rerooted
from pclang.transforms.single_leaf import SingleLeaf

TOLERANCE = 2e-12
"""Numbers that each move by a relative 1e-12 can move twice as far once their total is divided out."""

_FINGERPRINT_TOLERANCE = 1e-10
_CANDIDATES = 4
_CUTS = 16
_QUICK_STEPS = 50_000

Polynomial = dict[tuple[int, ...], float]
"""Coefficients by sorted factors. A factor is a node, or a negative number for one piece of one variable."""


def are_proved_equal(first: Graph, second: Graph) -> bool:
    """The circuits must be over the same variables."""
    if first.variables == second.variables and all(
        np.array_equal(getattr(first, field), getattr(second, field)) for field in ARRAY_FIELDS
    ):
        return True
    both = SideBySide(first, second)
    matching = Matching(both)
    if not matching.roots_may_be_equal():
        return False
    if matching.roots_are_equal():
        return True
    if not (determinism_fault(first) or determinism_fault(second)):
        with suppress(NotTractable):
            if (bound := largest_log_ratio(both)) < math.inf:
                return bound <= TOLERANCE + 2e-15 * len(both.variables)
    # Two programs may have run through the same chain or tree from different ends.
    column = [variable.name for variable in second.variables].index(first.variables[0].name)
    turned = Matching(SideBySide(rerooted(first, 0), rerooted(second, column)))
    return turned.roots_are_equal() or matching.roots_are_equal(limits.EQUALITY_STEPS)


class Matching:
    """Which nodes of two circuits are proved equal."""

    def __init__(self, both: SideBySide) -> None:
        self._both, self._pieces = both, CommonPieces(both)
        self._fingerprints = _fingerprints(both)
        self._sizes = [both.scopes.size(node) for node in range(len(both.kinds))]
        self._representatives = list(range(len(both.kinds)))
        """For each node, the first one that it is proved to equal."""
        self._symbols: dict[Hashable, int] = {}
        self._steps_left = _QUICK_STEPS
        self._is_swept = False

    def roots_may_be_equal(self) -> bool:
        return _are_near(*(self._fingerprints[root] for root in self._both.roots))

    def roots_are_equal(self, steps: int = _QUICK_STEPS) -> bool:
        self._sweep()
        first, second = (self._representatives[root] for root in self._both.roots)
        return first == second or self._prove(first, second, steps)

    def lowest_differences(self) -> list[int]:
        """The nodes that equal nothing in the other circuit, although all their children do."""
        self._sweep()
        split, representatives = self._both.roots[0] + 1, self._representatives
        common = set(representatives[:split]) & set(representatives[split:])
        common.update(np.flatnonzero(is_coordinate(self._both.graph)).tolist())
        return [
            node
            for node, representative in enumerate(representatives)
            if representative not in common
            and all(representatives[child] in common for child in self._both.scopes.children(node))
        ]

    def _sweep(self) -> None:
        if self._is_swept:
            return
        self._is_swept = True
        scopes = self._both.scopes
        by_scope: dict[int, list[tuple[float, int]]] = {}
        order = np.argsort(self._sizes, kind="stable")
        for node in order[~is_coordinate(self._both.graph)[order]].tolist():
            earlier, value = by_scope.setdefault(scopes.ids[node], []), self._fingerprints[node]
            at = bisect_left(earlier, (value, node))
            near = sorted(
                earlier[max(at - _CANDIDATES, 0) : at + _CANDIDATES], key=lambda each: abs(each[0] - value)
            )
            for other_value, other in near[:_CANDIDATES]:
                # Like nodes always get enough steps. Unlike ones share what is left for the whole sweep.
                steps = 100 + 20 * len(scopes.children(node)) + max(self._steps_left, 0) // 10
                if _are_near(value, other_value) and self._prove(node, other, steps):
                    self._representatives[node] = other
                    break
            else:
                insort(earlier, (value, node))

    def _prove(self, first: int, second: int, steps: int) -> bool:
        are_leaves = self._both.kinds[first] == self._both.kinds[second] == LEAF
        if are_leaves and _are_like_leaves(self._both.leaf(first), self._both.leaf(second)):
            return True
        if first in self._both.joints and second in self._both.joints:
            return have_like_numbers(*(gaussian_of(self._both, (node,), "") for node in (first, second)))
        sides: list[Polynomial] = [{(first,): 1.0}, {(second,): 1.0}]
        allowed, joints = steps, self._both.joints
        while steps >= 0:
            for term in sides[0].keys() & sides[1].keys():
                if math.isclose(sides[0][term], sides[1][term], rel_tol=TOLERANCE):
                    del sides[0][term], sides[1][term]
            if not all(sides):
                return not any(sides)
            ours, theirs = ({node for term in side for node in term if node >= 0} for side in sides)
            if not (closed := (ours ^ theirs).difference(joints) or ours.difference(joints)):
                break
            widest = max(self._sizes[node] for node in closed)
            opened = {node: self._opened(node) for node in closed if self._sizes[node] == widest}
            for side in (0, 1):
                sides[side], steps = _substituted(sides[side], opened, steps)
        self._steps_left -= allowed - steps
        return False

    def _opened(self, node: int) -> Polynomial:
        """A node in terms of its children, or a leaf in terms of pieces."""
        both, representatives = self._both, self._representatives
        if both.kinds[node] == PRODUCT:
            return {tuple(representatives[child] for child in both.scopes.children(node)): 1.0}
        polynomial: Polynomial = {}
        if both.kinds[node] == LEAF:
            column = int(both.graph.leaf_variables[node])
            terms = [
                (mass, ~self._symbols.setdefault((column, piece), len(self._symbols)))
                for piece, mass in self._masses(node, column)
            ]
        else:
            terms = [(weight, representatives[child]) for weight, child in both.terms(node)]
        for weight, factor in terms:
            polynomial[factor,] = polynomial.get((factor,), 0.0) + weight
        return polynomial

    def _masses(self, node: int, column: int) -> Iterable[tuple[Hashable, float]]:
        """A leaf's mass in each piece. Pieces of one name have one distribution inside them."""
        leaf = self._both.leaf(node)
        if leaf.domain.is_finite:
            states = np.flatnonzero(leaf.log_table > -np.inf)
            return zip(states.tolist(), np.exp(leaf.log_table[states]).tolist(), strict=True)
        if leaf.is_point_mass:
            return [(leaf.numbers, 1.0)]
        cuts = self._pieces.cuts(column)
        pieces = np.concatenate([np.arange(*ends) for ends in self._pieces.positions(column, leaf.support)])
        is_one_value = leaf.domain.is_whole & (cuts[pieces + 1] - cuts[pieces] == 1)
        names = [
            (at, None if alone else leaf.shape)
            for at, alone in zip(pieces.tolist(), is_one_value, strict=True)
        ]
        return zip(names, np.exp(leaf.log_mass(cuts[pieces], cuts[pieces + 1])).tolist(), strict=True)


def _substituted(polynomial: Polynomial, opened: dict[int, Polynomial], steps: int) -> tuple[Polynomial, int]:
    """With the `opened` nodes multiplied out, and the steps left. If those are negative, it is unfinished."""
    result: Polynomial = {}
    for term, coefficient in polynomial.items():
        terms = [(tuple(factor for factor in term if factor not in opened), coefficient)]
        steps -= len(term)
        for inner in (opened[factor] for factor in term if factor in opened):
            if (steps := steps - len(terms) * len(inner) * len(term)) < 0:
                return result, steps
            terms = [
                (factors + more, weight * share) for factors, weight in terms for more, share in inner.items()
            ]
        for factors, weight in terms:
            if weight < 1e-300:  # It has lost digits, so no comparison with it would be a proof.
                return result, -1
            key = tuple(sorted(factors))
            result[key] = result.get(key, 0.0) + weight
    return result, steps


def _are_like_leaves(a: SingleLeaf, b: SingleLeaf) -> bool:
    if a.name != b.name or len(a.numbers) != len(b.numbers):
        return False
    return all(math.isclose(x, y, rel_tol=1e-12) for x, y in zip(a.numbers, b.numbers, strict=True)) and (
        a.numbers == b.numbers or not (a.name == "Indicator" or a.domain.is_finite)
    )


def _are_near(first: float, second: float) -> bool:
    return abs(first - second) <= _FINGERPRINT_TOLERANCE * (1 + abs(first))


def _fingerprints(both: SideBySide) -> list[float]:
    """The logarithm of each node's mean of a product of random positive functions, one for each variable."""
    graph, rng = both.graph, np.random.default_rng(0)
    groups = [group for group in families.groups(graph) if group[0] is not COORDINATE]
    # An endless variable's factor is a step function. It steps at cells drawn from the variable's own leaves.
    cuts = np.zeros((_CUTS, len(both.variables)))
    for family, nodes, leaves in groups:
        if not leaves.domain.is_finite:
            chosen = rng.permutation(len(nodes))[: _CUTS * len(both.variables)]
            cells = host.draw(family, leaves.select(chosen), rng.uniform(0.01, 0.99, (_CUTS, len(chosen))))
            columns = graph.leaf_variables[nodes[chosen]]
            for row, drawn in zip(cuts, cells, strict=True):
                taken = rng.permutation(np.flatnonzero((row[columns] == 0) | (rng.random(len(chosen)) < 0.3)))
                row[columns[taken]] = drawn[taken]
    heights: dict[int, np.ndarray] = {}
    values = np.zeros(graph.num_nodes)
    for family, nodes, leaves in groups:
        columns = graph.leaf_variables[nodes]
        if leaves.domain.is_finite:
            masses = np.exp([both.leaf(node).log_table for node in nodes.tolist()])
        else:
            masses = np.exp(host.log_mass(family, leaves, np.full(_CUTS, -np.inf), cuts[:, columns])).T
        for column in np.unique(columns).tolist():
            heights.setdefault(column, rng.random((masses.shape[1],)))
        values[nodes] = np.log(0.1 + (masses * [heights[column] for column in columns.tolist()]).mean(axis=1))

    for coordinates in both.joints.values():  # Any number will do that equal leaves share.
        normal = joint_normal(graph, coordinates)
        values[coordinates[0]] = np.tanh([*normal.mean, *np.arcsinh(normal.cov).flat]).mean()

    return list(log_values(replace(graph, weights=graph.convex_weights), values).tolist())
