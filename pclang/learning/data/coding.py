"""A table as one small integer for each cell, which is what the learners' loops read.

A column's codes are first its *states* (a finite domain's values, or a numeric column's atoms),
then a numeric column's *bins* in rising order, and last the code for a missing cell.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.fitting.jit import lean_kernel
from pclang.learning.data.numeric import BINS, NumericColumn, describe
from pclang.learning.data.table import TrainingTable


class Codes(NamedTuple):
    cells: NDArray[Any]
    states: Ints
    """How many states each column has."""
    sizes: Ints
    """How many states and bins each column has, and so its code for a missing cell."""
    axes: Ints
    """Each column's row in `positions` and `scales`; -1 if it has no bins."""
    positions: Floats
    scales: Floats
    """A row holds `NumericColumn`'s numbers at CENTER, SCALE and so on."""


CENTER, SCALE, IS_POSITIVE, MEAN, SD, LEAST_SD, BLUR = range(7)
_HASH_FACTORS = np.random.default_rng(0).integers(2**64, size=1024, dtype=np.uint64)


@dataclass(frozen=True)
class Coding:
    """A table, its codes, and the description of each numeric column."""

    table: TrainingTable
    codes: Codes
    is_bool: NDArray[np.bool_]
    numerics: dict[int, NumericColumn]

    @cached_property
    def most_leak(self) -> float:
        """The least `most_leak` of any column."""
        return min((numeric.most_leak for numeric in self.numerics.values()), default=math.inf)

    @property
    def most_smoothing(self) -> float:
        """`most_leak` as a number of rows."""
        return self.most_leak * self.table.training_rows

    def only(self, columns: Sequence[int]) -> "Coding":
        """The same rows in fewer columns."""
        variables = tuple(self.table.variables[column] for column in columns)
        return encode(replace(self.table, variables=variables, cells=self.table.cells.take(columns, axis=1)))

    def shares(self, column: int) -> Floats:
        """The smoothed share of each of the column's states in the training rows, and then of its bins."""
        rows, size = self.table.training_rows, self.codes.sizes[column]
        counts = np.bincount(self.codes.cells[:rows, column], self.table.weights[:rows], size + 1)
        states = self.codes.states[column]
        prior = 0.05 if column in self.numerics else 0.5  # Every atom was seen, but a state need not be.
        smoothed = np.add.reduceat(counts[:size], np.arange(min(states + 1, size))) + prior
        return np.asarray(smoothed / smoothed.sum())


class WeightedRows(NamedTuple):
    """Rows of a table by number, each standing for `weights` rows."""

    rows: Ints
    weights: Floats


def code_type(sizes: Ints) -> type[np.unsignedinteger]:
    return np.uint8 if sizes.max() <= np.iinfo(np.uint8).max else np.uint16


def encode(table: TrainingTable) -> Coding:
    is_bool = np.array([variable.domain.kind == "bool" for variable in table.variables])
    states = np.array([len(variable.domain.states) for variable in table.variables])
    sizes, axes = states.copy(), np.full(len(is_bool), -1)
    numerics: dict[int, NumericColumn] = {}
    cells = np.empty(table.cells.shape, dtype=code_type(states))  # A numeric column has under 255 codes.
    if is_bool.any():
        np.not_equal(table.cells, 0, out=cells)
        if table.cells.dtype.kind == "f":
            cells += np.isnan(table.cells)
    for column in np.flatnonzero(~is_bool).tolist():
        domain = table.variables[column].domain
        values = table.cells[:, column].astype(np.float64)
        present = ~np.isnan(values)
        values = values[present]
        if domain.is_finite:
            order = np.argsort(domain.cells)
            found = order[np.searchsorted(domain.cells[order], values)]
        else:
            axes[column] = len(numerics)
            numerics[column] = numeric = describe(values, domain)
            states[column] = len(numeric.atoms)
            sizes[column] = len(numeric.atoms) + len(numeric.edges)
            found = np.searchsorted(numeric.edges[1:], values, "right") + len(numeric.atoms)
            is_atom = np.isin(values, numeric.atoms)
            found[is_atom] = np.searchsorted(numeric.atoms, values[is_atom])
        coded = np.full(len(cells), sizes[column], dtype=cells.dtype)
        coded[present] = found
        cells[:, column] = coded

    positions, scales = np.zeros((len(numerics), BINS)), np.zeros((len(numerics), BLUR + 1))
    for axis, n in enumerate(numerics.values()):
        positions[axis, : len(n.positions)] = n.positions
        scales[axis] = n.center, n.scale, n.is_positive, n.mean, n.sd, n.least_sd, n.blur
    return Coding(table, Codes(cells, states, sizes, axes, positions, scales), is_bool, numerics)


def sample_of(coding: Coding, rows: Ints) -> WeightedRows:
    weights = coding.table.weights[rows]
    if coding.numerics:  # Nothing would be merged, so nothing need be compiled.
        return WeightedRows(rows, weights)
    return WeightedRows(*merge_equal(coding.codes, rows, weights, np.arange(len(coding.is_bool))))


def merge_equal(codes: Codes, rows: Ints, weights: Floats, columns: Ints) -> tuple[Ints, Floats]:
    """One row for all that are equal in these columns, unless a column has more to it than its codes.

    LearnSPN calls this for most slices. With `np.unique` in its place, a quick run on nltcs takes 45% longer.
    """
    slots = np.zeros(2 << len(rows).bit_length(), np.uint32)
    kept, totals = np.empty_like(rows), np.zeros(len(rows))
    count = _merge_by_hashing(codes.cells, codes.axes, rows, weights, columns, slots, kept, totals)
    return (kept[:count], totals[:count]) if count else (rows, weights)


@lean_kernel
def _merge_by_hashing(
    cells: NDArray[Any],
    axes: Ints,
    rows: Ints,
    weights: Floats,
    columns: Ints,
    slots: NDArray[np.uint32],
    kept: Ints,
    totals: Floats,
) -> int:
    """Fill in `kept` and `totals`, and return how many they are; 0 if a column is numeric."""
    for j in range(len(columns)):
        if axes[columns[j]] >= 0:
            return 0
    capacity = len(slots)
    count = 0
    for i in range(len(rows)):
        row, digest = np.uint64(rows[i]), np.uint64(0)
        for j in range(len(columns)):
            digest += _HASH_FACTORS[j & 1023] * np.uint64(cells[row, np.uint64(columns[j])])
        slot = np.int64(digest >> np.uint64(24)) & (capacity - 1)
        while slots[slot]:
            other, differs = np.uint64(kept[slots[slot] - 1]), False
            for j in range(len(columns)):
                differs |= cells[row, np.uint64(columns[j])] != cells[other, np.uint64(columns[j])]
            if not differs:
                break
            slot = (slot + 1) & (capacity - 1)
        if not slots[slot]:
            kept[count] = rows[i]
            count += 1
            slots[slot] = count
        totals[slots[slot] - 1] += weights[i]
    return count
