"""From a user's array, table or file to a `TrainingTable`, through the same reader that scores rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pclang import limits, tables
from pclang.circuit import BOOL, REAL, Variable
from pclang.errors import DataError
from pclang.learning.data.domains import (
    Type,
    check_types,
    completed_recording,
    declared_states,
    empty_column,
    given_domain,
    integer_states,
    stated_recording,
)
from pclang.learning.data.resolution import are_whole, number_domain
from pclang.learning.data.table import TrainingTable, weighted
from pclang.tables.names import listing
from pclang.tables.rows import expectation

LARGEST = {"real": 1e290, "count": 1e9}
"""Beyond these, a leaf's parameters could leave their family's range."""


def read_training(
    data: Any,
    validation: Any = None,
    types: Mapping[str, Type] | None = None,
    options: tables.ReadOptions | None = None,
    weights: Any = None,
) -> TrainingTable:
    """Domains are inferred from both sets of rows, so that every validation row can be scored.

    `weights` has a number for each training row, or names the column that has them.
    """
    if isinstance(weights, str):
        if not tables.has_names(data):
            raise DataError("an array has no named columns, so give `weights` as a number for each row")
        types = {**(types or {}), weights: "ignore"}
        weights = tables.read_rows(data, [Variable(weights, REAL)], options=options).cells[:, 0]
    if weights is not None:
        return weighted(read_training(data, validation, types, options), weights)
    sources = [data] if validation is None else [data, validation]
    if len({tables.has_names(source) for source in sources}) > 1:
        raise DataError("the data and the validation rows must both be arrays, or both be tables or files")
    if tables.has_names(data):
        read = [tables.read_table(source, options) for source in sources]
        declared = {
            name: states for name, states in declared_states(*sources).items() if name in read[0].header
        }
        return _read_named(read, {**declared, **(types or {})})
    return _read_arrays(sources, types or {})


def _read_arrays(sources: Sequence[Any], types: Mapping[str, Type]) -> TrainingTable:
    try:
        shape = np.shape(sources[0])
    except ValueError:
        raise DataError("the rows differ in length") from None
    if len(shape) != 2:
        what = f"an array of shape {shape}" if shape else type(sources[0]).__name__
        raise DataError(
            f"expected a 2-D array, a pandas, Polars or Arrow table, or a file's path, not {what}"
        )
    names = [f"X[{column}]" for column in range(shape[1])]
    _check_size("the array", shape[0], len(names))
    check_types(types, names)
    as_numbers = [Variable(name, REAL) for name in names]
    parts = [tables.read_rows(source, as_numbers).cells for source in sources]
    _check_size("the validation array", len(parts[-1]), len(names))
    if not types and all(part.dtype.kind in "biu" and part.min() >= 0 and part.max() <= 1 for part in parts):
        cells = np.ascontiguousarray(_stacked(parts), dtype=np.uint8)
        return TrainingTable(tuple(Variable(name, BOOL) for name in names), cells, shape[0])

    variables = []
    for column, name in enumerate(names):
        given = types.get(name)
        if given == "ignore":
            raise DataError(
                f"column {name!r}: an array's columns go by position, so remove it from the array"
            )
        domain = given_domain(given)
        if domain is None:
            numbers = _stacked([part[:, column].astype(np.float64) for part in parts])
            numbers = numbers[~np.isnan(numbers)]
            if not len(numbers):
                raise empty_column(name)
            if given == "category" and not are_whole(numbers):
                raise DataError(f"column {name!r}: in an array, a category's values are whole numbers")
            domain = integer_states(numbers) if given == "category" else number_domain(numbers)
        variables.append(Variable(name, domain))
    return _checked([tables.Rows(part, variables, part) for part in parts], types, is_callers_array=True)


def _read_named(sources: Sequence[tables.Table], types: Mapping[str, Type]) -> TrainingTable:
    import polars as pl

    from pclang.learning.data.inference import infer_domain, lookalikes
    from pclang.tables.table import columns_of
    from pclang.tables.table_rows import TableRows

    frames = [source.frame() for source in sources]
    first, names = sources[0], frames[0].columns
    _check_size(first.source or "the table", first.height, len(names))
    _check_size(sources[-1].source or "the validation table", sources[-1].height, len(names))
    check_types(types, names)
    names = [name for name in names if types.get(name) != "ignore"]
    named = [dict(zip(frame.columns, columns_of(frame), strict=True)) for frame in frames]

    def place(row: int) -> str:
        return first.place(row) if row < first.height else sources[-1].place(row - first.height)

    variables, left_out = [], {}
    for name in names:
        pieces = [columns[name].to_frame() for columns in named if name in columns]
        try:
            column = pl.concat(pieces, how="vertical_relaxed").to_series()
        except pl.exceptions.PolarsError:
            raise DataError(f"column {name!r} holds other kinds of value in the validation rows") from None
        given = types.get(name)
        found = given_domain(given) or infer_domain(column, name, first, place, given == "category")
        if isinstance(found, str):
            left_out[name] = found
        elif found.is_finite and not found.states:
            raise empty_column(name)
        else:
            variables.append(Variable(name, found))
    if not variables:
        seeming = "".join(f" {name!r} seems to hold {what}." for name, what in list(left_out.items())[:8])
        raise DataError(
            f'no column is left to learn from.{seeming} To include one, give it a type, such as "category".'
        )
    kept = [variable.name for variable in variables]
    if lacking := [name for name in kept if name not in named[-1]]:
        raise DataError(f"{sources[-1].source or 'the validation table'} has no column {listing(lacking)}")
    parts = [
        TableRows(
            replace(source, header=kept, columns=[columns[name] for name in kept]),
            variables,
            range(len(kept)),
        )
        for source, columns in zip(sources, named, strict=True)
    ]
    doubts = tuple(
        f"column {variable.name!r} has both {pair[0]!r} and {pair[1]!r}, which stay separate states. "
        "If they are one, correct the table; if not, give the column a type."
        for variable in variables
        if variable.name not in types and (pair := lookalikes(variable.domain))
    )
    return replace(_checked(parts, types, is_callers_array=False), left_out=left_out, doubts=doubts)


def _check_size(source: str, rows: int, columns: int) -> None:
    if not rows or not columns:
        raise DataError(f"{source} has no {'columns' if rows else 'rows'}")
    if columns > limits.LEARNED_COLUMNS:
        raise DataError(
            f"{source} has {columns:,} columns, and the limit for learning is {limits.LEARNED_COLUMNS:,}"
        )


def _checked(
    parts: Sequence[tables.Rows], types: Mapping[str, Type], is_callers_array: bool
) -> TrainingTable:
    """`is_callers_array` says that the cells must be copied before any of them is changed."""
    variables = tuple(parts[0].variables)
    for variable in variables:
        if len(variable.domain.states) > limits.LEARNED_STATES:
            raise DataError(
                f"column {variable.name!r} has {len(variable.domain.states):,} states, and the limit for "
                f'learning is {limits.LEARNED_STATES:,}. Give it the type "ignore".'
            )
    for part in parts:
        for column, variable in enumerate(variables):
            cells = part.cells[:, column].astype(np.float64, copy=False)
            if part is parts[0] and np.isnan(cells).all():
                raise empty_column(variable.name)
            largest = LARGEST.get(variable.domain.kind, 2.0**53)
            is_outside = tables.outside(cells[:, None], [variable])[:, 0]
            stated = stated_recording(types.get(variable.name))
            low, high = stated.get("min", -largest), stated.get("max", largest)
            # Bounds allow for the rounding of float32.
            is_beyond = (cells < low - 2e-7 * abs(low) * bool(stated)) | (
                cells > high + 2e-7 * abs(high) * bool(stated)
            )
            if (faults := is_outside | is_beyond).any():
                row = int(faults.argmax())
                value = np.asarray(part.value(row, column)).item()
                cause = f"Its type is {types[variable.name]}." if stated else f"The limit is {largest:g}."
                cause = expectation(value, variable.domain) if is_outside[row] else cause
                where = ("" if part is parts[0] else "validation rows: ") + part.place(row)
                raise DataError(f"{where}, column {variable.name!r}: cannot learn from {value!r}. {cause}")
    return _recorded(
        variables, _stacked([part.cells for part in parts]), len(parts[0].cells), types, is_callers_array
    )


def _recorded(
    variables: Sequence[Variable], cells: Any, height: int, types: Mapping[str, Type], is_callers_array: bool
) -> TrainingTable:
    """The table with each cell on its column's step, which makes float32 and float64 the same table."""
    variables, needs_copy = list(variables), is_callers_array or cells.dtype != np.float64
    for column, variable in enumerate(variables):
        if variable.domain.kind == "real":
            domain, values = variable.domain, cells[:, column].astype(np.float64, copy=False)
            if stated := stated_recording(types.get(variable.name)):
                domain = completed_recording(stated, values[~np.isnan(values)])
                variables[column] = Variable(variable.name, domain)
            if domain.recording:
                if needs_copy:
                    cells, needs_copy = np.array(cells, dtype=np.float64), False
                with np.errstate(over="ignore"):
                    cells[:, column] = domain.recording.record(values)
    return TrainingTable(tuple(variables), cells, height, typed=frozenset(types))


def _stacked(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
