"""A data frame of one row, as a service scores them. Its plain values are read without converting columns."""

import math
import struct
from collections.abc import Collection, Sequence
from datetime import MAXYEAR, MINYEAR
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import Domain, Variable
from pclang.circuit.arrays import Floats
from pclang.errors import DataError
from pclang.tables.arrays import EXACT_TYPES, has_huge_states
from pclang.tables.names import derived_flags, match_columns
from pclang.tables.rows import Rows
from pclang.tables.spellings import EXACT_INTEGERS, is_null

_NUMBERS = frozenset([float, int, bool])
_FRAMES = {("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")}
_MOST_PLANS = 16


class _NeedsInterpreting(Exception):
    """A value is not plainly a cell, so the full reading must judge it."""


class _RowPlan:
    """Where some variables stand under one header. Python's lists beat NumPy on so few values."""

    def __init__(self, header: Any, variables: Sequence[Variable], absent: Collection[int]) -> None:
        self.header, self.variables = header, variables
        columns = match_columns(list(map(str, header)), variables, absent, None)
        self._columns = None if columns == list(range(len(header))) else columns
        self._flags = derived_flags(variables, columns)
        domains = list(enumerate(variable.domain for variable in variables))
        self._labels = [(at, domain.positions, domain) for at, domain in domains if domain.kind == "labels"]
        self._moments = [(at, domain) for at, domain in domains if domain.clock and domain.kind != "labels"]
        self._unbounded = [at for at, domain in domains if has_huge_states(domain)]
        self._pack = struct.Struct(f"{len(variables)}d").pack
        self.takes_numbers_as_they_are = not (self._columns or self._labels or self._moments)

    def cells(self, row: Sequence[Any]) -> Floats:
        columns = self._columns
        values = [math.nan if at is None else row[at] for at in columns] if columns else list(row)
        for at, positions, domain in self._labels:
            value = values[at]
            is_label = type(value) is str and value in positions
            values[at] = positions[value] if is_label else _cell(value, domain)
        for at, domain in self._moments:
            values[at] = _cell(values[at], domain)
        if not _NUMBERS.issuperset(map(type, values)):
            values = [value if type(value) in _NUMBERS else _number(value) for value in values]
        for at in self._unbounded:
            if abs(values[at]) >= EXACT_INTEGERS:
                raise _NeedsInterpreting
        for flag, source in self._flags:
            values[flag] = values[source] != values[source]
        return np.ndarray((1, len(values)), np.float64, self._pack(*values))


_plans: dict[tuple[int, ...], _RowPlan] = {}


class OneRow(Rows):
    """Has only its cells. For all else, `original` is a function that reads the table in the usual way."""

    @cached_property
    def _full(self) -> Rows:
        rows: Rows = self.original()
        return rows

    def place(self, row: int) -> str:
        return self._full.place(row)

    def restore(self, filled: Floats) -> Any:
        return self._full.restore(filled)

    def outside_domain(self, row: int, column: int | None = None) -> DataError:
        return self._full.outside_domain(row, column)

    def value(self, row: int, column: int) -> object:
        return self._full.value(row, column)


def one_row_cells(
    data: Any, variables: Sequence[Variable], absent: Collection[int] = ()
) -> NDArray[Any] | None:
    """None unless `data` is a table of one row whose values need no interpreting."""
    library = _library_of(type(data))  # type: ignore[arg-type]
    if library is None or len(data) != 1:
        return None
    plan = _plan(data.column_names if library == "pyarrow" else data.columns, variables, absent)
    try:
        if library == "polars":
            return plan.cells(data.row(0))
        if library == "pyarrow":
            return plan.cells([column[0].as_py() for column in data.columns])
        return _pandas_cells(data, plan)
    except (_NeedsInterpreting, OverflowError, struct.error):  # The last two are for integers past a float.
        return None


@lru_cache(64)
def _library_of(kind: type) -> str | None:
    library = kind.__module__.partition(".")[0]
    return library if (library, kind.__name__) in _FRAMES else None


def _pandas_cells(data: Any, plan: _RowPlan) -> NDArray[Any]:
    """pandas keeps its columns in *blocks* of one type. Its public ways to a row take 2 to 7 times as long.

    Blocks are private, so a version that has none gets the full reading.
    """
    try:
        blocks = data._mgr.blocks
        if len(blocks) == 1 and plan.takes_numbers_as_they_are and blocks[0].dtype in EXACT_TYPES:
            cells: NDArray[Any] = data.values
            return cells
        row = [None] * len(plan.header)
        for block in blocks:
            array, columns = block.values, block.mgr_locs.as_array.tolist()
            if type(array) is np.ndarray:
                for column, value in zip(columns, array[:, 0].tolist(), strict=True):
                    row[column] = value
            elif array.ndim == 1:
                row[columns[0]] = _pandas_value(array, 0)
            else:  # Dates or durations.
                for place, column in enumerate(columns):
                    row[column] = array[place, 0]
    except AttributeError:
        raise _NeedsInterpreting from None
    return plan.cells(row)


def _pandas_value(array: Any, index: int) -> Any:
    """`array[index]`, without the checks that make it slow on text."""
    kind = type(array).__name__
    if kind == "Categorical":
        code = array.codes.item(index)
        return None if code < 0 else _pandas_value(array.dtype.categories.array, code)
    return array.__arrow_array__()[index].as_py() if kind == "ArrowStringArray" else array[index]


def _cell(value: object, domain: Domain) -> float:
    """For a label, a date or a time."""
    if is_null(value):
        return math.nan
    is_text_or_number = type(value).__module__ in ("builtins", "numpy")
    if domain.clock and (is_text_or_number or _exceeds_datetime(value)):
        raise _NeedsInterpreting
    if (cell := domain.cell(value)) is None:
        raise _NeedsInterpreting
    return cell


def _exceeds_datetime(value: object) -> bool:
    """pandas' values can have nanoseconds, which the full reading drops, and years that Python's cannot."""
    has_nanoseconds = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    return bool(has_nanoseconds) or not MINYEAR <= getattr(value, "year", MINYEAR) <= MAXYEAR


def _number(value: object) -> float:
    if is_null(value):
        return math.nan
    if isinstance(value, np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        number: float = value.item()
        return number
    raise _NeedsInterpreting


def _plan(header: Any, variables: Sequence[Variable], absent: Collection[int]) -> _RowPlan:
    key = (id(variables), *absent)
    plan = _plans.get(key)
    if plan and plan.variables is variables and (plan.header is header or _is_same(plan.header, header)):
        return plan
    plan = _RowPlan(header, variables, absent)
    if isinstance(variables, tuple):  # A list could change.
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        _plans[key] = plan
    return plan


def _is_same(known: Any, header: Any) -> bool:
    """pandas' header is an index, and the others' a list."""
    if type(known) is not type(header):
        return False
    return bool(known == header if isinstance(header, list) else known.identical(header))
