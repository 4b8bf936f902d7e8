"""A file's rows in batches, so that memory does not grow with its length."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from pclang.circuit import Domain, Variable
from pclang.circuit.arrays import Floats
from pclang.files import StrPath
from pclang.tables.arrays import has_huge_states
from pclang.tables.names import match_columns
from pclang.tables.opening import open_table
from pclang.tables.options import ReadOptions
from pclang.tables.parquet import ParquetFiles
from pclang.tables.parsers import parse_booleans
from pclang.tables.read_ahead import one_ahead
from pclang.tables.sources import numeric_columns
from pclang.tables.spellings import MISSING
from pclang.tables.table import Table
from pclang.tables.table_rows import TableRows
from pclang.tables.text_files import ParsingShortcut, TextFile

BATCH_CELLS = 4_000_000


class FileBatch(TableRows):
    """Hands filled cells back as they are, for `completed` to shape to suit the output."""

    __slots__ = ()

    def restore(self, filled: Floats) -> Floats:
        return filled


def batch_rows(width: int) -> int:
    return max(64, BATCH_CELLS // width)


def stream_rows(
    path: StrPath,
    variables: Sequence[Variable],
    absent: Collection[int],
    options: ReadOptions,
    *,
    keep: bool,
    is_edited: Callable[[Table], bool] = lambda _: False,
    results_per_row: int = 0,
) -> Iterator[FileBatch]:
    """At least one batch. With `keep`, each has every column of the file as it was written.

    `is_edited` says whether a batch will be written by editing its own bytes, which needs no text of numbers.
    """
    size = batch_rows(len(variables) + results_per_row)
    labels = {state for v in variables if v.domain.kind == "labels" for state in v.domain.states}
    spellings = frozenset(spelling for spelling in MISSING if spelling not in labels)
    with open_table(path, variables, options) as file:
        columns = match_columns(file.header, variables, absent, file.source)
        numeric = numeric_columns(variables, columns)
        if isinstance(file, ParquetFiles):
            file.wanted = {column for column in columns if column is not None}
            file.keeps_origin = keep

        def batches() -> Iterator[FileBatch]:
            decimal = options.decimal
            for table in file.batches():
                table.day_first = options.day_first
                table.decimal = decimal = decimal or table.shown_decimal(numeric)
                # Where "" is a label, a null would be read as that label.
                if (
                    isinstance(file, TextFile)
                    and (not keep or is_edited(table))
                    and not (options.na or "" in labels)
                ):
                    file.shortcut = _shortcut(table, numeric, spellings, file.shortcut)
                # A mark that only other columns show settles no doubt, but new numbers should follow it.
                written = decimal
                if keep and decimal is None and table.separator == ";":
                    written = table.shown_decimal(range(len(table.columns)))
                for part in table.parts(size):
                    batch = FileBatch(part, variables, columns)
                    batch.table.decimal = written
                    yield batch

        # A thread that waits on a pipe could not be stopped. Cells that are written back take their spelling
        # from the batches so far, which must not depend on how far a thread has got.
        reads_ahead = isinstance(file, TextFile) and not keep and str(path) != "-" and Path(path).is_file()
        yield from one_ahead(batches()) if reads_ahead else batches()


def _shortcut(
    table: Table, numeric: Mapping[int, Domain], spellings: frozenset[str], known: ParsingShortcut
) -> ParsingShortcut:
    """What Polars could have parsed by itself in this batch, to try on the next."""
    types, nulls = {}, set(known.nulls)
    for column, domain in numeric.items():
        text = table.columns[column]
        if text.dtype != pl.String:
            types[column] = known.types[column]
            continue
        candidates: list[type[pl.DataType]] = [] if domain.kind == "real" else [pl.Int64]
        if domain.kind == "bool":
            candidates = [pl.Int8]
        points_are_decimal = table.decimal == "." or (table.decimal is None and table.separator != ";")
        if points_are_decimal and not has_huge_states(domain):
            candidates.append(pl.Float64)
        if domain.kind == "bool":
            candidates.append(pl.Boolean)
        for dtype in candidates:
            parsed = parse_booleans(text) if dtype == pl.Boolean else text.cast(dtype, strict=False)
            unread = text.filter(parsed.is_null()).drop_nulls().unique()
            if len(unread) <= len(spellings) and spellings.issuperset(unread):
                types[column] = dtype
                nulls.update(unread)
                break
    return ParsingShortcut(types, frozenset(nulls))
