"""A user's table, or one batch of a file's rows, as Polars columns that are not yet interpreted."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pclang.circuit.arrays import Ints
from pclang.errors import DataError
from pclang.tables.names import tidy, unnamed
from pclang.tables.options import ReadOptions
from pclang.tables.parsers import UNIT, decimal_mark, is_missing, parse_numbers, reads_either_way
from pclang.tables.spellings import missing_codes

_SCATTERED = {pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64}
"""Polars can set cells of these types directly, which is five times as fast as gathering them all."""


class Coded(NamedTuple):
    """A column as positions among its `values`, with -1 for a missing cell."""

    codes: NDArray[Any]
    values: Sequence[object]

    @classmethod
    def of(cls, codes: pl.Series, values: Sequence[object]) -> "Coded":
        """From positions in which a missing cell is null."""
        if codes.has_nulls():
            codes = codes.cast(pl.Int32).fill_null(-1)
        return cls(codes.to_numpy(), values)


@dataclass(frozen=True)
class Patch:
    """New values for some rows of one column."""

    name: str
    column: int | None
    """Where the column stands, or None to add it at the end."""
    rows: Ints
    old: pl.Series
    values: pl.Series
    """In the form that the column calls for, which may be text."""
    plain: pl.Series
    """The same values in their domain's own type."""

    @classmethod
    def whole(cls, name: str, values: pl.Series, column: int | None = None) -> "Patch":
        return cls(name, column, np.arange(len(values)), values, values, values)

    def apply(self) -> pl.Series:
        """The whole column, in the type of the new values."""
        if len(self.rows) == len(self.old):
            return self.values
        old = self.old.cast(self.values.dtype, strict=False)
        if type(old.dtype) in _SCATTERED:
            return old.clone().scatter(self.rows, self.values)
        return pl.concat([old, self.values], rechunk=True).gather(self.sources())

    def sources(self) -> NDArray[np.uint32]:
        """Where each cell of the whole column stands among the old values followed by the new."""
        sources = np.arange(len(self.old), dtype=np.uint32)
        sources[self.rows] = np.arange(len(self.old), len(self.old) + len(self.rows), dtype=np.uint32)
        return sources


@dataclass
class Table:
    header: Sequence[str]
    """The user's names, which may be empty or repeat."""
    columns: Sequence[pl.Series]
    """Under harmless names of our own: Polars takes some names for patterns."""
    height: int
    place: Callable[[int], str] = "row {}".format
    source: str | None = None
    """The file's name."""
    separator: str | None = None
    """Set only for a text file."""
    is_json: bool = False
    """Strings in JSON are read as a text file's cells are."""
    decimal: str | None = None
    """The decimal mark of numbers written as text, once it is known."""
    na: tuple[str, ...] = ()
    day_first: bool | None = None
    styles: dict[str, Any] = field(default_factory=dict)
    """How each column spells its values, once a cell has shown it. A file's batches share this."""
    coded: Callable[[int], Coded | None] | None = None
    """Gives a column of labels in that form, where its frame can do so quickly."""
    origin: Any = None
    """A file's batch as it was stored: a `TextBlock` or a `ParquetBlock`."""
    patches: Sequence[Patch] = ()
    """The changes to make when the table is written."""

    def numbers(self, text: pl.Series, name: str) -> pl.Series:
        """Parse the column `name`, refusing to guess whether `1,234` is a thousand times `1.234`."""
        numbers = parse_numbers(text, self.decimal)
        if self.na:
            numbers = self.without_codes(numbers).set(is_missing(text, self.na), None)
        # Semicolons are what spreadsheets write where a point sets off thousands.
        marks = "" if self.decimal else ".," if self.separator == ";" else ","
        if not text.str.contains(rf"[{marks}%\p{{Sc}}]").any():
            return numbers
        if marks and (doubtful := reads_either_way(text, marks) & numbers.is_not_null()).any():
            row = int(doubtful.arg_true()[0])
            option = "--decimal , or --decimal ." if self.source else "a column of numbers"
            raise DataError(
                f"{self.place(row)}, column {name!r}: {text[row]!r} may have a decimal mark or a "
                f"thousands mark, and the cells around it do not show which. Settle it with {option}"
            )
        self._require_one_unit(text, (numbers != 0).arg_true(), name)
        return numbers

    def _require_one_unit(self, text: pl.Series, rows: pl.Series, name: str) -> None:
        """A bare number is in the currency of the others, but beside 45% it may mean 45 or 4500%."""
        units = text.gather(rows).str.extract(UNIT)
        if (units == "%").any():
            units = units.fill_null("")
        if units.drop_nulls().n_unique() > 1:
            first = int(units.is_not_null().arg_true()[0])
            usual, odd = int(rows[first]), int(rows[int((units != units[first]).arg_true()[0])])
            raise DataError(
                f"{self.place(odd)}, column {name!r}: {text[odd]!r} is not in the unit of {text[usual]!r} "
                "above it. Write the whole column in one unit."
            )

    def is_missing(self, text: pl.Series) -> pl.Series:
        """Which cells are empty, or spell a missing value in a usual way or in one that `na` names."""
        missing = is_missing(text, self.na)
        if codes := missing_codes(self.na):
            missing |= parse_numbers(text, self.decimal).is_in(codes).fill_null(False)
        return missing

    def without_codes(self, numbers: pl.Series) -> pl.Series:
        """A column of numbers, with null for those that `na` names."""
        if not self.na or not (codes := missing_codes(self.na)) or not numbers.dtype.is_numeric():
            return numbers
        kind = numbers.dtype if numbers.dtype.is_float() else pl.Float64  # float32 has its own -99.9.
        is_code = numbers.cast(kind).is_in(pl.Series(codes).cast(kind).implode())
        return numbers.to_frame().select(pl.when(~is_code).then(pl.first()).alias("cells")).to_series()

    def patched(self) -> "Table":
        """With its patches applied to its columns."""
        header, columns = list(self.header), list(self.columns)
        for patch in self.patches:
            if patch.column is None:
                header.append(patch.name)
                columns.append(patch.apply())
            else:
                columns[patch.column] = patch.apply()
        return replace(self, header=header, columns=columns, patches=(), origin=None)

    def settle_spellings(self, options: ReadOptions, numeric: Iterable[int]) -> None:
        """Take the order of dates and the decimal mark from `options`, or the mark from these columns."""
        self.day_first, self.decimal = options.day_first, options.decimal or self.shown_decimal(numeric)

    def shown_decimal(self, among: Iterable[int]) -> str | None:
        """The decimal mark that the text in these columns shows, if it shows one."""
        columns = (self.columns[column] for column in among)
        return decimal_mark(column.cast(pl.String) for column in columns if is_text(column))

    def parts(self, most_rows: int) -> Iterator["Table"]:
        """As few slices as possible, of about one size. There is at least one."""
        if self.height <= most_rows:
            return iter([self])
        size = math.ceil(self.height / math.ceil(self.height / most_rows))
        return (self.slice(start, size) for start in range(0, self.height, size))

    def slice(self, start: int, size: int) -> "Table":
        return replace(
            self,
            columns=[column.slice(start, size) for column in self.columns],
            height=min(size, self.height - start),
            place=lambda row: self.place(start + row),
            coded=None,
            origin=self.origin and self.origin.slice(start, size),
        )

    def frame(self, *, keep_empty: bool = False) -> pl.DataFrame:
        """The columns under the user's names. Those with neither name nor value go, unless `keep_empty`."""
        named = [
            ((tidy(name) if self.separator else name) or unnamed(at), column)
            for at, (name, column) in enumerate(zip(self.header, self.columns, strict=True))
            if keep_empty or name.strip() or column.null_count() < self.height
        ]
        for name, count in Counter(name for name, _ in named).items():
            if count > 1:
                raise DataError(f"{self.source or 'the table'} has {count} columns named {name!r}")
        return pl.DataFrame([column.alias(name) for name, column in named])


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def columns_of(frame: pl.DataFrame) -> list[pl.Series]:
    return list(map(as_cells, frame.get_columns()))


def as_cells(column: pl.Series) -> pl.Series:
    """All columns get one name. An extension type that holds text, such as Arrow's JSON, counts as text."""
    if isinstance(column.dtype, pl.BaseExtension) and column.ext.storage().dtype == pl.String:
        column = column.ext.storage()
    return column.alias("cells")
