"""Users' arrays, dicts, tables and files as rows of cells, and results in the same form.

| step | modules |
|---|---|
| A file to columns | `opening`, `text_files` (`layout`, `row_rules`, `totals`), `workbooks` or `parquet` |
| A table in memory to columns | `frames` |
| Columns to cells | `encoding`, with `parsers`, `spellings` and `times`; `typed` where no variable is known |
| Arrays, dicts and one-row tables to cells | `arrays`, `records`, `one_row` |
| Cells back to columns | `values`, as the patches of `table_rows` |
| Batches to a file | `writing`, with `text_blocks` or `parquet` |

Arrays and dicts need no table library, so everything that does is imported on first use.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from pclang.circuit import Variable
from pclang.tables.arrays import array_rows
from pclang.tables.names import positions as positions
from pclang.tables.one_row import OneRow, one_row_cells
from pclang.tables.options import ReadOptions as ReadOptions
from pclang.tables.records import RecordRows
from pclang.tables.rows import Rows as Rows
from pclang.tables.rows import outside as outside

if TYPE_CHECKING:
    from pclang.tables.sources import read_frame as read_frame
    from pclang.tables.sources import read_table as read_table
    from pclang.tables.table import Table as Table
    from pclang.tables.typed import typed_column as typed_column
    from pclang.tables.values import to_table as to_table

_LAZY_NAMES = {
    "Table": "table",
    "read_frame": "sources",
    "read_table": "sources",
    "to_table": "values",
    "typed_column": "typed",
}


def read_rows(
    data: Any, variables: Sequence[Variable], missing: Iterable[str] = (), options: ReadOptions | None = None
) -> Rows:
    """Encode `data`: a 2-D array, a dict, a table or a file's path.

    A table may lack the columns named in `missing`. `options` say how a text file is read.
    """
    is_default = missing is None or (type(missing) is tuple and not missing)
    absent = () if is_default else positions(missing, variables, "missing")
    if isinstance(data, np.ndarray):
        return array_rows(data, variables)
    if isinstance(data, Rows):
        return data
    if isinstance(data, Mapping):
        return RecordRows(data, variables)
    if has_names(data):

        def read() -> Rows:
            from pclang.tables.sources import table_rows

            return table_rows(data, variables, absent, options or ReadOptions())

        cells = None if options else one_row_cells(data, variables, absent)
        return read() if cells is None else OneRow(cells, variables, read)
    return array_rows(data, variables)


def has_names(data: Any) -> bool:
    """Whether `data` is a table or a file, whose columns go by name and not by position."""
    return isinstance(data, str | os.PathLike) or hasattr(type(data), "columns") or hasattr(data, "header")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
        return value
