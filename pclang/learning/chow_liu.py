"""The tree of columns with the most mutual information along its edges (Chow and Liu, 1968)."""

import math
from typing import NamedTuple

import numpy as np

from pclang import limits
from pclang.circuit import Builder
from pclang.circuit.arrays import Floats, Ints, starts_of
from pclang.errors import DataError
from pclang.fitting.jit import kernel
from pclang.learning.data.coding import WeightedRows
from pclang.learning.data.pieces import ColumnPieces
from pclang.learning.nodes import add_layer, add_products
from pclang.learning.task import Task

_CHUNK_CELLS = 1 << 22


class ChowLiuTree(NamedTuple):
    """Each field has an item for each column, in an order that puts parents first."""

    columns: Ints
    parents: Ints
    """Positions in `columns`; -1 for the root."""
    counts: list[Floats]
    """The weight of the rows in each of the parent's pieces × each of the column's. The root has one row."""
    margins: list[Floats]
    """The weight in each of the column's pieces, including rows in which the parent is missing."""
    information: Floats
    """Each column's mutual information with all the others, added up."""


def find_tree(task: Task, pieces: ColumnPieces, sample: WeightedRows, columns: Ints) -> ChowLiuTree:
    """Each pair of columns is judged on the rows that have both."""
    starts = starts_of(pieces.sizes[columns])
    if starts[-1] > limits.TREE_PIECES:
        raise DataError(
            f"the columns have {starts[-1]:,} states and ranges in all, and the limit for this method is "
            f"{limits.TREE_PIECES:,}. Leave some out, or use the method 'learnspn'."
        )
    pairs = _count_pairs(task, pieces, sample, columns, starts)
    information = mutual_information(pairs, starts)
    totals = information.sum(axis=1)
    order, parents = _maximum_spanning_tree(information, int(totals.argmax()))
    spans = [slice(*ends) for ends in zip(starts[order].tolist(), starts[order + 1].tolist(), strict=True)]
    diagonal = pairs.diagonal().copy()
    margins = [diagonal[span] for span in spans]
    counts = [pairs[spans[parent], span].copy() for parent, span in zip(parents[1:], spans[1:], strict=True)]
    return ChowLiuTree(columns[order], parents, [margins[0][None], *counts], margins, totals[order])


def conditionals(tree: ChowLiuTree, pieces: ColumnPieces, smoothing: float) -> list[Floats]:
    """Each column's distribution given its parent, with `smoothing` more rows that ignore the parent."""
    tables = []
    limits = pieces.most_smoothing[tree.columns]
    limits[1:] = np.minimum(limits[1:], limits[tree.parents[1:]])
    for counts, margin, limit in zip(tree.counts, tree.margins, limits.tolist(), strict=True):
        prior = margin + 0.5
        table = counts + min(smoothing, limit) / prior.sum() * prior
        tables.append(table / table.sum(axis=1, keepdims=True))
    return tables


def add_tree(builder: Builder, parents: Ints, tables: list[Floats], factors: list[list[Ints]]) -> int:
    """The circuit of a tree of finite variables. Each of a variable's `factors` has a node for each state."""
    below = [list(own) for own in factors]
    for at in reversed(range(len(parents))):
        sums = add_layer(builder, add_products(builder, np.column_stack(below[at])), tables[at])
        if at:
            below[parents[at]].append(sums)
    return int(sums[0])


def _count_pairs(
    task: Task, pieces: ColumnPieces, sample: WeightedRows, columns: Ints, starts: Ints
) -> Floats:
    """Pieces × pieces, as a product of indicator matrices."""
    total = int(starts[-1])
    owners = np.repeat(columns, np.diff(starts))
    codes = (np.arange(total) - np.repeat(starts[:-1], np.diff(starts))).astype(pieces.cells.dtype)
    pairs, step = np.zeros((total, total)), max(_CHUNK_CELLS // total, 1)
    for first in range(0, len(sample.rows), step):
        task.advance()
        rows, weights = sample.rows[first : first + step], sample.weights[first : first + step, None]
        marks = (pieces.cells[rows].take(owners, axis=1) == codes) * np.sqrt(weights, dtype=np.float32)
        pairs += marks.T @ marks
    return pairs


@kernel
def mutual_information(pairs: Floats, starts: Ints) -> Floats:
    """For each pair of columns: their information times the number of rows, less what chance would give."""
    width = len(starts) - 1
    information, across = np.zeros((width, width)), np.zeros(starts[-1])
    for a in range(width):
        for b in range(a):
            total = gain = 0.0
            for j in range(starts[b], starts[b + 1]):
                across[j] = 0.0
                for i in range(starts[a], starts[a + 1]):
                    across[j] += pairs[i, j]
                total += across[j]
            for i in range(starts[a], starts[a + 1]):
                down = 0.0
                for j in range(starts[b], starts[b + 1]):
                    down += pairs[i, j]
                for j in range(starts[b], starts[b + 1]):
                    if pairs[i, j] > 0:
                        gain += pairs[i, j] * math.log(pairs[i, j] * total / (down * across[j]))
            freedom = (starts[a + 1] - starts[a] - 1) * (starts[b + 1] - starts[b] - 1)
            information[a, b] = information[b, a] = gain - freedom / 2
    return information


@kernel
def _maximum_spanning_tree(gains: Floats, root: int) -> tuple[Ints, Ints]:
    """Prim's algorithm: the order in which vertices join, and where each one's parent is in that order."""
    size = len(gains)
    order, parents = np.full(size, root), np.full(size, -1)
    best, nearest, is_out = np.full(size, -np.inf), np.zeros(size, np.int64), np.ones(size, np.bool_)
    for at in range(1, size):
        last, chosen = order[at - 1], -1
        is_out[last] = False
        for vertex in range(size):
            if is_out[vertex]:
                if gains[last, vertex] > best[vertex]:
                    best[vertex], nearest[vertex] = gains[last, vertex], at - 1
                if chosen < 0 or best[vertex] > best[chosen]:
                    chosen = vertex
        order[at], parents[at] = chosen, nearest[chosen]
    return order, parents
