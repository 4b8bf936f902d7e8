"""Writing batches of rows. What was read from a file is written back the same, but for its patches."""

import codecs
import io
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from xopen import xopen

from pclang.errors import DataError, PclangError
from pclang.files import replacing
from pclang.tables.layout import cell_reader
from pclang.tables.opening import PARQUET_START
from pclang.tables.parquet import has_parquet_name, write_parquet
from pclang.tables.parsers import escape_formulas
from pclang.tables.spellings import escape_formula
from pclang.tables.table import Table, is_text
from pclang.tables.text_blocks import TextBlock, TextForm
from pclang.tables.times import spelled

_PACKED = r"\.(gz|bz2|xz|zst)"
_JSON_LINES = {".jsonl", ".ndjson"}
_OTHER_FORMAT = re.compile(
    r"\.(pc|npy|npz|xls[xmb]?|ods|json|evid|evidence|feather|arrow|ipc|orc|avro|pkl|pickle|dta|sav|rds|h5|db"
    rf"|sqlite|html|xml|zip|tar)({_PACKED})?$|\.(parquet|pq){_PACKED}$",
    re.IGNORECASE,
)


def is_parquet(path: Path | None, *, in_place: bool) -> bool:
    """Whether the output is to be Parquet. A file that is written `in_place` stays what it is."""
    if path is None or not in_place:
        return path is not None and has_parquet_name(path)
    with path.open("rb") as file:
        return file.read(len(PARQUET_START)) == PARQUET_START


def is_typed(path: Path | None, *, in_place: bool) -> bool:
    """Whether the output's format tells numbers from text."""
    is_json = path is not None and not in_place and _suffixes(path)[0] in _JSON_LINES
    return is_json or is_parquet(path, in_place=in_place)


def standard_output() -> IO[bytes]:
    if sys.stdout is None:
        raise PclangError("standard output is closed. Name a file with -o.")
    return sys.stdout.buffer


def write_tables(tables: Iterable[Table], path: Path | None, *, in_place: bool = False) -> None:
    """Write the batches to `path` in the format that its name implies, or to standard output as CSV."""
    if path is None:
        stream = standard_output()
        for part in _text(iter(tables), ""):
            stream.write(part)
        stream.flush()
        return
    if not in_place and (other := _OTHER_FORMAT.search(path.name)):
        raise PclangError(f"{path}: the results are CSV, TSV or Parquet, or JSON Lines, not {other[0]}")
    with replacing(path) as draft:
        if is_parquet(path, in_place=in_place):
            write_parquet(tables, draft)
            return
        suffix, compression = _suffixes(path)
        first = next(tables := iter(tables))
        if in_place:
            if not isinstance(first.origin, TextBlock):
                raise PclangError(
                    f"{path}: only CSV, TSV and Parquet can be written back as they were. "
                    "Name another output, such as -o filled.csv."
                )
            compression, suffix = first.origin.form.compression, ""
        with (
            draft.open("wb") as raw,
            xopen(raw, "wb", threads=0, format=compression) if compression else nullcontext(raw) as stream,
        ):
            for part in _text(chain([first], tables), suffix):
                stream.write(part)


def _text(tables: Iterator[Table], suffix: str) -> Iterator[bytes]:
    first = next(tables)
    tables = chain([first], tables)
    separator = _separator_for(first, suffix)
    if suffix in _JSON_LINES:
        return map(_json_lines, tables)
    if _keeps_its_text(first, suffix):
        return _encoded(chain([_head(first)], map(_edited, tables)), first.origin.form)
    return chain([_new_header(first, separator)], (_new_rows(table, separator) for table in tables))


def is_edited(path: Path | None, in_place: bool, table: Table) -> bool:
    """Whether the table will be written by putting its new cells into the text that it was read from."""
    suffix = "" if path is None or in_place else _suffixes(path)[0]
    return not is_typed(path, in_place=in_place) and _keeps_its_text(table, suffix)


def _suffixes(path: Path) -> tuple[str, str | None]:
    """The format's, and the compression's without its point."""
    packed = re.search(f"{_PACKED}$", path.name.lower())
    return Path(path.stem if packed else path).suffix.lower(), packed[1] if packed else None


def _keeps_its_text(table: Table, suffix: str) -> bool:
    return isinstance(table.origin, TextBlock) and _separator_for(table, suffix) == table.separator


def _separator_for(table: Table, suffix: str) -> str:
    """Rows read from text keep their separator, which suits the way their numbers are spelled."""
    own = table.separator or ","
    return "\t" if suffix == ".tsv" else "," if suffix == ".csv" and own == "\t" else own


def _head(table: Table) -> bytes:
    """The title and the header as they were, with the names of any columns that are added."""
    form: TextForm = table.origin.form
    header = TextBlock(form, form.header.encode(), np.zeros(1 if form.header else 0, np.int64))
    names: list[str] = next(
        cell_reader(io.StringIO(form.header, newline=""), form.separator, form.quotes), []
    )
    added = [escape_formula(patch.name) for patch in table.patches if patch.column is None]
    cells = {at: (header.lines, pl.Series([name])) for at, name in enumerate(added, len(names))}
    return form.title.encode() + header.edited([pl.Series([name]) for name in names], cells)


def _edited(table: Table) -> bytes:
    cells, added = {}, len(table.header)
    for patch in table.patches:
        text = spelled(patch.values) if patch.values.dtype.is_temporal() else patch.values.cast(pl.String)
        if is_text(patch.plain):
            text = escape_formulas(text)
        elif table.decimal == "," and patch.values.dtype.is_float():
            text = text.str.replace(".", ",", literal=True)
        cells[added if patch.column is None else patch.column] = (patch.rows, text)
        added += patch.column is None
    block: TextBlock = table.origin
    return block.edited(table.columns, cells)


def _encoded(parts: Iterable[bytes], form: TextForm) -> Iterator[bytes]:
    if codecs.lookup(form.encoding).name == "utf-8":
        yield from parts
        return
    encoder = codecs.getincrementalencoder(form.encoding)()
    for part in parts:
        try:
            yield encoder.encode(part.decode())
        except UnicodeEncodeError as error:
            raise DataError(
                f"the table's encoding, {form.encoding}, cannot hold {error.object[error.start]!r}, which a "
                "new cell needs. Save the table in UTF-8, or write Parquet."
            ) from None


def _fit_for(form: str, table: Table) -> Table:
    """The patched table, if text can hold its columns. JSON also holds lists and objects."""
    table = table.patched()
    for name, column in zip(table.header, table.columns, strict=True):
        # Polars' text for a type shows its inner types too. An extension is such as pandas' periods.
        is_opaque = re.search(r"\b(Binary(\)|,|}|$)|Extension\()", repr(column.dtype))
        if is_opaque or (form == "CSV" and column.dtype.is_nested()):
            raise DataError(
                f"{form} cannot hold column {name!r} of type {column.dtype}. Write Parquet: -o OUT.parquet"
            )
    return table


def _json_lines(table: Table) -> bytes:
    return _fit_for("JSON", table).frame(keep_empty=True).write_ndjson().encode()


def _new_header(table: Table, separator: str) -> bytes:
    table = _fit_for("CSV", table)
    names = [pl.Series([escape_formula(name) or None], dtype=pl.String) for name in table.header]
    return _csv(names, separator, None)


def _new_rows(table: Table, separator: str) -> bytes:
    def written(column: pl.Series) -> pl.Series:
        if column.dtype.is_temporal():
            return spelled(column)
        if isinstance(column.dtype, pl.Enum):
            labels = escape_formulas(column.dtype.categories)
            return column if labels.equals(column.dtype.categories) else labels.gather(column.to_physical())
        if not is_text(column) and column.dtype != pl.Null:
            return column
        text = column.cast(pl.String)
        if table.separator:  # What came from a text file may have its apostrophe already.
            return text.zip_with(text.str.starts_with("'").fill_null(True), escape_formulas(text))
        return escape_formulas(text)

    return _csv(map(written, table.patched().columns), separator, table.decimal)


def _csv(columns: Iterable[pl.Series], separator: str, decimal: str | None) -> bytes:
    frame, text = pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)]), io.BytesIO()
    frame.write_csv(text, include_header=False, separator=separator, decimal_comma=decimal == ",")
    return text.getvalue()
