"""What every learner starts from: typed variables, their cells, and the rows' weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import Variable
from pclang.circuit.arrays import Floats, Ints
from pclang.errors import DataError

MOST_COPIES = 100_000
"""Whole weights are numbers of copies while that makes no more rows than this."""


@dataclass(frozen=True)
class TrainingTable:
    variables: tuple[Variable, ...]
    cells: NDArray[Any]
    """The training rows, then any validation rows. Each cell is in its domain and on its step, or NaN."""
    training_rows: int
    left_out: Mapping[str, str] = field(default_factory=dict)
    """What each column that was left out unasked seems to hold."""
    doubts: tuple[str, ...] = ()
    """A sentence for the user on each column that was read as written, but may hold a mistake."""
    training_weights: Floats | None = None
    """Positive, with mean 1."""
    typed: frozenset[str] = frozenset()
    """The columns whose type the user gave."""

    @cached_property
    def weights(self) -> Floats:
        """For every row."""
        weights = np.ones(len(self.cells))
        if self.training_weights is not None:
            weights[: self.training_rows] = self.training_weights
        return weights

    def informative_rows(self) -> tuple[Ints, Ints]:
        """The training and validation rows that have a value. The others have probability 1."""
        rows = np.arange(len(self.cells))
        if self.cells.dtype.kind == "f":
            rows = rows[~np.isnan(self.cells).all(axis=1)]
        is_training = rows < self.training_rows
        if is_training.all() and self.training_rows < len(self.cells):
            raise DataError("the validation rows have no value in any cell")
        return rows[is_training], rows[~is_training]

    def repeated_by_weight(self, rows: Ints) -> Ints:
        is_even = self.training_weights is None or not len(rows)
        return rows if is_even else repeated_by_weight(rows, self.weights[rows])


def repeated_by_weight(rows: Ints, weights: Floats) -> Ints:
    """As many rows again, each about as often as its weight says, for code that takes no weights."""
    totals = np.cumsum(weights)
    marks = (np.arange(len(rows)) + 0.5) * (totals[-1] / len(rows))
    return np.asarray(rows[np.searchsorted(totals, marks)])


def checked_weights(given: Any, rows: int) -> Floats:
    try:
        weights = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise DataError("`weights` must be numbers, or the name of a column") from None
    if weights.shape != (rows,):
        raise DataError(f"{rows:,} rows need a weight each, but the weights have shape {weights.shape}")
    if (is_bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(is_bad.argmax())
        raise DataError(f"row {row}: its weight must be a finite number from 0 up, not {weights[row]}")
    if not weights.any():
        raise DataError("every weight is zero")
    return weights


def copies(weights: Floats) -> tuple[Ints, Floats | None]:
    """The rows to learn from, and their weights unless repeating the rows does the job.

    Only the weights' proportions matter, so counts are first divided by the least of them if that is exact.
    """
    rows = np.flatnonzero(weights)
    for counts in (weights[rows] / weights[rows].min(), weights[rows]):
        if counts.sum() <= max(MOST_COPIES, len(rows)) and np.allclose(counts, np.rint(counts), 1e-9, 0):
            return np.repeat(rows, np.rint(counts).astype(np.int64)), None
    relative = np.maximum(weights[rows] / weights.max(), 1e-100)
    return rows, relative / relative.mean()


def weighted(table: TrainingTable, given: Any) -> TrainingTable:
    rows, weights = copies(checked_weights(given, table.training_rows))
    cells = table.cells[np.concatenate([rows, np.arange(table.training_rows, len(table.cells))])]
    for variable, is_empty in zip(table.variables, (cells != cells)[: len(rows)].all(axis=0), strict=True):
        if is_empty:
            raise DataError(f"column {variable.name!r} has no value in any row whose weight is not 0")
    return replace(table, cells=cells, training_rows=len(rows), training_weights=weights)
