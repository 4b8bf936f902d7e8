"""Parquet: one file, or a folder or pattern of files that are read as one table.

Polars reads the cells to score. PyArrow reads and writes what is written back, since it keeps every type
and the notes that pandas leaves about its index.
"""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import unquote

import polars as pl

from pclang.errors import DataError
from pclang.files import StrPath
from pclang.forks import require_polars
from pclang.tables.frames import ArrowFrame, LazyColumns, schema_of
from pclang.tables.names import listing
from pclang.tables.read_ahead import one_ahead
from pclang.tables.table import Table, columns_of
from pclang.tables.values import to_arrow

BATCH_CELLS = 2_000_000  # Columns that lie a power of two apart would evict each other from the cache.
READ_ROWS = 60_000  # A shorter read would unpack whole pages for a few of their rows.
_NAME = re.compile(r"\.(parquet|parq|pq)(\.(gzip|snappy|zstd|brotli))?$", re.IGNORECASE)


def has_parquet_name(path: Path) -> bool:
    return bool(_NAME.search(path.name))


@dataclass(frozen=True)
class ParquetMember(os.PathLike[str]):
    """One file of a table."""

    path: Path
    first_row: int = 0
    keys: Mapping[str, pl.Series] = field(default_factory=dict)
    """The one value of each column that only its folders' names hold, as in `year=2024/`."""

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class ParquetBlock:
    """A batch as it was stored."""

    rows: Any
    """An Arrow table."""
    compression: str
    has_int96: bool
    """Whether its timestamps are in the older form that Spark, Hive and Impala write."""

    def slice(self, start: int, size: int) -> "ParquetBlock":
        return replace(self, rows=self.rows.slice(start, size))


class ParquetFiles:
    def __init__(self, members: Sequence[ParquetMember], source: str, na: tuple[str, ...]) -> None:
        self._members, self.source, self._na = members, source, na
        with _reading(source):
            schema = _scan(members[0].path).collect_schema()
        self.header, self._types = [*schema.names(), *members[0].keys], schema.dtypes()
        self.wanted: Collection[int] = range(len(self.header))
        """The columns to read. The others come without their rows."""
        self.keeps_origin = False
        self._styles: dict[str, object] = {}

    def batches(self) -> Iterator[Table]:
        """At least one batch."""
        for member in self._members:
            source, first = self.source if len(self._members) == 1 else str(member.path), 0
            with _reading(source):
                needs_arrow = self.keeps_origin or self._int96_unit == "us"
                for table in (self._stored if needs_arrow else self._wanted)(member):
                    place = lambda row, source=source, first=first: f"{source}, row {first + row + 1}"  # noqa: E731
                    yield replace(table, place=place, source=source, na=self._na, styles=self._styles)
                    first += table.height

    @cached_property
    def _int96_unit(self) -> str:
        """Both libraries read INT96 as nanoseconds, and in silence alter a date that those cannot reach."""
        read = range(len(self._types)) if self.keeps_origin else self.wanted
        may_be_int96 = any(kind == pl.Datetime("ns") and at in read for at, kind in enumerate(self._types))
        return "us" if may_be_int96 and any(_has_far_int96(each.path) for each in self._members) else "ns"

    def _wanted(self, member: ParquetMember) -> Iterator[Table]:
        wanted = sorted(self.wanted) or [0]
        keys = {name: pl.lit(value[0], value.dtype) for name, value in member.keys.items()}
        scan = _scan(member.path).with_columns(**keys).select(pl.nth(wanted))
        # `collect_batches` reads ahead by several row groups for each core, which can take gigabytes.
        spans = pairwise(_cuts(member.path, len(wanted)))
        for frame in one_ahead(scan.slice(start, end - start).collect() for start, end in spans):
            read, unread = dict(zip(wanted, columns_of(frame), strict=True)), pl.Series()
            yield Table(self.header, [read.get(at, unread) for at in range(len(self.header))], frame.height)

    def _stored(self, member: ParquetMember) -> Iterator[Table]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with member.path.open("rb") as stream:
            file = pq.ParquetFile(stream, coerce_int96_timestamp_unit=self._int96_unit)
            groups = file.metadata.num_row_groups
            codec = file.metadata.row_group(0).column(0).compression if groups else "SNAPPY"
            batches = file.iter_batches(max(1024, BATCH_CELLS // len(self.header)))
            # Both `pa.table` and `empty_table` import pandas, which takes longer than most files do.
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            for rows in tables if file.metadata.num_rows else [file.schema_arrow.empty_table()]:
                for name, value in member.keys.items():
                    rows = rows.append_column(name, to_arrow(value.new_from_index(0, len(rows))))
                origin = ParquetBlock(
                    rows, "NONE" if codec == "UNCOMPRESSED" else codec, bool(_int96_columns(file))
                )
                frame = ArrowFrame(rows)
                yield Table(self.header, LazyColumns(frame), len(rows), coded=frame.coded, origin=origin)


def _int96_columns(file: Any) -> list[str]:
    return [column.path for column in file.schema if column.physical_type == "INT96"]


def _has_far_int96(path: Path) -> bool:
    """Whether an INT96 timestamp, such as the usual 9999-12-31, is outside the years 1678 to 2261."""
    import pyarrow.parquet as pq

    with path.open("rb") as stream:
        file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="ms")
        names = _int96_columns(file)
        is_far = pl.any_horizontal(~pl.col(pl.Datetime).dt.year().is_between(1678, 2261), False)
        batches = file.iter_batches(columns=names) if names else ()
        return any(pl.DataFrame(batch).select(is_far.any()).item() for batch in batches)


def _cuts(path: Path, width: int) -> list[int]:
    """The row at which each read starts, and the end. A read that starts inside a row group costs more."""
    height, usual = _height(path), max(1024, BATCH_CELLS // width)
    most = max(READ_ROWS, 4 * BATCH_CELLS // width)
    if height <= most:
        return [0, height]
    import pyarrow.parquet as pq

    with path.open("rb") as stream:
        metadata = pq.read_metadata(stream)
    cuts, end = [0], 0
    for group in range(metadata.num_row_groups):
        start, end = end, end + metadata.row_group(group).num_rows
        if end - cuts[-1] > usual and start > cuts[-1]:
            cuts.append(start)
        parts = -((start - end) // most)
        cuts += [start + (end - start) * part // parts for part in range(1, parts)]
    return [*cuts, height]


def _height(path: Path) -> int:
    return int(_scan(path).select(pl.len()).collect().item())


def _scan(path: Path) -> pl.LazyFrame:
    require_polars()
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except (Exception, pl.exceptions.PanicException) as error:
        is_the_librarys = type(error).__module__.startswith(("polars", "pyarrow", "pyo3"))
        if not is_the_librarys and not (isinstance(error, OSError) and error.errno is None):
            raise
        if zone := re.search(r"time zone: '([-+][0-9:]+)'", str(error)):
            raise DataError(
                f"{source} has timestamps whose zone is the offset {zone[1]}, which Polars cannot read. Give "
                "them UTC or a named zone, or in Python pass the table from pandas."
            ) from None
        raise DataError(f"{source} cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def is_file_set(data: StrPath) -> bool:
    path = Path(data)
    return path.is_dir() or (not path.exists() and bool(re.search(r"[*?[]", os.fspath(data))))


def members_of(data: StrPath) -> list[ParquetMember]:
    """The files of a folder or a pattern in the order of their names, or else the one file `data`."""
    path, paths = Path(data), [Path(data)]
    if path.is_dir():
        if any(path.glob("_delta_log/*")) or any(path.glob("metadata/*.metadata.json")):
            raise DataError(
                f"{data} is a Delta Lake or Iceberg table, whose folder also keeps the files of deleted and "
                "replaced rows. Read it with its own library, and pass or save the result."
            )
        paths = [file for file in path.rglob("*") if has_parquet_name(file) and _is_data(file, path)]
    elif is_file_set(data):
        paths = [Path(name) for name in glob.glob(os.fspath(data), recursive=True) if Path(name).is_file()]  # noqa: PTH207
    if not paths:
        raise DataError(f"there are no Parquet files {'in' if path.is_dir() else 'that match'} {data}")
    paths.sort(key=_natural)
    starts, keys, first = [0], [], None
    for file in paths:
        if not has_parquet_name(file):
            raise DataError(f"{file} is not a .parquet file, as a set of files and --scheduler need")
        file.open("rb").close()  # For the system's own word on a file that cannot be read.
        with _reading(file):
            schema = _scan(file).collect_schema()
            starts.append(starts[-1] + _height(file))
        pairs = [
            folder.split("=", 1) for folder in file.parent.parts if "=" in folder and folder not in path.parts
        ]
        keys.append({unquote(name): unquote(value) for name, value in pairs if unquote(name) not in schema})
        columns = [*(f"{name}: {dtype}" for name, dtype in schema.items()), *keys[-1]]
        if columns != (first := first or columns):
            differing = sorted(set(columns) ^ set(first))
            detail = f"differ in {listing(differing)}" if differing else "are in another order"
            raise DataError(f"the columns of {file} and of {paths[0]} {detail}")
    values = {name: _key_column([each[name] for each in keys]) for name in keys[0]}
    return [
        ParquetMember(file, starts[at], {name: column.slice(at, 1) for name, column in values.items()})
        for at, file in enumerate(paths)
    ]


def _key_column(texts: Sequence[str]) -> pl.Series:
    """Numbers or truth values, if that is what each folder's name spells."""
    column = pl.Series("cells", texts).replace("__HIVE_DEFAULT_PARTITION__", None)
    if column.is_in(["true", "false"]).all():
        return column == "true"
    for kind in pl.Int64, pl.Float64:
        if (numbers := column.cast(kind, strict=False)).cast(pl.String).equals(column):
            return numbers
    return column


def _is_data(file: Path, folder: Path) -> bool:
    """Spark keeps drafts and logs under such names."""
    return file.is_file() and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)


def _natural(path: Path) -> list[str | int]:
    """Puts part.2 before part.10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"([0-9]+)", str(path)))]


def write_parquet(tables: Iterable[Table], draft: Path) -> None:
    """A column keeps its stored type until a value does not fit. Then the rows so far are written again."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    writer = None
    thread = ThreadPoolExecutor(1)  # It writes each batch while the next is being worked out.
    written: Future[None] = thread.submit(lambda: None)
    try:
        for table in tables:
            origin = table.origin if isinstance(table.origin, ParquetBlock) else None
            rows = _patched(origin.rows, table) if origin else _as_arrow(table)
            stored = origin.rows.schema if origin else rows.schema
            schema = _widest(stored, rows.schema, writer.schema if writer else rows.schema)
            written.result()
            if writer is None or not schema.equals(writer.schema):
                with TemporaryFile() as earlier:
                    if writer:
                        writer.close()
                        earlier.write(pa.memory_map(str(draft)).read_buffer())
                    batches: Any = (
                        pq.ParquetFile(earlier, coerce_int96_timestamp_unit=_time_unit(schema)).iter_batches()
                        if writer
                        else ()
                    )
                    codec = origin.compression if origin else "SNAPPY"
                    # Floats seldom repeat, and looking for repeats takes most of the time.
                    repeating = [each.name for each in schema if not pa.types.is_floating(each.type)]
                    sink = pa.OSFile(str(draft), "wb")
                    writer = pq.ParquetWriter(
                        sink,
                        schema,
                        compression=codec,
                        use_dictionary=bool(origin) or repeating,
                        use_deprecated_int96_timestamps=bool(origin and origin.has_int96),
                    )
                    for batch in batches:
                        writer.write(batch.cast(schema))
            # Even a cast that changes nothing would import `pyarrow.compute`.
            written = thread.submit(writer.write, rows if schema.equals(rows.schema) else rows.cast(schema))
        written.result()
    finally:
        thread.shutdown()
        if writer:
            writer.close()


def _time_unit(schema: Any) -> str:
    return "ns" if any(getattr(kind, "unit", None) == "ns" for kind in schema.types) else "us"


def _as_arrow(table: Table) -> Any:
    return table.patched().frame(keep_empty=True).to_arrow(compat_level=pl.CompatLevel.oldest())


def _patched(rows: Any, table: Table) -> Any:
    """Numbers keep their stored type wherever it holds the new values, to its own precision."""
    patches = []
    for patch in table.patches:
        old, new = patch.old.dtype, patch.values
        if old.is_numeric() and new.dtype.is_numeric():
            narrow = new.cast(old, strict=False)
            is_kept = narrow.is_finite().all() if old.is_float() else narrow.cast(new.dtype).equals(new)
            patch = replace(patch, values=narrow) if is_kept else patch
        if patch.column is None or len(patch.rows):
            patches.append(patch)
    return ArrowFrame(rows).patched(patches)


def _widest(stored: Any, latest: Any, written: Any) -> Any:
    """The schema for every batch so far: a column that any of them widened is wide in all."""
    fields = list(latest)
    for at, own in enumerate(stored):
        if fields[at].type == own.type:
            fields[at] = written.field(at)
    return schema_of(fields, stored)
