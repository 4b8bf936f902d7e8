"""Giving a column a leaf of its own where a question needs one, but the column is in a `MultivariateNormal`.

Points on any of a leaf's variables are exact. So is a range on one of them, as long as no other that it is
correlated with has to stay in the resulting circuit: no leaf is a Normal that is cut along one axis.

A question may have ranges on two. Their cuts make a grid of rectangles, and the pair becomes a sum with a
term for each: two flat leaves that lie inside the rectangle, and count with its mass and its moments.
"""

from collections.abc import Collection, Mapping
from copy import copy
from typing import NamedTuple

import numpy as np

from pclang.circuit import Builder
from pclang.circuit.arrays import Bools, Floats, Ints, reachable
from pclang.circuit.families import BY_NAME
from pclang.circuit.families.multivariate import JointNormal
from pclang.circuit.joint_leaves import has_joint_leaves
from pclang.knowledge.errors import CorrelatedRange
from pclang.knowledge.factors import FactorGraph, Given, Reading
from pclang.knowledge.nodes import LinearTerm
from pclang.knowledge.rectangles import PairIntegral, Rectangles
from pclang.transforms.chain_rule import Separated, separate


def for_circuit(graph: FactorGraph, given: Given, hidden: Collection[int]) -> FactorGraph:
    """For `compile_circuit`, which keeps all but the `hidden` columns. The builder gains nodes."""
    if not has_joint_leaves(graph.builder.leaf_families):
        return graph
    return _Separator(graph, given, {}, kept=~_marked(graph, hidden)).run(graph.builder)


def for_question(
    graph: FactorGraph, given: Given, coefficients: Mapping[int, float]
) -> tuple[FactorGraph, dict[int, LinearTerm]]:
    """A graph with a builder of its own, and its leaves that do not simply count by their `coefficients`."""
    if not has_joint_leaves(graph.builder.leaf_families):
        return graph, {}
    separator = _Separator(graph, given, coefficients, kept=_marked(graph, ()))
    return separator.run(Builder(graph.builder.expressions)), separator.terms


def _marked(graph: FactorGraph, columns: Collection[int]) -> Bools:
    return np.isin(np.arange(len(graph.variables)), list(columns))


class _PairGrid(NamedTuple):
    """The rectangles of one leaf's pair. Each array has a row for each."""

    carriers: Ints
    """The flat leaves of the first variable."""
    rectangles: Floats
    """As in `Rectangles`."""
    terms: Floats
    """What the leaf adds to a weighted sum: slopes on the pair in standard units, a mean and a variance."""


class _Separator:
    """Copies a graph, with its `MultivariateNormal` leaves taken apart at the columns that need it."""

    def __init__(
        self, graph: FactorGraph, given: Given, coefficients: Mapping[int, float], kept: Bools
    ) -> None:
        self._graph, self._kept = graph, kept
        readings = [each for each in graph.makers.values() if type(each) is Reading and len(each.pieces) > 1]
        self._is_cut = _marked(graph, [reading.column for reading in readings])
        self._cuts: dict[int, set[float]] = {}
        for reading in readings:
            cells = (cut.cell for piece in reading.pieces for cut in piece)
            self._cuts.setdefault(reading.column, {-np.inf, np.inf}).update(cells)
        self._grids: list[_PairGrid] = []
        self._cells, self._coefficients = np.full(len(kept), np.nan), np.zeros(len(kept))
        self._cells[list(given.points)] = list(given.points.values())
        self._coefficients[list(coefficients)] = list(coefficients.values())
        self.terms: dict[int, LinearTerm] = {}

    def run(self, builder: Builder) -> FactorGraph:
        graph, source, self._builder = self._graph, self._graph.builder, builder
        roots = [node for each in graph.attachments for node in each.nodes.tolist()]
        originals = reachable(source.child_starts, source.children, roots)
        circuit = source.graph_of(originals, "", graph.variables)
        apart = self._is_cut | (~self._kept if builder is source else self._coefficients != 0)
        copies = originals if builder is source else builder.include(circuit)
        versions, _ = separate(builder, circuit, copies, self._cells, apart, self._rejoin)
        result = copy(graph)
        result.builder = builder
        result.attachments = [
            each._replace(nodes=versions[originals.searchsorted(each.nodes)]) for each in graph.attachments
        ]
        if self._grids:
            result.leaf_logs = self._integrate()
        return result

    def _rejoin(self, separated: Separated) -> list[int]:
        variables, mean, cov = separated.rest
        is_cut, leaves = self._is_cut[variables], dict(separated.own_leaves)
        are_related = (cov != 0) & is_cut[:, None] & ~np.eye(len(mean), dtype=bool)
        is_question = self._builder is not self._graph.builder
        names = [self._graph.variables[variable].name for variable in variables.tolist()]
        for cut, other in np.argwhere(are_related & (is_cut | self._kept[variables]) & (not is_question))[:1]:
            raise CorrelatedRange(names[cut], names[other])
        pair = np.flatnonzero((are_related & is_cut).any(axis=1))
        if len(pair) > 2:
            raise CorrelatedRange(*(names[at] for at in pair[:3]))

        # The weighted sum is a multiple of each cut variable, plus noise that depends on none of them.
        weights, slopes, sds = self._coefficients[variables], np.zeros(len(mean)), separated.rest.sds
        if weights.any():
            correlations = separated.rest.correlations[np.ix_(is_cut, is_cut)]
            slopes[is_cut] = np.linalg.solve(correlations, (cov @ weights / sds)[is_cut]) / sds[is_cut]
        noise = weights - slopes
        noise_mean, noise_variance = float(noise @ mean), max(float(noise @ cov @ noise), 0.0)
        if len(pair):
            term = np.append((slopes * sds)[pair], [noise_mean + slopes[pair] @ mean[pair], noise_variance])
            first, second = variables[pair].tolist()
            del leaves[first], leaves[second]
            factors = [
                *leaves.values(),
                self._add_grid(separated.rest.marginal(np.isin(variables, [first, second])), term),
            ]
        else:
            factors = list(leaves.values())
        if weights.any():
            for variable, slope in zip(variables.tolist(), slopes.tolist(), strict=True):
                if variable in leaves:
                    self.terms[leaves[variable]] = LinearTerm(slope)
            if not len(pair):
                carrier = leaves[int(variables[np.flatnonzero(weights)[0]])]
                self.terms[carrier] = LinearTerm(self.terms[carrier].slope, noise_mean, noise_variance)
        return factors

    def _add_grid(self, pair: JointNormal, term: Floats) -> int:
        cuts = [np.array(sorted(self._cuts[variable])) for variable in pair.variables.tolist()]
        places = np.indices([len(each) - 1 for each in cuts]).reshape(2, -1)
        leaves, bounds = [], []
        for variable, own, at, mean, sd in zip(
            pair.variables, cuts, places, pair.mean, pair.sds, strict=True
        ):
            ends = np.column_stack([own[at], own[at + 1]])
            reach = 2 * np.abs(own[1:-1]).max() + 1
            leaves.append(self._builder.leaves(BY_NAME["Uniform"], variable, np.clip(ends, -reach, reach)))
            bounds.append((ends - mean) / sd)
        correlations = np.full(len(leaves[0]), pair.correlations[0, 1])
        self._grids.append(
            _PairGrid(
                leaves[0], np.column_stack([correlations, *bounds]), np.tile(term, (len(correlations), 1))
            )
        )
        if self._coefficients.any():
            self.terms.update(dict.fromkeys(leaves[1].tolist(), LinearTerm()))
        terms = self._builder.products(np.column_stack(leaves))
        return int(self._builder.sums(terms[None], 1 / len(terms))[0])

    def _integrate(self) -> dict[int, float]:
        """All the grids' rectangles at once. Returns the logarithm of each carrier's factor."""
        carriers, rectangles, terms = map(np.concatenate, zip(*self._grids, strict=True))
        integral = PairIntegral(Rectangles(*rectangles.T))
        if self._coefficients.any():
            means, variances = np.add(integral.moments(*terms.T[:2]), terms.T[2:]).tolist()
            self.terms.update(
                zip(carriers.tolist(), map(LinearTerm, [0.0] * len(means), means, variances), strict=True)
            )
        sizes = [len(grid.carriers) for grid in self._grids]
        logs = integral.log_masses + np.log(sizes).repeat(sizes)  # The sum's own weights are equal.
        return dict(zip(carriers.tolist(), logs.tolist(), strict=True))
