"""Reading tables, whether they are in memory or in files."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from pclang.circuit import Domain, Variable
from pclang.errors import DataError
from pclang.tables.arrays import small_where_it_matters
from pclang.tables.encoding import NumberBlock
from pclang.tables.frames import Frame, LazyColumns, PandasFrame, frame_of
from pclang.tables.names import match_columns
from pclang.tables.opening import open_table
from pclang.tables.options import ReadOptions
from pclang.tables.rows import is_meant_as_event
from pclang.tables.table import Table
from pclang.tables.table_rows import TableRows


def read_table(data: Any, options: ReadOptions | None = None) -> Table:
    """A whole table or file. A text file's columns come as text, with null for an empty cell."""
    if isinstance(data, Table):
        return data
    options = options or ReadOptions()
    if isinstance(data, str | os.PathLike):
        with open_table(data, (), options) as file:
            table = _joined(list(file.batches()))
    else:
        frame = frame_of(data)
        table = Table(frame.header, list(LazyColumns(frame)), len(frame.data), frame.place, na=options.na)
    table.settle_spellings(options, range(len(table.columns)))
    return table


def read_frame(data: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    return read_table(data, options).frame()


def table_rows(
    data: Any, variables: Sequence[Variable], absent: Collection[int], options: ReadOptions
) -> TableRows:
    """All the rows of a table or a file."""
    if isinstance(data, Table):
        return TableRows(data, variables, match_columns(data.header, variables, absent, data.source))
    if not isinstance(data, str | os.PathLike):
        return _frame_rows(frame_of(data), variables, absent, options)
    if is_meant_as_event(data):
        raise DataError(
            f"there is no file {data!r}. Rows are a dict of values, a table or a file; "
            f"for an event, use the model of circuit.condition({data!r})"
        )
    with open_table(data, variables, options) as file:
        columns = match_columns(file.header, variables, absent, file.source)
        table = _joined(list(file.batches()))
    table.settle_spellings(options, numeric_columns(variables, columns))
    return TableRows(table, variables, columns)


def _frame_rows(
    frame: Frame, variables: Sequence[Variable], absent: Collection[int], options: ReadOptions
) -> TableRows:
    columns = match_columns(frame.header, variables, absent, None)
    if isinstance(frame, PandasFrame):
        pairs = zip(columns, variables, strict=True)
        frame.keep_own_days(at for at, v in pairs if at is not None and v.domain.clock == "date")
    table = Table(
        frame.header, LazyColumns(frame), len(frame.data), frame.place, na=options.na, coded=frame.coded
    )
    numeric, is_number = numeric_columns(variables, columns), frame.are_numbers()
    table.settle_spellings(options, (at for at in numeric if not is_number[at]))
    plain = {at: column for at, column in enumerate(columns) if column in numeric and is_number[column]}
    block = None
    if plain and table.height and not options.na:
        cells = frame.numbers(list(plain.values()))
        if cells.itemsize < 8 or small_where_it_matters(cells, variables):
            block = NumberBlock(list(plain), cells)
    return TableRows(table, variables, columns, frame, block)


def numeric_columns(variables: Sequence[Variable], columns: Sequence[int | None]) -> dict[int, Domain]:
    """The columns that hold numbers or truth values, with their domains."""
    pairs = zip(columns, variables, strict=True)
    return {
        column: v.domain
        for column, v in pairs
        if column is not None and v.domain.kind != "labels" and not v.domain.clock
    }


def _joined(batches: Sequence[Table]) -> Table:
    def place(row: int) -> str:
        for batch in batches:
            if row < batch.height:
                break
            row -= batch.height
        return batch.place(row)

    columns = [pl.concat(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
    height = sum(batch.height for batch in batches)
    return replace(batches[0], columns=columns, height=height, place=place, origin=None)
