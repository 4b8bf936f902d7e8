"""What weighted rows say about single columns, and the smoothed estimates that leaves are made from.

An *entry* is one column in one set of rows. Its statistics are the weight of each state, and for a numeric
column five more: the weight of all other values, and their sums of z, z², log and log² (see `NumericColumn`).
Its estimates have the same layout: probabilities, then the mean and variance of z and of the log.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.fitting.jit import kernel_part, lean_kernel
from pclang.learning.data.coding import CENTER, IS_POSITIVE, LEAST_SD, MEAN, SCALE, SD, Codes

MOMENTS = 4
_BLOCK = 256
LEAST_BORROWED = 0.2
DOUBT = 2.0
"""At this chi-square for each degree of freedom, an entry borrows half as much from the one above."""


class EntryStatistics(NamedTuple):
    columns: Ints
    above: Ints
    """An earlier entry for the same column in more rows, which this one is smoothed toward; or -1."""
    starts: Ints
    statistics: Floats


def widths(codes: Codes) -> Ints:
    """How many statistics each column has."""
    return codes.states + (codes.axes >= 0) * (1 + MOMENTS)


class StatisticsCounter:
    """Adds up the statistics of one slice after another, in arrays that it reuses."""

    def __init__(self, codes: Codes, values: NDArray[np.number]) -> None:
        self._codes, width = codes, len(codes.sizes)
        self._values = values if len(codes.scales) else None
        self.counts = np.empty((width, codes.sizes.max() + 1))
        """For each of the latest columns, the weight of each of its codes. The other entries are stale."""
        self._statistics, self._numeric = np.empty(widths(codes).sum()), np.empty((width, 2), np.int64)
        self._block = np.empty((2, _BLOCK))

    def __call__(self, rows: Ints, weights: Floats, columns: Ints) -> Floats:
        """The statistics of these columns, one after another."""
        size = _tally(
            self._codes,
            self._values,
            rows,
            weights,
            columns,
            self.counts,
            self._statistics,
            self._numeric,
            self._block,
        )
        return self._statistics[:size].copy()


@lean_kernel
def _tally(
    codes: Codes,
    values: NDArray[np.number] | None,
    rows: Ints,
    weights: Floats,
    columns: Ints,
    counts: Floats,
    statistics: Floats,
    numeric: Ints,
    block: Floats,
) -> int:
    """Returns the number of `statistics`. Without `values`, the code for numeric columns is not compiled."""
    cells, all_states, sizes, axes, _, scales = codes
    for j in range(len(columns)):
        for code in range(sizes[columns[j]] + 1):
            counts[j, code] = 0.0
    for i in range(len(rows)):
        row, weight = np.uint64(rows[i]), weights[i]
        for j in range(len(columns)):
            counts[j, cells[row, np.uint64(columns[j])]] += weight
    at = found = 0
    for j in range(len(columns)):
        column = columns[j]
        for code in range(all_states[column]):
            statistics[at + code] = counts[j, code]
        at += all_states[column]
        if values is not None and axes[column] >= 0:
            for k in range(1 + MOMENTS):
                statistics[at + k] = 0.0
            for code in range(all_states[column], sizes[column]):
                statistics[at] += counts[j, code]
            numeric[found, 0], numeric[found, 1] = column, at + 1
            found += 1
            at += 1 + MOMENTS
    if values is not None:
        # A table's values lie column by column, and its codes row by row. A block of rows suits both.
        for start in range(0, len(rows) if found else 0, _BLOCK):
            for k in range(found):
                column, place = np.uint64(numeric[k, 0]), numeric[k, 1]
                first_bin, missing, axis = all_states[column], sizes[column], axes[column]
                count = 0
                for i in range(start, min(start + _BLOCK, len(rows))):
                    # With no branch on a cell, the CPU can wait for many cells from memory at once.
                    row = np.uint64(rows[i])
                    block[0, count], block[1, count] = values[row, column], weights[i]
                    count += (cells[row, column] >= first_bin) & (cells[row, column] < missing)
                center, scale = scales[axis, CENTER], scales[axis, SCALE]
                for is_log in range(2 if scales[axis, IS_POSITIVE] else 1):
                    total, squares = statistics[place + 2 * is_log], statistics[place + 2 * is_log + 1]
                    for i in range(count):
                        value, weight = block[0, i], block[1, i]
                        z = math.log(max(value / center, 1e-300)) if is_log else (value - center) / scale
                        total += weight * z
                        squares += weight * z * z
                    statistics[place + 2 * is_log], statistics[place + 2 * is_log + 1] = total, squares
    return at


def estimate(codes: Codes, entries: EntryStatistics, smoothing: float) -> Floats:
    """Each entry's estimates. The entry above it counts as up to `smoothing` more rows."""
    estimates = np.empty(len(entries.statistics))
    _estimate(codes.states, codes.axes, codes.scales, entries, float(smoothing), estimates)
    return estimates


@lean_kernel
def _estimate(
    states: Ints, axes: Ints, scales: Floats, entries: EntryStatistics, smoothing: float, estimates: Floats
) -> None:
    statistics = entries.statistics
    for entry in range(len(entries.columns)):
        column = entries.columns[entry]
        at = entries.starts[entry]
        above = entries.starts[entries.above[entry]] if entries.above[entry] >= 0 else -1
        axis = axes[column]
        outcomes = states[column] + (axis >= 0)
        total = 0.0
        for k in range(outcomes):
            total += statistics[at + k]
        if above < 0:
            prior = 0.5 if axis < 0 else 0.05  # Every atom was seen, and the background has other numbers.
            for k in range(outcomes):
                estimates[at + k] = (statistics[at + k] + prior) / (total + prior * outcomes)
        else:
            # The more clearly these rows differ from those above, the less they borrow from them.
            chi_square = 0.0
            for k in range(outcomes):
                expected = total * estimates[above + k]
                chi_square += (statistics[at + k] - expected) ** 2 / (expected + 1e-9)
            borrowed = smoothing / (1 + chi_square / (DOUBT * max(outcomes - 1, 1)))
            borrowed = max(borrowed, min(smoothing, LEAST_BORROWED))
            for k in range(outcomes):
                estimates[at + k] = (statistics[at + k] + borrowed * estimates[above + k]) / (
                    total + borrowed
                )
        if axis >= 0:
            at += outcomes
            rows = statistics[at - 1]
            # Near the center, a step in z is this step in the log.
            stretch = scales[axis, SCALE] / scales[axis, CENTER] if scales[axis, IS_POSITIVE] else 1.0
            for k in (0, 2):
                if above >= 0:
                    mean, variance = estimates[above + outcomes + k], estimates[above + outcomes + k + 1]
                else:
                    mean, variance = (scales[axis, MEAN], scales[axis, SD] ** 2) if k == 0 else (0.0, 1.0)
                least = (scales[axis, LEAST_SD] * (1.0 if k == 0 else min(stretch, 1.0))) ** 2
                estimates[at + k], estimates[at + k + 1] = _blend_moments(
                    rows, statistics[at + k], statistics[at + k + 1], mean, variance, least, above >= 0
                )


@kernel_part
def _blend_moments(
    rows: float, total: float, squares: float, mean: float, variance: float, least: float, borrows: bool
) -> tuple[float, float]:
    """The mean and variance to predict with, given the `mean` and `variance` of a wider set of rows."""
    if rows < 1e-6:
        return mean, variance
    own_mean = total / rows
    own_variance = max(squares / rows - own_mean**2, least)
    if not borrows:
        return own_mean, own_variance
    # Variances are blended as logs, so that a tight cluster in a wide column stays tight.
    trust = max(rows - 1, 0.0) / (max(rows - 1, 0.0) + 2)
    blended = own_variance**trust * variance ** (1 - trust)
    return own_mean, blended * (1 + 1 / (rows + 1))
