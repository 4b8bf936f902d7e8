"""Opening a table's file, whose first bytes say what it is: text, Parquet, Arrow, JSON or a workbook."""

import codecs
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from xopen import xopen

from pclang.circuit import Variable
from pclang.errors import DataError
from pclang.files import StrPath
from pclang.forks import require_polars
from pclang.tables.names import listing
from pclang.tables.options import ReadOptions
from pclang.tables.parquet import ParquetFiles, ParquetMember, is_file_set, members_of
from pclang.tables.table import Table, columns_of
from pclang.tables.text_files import TextFile
from pclang.tables.uai_evidence import EVIDENCE_NAME, read_evidence

PARQUET_START = b"PAR1\x15"
_COMPRESSIONS = {b"\x1f\x8b": "gz", b"BZh": "bz2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zst"}
_JSON = re.compile(r'\ufeff?(?:(?:#|//|```).*\n)?\s*(?:(?P<list>\[\s*[{\[\]])|(?P<lines>\{[ \t]*")|\{\s*")')


class WholeFile:
    """A file in a form that is read at once."""

    def __init__(self, table: Table, source: str) -> None:
        self._table, self.header, self.source = table, table.header, source

    def batches(self) -> Iterator[Table]:
        yield self._table


class _Sheet(TextFile):
    """A sheet follows the rules of CSV for titles and totals, but has no text of its own to write back."""

    def batches(self) -> Iterator[Table]:
        return (replace(table, origin=None) for table in super().batches())


TableFile = TextFile | ParquetFiles | WholeFile


class _Decompressed(io.RawIOBase):
    """Names the file when its bytes turn out to be damaged: each decompressor has its own exceptions."""

    def __init__(self, stream: Any, source: str) -> None:
        self._stream, self._source = stream, source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except Exception as error:
            raise DataError(f"{self._source} is damaged or cut short: {error}") from None


@contextmanager
def open_table(path: StrPath, variables: Sequence[Variable], options: ReadOptions) -> Iterator[TableFile]:
    """Open `path`, or standard input for `-`. `variables` are the columns that are expected, if any."""
    require_polars()
    # Freeing a large block has glibc keep up to twice its size (mallopt(3)). Otherwise it gives each
    # batch's memory back to the system, and the page faults take a third of the time.
    np.empty(28 << 20, np.uint8)
    names = [variable.name for variable in variables]
    is_stdin = os.fspath(path) == "-"
    source = "standard input" if is_stdin else os.fspath(path)
    if isinstance(path, ParquetMember) or is_file_set(path):
        members = [path] if isinstance(path, ParquetMember) else members_of(path)
        yield ParquetFiles(members, source if len(members) > 1 else str(members[0].path), options.na)
        return
    if is_stdin and (sys.stdin is None or sys.stdin.closed):
        raise DataError("standard input is closed, or has been read already. Pass a file in place of -.")
    with ExitStack() as stack:
        raw: Any = sys.stdin.buffer if is_stdin else stack.enter_context(Path(path).open("rb"))
        if not hasattr(raw, "peek"):
            raw = io.BufferedReader(raw)
        start = raw.peek(8)[:8]
        if start.startswith(PARQUET_START) or Path(path).suffix.lower() == ".parquet":
            if is_stdin or not Path(path).is_file():  # Parquet is read from its end.
                path = Path(stack.enter_context(TemporaryDirectory())) / "input.parquet"
                with path.open("wb") as copy:
                    shutil.copyfileobj(raw, copy)
            yield ParquetFiles([ParquetMember(Path(path))], source, options.na)
        elif start.startswith(b"ARROW1"):
            yield _whole(lambda: pl.read_ipc(raw.read()), "Arrow", source, options)
        elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            from pclang.tables.workbooks import sheet_as_csv

            text = sheet_as_csv(raw.read(), source, options.sheet)
            yield _Sheet(text, source, names, replace(options, separator=",", quotes=True))
        else:
            compression = next((name for key, name in _COMPRESSIONS.items() if start.startswith(key)), None)
            if compression:
                raw = stack.enter_context(xopen(raw, "rb", threads=0, format=compression))
            try:
                binary = io.BufferedReader(_Decompressed(raw, source), 1 << 16)
                if EVIDENCE_NAME.search(source):
                    yield WholeFile(
                        read_evidence(binary.read().decode("utf-8-sig"), source, variables), source
                    )
                else:
                    yield _text_file(binary, source, names, options, compression)
            except UnicodeDecodeError as error:
                raise DataError(
                    f"{source} is not {options.encoding} text ({error}). Check --encoding."
                ) from None


def _text_file(
    binary: Any, source: str, names: Sequence[str], options: ReadOptions, compression: str | None
) -> TableFile:
    start = binary.peek(1024)[:1024]
    try:
        options = replace(options, encoding=_keeping_the_mark(options.encoding, start, source))
        text = io.TextIOWrapper(binary, options.encoding, "surrogateescape", newline="")
    except LookupError:
        raise DataError(f"there is no text encoding called {options.encoding!r}") from None
    form = None if options.separator else _JSON.match(start.decode(options.encoding, "ignore"))
    if form is None:
        return TextFile(text, source, names, options, compression)
    read = pl.read_ndjson if form["lines"] else pl.read_json
    text.reconfigure(newline=None)
    content = text.read().removeprefix("\ufeff").encode(errors="surrogateescape")
    if b"NaN" in content:  # Python's `json` writes it, though it is no JSON.
        content = re.sub(rb'("(?:[^"\\]++|\\.)*+")|NaN', lambda found: found[1] or b"null", content)
    file = _whole(lambda: read(io.BytesIO(content), infer_schema_length=None), "JSON", source, options)
    (table,) = file.batches()
    if table.height == 1 and not form["list"] and any(column.dtype.is_nested() for column in table.columns):
        raise DataError(
            f"{source} is one JSON object, with {listing(table.header)}, and no table. Write a list with an "
            'object for each row, as pandas does with orient="records", or JSON Lines.'
        )
    return file


def _keeping_the_mark(encoding: str, start: bytes, source: str) -> str:
    """The same encoding by a name under which Python neither drops a byte-order mark nor writes its own."""
    name = codecs.lookup(encoding).name
    if name not in ("utf-16", "utf-32"):
        return "utf-8" if name == "utf-8-sig" else encoding
    for ordered in (f"{name}-le", f"{name}-be"):
        if start.startswith("\ufeff".encode(ordered)):
            return ordered
    raise DataError(f"{source} has no byte-order mark of {name}. If it is {name}-le or {name}-be, say which.")


def _whole(read: Callable[[], pl.DataFrame], form: str, source: str, options: ReadOptions) -> WholeFile:
    try:
        frame = read()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, RuntimeError) as error:
        expected = " with one object for each row" if form == "JSON" else ""
        cause = str(error).splitlines()[0][:200]
        raise DataError(f"{source} cannot be read as {form}{expected}: {cause}") from None
    place = lambda row: f"{source}, row {row + 1}"  # noqa: E731
    table = Table(frame.columns, columns_of(frame), frame.height, place, source, na=options.na)
    return WholeFile(replace(table, is_json=form == "JSON"), source)
