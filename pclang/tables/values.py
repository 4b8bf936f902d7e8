"""Cells as columns of the values that users write."""

from collections.abc import Sequence
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pclang.circuit import Domain, Variable
from pclang.errors import DataError, PclangError
from pclang.forks import require_polars
from pclang.tables.parsers import UNIT, parse_booleans
from pclang.tables.spellings import TRUTH_WORDS, Labels
from pclang.tables.table import Table, is_text
from pclang.tables.times import spelled, typed_cells, typed_like, typed_values


def to_table(cells: NDArray[Any], variables: Sequence[Variable], output: str | None) -> Any:
    """A `"pandas"`, `"polars"` or `"arrow"` table of values, or the cells themselves for None."""
    if output in (None, "numpy"):
        return cells
    if output not in ("pandas", "polars", "arrow"):
        raise DataError(f'output must be "pandas", "polars" or "arrow", not {output!r}')
    table = table_of(cells, variables)
    columns = dict(zip(table.header, table.columns, strict=True))
    if output == "polars":
        return pl.DataFrame(columns)
    package = "pyarrow" if output == "arrow" else output
    try:
        library = import_module(package)
    except ImportError:
        raise PclangError(f'output="{output}" needs the package {package}, which is not installed') from None
    if output == "arrow":
        return library.table({name: to_arrow(column) for name, column in columns.items()})
    return library.DataFrame({name: to_pandas(column) for name, column in columns.items()})


def table_of(cells: NDArray[Any], variables: Sequence[Variable]) -> Table:
    if all(variable.domain.kind == "bool" for variable in variables) and not np.isnan(cells).any():
        require_polars()
        # Taking the columns out of the rows is the slow part, and as bytes they are an eighth of the size.
        columns = [pl.Series("cells", np.ascontiguousarray(column)) for column in (cells != 0).T]
    else:
        columns = [values_of(cells[:, at], variable.domain) for at, variable in enumerate(variables)]
    return Table([variable.name for variable in variables], columns, len(cells))


def values_of(cells: NDArray[Any], domain: Domain) -> pl.Series:
    """A column of the domain's own type. A missing cell is null."""
    require_polars()
    if domain.clock:
        return typed_values(np.asarray(cells, dtype=np.float64), domain.clock)
    numbers = pl.Series("cells", np.ascontiguousarray(cells, dtype=np.float64), nan_to_null=True)
    if domain.kind == "real":
        if domain.step and domain.step.is_integer():  # A cell that was given may be finer than the step.
            whole = numbers.cast(pl.Int64, strict=False)
            return whole if whole.cast(pl.Float64).equals(numbers) else numbers
        return numbers
    if domain.kind == "labels":
        labels = [str(label) for label in domain.states]
        return pl.Series("cells", labels, dtype=pl.Enum(labels)).gather(numbers.cast(pl.UInt32))
    values = numbers.cast(pl.Boolean if domain.kind == "bool" else pl.Int64, strict=False)
    if values.null_count() > numbers.null_count():
        raise DataError(f"the number {numbers.max()!r} is too large for a column of integers")
    return values


def values_like(column: pl.Series, values: pl.Series, variable: Variable, table: Table) -> pl.Series:
    """`values` made fit to join `column`: of its type if that holds the whole domain, else of a wider one.

    The type never depends on the values, so that every batch of a file gets the same.
    """
    dtype, domain = column.dtype, variable.domain
    if table.separator and not is_text(column):  # Polars has parsed it, so it shows no style.
        return _spelled_like(pl.Series(dtype=pl.String), values, variable, table)
    if is_text(column) and domain.kind == "labels":
        labels = list(map(str, domain.states))
        if isinstance(dtype, pl.Enum):
            dtype = pl.Enum(list(dict.fromkeys([*dtype.categories, *labels])))
        return pl.Series("cells", labels, dtype).gather(values.to_physical())
    if is_text(column):
        text = _spelled_like(column.cast(pl.String), values, variable, table)
        return text.cast(dtype) if isinstance(dtype, pl.Categorical) else text
    if domain.kind == "labels":
        states = _labels_as(dtype, domain)
        return values.cast(pl.String) if states is None else states.gather(values.to_physical())
    if domain.clock:
        is_seconds = (
            dtype.is_numeric() and column.cast(pl.Float64).is_finite().any() and domain.clock == "duration"
        )
        return (
            pl.Series("cells", typed_cells(values, "duration")) if is_seconds else typed_like(column, values)
        )
    if not dtype.is_numeric():
        return values
    if domain.is_finite:
        states = pl.Series(domain.cells)
        if not dtype.is_decimal() and states.cast(dtype, strict=False).cast(pl.Float64).equals(states):
            return values.cast(dtype)
    if values.dtype.is_float() or not dtype.is_integer():
        return values.cast(pl.Float64)
    return values.cast(pl.UInt64 if dtype == pl.UInt64 and domain.kind == "count" else pl.Int64)


def _labels_as(dtype: pl.DataType, domain: Domain) -> pl.Series | None:
    """The labels as numbers or truth values, if each is still recognised in that form."""
    text = pl.Series("cells", domain.states, dtype=pl.String)
    if dtype == pl.Boolean:
        states = parse_booleans(text)
    elif dtype.is_numeric() or dtype == pl.Date:
        states = text.cast(dtype, strict=False)
    else:
        return None
    labels = Labels(domain)
    return states if all(labels.cell(state) == at for at, state in enumerate(states)) else None


def _spelled_like(text: pl.Series, values: pl.Series, variable: Variable, table: Table) -> pl.Series:
    """`values` as text, in the style that the column's first observed cells show."""
    kind, styles = variable.domain.kind, table.styles
    if kind == "labels":
        return values.cast(pl.String)
    if variable.domain.clock:
        return spelled(values, styles.get(variable.name), variable.domain.step)
    if styles.get(variable.name) is None:
        observed = text.drop_nulls().head(10_000).str.strip_chars()
        styles[variable.name] = _truth_words(observed) if kind == "bool" else _unit(observed)
    if kind == "bool":
        return pl.Series("cells", styles[variable.name] or TRUTH_WORDS[0]).gather(values.cast(pl.UInt32))
    before, after = styles[variable.name] or ("", "")
    number = values.cast(pl.String)
    if "%" in after:  # Multiplying by 100 would turn 0.07 into 7.000000000000001.
        number = pl.Series("cells", [f"{Decimal(cell).scaleb(2):f}" for cell in number], dtype=pl.String)
    elif before or after:  # Money has two places.
        number = number.str.replace(r"(\.[0-9])$", "${1}0")
    if table.decimal == ",":
        number = number.str.replace(".", ",", literal=True)
    if before:
        number = number.str.replace("^-?", "${0}" + before.replace("$", "$$"))
    return number + after if after else number


def _truth_words(observed: pl.Series) -> list[str] | None:
    """False and true."""
    for cell in observed.unique(maintain_order=True):
        for pair in (*TRUTH_WORDS, ("0", "1"), ("0.0", "1.0")):
            for case in (str.lower, str.title, str.upper):
                if cell in (words := [case(word) for word in pair]):
                    return words
    return None


def _unit(observed: pl.Series) -> tuple[str, str] | None:
    """What stands before and after a number, such as a currency or a percent sign."""
    numbers = observed.filter(observed.str.contains("[1-9]"))
    marked = numbers.filter(numbers.str.contains(UNIT)).head(1)
    if marked.is_empty():
        return None if numbers.is_empty() else ("", "")
    before, after = (marked.str.extract(form, 0)[0] for form in (rf"{UNIT}\s*", rf"\s*{UNIT}\)?$"))
    return ("", after.removesuffix(")")) if after else (before, "")


def to_arrow(column: pl.Series) -> Any:
    return column.to_arrow(compat_level=pl.CompatLevel.oldest())


def to_pandas(column: pl.Series) -> Any:
    """An array for pandas. Polars' own conversion needs PyArrow, which pandas users may lack."""
    import pandas as pd

    if isinstance(column.dtype, pl.Enum):
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, column.dtype.categories.to_list())
    if zone := getattr(column.dtype, "time_zone", None):
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(zone).array
    if column.null_count() and (column.dtype == pl.Boolean or column.dtype.is_integer()):
        return pd.array(column.to_list())
    return column.to_numpy(writable=True)
