"""A table's columns as cells."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pclang.circuit import Domain, Variable
from pclang.circuit.arrays import Floats
from pclang.tables.arrays import exact_cells, has_huge_states, number_cell
from pclang.tables.names import derived_flags
from pclang.tables.parsers import parse_booleans, plain_numbers
from pclang.tables.spellings import EXACT_INTEGERS, Labels, escape_formula
from pclang.tables.table import Coded, Table, is_text
from pclang.tables.times import text_cells, typed_cells

_FEW_LABELS = 6  # Comparing a column with each of so many is quicker than hashing its cells.
_WHOLE = {pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_MANY_ROWS = 10_000  # From here on, a Polars query is worth the time that it takes to start.


class NumberBlock(NamedTuple):
    """The cells of the variables at `positions`, where a table library gave them all in one call."""

    positions: list[int]
    cells: NDArray[Any]


def encode(
    table: Table,
    variables: Sequence[Variable],
    columns: Sequence[int | None],
    block: NumberBlock | None = None,
) -> NDArray[Any]:
    """The cells of `variables`, each taken from `block` or else from its entry of `columns`."""
    ready = frozenset(block.positions if block else ())
    if block and len(ready) == len(variables):
        return block.cells
    if not block and (narrow := _as_bytes(table, variables, columns)) is not None:
        return narrow
    cells = np.empty((table.height, len(variables)), order="F")
    if block:
        cells[:, block.positions] = block.cells
    for position, (variable, column) in enumerate(zip(variables, columns, strict=True)):
        if position in ready:
            continue
        if column is None:
            cells[:, position] = np.nan
        elif variable.domain.kind == "labels" and (coded := _coded(table, column)):
            labels = Labels(variable.domain, table.na)
            matches = np.array([*map(labels.cell, coded.values), np.nan])
            matches.take(coded.codes, out=cells[:, position], mode="wrap")
        else:
            cells[:, position] = _cells(table, table.columns[column], variable)
    for flag, source in derived_flags(variables, columns):
        cells[:, flag] = np.isnan(cells[:, source])
    return cells


def _as_bytes(
    table: Table, variables: Sequence[Variable], columns: Sequence[int | None]
) -> NDArray[np.uint8] | None:
    """The cells in an eighth of the memory, if all are whole numbers from 0 to 127 and none is missing."""
    if table.na or table.height < _MANY_ROWS:
        return None
    if any(variable.domain.kind == "labels" or variable.domain.clock for variable in variables):
        return None
    cells = np.empty((table.height, len(variables)), np.uint8, order="F")
    for position, at in enumerate(columns):
        if at is None or type((column := table.columns[at]).dtype) not in _WHOLE or column.has_nulls():
            return None
        numbers = column.to_numpy()
        if numbers.view(f"u{numbers.itemsize}").max() > 127:  # Negative numbers are huge as unsigned ones.
            return None
        cells[:, position] = numbers
    return cells


def _coded(table: Table, at: int) -> Coded | None:
    if table.coded and (coded := table.coded(at)):
        return coded
    column = table.columns[at]
    if isinstance(dtype := column.dtype, pl.Enum) and len(dtype.categories) <= max(len(column) // 16, 64):
        return Coded.of(column.to_physical(), dtype.categories.to_list())
    return None


def _cells(table: Table, column: pl.Series, variable: Variable) -> NDArray[Any]:
    domain, dtype, column = variable.domain, column.dtype, table.without_codes(column)
    if domain.kind == "labels":
        return _label_cells(table, column, domain)
    if domain.clock:
        if is_text(column):
            return text_cells(column.cast(pl.String), domain.clock, variable.name, table)
        # Plain numbers are seconds, except in JSON, where pandas writes milliseconds.
        if domain.clock != "duration" or not dtype.is_numeric() or table.is_json:
            return typed_cells(column, domain.clock)
    if dtype.is_float():
        return _floats(column)
    if dtype.is_integer() or dtype == pl.Boolean:
        return _integer_cells(column, domain)
    if is_text(column) or dtype.is_decimal():
        return _text_cells(table, column.cast(pl.String), variable)
    return np.where(column.is_null().to_numpy(), np.nan, np.inf)


def _integer_cells(column: pl.Series, domain: Domain) -> NDArray[Any]:
    if not column.null_count() and column.dtype not in (pl.Int128, pl.UInt128):
        return exact_cells(column.to_numpy(), domain)
    cells = _floats(column)
    if has_huge_states(domain) and (huge := np.flatnonzero(abs(cells) >= EXACT_INTEGERS)).size:
        cells = cells.copy()
        cells[huge] = [number_cell(value, domain) for value in column.gather(huge)]
    return cells


def _floats(column: pl.Series) -> Floats:
    """With NaN for null, and perhaps read-only."""
    if column.dtype == pl.Boolean and len(column) > _MANY_ROWS:
        column = column.cast(pl.UInt8)  # Polars goes to floats this way three times as fast.
    numbers = column.cast(pl.Float64)
    is_worth_a_query = numbers.has_nulls() and len(numbers) > _MANY_ROWS  # `to_numpy` fills nulls one by one.
    return (numbers.fill_null(np.nan) if is_worth_a_query else numbers).to_numpy()


def _text_cells(table: Table, text: pl.Series, variable: Variable) -> Floats:
    domain = variable.domain
    numbers = table.numbers(text, variable.name)
    if domain.kind == "bool" and numbers.null_count() > text.null_count():
        numbers = numbers.fill_null(parse_booleans(text, any_word=True).cast(pl.Float64))
    cells: Floats = numbers.to_numpy(writable=True)
    if numbers.null_count() > text.null_count():
        unread = np.flatnonzero(np.isnan(cells))
        cells[unread] = np.where(table.is_missing(text.gather(unread)).to_numpy(), np.nan, np.inf)
    if domain.kind != "real" and (huge := np.flatnonzero(abs(cells) >= EXACT_INTEGERS)).size:
        written = plain_numbers(text.gather(huge), table.decimal).str.replace(r"\.0*$", "")
        exact = written.cast(pl.Int128, strict=False) == pl.Series(cells[huge]).cast(pl.Int128, strict=False)
        cells[huge[~exact.fill_null(False).to_numpy()]] = np.inf
    return cells


def _positions(text: pl.Series, labels: list[str]) -> pl.Series:
    """Where each cell stands among `labels`, or null."""
    if len(labels) > _FEW_LABELS or len(text) < _MANY_ROWS:
        return text.cast(pl.Enum(labels), strict=False).to_physical()
    position = pl.lit(None, pl.Float64)
    for at, label in enumerate(labels):
        position = pl.when(pl.first() == label).then(float(at)).otherwise(position)
    return text.to_frame().select(position).to_series()


def _label_cells(table: Table, column: pl.Series, domain: Domain) -> Floats:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Null):
        return np.where(column.is_null().to_numpy(), np.nan, np.inf)
    if table.separator and domain.position("") is not None:
        column = column.fill_null("")
    if is_text(column):
        column = column.cast(pl.String)
        spellings = map(str, domain.states)
        codes = _positions(column, list(map(escape_formula, spellings) if table.separator else spellings))
        if codes.null_count() == column.null_count():
            return _floats(codes)
        cells = _floats(codes).copy()
    else:
        cells = np.full(len(column), np.nan)

    # What is not a label letter for letter is matched once for each distinct value.
    rest = np.flatnonzero(np.isnan(cells) & column.is_not_null().to_numpy())
    values = column.gather(rest)
    distinct = values.unique()
    labels = Labels(domain, table.na)
    each = distinct.to_numpy() if distinct.dtype.is_float() else distinct.to_list()
    matches = pl.Series([labels.cell(value) for value in each], dtype=pl.Float64)
    if rest.size:
        cells[rest] = values.replace_strict(distinct, matches, return_dtype=pl.Float64).to_numpy()
    return cells
