"""Splitting columns into groups that a G-test finds independent of each other.

Each column is cut into a few *levels* of about equal weight within the rows at hand, so the test sees
dependence of any shape, and no units. A level's rows are a bit mask, and a count is a popcount.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray
from scipy.special import chdtri, xlogy

from pclang.circuit.arrays import Floats, Ints
from pclang.fitting.jit import kernel_part, lean_kernel
from pclang.learning.data.coding import Codes

MOST_LEVELS = 8
MOST_BITS = 1 << 18
"""More rows than this are thinned evenly for the test."""

Masks = NDArray[np.uint64]


def _emit_popcount(_context: Any, _word: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), emit


_popcount: Callable[[np.uint64], int] = intrinsic(_emit_popcount)


def critical_values(significance: float) -> Floats:
    """The G above which a pair is dependent, by degrees of freedom."""
    return np.asarray(chdtri(np.maximum(np.arange((MOST_LEVELS - 1) ** 2 + 1), 1), significance))


@cache
def x_log_x() -> Floats:
    """For every count that a test can meet."""
    counts = np.arange(MOST_BITS + 1.0)
    return np.asarray(xlogy(counts, counts))


class _TestMemory(NamedTuple):
    """Arrays that are large enough for any slice of one table."""

    firsts: Ints
    """Each column's first mask. Mask 0 takes the missing cells."""
    levels: NDArray[np.uint32]
    """The mask of each column's each code."""
    masks: Masks
    """The words of the first mask, then those of the second, and so on."""
    latest_words: Masks
    """For each mask, the word that is being filled."""
    ones: Ints
    """A column of two levels and no missing cell is known by one mask and this count of its bits."""
    waiting: Ints
    queue: Ints
    margins: Ints


class ColumnGrouper:
    """Groups the columns of one slice after another, none of which weighs more than `most_weight`."""

    def __init__(self, codes: Codes, most_weight: float, significance: float) -> None:
        self._codes, self._critical, self._logs = codes, critical_values(significance), x_log_x()
        width, masks = len(codes.sizes), 1 + int(np.minimum(codes.sizes, MOST_LEVELS).sum())
        self._groups, ones, waiting, queue = np.empty((4, width), np.int64)
        self._memory = _TestMemory(
            np.empty(width + 1, np.int64),
            np.empty((width, codes.sizes.max() + 1), np.uint32),
            np.empty(masks * (int(min(most_weight, MOST_BITS)) // 64 + 3), np.uint64),
            np.empty(masks, np.uint64),
            ones,
            waiting,
            queue,
            np.empty(MOST_LEVELS, np.int64),
        )

    def __call__(self, rows: Ints, weights: Floats, columns: Ints, counts: Floats) -> tuple[Ints, int]:
        """Each column's group, or -1 where it depends on no other; and how many groups there are.

        `counts` come from `StatisticsCounter`. The next call overwrites the groups.
        """
        cells, sizes, groups = self._codes.cells, self._codes.sizes, self._groups[: len(columns)]
        return groups, _group_columns(
            cells, sizes, rows, weights, columns, counts, self._critical, self._logs, self._memory, groups
        )


@lean_kernel
def _group_columns(
    cells: NDArray[Any],
    sizes: Ints,
    rows: Ints,
    weights: Floats,
    columns: Ints,
    counts: Floats,
    critical: Floats,
    logs: Floats,
    memory: _TestMemory,
    groups: Ints,
) -> int:
    firsts, levels, masks, latest_words, ones, waiting, queue, margins = memory
    width, total = len(columns), 0.0
    for code in range(sizes[columns[0]] + 1):
        total += counts[0, code]
    _cut_levels(sizes, columns, counts, firsts, levels)
    words, bits = _pack(cells, rows, weights, total, columns, levels, firsts[width], masks, latest_words)
    left = 0
    for j in range(width):
        groups[j], ones[j] = -1, 0
        first = firsts[j]
        if firsts[j + 1] - first == 2 and counts[j, sizes[columns[j]]] == 0:
            ones[j] = _overlap(masks, words, first, first)
            if not 0 < ones[j] < bits:
                continue
        if firsts[j + 1] - first > 1:
            waiting[left] = j
            left += 1

    found = 0
    while left:
        left -= 1
        queue[0] = waiting[left]
        head, tail = 0, 1
        while head < tail and left:
            a = queue[head]
            head += 1
            kept = 0
            for k in range(left):
                b = waiting[k]
                if ones[a] and ones[b]:
                    m, n, both = ones[a], ones[b], _overlap(masks, words, firsts[a], firsts[b])
                    inner = logs[both] + logs[m - both] + logs[n - both] + logs[bits - m - n + both]
                    sides = logs[m] + logs[bits - m] + logs[n] + logs[bits - n]
                    dependent = 2 * (inner - sides + logs[bits]) > critical[1]
                else:
                    g, freedom = _g_test(masks, words, firsts, a, b, logs, margins)
                    dependent = freedom > 0 and g > critical[freedom]
                if dependent:
                    queue[tail] = b
                    tail += 1
                else:
                    waiting[kept] = b
                    kept += 1
            left = kept
        if tail > 1:
            for k in range(tail):
                groups[queue[k]] = found
            found += 1
    return found


@kernel_part
def _cut_levels(sizes: Ints, columns: Ints, counts: Floats, firsts: Ints, levels: NDArray[np.uint32]) -> None:
    mask = 0
    for j in range(len(columns)):
        size = sizes[columns[j]]
        levels[j, size] = 0
        firsts[j] = mask + 1
        total, distinct = 0.0, 0
        for code in range(size):
            total += counts[j, code]
            distinct += counts[j, code] > 0
        most = max(2, min(MOST_LEVELS, int(math.sqrt(total / 5))))
        below, last = 0.0, -1
        for code in range(size):
            count = counts[j, code]
            levels[j, code] = 0
            if count > 0:
                # The nudge keeps a code that straddles a cut evenly from falling by rounding error.
                level = min(int(most * (below + count / 2) / total + 1e-9), most - 1)
                mask += distinct <= most or level != last
                levels[j, code] = mask
                below, last = below + count, level
    firsts[len(columns)] = mask + 1


@kernel_part
def _pack(
    cells: NDArray[Any],
    rows: Ints,
    weights: Floats,
    total: float,
    columns: Ints,
    levels: NDArray[np.uint32],
    mask_count: int,
    masks: Masks,
    latest_words: Masks,
) -> tuple[int, int]:
    """Fill the masks, and return the words and bits in each.

    A row gets as many bits as it weighs, and fractions are carried on.
    """
    thinning = min(1.0, (MOST_BITS - 1) / total)
    words = int(total * thinning + 2) // 64 + 1
    for mask in range(mask_count):
        latest_words[mask] = masks[(mask + 1) * words - 1] = 0
    reached, bit = 0.5, 0
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        reached += weights[i] * thinning
        while bit < int(reached):
            run = min(int(reached) - bit, 64 - (bit & 63))
            pattern = (~np.uint64(0) >> np.uint64(64 - run)) << np.uint64(bit & 63)
            for j in range(len(columns)):
                latest_words[levels[j, cells[row, np.uint64(columns[j])]]] |= pattern
            bit += run
            if bit & 63 == 0:
                for mask in range(mask_count):
                    masks[mask * words + (bit >> 6) - 1], latest_words[mask] = latest_words[mask], 0
    for mask in range(mask_count):
        masks[mask * words + (bit >> 6)] = latest_words[mask]
    return words, bit


@lean_kernel
def _overlap(masks: Masks, words: int, a: int, b: int) -> int:
    count = 0
    for word in range(words):
        count += _popcount(masks[np.uint64(a * words + word)] & masks[np.uint64(b * words + word)])
    return count


@kernel_part
def _g_test(
    masks: Masks, words: int, firsts: Ints, a: int, b: int, logs: Floats, margins: Ints
) -> tuple[float, int]:
    """G and its degrees of freedom, over the rows in which both columns are observed."""
    across = firsts[b + 1] - firsts[b]
    for k in range(across):
        margins[k] = 0
    half, total, filled_down, filled_across = 0.0, 0, 0, 0
    for mask in range(firsts[a], firsts[a + 1]):
        margin = 0
        for k in range(across):
            count = _overlap(masks, words, mask, firsts[b] + k)
            half += logs[count]
            margin += count
            margins[k] += count
        half -= logs[margin]
        total += margin
        filled_down += margin > 0
    for k in range(across):
        half -= logs[margins[k]]
        filled_across += margins[k] > 0
    return 2 * (half + logs[total]), max(filled_down - 1, 0) * max(filled_across - 1, 0)
