"""The expectation step: what rows say about a circuit's numbers, as a value that adds up over rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve_triangular

from pclang.circuit import SUM, Graph
from pclang.circuit.arrays import Floats, Ints, owners
from pclang.circuit.families.estimation import Moments
from pclang.circuit.normalization import Normalization
from pclang.codegen.kernel.assembler import aligned_bytes
from pclang.fitting import kernels
from pclang.fitting.joints import JointMoments, JointSlots
from pclang.fitting.layout import FitLayout, LeafBatch
from pclang.fitting.scores import LeafScores, Sketch, bin_edges, scores_of
from pclang.fitting.ties import numbers_of
from pclang.runtime.expectations import ExpectationStep
from pclang.runtime.threads import for_each

_CHUNK_SHARES = 2**21
_SCORED_CHUNK_SHARES = 2**23  # Scores take some milliseconds for each family, however few the rows.
_CHUNK_ROWS = 64, 8192
_CHUNKS_FOR_EACH_THREAD = 8  # Between two additions of their results.


@dataclass(frozen=True, eq=False)
class Statistics:
    weight: float
    log_likelihood: float
    """Minus infinity if a row is impossible. Such a row adds to nothing else."""
    counts: Floats
    """For the slot of each weight, and of each bin's probability."""
    moments: dict[int, Moments] = field(default_factory=dict)
    """By the number of the batch, as `scores` and `sketches` are."""
    scores: dict[int, LeafScores] = field(default_factory=dict)
    sketches: dict[int, Sketch] = field(default_factory=dict)
    joints: dict[int, JointMoments] = field(default_factory=dict)
    """By the position in `FitLayout.joints`."""

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.weight + other.weight,
            self.log_likelihood + other.log_likelihood,
            self.counts + other.counts,
            {key: _added_moments(ours, other.moments[key]) for key, ours in self.moments.items()},
            {key: ours.plus(other.scores[key]) for key, ours in self.scores.items()},
            {key: ours.plus(other.sketches[key]) for key, ours in self.sketches.items()},
            {key: ours.plus(other.joints[key]) for key, ours in self.joints.items()},
        )

    def scaled(self, factor: float) -> "Statistics":
        """For EM: as if each row weighed `factor` times as much."""
        moments = {key: Moments(m.origin, *(factor * s for s in m[1:])) for key, m in self.moments.items()}
        return Statistics(
            factor * self.weight,
            factor * self.log_likelihood,
            factor * self.counts,
            moments,
            joints={key: each.scaled(factor) for key, each in self.joints.items()},
        )


def _added_moments(ours: Moments, theirs: Moments) -> Moments:
    return Moments(theirs.origin, *map(add, ours.about(theirs.origin)[1:], theirs[1:]))


def flows(normalization: Normalization, weight: float, counts: Floats | None = None) -> Floats:
    """For each edge of an unnormalised graph, the expected count among rows of this total weight.

    `counts` has that already for the sums that have a variable. Without it, the rows have no cells.
    """
    graph, shares = normalization.graph, normalization.shares.copy()
    parents, known = owners(graph.child_starts), np.zeros(graph.num_edges)
    if counts is not None:
        edges = normalization.edges[normalization.edges >= 0]
        counted = edges[graph.kinds[parents[edges]] == SUM]
        shares[counted], known[counted] = 0.0, counts[counted]
    arriving = np.bincount(graph.children, known, graph.num_nodes).astype(np.float64)
    arriving[-1] = weight
    passed_on = csr_array((-shares, (graph.children, parents)), shape=(graph.num_nodes,) * 2)
    return np.asarray(
        known + shares * spsolve_triangular(passed_on, arriving, lower=False, unit_diagonal=True)[parents]
    )


def _distinct_cells(columns: Floats) -> Floats:
    """For each variable, its distinct cells in rising order. NaN fills the rest."""
    rising = np.sort(columns, axis=1)
    rising[:, 1:][rising[:, 1:] == rising[:, :-1]] = np.nan
    rising.sort(axis=1)
    return np.ascontiguousarray(rising[:, : max(np.isfinite(rising).sum(axis=1).max(), 1)])


Gather = Callable[[Floats, Floats, Statistics], None]
"""Adds a chunk's shares (products × rows) and cells (variables × rows) to its statistics."""


class Expectation:
    """For one set of numbers: `circuit` is the layout's, with those. Cells must be valid float64s."""

    _kernels: Any = kernels

    def __init__(
        self,
        layout: FitLayout,
        circuit: Graph,
        threads: int = 1,
        previous: "Expectation | None" = None,
        normalization: Normalization | None = None,
    ) -> None:
        """`previous`, for the same layout, saves planning. An unnormalised one needs `normalization`."""
        self._threads, self._is_sketching = threads, layout.is_sketching
        self._normalization = normalization
        graph = normalization.graph if normalization else circuit
        self._numbers, self._nodes = numbers_of(graph), graph.num_nodes
        is_fixed = layout.fixed_leaves()
        self._is_fixed = is_fixed[normalization.nodes] if normalization else is_fixed
        self._step: ExpectationStep = self._new_step(circuit, previous._step if previous else None)
        self._leaves = normalization.nodes[self._step.leaves] if normalization else self._step.leaves
        self._gathers = [gather for item in enumerate(layout.batches) for gather in self._plan(*item)]
        self._gathers += [self._joints(layout.joints)] if layout.joints else []
        width = int(self._step.columns.max(initial=0)) + 1 + len(circuit.variables)
        has_scores = any(batch.method == "scores" for batch in layout.batches)
        shares = _SCORED_CHUNK_SHARES if has_scores else _CHUNK_SHARES
        self._chunk = int(np.clip(shares // width // 64 * 64, *_CHUNK_ROWS))

    def _new_step(self, circuit: Graph, previous: ExpectationStep | None) -> ExpectationStep:
        return ExpectationStep(circuit, previous, is_fixed=self._is_fixed)

    def __call__(self, cells: Floats, weights: Floats, *, only_likelihood: bool = False) -> Statistics:
        """Chunks are added in their order, so that no digit depends on the number of threads."""
        gathers = [] if only_likelihood else self._gathers
        done: dict[int, Statistics] = {}

        def run(start: int) -> None:
            rows = slice(start, start + self._chunk)
            done[start] = self._of_chunk(cells[rows], weights[rows], gathers)

        def results() -> Iterator[Statistics]:
            starts = range(0, max(len(cells), 1), self._chunk)
            size = self._threads * _CHUNKS_FOR_EACH_THREAD
            for first in range(0, len(starts), size):
                for_each(run, starts[first : first + size], self._threads)
                yield from map(done.pop, starts[first : first + size])

        statistics = reduce(add, results())
        if self._normalization and not only_likelihood:
            edges = statistics.counts[: self._normalization.graph.num_edges]
            edges[:] = flows(self._normalization, statistics.weight, edges)
        return statistics

    def first_impossible(self, cells: Floats, weights: Floats) -> int | None:
        for start in range(0, len(cells), self._chunk):
            failed = start + self._step(cells[start : start + self._chunk]).failed
            if len(failed := failed[weights[failed] > 0]):
                return int(failed.min())
        return None

    def _of_chunk(self, cells: Floats, weights: Floats, gathers: list[Gather]) -> Statistics:
        # Vectors that straddle two cache lines would slow the sums of moments by a fifth.
        columns: Floats = aligned_bytes(8 * cells.size).view(np.float64).reshape(cells.T.shape)
        columns[...] = cells.T
        log_probs, edge_counts, shares, failed = self._step(columns.T, weights)
        shares[failed], log_probs[failed] = 0.0, np.where(weights[failed] > 0, -np.inf, 0.0)
        counts = np.zeros(len(self._numbers))
        self._set_edge_counts(counts, edge_counts)
        statistics = Statistics(float(weights.sum()), float((weights * log_probs).sum()), counts)
        by_product = np.ascontiguousarray(shares.T)
        for gather in gathers:
            gather(by_product, columns, statistics)
        return statistics

    def _set_edge_counts(self, counts: Floats, edge_counts: Floats) -> None:
        if self._normalization:
            edges = self._normalization.edges
            counts[edges[edges >= 0]] = edge_counts[edges >= 0]
        else:
            counts[: len(edge_counts)] = edge_counts

    def _pairs(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Each product of leaves that holds one of `nodes`, and that one's position among them."""
        positions = np.full(self._nodes, -1)
        positions[nodes] = np.arange(len(nodes))
        found = positions[self._leaves]
        return self._step.columns[found >= 0], found[found >= 0]

    def _plan(self, number: int, batch: LeafBatch) -> list[Gather]:
        if batch.method == "bins":
            return [self._counts(batch, *bins) for bins in batch.bins]
        return [self._scores(number, batch) if batch.method == "scores" else self._moments(number, batch)]

    def _counts(self, batch: LeafBatch, chosen: Ints, lefts: Floats, rows: Ints, positions: Ints) -> Gather:
        products, found = self._pairs(batch.nodes[chosen])
        leaves = chosen[found]
        pairs = np.column_stack(
            [products, batch.variables[leaves], rows[found], batch.slots[batch.starts[leaves]]]
        )
        pairs = pairs[np.lexsort((pairs[:, 2], pairs[:, 1]))]
        add_counts = self._kernels.add_counts
        return lambda shares, cells, to: add_counts(shares, cells, pairs, lefts, positions, to.counts)

    def _moments(self, number: int, batch: LeafBatch) -> Gather:
        family, (products, leaves) = batch.family, self._pairs(batch.nodes)
        variables, rows = np.unique(batch.variables[leaves], return_inverse=True)
        pairs = np.column_stack([products, rows, leaves])
        origins = np.zeros(len(batch.nodes))
        if "location" in family.roles:  # Squares about 0 would lose the digits of a narrow, distant leaf.
            origins = self._numbers[batch.table[family.roles.index("location")]]

        def gather(shares: Floats, cells: Floats, to: Statistics) -> None:
            totals = np.zeros((3, len(origins)))
            values = family.statistic(cells if len(variables) == len(cells) else cells[variables])
            self._kernels.add_moments(shares, values, pairs, origins, totals)
            to.moments[number] = Moments(origins, *totals)

        return gather

    def _joints(self, joints: list[JointSlots]) -> Gather:
        products, found = self._pairs(np.array([joint.coordinates[0] for joint in joints]))
        normals = [joint.normal(self._numbers) for joint in joints]

        def gather(shares: Floats, cells: Floats, to: Statistics) -> None:
            for number, normal in enumerate(normals):
                weights = shares[products[found == number]].sum(axis=0)
                to.joints[number] = JointMoments.of(normal, cells[normal.variables].T, weights)

        return gather

    def _scores(self, number: int, batch: LeafBatch) -> Gather:
        products, found = self._pairs(batch.nodes)
        size, leaves = len(batch.nodes), batch.leaves(self._numbers)
        edges = bin_edges(batch, leaves) if self._is_sketching else np.zeros((0, size))
        variables, tables = np.unique(batch.variables, return_inverse=True)
        pairs = np.column_stack([products, batch.variables[found], tables[found], found])
        pairs = pairs[np.argsort(pairs[:, 1], kind="stable")]

        def gather(shares: Floats, cells: Floats, to: Statistics) -> None:
            """The formulas are slow, so each leaf gets each distinct cell once, with its total share."""
            distinct = _distinct_cells(cells[variables])
            height = distinct.shape[1]
            totals = np.zeros((size, height))
            kernels.add_counts(
                shares, cells, pairs * [1, 1, 1, height], distinct, np.arange(height), totals.ravel()
            )
            x, weights = distinct[tables].T, totals.T
            if self._is_sketching:
                to.sketches[number] = Sketch.of(edges, x, weights)
            else:
                to.scores[number] = scores_of(batch, leaves, x, weights)

        return gather
