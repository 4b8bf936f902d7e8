"""pandas, Polars and Arrow tables as Polars columns, and back with some cells filled in."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pclang.errors import DataError
from pclang.forks import require_polars
from pclang.tables.arrays import KERNEL_TYPES
from pclang.tables.spellings import EXACT_INTEGERS
from pclang.tables.table import Coded, Patch, as_cells, is_text
from pclang.tables.values import to_arrow, to_pandas

_FEW_ROWS, _FEW_LABELS = 300, 1000  # Python matches so many in the time of a few Polars queries.
_POLARS_NUMBERS = {
    pl.Float32,
    pl.Float64,
    pl.Int8,
    pl.Int16,
    pl.Int32,
    pl.Int64,
    pl.UInt8,
    pl.UInt16,
    pl.UInt32,
}


class LazyColumns(Sequence[pl.Series]):
    """A frame's columns, each converted when it is first needed."""

    def __init__(self, frame: "Frame") -> None:
        self._frame = frame
        self._converted: dict[int, pl.Series] = {}

    def __len__(self) -> int:
        return len(self._frame.header)

    def __getitem__(self, position: Any) -> Any:
        if position not in self._converted:
            name = self._frame.header[position]
            require_polars()
            try:
                self._converted[position] = self._frame.column(position)
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError) as error:
                raise DataError(
                    f"column {name!r} cannot be read: {error}. Make it numbers or text, or remove it."
                ) from None
        return self._converted[position]


class PolarsFrame:
    def __init__(self, data: Any) -> None:
        require_polars()
        self._lazy = isinstance(data, pl.LazyFrame)
        self.data = data.collect() if self._lazy else data
        self.header: list[str] = self.data.columns

    def column(self, position: int) -> pl.Series:
        column: pl.Series = self.data.to_series(position)
        if column.dtype == pl.Object:  # Its cells are often plain numbers or text.
            plain = pl.Series(column.to_list(), strict=False)
            column = plain if plain.null_count() == column.null_count() else column
        return as_cells(column)

    def coded(self, position: int) -> Coded | None:
        return _few_coded(self.data.to_series(position))

    def are_numbers(self) -> list[bool]:
        """Which columns `numbers` can take."""
        return [
            kind in _POLARS_NUMBERS or (kind is pl.Boolean and not column.has_nulls())
            for kind, column in zip(map(type, self.data.dtypes), self.data.get_columns(), strict=True)
        ]

    def numbers(self, positions: list[int]) -> NDArray[Any]:
        """These columns in a type that holds them all, except for integers past 2**53. Null is NaN."""
        chosen: pl.DataFrame = self.data if _is_all(positions, self) else self.data[:, positions]
        return chosen.to_numpy()

    def place(self, row: int) -> str:
        return f"row {row}"

    def patched(self, patches: Iterable[Patch]) -> Any:
        columns = dict(zip(self.header, self.data.get_columns(), strict=True))
        columns.update({patch.name: patch.apply() for patch in patches})
        frame = pl.DataFrame(columns)
        return frame.lazy() if self._lazy else frame


class ArrowFrame:
    def __init__(self, data: Any) -> None:
        require_polars()
        self.data = data
        self.header: list[str] = data.column_names

    def column(self, position: int) -> pl.Series:
        return _from_arrow(self.data.column(position))

    def coded(self, position: int) -> Coded | None:
        import pyarrow as pa

        column = self.data.column(position)
        array, *others = getattr(column, "chunks", None) or [column]
        if not others and isinstance(array, pa.DictionaryArray) and len(array.dictionary) <= _FEW_LABELS:
            labels = array.dictionary.to_pylist()
            if all(isinstance(label, str) for label in labels):
                return Coded.of(_from_arrow(array.indices), labels)
        is_short_text = len(self.data) <= _FEW_ROWS and column.type in (pa.string(), pa.large_string())
        return _few_coded(self.column(position)) if is_short_text else None

    def are_numbers(self) -> list[bool]:
        import pyarrow as pa

        numbers = {pa.from_numpy_dtype(dtype).id for dtype in KERNEL_TYPES} - {pa.bool_().id, pa.uint64().id}
        truth = pa.bool_().id
        return [
            kind.id in numbers or (kind.id == truth and not self.data.column(position).null_count)
            for position, kind in enumerate(self.data.schema.types)
        ]

    def numbers(self, positions: list[int]) -> NDArray[Any]:
        import pyarrow as pa

        # As a stream, the columns cross over in one call.
        stream = pa.RecordBatchReader.from_stream(self.data.select(positions))
        return pl.DataFrame(stream).to_numpy()

    def place(self, row: int) -> str:
        return f"row {row}"

    def patched(self, patches: Iterable[Patch]) -> Any:
        import pyarrow as pa

        # Arrow's `set_column` would copy the whole schema for each patch.
        columns, fields = self.data.columns, list(self.data.schema)
        for patch in patches:
            if patch.column is None:
                columns.append(to_arrow(patch.values))
                fields.append(pa.field(patch.name, columns[-1].type))
            else:
                columns[patch.column] = _patched_arrow(columns[patch.column], patch)
                fields[patch.column] = fields[patch.column].with_type(columns[patch.column].type)
        return type(self.data).from_arrays(columns, schema=schema_of(fields, self.data.schema))


class PandasFrame:
    """Goes through NumPy, since Polars' own conversion needs PyArrow."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.header = list(map(str, data.columns.tolist()))
        self._types = data.dtypes.tolist()
        self._dropped_zones: dict[int, tzinfo] = {}

    def keep_own_days(self, positions: Iterable[int]) -> None:
        """For columns of dates. Polars knows zones only by name, and in UTC the day may be another."""
        for position in positions:
            if zone := _unnamed_zone(self.data.iloc[:, position]):
                self._dropped_zones[position] = zone

    def column(self, position: int) -> pl.Series:
        column = _dense(self.data.iloc[:, position])
        return _from_pandas(_without_zone(column) if position in self._dropped_zones else column)

    def coded(self, position: int) -> Coded | None:
        import pandas as pd

        column = self.data.iloc[:, position]
        if isinstance(column.dtype, pd.CategoricalDtype) and len(column.dtype.categories) <= _FEW_LABELS:
            coded = Coded(column.array.codes, column.dtype.categories.tolist())
        elif not isinstance(column.dtype, pd.ArrowDtype) and pd.api.types.infer_dtype(column) == "string":
            codes, distinct = pd.factorize(column.values)
            coded = Coded(codes, distinct.tolist())
        else:
            return None
        return coded if all(isinstance(value, str) for value in coded.values) else None

    def are_numbers(self) -> list[bool]:
        return [isinstance(dtype, np.dtype) and dtype in KERNEL_TYPES for dtype in self._types]

    def numbers(self, positions: list[int]) -> NDArray[Any]:
        chosen = self.data if _is_all(positions, self) else self.data.take(positions, axis=1)
        cells: NDArray[Any] = chosen.to_numpy(np.result_type(*{self._types[at] for at in positions}))
        return cells

    def place(self, row: int) -> str:
        (label,) = self.data.index[row : row + 1].tolist()
        return f"row {row}" if str(label) == str(row) else f"row {row} (index {label!r})"

    def patched(self, patches: Iterable[Patch]) -> Any:
        import pandas as pd

        data, added = self.data.copy(), {}
        for patch in patches:
            if patch.column is None:
                added[patch.name] = to_pandas(patch.values)
                continue
            column = _dense(data.iloc[:, patch.column]).copy()
            if isinstance(column.dtype, pd.ArrowDtype):
                array = _patched_arrow(column.array.__arrow_array__(), patch)
                data.isetitem(patch.column, pd.arrays.ArrowExtensionArray(array))
                continue
            zone = self._dropped_zones.get(patch.column)
            if patch.values.dtype.is_temporal() and column.dtype != object and not zone:
                whole = pd.Series(to_pandas(patch.apply()), index=column.index)
                is_alike = column.dtype.kind in "Mm" and patch.values.dtype == patch.old.dtype
                data.isetitem(patch.column, whole.astype(column.dtype) if is_alike else whole)
                continue
            is_mixed = column.dtype == object and "mixed" in pd.api.types.infer_dtype(column)
            values = (patch.plain if is_mixed else patch.values).to_numpy()
            if patch.values.dtype.is_temporal():
                moments = (patch.values.cast(pl.Datetime) if zone else patch.values).to_list()
                values = np.array(
                    [m.replace(tzinfo=zone) for m in moments] if zone else moments, dtype=object
                )
            if column.dtype == "category":
                fresh = pd.Index(values).unique().difference(column.cat.categories)
                column = column.cat.add_categories(fresh)
            elif column.dtype == np.float16 or (
                column.dtype != object and patch.values.dtype != patch.old.dtype and not zone
            ):
                data.isetitem(patch.column, to_pandas(patch.apply()))
                continue
            column.iloc[patch.rows] = values
            data.isetitem(patch.column, column)
        if not added:
            return data
        wider = pd.concat([data, pd.DataFrame(added, index=data.index)], axis=1)
        wider.attrs, wider.columns.name = data.attrs, data.columns.name
        return wider


Frame = PolarsFrame | ArrowFrame | PandasFrame


def frame_of(data: Any) -> Frame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return PolarsFrame(data)
    libraries: Sequence[str] = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    if "pandas" in libraries:
        return PandasFrame(data)
    if "pyarrow" in libraries:
        return ArrowFrame(data)
    raise DataError(f"expected a pandas, Polars or Arrow table, not {type(data).__name__}")


def schema_of(fields: Sequence[Any], old: Any) -> Any:
    """An Arrow schema with the notes of `old`, but for those by which pandas would undo a change of type."""
    import pyarrow as pa

    metadata = dict(old.metadata or {})
    if b"pandas" in metadata and (changed := {a.name for a, b in zip(old, fields, strict=False) if a != b}):
        notes = json.loads(metadata[b"pandas"])
        for column in notes["columns"]:
            if column.get("field_name") in changed:
                column.update(pandas_type="object", numpy_type="object", metadata=None)
        metadata[b"pandas"] = json.dumps(notes).encode()
    return pa.schema(fields, metadata or None)


def _few_coded(column: pl.Series) -> Coded | None:
    if len(column) <= _FEW_ROWS and is_text(column):
        places: dict[object, int] = {}
        found = [places.setdefault(value, len(places)) for value in column.to_list()]
        return Coded(np.array(found, dtype=np.intp), list(places))
    return None


def _from_arrow(array: Any) -> pl.Series:
    import pyarrow as pa

    if not pa.types.is_dictionary(array.type):
        return as_cells(pl.Series(array))
    # Polars' own conversion refuses most types of values, and looks each cell's text up again.
    parts = []
    for chunk in getattr(array, "chunks", [array]) or [pa.array([], array.type)]:
        values = _from_arrow(chunk.dictionary)
        values = values.cast(pl.Categorical) if pa.types.is_string(array.type.value_type) else values
        parts.append(values.gather(_from_arrow(chunk.indices)))
    return pl.concat(parts)


def _patched_arrow(old: Any, patch: Patch) -> Any:
    """The column in its own Arrow type, unless the patch has widened it."""
    import pyarrow as pa

    if patch.values.dtype != patch.old.dtype:
        return to_arrow(patch.apply())
    if not pa.types.is_dictionary(old.type):
        whole = to_arrow(patch.apply())
        return whole if whole.type == old.type else whole.cast(old.type)
    # The categories keep their order, and any new ones follow.
    new, wide = to_arrow(patch.values), pa.dictionary(pa.int32(), old.type.value_type)
    parts = [*getattr(old, "chunks", [old]), new.dictionary_encode()]
    # Arrow cannot join dictionaries that have a null among their values.
    parts = [p.dictionary_decode().dictionary_encode() if p.dictionary.null_count else p for p in parts]
    joined = pa.concat_arrays([part.cast(wide) for part in parts])
    fits = len(joined.dictionary) < 2 ** (old.type.index_type.bit_width - 1)
    indices = joined.indices.take(to_arrow(pl.Series(patch.sources())))
    return pa.DictionaryArray.from_arrays(
        indices.cast(old.type.index_type) if fits else indices, joined.dictionary, ordered=old.type.ordered
    )


def _is_all(positions: list[int], frame: Frame) -> bool:
    return positions == list(range(len(frame.header)))


def _dense(column: Any) -> Any:
    import pandas as pd

    return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column


def _zone_name(zone: tzinfo) -> str | None:
    """`zoneinfo` and pytz each keep it in their own way. A plain offset such as +05:30 has none."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _unnamed_zone(column: Any) -> tzinfo | None:
    zone = getattr(column.dtype, "tz", None)
    if column.dtype in ("object", "category"):
        zone = getattr(next(iter(column.dropna()), None), "tzinfo", None)
    return None if zone is None or _zone_name(zone) else zone


def _without_zone(column: Any) -> Any:
    if column.dtype.kind == "M":
        return column.dt.tz_localize(None)
    return column.astype(object).map(lambda v: v.replace(tzinfo=None) if isinstance(v, datetime) else v)


def _from_pandas(column: Any) -> pl.Series:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        values = column.to_numpy()
        if dtype.kind == "f" and dtype.itemsize not in (4, 8):
            values = values.astype(np.float64)
        return pl.Series("cells", values.astype(values.dtype.newbyteorder("="), copy=False))
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(column.array.__arrow_array__())
    if dtype.kind in "Mm":
        zone = getattr(dtype, "tz", None)
        values = (column if zone is None else column.dt.tz_convert(None)).to_numpy()
        is_seconds = np.datetime_data(values.dtype)[0] == "s"  # A unit that Polars lacks.
        moments = pl.Series("cells", values.astype(f"{dtype.kind}8[ms]") if is_seconds else values)
        if zone is None:
            return moments
        return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(_zone_name(zone) or "UTC")
    if dtype.kind in "biuf":
        numbers = pl.Series("cells", column.to_numpy(dtype=dtype.numpy_dtype, na_value=0))
        return numbers.scatter(np.flatnonzero(column.isna()), None)

    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # Cells such as lists, which cannot be hashed.
        codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
    distinct = np.asarray(distinct, dtype=object)
    kinds = {"boolean": pl.Boolean, "integer": pl.Int64, "floating": pl.Float64, "empty": pl.Null}
    holds = pd.api.types.infer_dtype(distinct)
    kind = kinds.get(holds)
    values = pl.Series("cells", distinct.tolist(), dtype=kind, strict=False) if kind else None
    if holds in ("decimal", "mixed-integer-float") and all(abs(distinct) < EXACT_INTEGERS):
        values = pl.Series("cells", distinct.astype(np.float64))
    if holds in ("date", "datetime", "time", "timedelta"):
        values = pl.Series("cells", distinct.tolist(), strict=False)
    if values is None or values.null_count():
        values = pl.Series("cells", [str(value) for value in distinct], dtype=pl.String)
    cells: pl.Series = values.extend_constant(None, 1).gather(codes)  # The code of a missing cell is -1.
    return cells
