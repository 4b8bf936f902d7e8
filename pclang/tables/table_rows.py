"""The rows of a table or a file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pclang.circuit import Domain, Variable
from pclang.circuit.arrays import Floats
from pclang.tables.encoding import NumberBlock, encode
from pclang.tables.frames import Frame
from pclang.tables.rows import Rows, expectation
from pclang.tables.table import Patch, Table
from pclang.tables.times import with_zone
from pclang.tables.values import values_like, values_of


class TableRows(Rows):
    __slots__ = ("columns", "table")

    def __init__(
        self,
        table: Table,
        variables: Sequence[Variable],
        columns: Sequence[int | None],
        frame: Frame | None = None,
        block: NumberBlock | None = None,
    ) -> None:
        """`columns` has the column of each variable, and `frame` is None for a file."""
        super().__init__(encode(table, variables, columns, block), variables, frame)
        self.table = table
        self.columns = columns

    def place(self, row: int) -> str:
        return self.table.place(int(row))

    def restore(self, filled: Floats) -> Any:
        """The user's kind of table; for a file, a Polars one."""
        if self.original is None:
            return self.completed(filled, as_text=False).patched().frame()
        return self.original.patched(patch for patch in self._patches(filled, True) if _changes(patch))

    def completed(self, filled: Floats, *, as_text: bool) -> Table:
        """A file's rows, with patches that fill them in. Unless `as_text`, variables get their own types."""
        return replace(self.table, patches=list(self._patches(filled, as_text or not self.table.separator)))

    def _patches(self, filled: Floats, keep_observed: bool) -> Iterator[Patch]:
        table = self.table
        for position, (variable, column) in enumerate(zip(self.variables, self.columns, strict=True)):
            name = variable.name if column is None else table.header[column]
            new = filled[:, position]
            if column is None or not keep_observed:
                values = values_of(new, variable.domain)
                if variable.domain.clock:
                    values = with_zone(values, table.styles.get(variable.name))
                yield Patch.whole(name, values, column)
                continue
            old = table.columns[column]
            rows = np.flatnonzero((self.cells[:, position] != new) & np.isfinite(new))
            values = values_of(new[rows], variable.domain)
            yield Patch(name, column, rows, old, values_like(old, values, variable, table), values)

    def value(self, row: int, column: int) -> object:
        source = self.columns[column]
        return None if source is None else self.table.columns[source][row]

    def _hint(self, value: object, domain: Domain) -> str:
        hint = expectation(value, domain)
        if domain.clock and self.table.source and re.fullmatch(r"[0-9]+([.,][0-9]+)?", str(value)):
            cure = 'pass date_format="iso" to pandas' if self.table.is_json else "format the cells as such"
            return f"{hint} A bare number has no unit: if it stands for a {domain.clock}, {cure}."
        other_mark = {".": ",", ",": "."}.get(self.table.decimal or "")
        if other_mark and domain.kind == "real" and not domain.clock and other_mark in str(value):
            return f"{hint} The decimal mark here is {self.table.decimal!r}."
        return hint

    def _way_out(self) -> str:
        if self.table.source is None:
            return super()._way_out()
        return "To accept such values, pass --unknown missing or --unknown impossible."


def _changes(patch: Patch) -> bool:
    return patch.column is None or len(patch.rows) > 0
