"""LearnSPN's recursion (Gens and Domingos, 2013), as a loop over a stack.

A *slice* is some weighted rows and some columns, and becomes a product. Each group of its columns that
depend on each other becomes a sum of two slices, and every other column becomes a leaf.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats, Ints, starts_of
from pclang.learning.data.coding import Coding, WeightedRows, merge_equal
from pclang.learning.learnspn.clustering import EmEffort, RowSplitter
from pclang.learning.learnspn.independence import ColumnGrouper
from pclang.learning.learnspn.statistics import EntryStatistics, StatisticsCounter, widths

MOST_DEPTH = 48
"""Clusters that peel off a few rows at a time would otherwise take quadratic time."""
LEAST_CLUSTER = 0.9
MOST_TO_MERGE = 24
"""In more columns than this, equal rows are too rare to look for."""
LEAST_TO_MIX = 60
"""A lone numeric column needs this many rows before it may become a mixture."""


@dataclass(frozen=True)
class SliceTree:
    """Slices, parents first. Each has statistics for all its columns, so the tree can be cut anywhere."""

    parents: Ints
    sums: Ints
    """The sum that each slice is a term of; -1 for the first."""
    sizes: Floats
    entry_starts: Ints
    entries: EntryStatistics


class _Slice(NamedTuple):
    rows: Ints
    weights: Floats
    size: float
    columns: Ints
    above: Ints
    parent: int = -1
    sum: int = -1
    depth: int = 0


def grow(
    coding: Coding,
    sample: WeightedRows,
    significance: float,
    min_rows: float,
    effort: EmEffort,
    random: np.random.Generator,
    advance: Callable[[float], None],
) -> SliceTree:
    """`advance` is told of each share of the work as it is done."""
    codes, width, size = coding.codes, len(coding.is_bool), float(sample.weights.sum())
    counter = StatisticsCounter(codes, coding.table.cells)
    group_columns = ColumnGrouper(codes, size, significance)
    split_rows = RowSplitter(codes, len(sample.rows), effort)
    stack = [_Slice(*sample, size, np.arange(width), np.full(width, -1))]
    done: list[tuple[int, int, float, Ints, Ints, Floats]] = []
    entry_count = sum_count = 0
    # Every lone numeric column is tried as a mixture, and few turn out to be one.
    lone_effort = EmEffort(effort.rows, restarts=2, trial_steps=1, final_steps=4)
    while stack:
        slice_ = stack.pop()
        rows, weights, columns = slice_.rows, slice_.weights, slice_.columns
        statistics, counts = counter(rows, weights, columns), counter.counts
        groups: list[Ints] = []
        if slice_.size >= min_rows and slice_.depth < MOST_DEPTH and len(rows) > 1:
            labels, found = group_columns(rows, weights, columns, counts)
            groups = [(labels == group).nonzero()[0] for group in range(found)]
            if coding.numerics and slice_.size >= LEAST_TO_MIX:
                groups.extend(np.argwhere((labels < 0) & (codes.axes[columns] >= 0)))
        leaves = len(columns)
        for group in groups:
            inside, above = columns[group], group + entry_count
            seed = random.bit_generator.random_raw() >> 2
            spent = effort if len(group) > 1 else lone_effort
            # Rows that differed only in the other columns are now equal.
            is_narrower = len(group) < min(len(columns), MOST_TO_MERGE)
            merged = merge_equal(codes, rows, weights, inside) if is_narrower else (rows, weights)
            first, second, gain = split_rows(*merged, inside, counts, group, spent, seed)
            if not (first[2] >= LEAST_CLUSTER and second[2] >= LEAST_CLUSTER):
                continue
            if len(group) == 1 and not _worth_mixing(gain, min(slice_.size, effort.rows)):
                continue
            for cluster in (first, second):
                stack.append(_Slice(*cluster, inside, above, len(done), sum_count, slice_.depth + 1))
            sum_count += 1
            leaves -= len(group)
        done.append((slice_.parent, slice_.sum, slice_.size, columns, slice_.above, statistics))
        entry_count += len(columns)
        advance(slice_.size * leaves / (size * width))

    parents, sums, sizes, all_columns, all_above, all_statistics = zip(*done, strict=True)
    columns = np.concatenate(all_columns)
    entries = EntryStatistics(
        columns, np.concatenate(all_above), starts_of(widths(codes)[columns]), np.concatenate(all_statistics)
    )
    entry_starts = starts_of([len(columns) for columns in all_columns])
    return SliceTree(np.array(parents), np.array(sums), np.array(sizes), entry_starts, entries)


def _worth_mixing(gain: float, rows: float) -> bool:
    """Whether a second component pays for its three parameters, at twice the price that BIC sets."""
    return bool(gain * rows > 3 * np.log(rows))
