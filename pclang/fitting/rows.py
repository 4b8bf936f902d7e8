"""Weighted rows to fit to."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from pclang import tables
from pclang.circuit import REAL, Variable
from pclang.circuit.arrays import Floats, Ints, distinct_rows
from pclang.errors import DataError
from pclang.fitting.statistics import Statistics
from pclang.fitting.steps import StepMaker

_HEAVIEST = 2.0**60
_NEGLIGIBLE_WEIGHT = 1e-6  # Of the mean weight. One such row must not take all smoothing away.
_SAMPLED_ROWS = 4096


class TrainingRows(Protocol):
    """What EM needs of its rows, which may be in this process or spread over others."""

    @property
    def height(self) -> int: ...

    @property
    def weight_unit(self) -> float: ...

    def collapsed(self) -> "TrainingRows": ...

    def take(self, rows: Ints) -> "LocalRows": ...

    def width_floors(self, columns: Sequence[int]) -> list[float]: ...

    def statistics(self, steps: StepMaker, values: Floats, only_likelihood: bool = False) -> Statistics: ...

    def impossible_place(self, steps: StepMaker, values: Floats) -> str | None: ...


class LocalRows(NamedTuple):
    """Rows × variables of float64 cells that are in their domains or NaN, and a weight for each row."""

    cells: Floats
    weights: Floats
    place: Callable[[int], str] = "row {}".format
    weight_unit: float = 1.0
    """What the user's weights have been divided by."""

    @classmethod
    def of(cls, cells: Any) -> "LocalRows":
        return cls(np.asfortranarray(cells, dtype=np.float64), np.ones(len(cells)))

    @property
    def height(self) -> int:
        return len(self.cells)

    def take(self, rows: Ints) -> "LocalRows":
        return LocalRows(self.cells[rows], self.weights[rows], lambda row: self.place(int(rows[row])))

    def in_units_of(self, unit: float) -> "LocalRows":
        return self._replace(weights=self.weights / unit, weight_unit=unit) if unit != 1 else self

    def distinct(self, column: int) -> Floats:
        cells = self.cells[:, column]
        return np.unique(cells[~np.isnan(cells)])

    def width_floors(self, columns: Sequence[int]) -> list[float]:
        return [width_floor(self.distinct(column)) for column in columns]

    def statistics(self, steps: StepMaker, values: Floats, only_likelihood: bool = False) -> Statistics:
        return steps.expectation(values)(self.cells, self.weights, only_likelihood=only_likelihood)

    def impossible_place(self, steps: StepMaker, values: Floats) -> str | None:
        row = steps.expectation(values).first_impossible(self.cells, self.weights)
        return None if row is None else self.place(row)

    def collapsed(self) -> "LocalRows":
        """Equal rows as one, if a sample shows that enough of them repeat."""
        sample = self.cells[:: max(1, len(self.cells) // _SAMPLED_ROWS)]
        if len(distinct_rows(sample)[0]) > 0.9 * len(sample) or self.weights.sum() > _HEAVIEST:
            return self
        firsts, numbers = distinct_rows(self.cells)
        order = np.argsort(firsts)
        rows, weights = firsts[order], np.bincount(numbers, self.weights)[order].astype(np.float64)
        return LocalRows(np.asfortranarray(self.cells[rows]), weights, lambda row: self.place(int(rows[row])))


def read_weighted(
    data: Any,
    variables: Sequence[Variable],
    weights: Any = None,
    missing: Iterable[str] = (),
    unknown: Literal["error", "missing"] = "error",
    options: tables.ReadOptions | None = None,
) -> TrainingRows:
    """`weights` has a number for each row, or names the table's column that has them."""
    rows, total = read_part(data, variables, weights, missing, unknown, options)
    return rows.in_units_of(choose_weight_unit([PartSummary.of(rows, total)]))


class PartSummary(NamedTuple):
    """Of the rows that `read_part` gives."""

    kept_rows: int
    all_rows: int
    least_weight: float
    total_weight: float

    @classmethod
    def of(cls, rows: LocalRows, all_rows: int) -> "PartSummary":
        return cls(
            rows.height, all_rows, float(rows.weights.min(initial=math.inf)), float(rows.weights.sum())
        )


def choose_weight_unit(parts: Sequence[PartSummary]) -> float:
    """The weight that counts as one row. Weights below 1 are no counts, so only their ratios may matter."""
    kept_rows, all_rows, least_weights, total_weights = zip(*parts, strict=True)
    if not any(kept_rows):
        raise DataError("every row has weight 0" if any(all_rows) else "there are no rows to fit to")
    mean_weight = math.fsum(total_weights) / sum(kept_rows)
    return float(min(1.0, max(min(least_weights), _NEGLIGIBLE_WEIGHT * mean_weight)))


def read_part(
    data: Any,
    variables: Sequence[Variable],
    weights: Any,
    missing: Iterable[str],
    unknown: Literal["error", "missing"],
    options: tables.ReadOptions | None = None,
) -> tuple[LocalRows, int]:
    """The rows that have any weight, which may be none, and how many rows there are in all."""
    if unknown not in ("error", "missing"):
        raise ValueError(f'unknown must be "error" or "missing", not {unknown!r}')
    has_column = isinstance(weights, str)
    if has_column and not tables.has_names(data):
        raise DataError("an array has no named columns, so give `weights` as a number for each row")
    if has_column and any(variable.name == weights for variable in variables):
        raise DataError(f"{weights!r} is one of the circuit's variables, so it cannot also weigh the rows")
    rows = tables.read_rows(data, [*variables, *[Variable(weights, REAL)] * has_column], missing, options)
    cells = np.asfortranarray(rows.cells[:, : len(variables)], dtype=np.float64)
    if (is_outside := tables.outside(cells, variables)).any():
        if unknown == "error":
            error = rows.outside_domain(int(is_outside.any(axis=1).argmax()))
            raise DataError(
                str(error).replace(' or unknown="impossible"', "").replace(" or --unknown impossible", "")
            )
        cells = np.asfortranarray(np.where(is_outside, np.nan, cells))
    checked = _checked_weights(rows, rows.cells[:, -1] if has_column else weights)
    if checked.all():
        return LocalRows(cells, checked, rows.place), len(cells)
    kept = np.flatnonzero(checked)
    weighted = LocalRows(
        np.asfortranarray(cells[kept]), checked[kept], lambda row: rows.place(int(kept[row]))
    )
    return weighted, len(cells)


def _checked_weights(rows: tables.Rows, given: Any) -> Floats:
    try:
        weights = np.ones(len(rows.cells)) if given is None else np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise DataError("`weights` must be numbers, or the name of a column") from None
    if weights.shape != (len(rows.cells),):
        raise DataError(
            f"{len(rows.cells):,} rows need a weight each, but `weights` has shape {weights.shape}"
        )
    if (is_bad := ~((weights >= 0) & (weights <= _HEAVIEST))).any():
        raise DataError(f"{rows.place(int(is_bad.argmax()))}: its weight must be a number from 0 to 2**60")
    return weights


def width_floor(distinct: Floats) -> float:
    """The spread of rounding to the small gaps between a real variable's sorted, distinct values."""
    if len(distinct) > 1:
        return float(np.quantile(np.diff(distinct), 0.05, method="lower")) / math.sqrt(12)
    return 1e-3 * float(np.abs(distinct).sum() or 1.0)
