"""Rows of cells that remember where they came from."""

import os
import re
import reprlib
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import Domain, Variable
from pclang.circuit.arrays import Bools, Floats
from pclang.circuit.clocks import EXAMPLES
from pclang.errors import DataError
from pclang.tables.names import closest, listing
from pclang.tables.spellings import EXACT_INTEGERS


class Rows:
    """An array's rows. Subclasses speak for dicts and tables.

    `cells` has a column for each variable, in declaration order. NaN is missing, and infinity
    stands for a value that has no cell, such as an unknown label.
    """

    __slots__ = ("cells", "original", "variables")
    single = False
    """Whether the user gave one row on its own, and expects results without the row axis."""

    def __init__(self, cells: NDArray[Any], variables: Sequence[Variable], original: Any) -> None:
        self.cells = cells
        self.variables = variables
        self.original = original

    def place(self, row: int) -> str:
        """How the user would find this row."""
        return f"row {row}"

    def restore(self, filled: Floats) -> Any:
        """The kind of data that came in, with the cells of `filled` where it had none."""
        return filled

    def outside_domain(self, row: int, column: int | None = None) -> DataError:
        """The error for a cell of `row`: by default the first that its variable cannot take."""
        row = int(row)
        if column is None:
            column = int(outside(self.cells[row : row + 1], self.variables)[0].argmax())
        variable = self.variables[column]
        value = self.value(row, column)
        if isinstance(value, np.generic):
            value = value.item()
        return DataError(
            f"{self.place(row)}, column {variable.name!r}: {shown(value)} is outside the domain. "
            f"{self._hint(value, variable.domain)} {self._way_out()}"
        )

    def value(self, row: int, column: int) -> object:
        """What the user gave for this cell."""
        return self.original[row, column]

    def _hint(self, value: object, domain: Domain) -> str:
        if domain.kind == "labels":
            last = len(domain.states) - 1
            return f"An array holds a label's position: 0 to {last} for {listing(domain.states)}."
        return expectation(value, domain)

    def _way_out(self) -> str:
        return 'To accept such values, pass unknown="missing" or unknown="impossible".'


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length():,} bits"
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 80
    return brief.repr(value)


def expectation(value: object, domain: Domain) -> str:
    """What would have fitted `domain` in place of `value`."""
    if domain.kind == "labels":
        near = closest(value, map(str, domain.states)) if isinstance(value, str) else None
        return f"Did you mean {near!r}?" if near is not None else f"Expected one of {listing(domain.states)}."
    if domain.clock:
        return f"Expected a {domain.clock}, such as {EXAMPLES[domain.clock]}."
    if domain.kind == "real":
        return "Expected a finite number."
    if domain.kind == "bool":
        return "Expected true or false, or 1 or 0."
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 100:
        value = int(value)
    if domain.is_whole and isinstance(value, Integral | Real) and abs(value) > EXACT_INTEGERS:  # type: ignore[operator]
        return "Whole numbers above 2**53 cannot all be held exactly."
    if domain.is_whole:
        return "Expected a whole number, 0 or more." if domain.kind == "count" else "Expected a whole number."
    if isinstance(domain.states, range) and domain.states.step == 1:
        return f"Expected a whole number from {domain.states[0]} to {domain.states[-1]}."
    return f"Expected one of {listing(domain.states)}."


def outside(cells: NDArray[Any], variables: Sequence[Variable]) -> Bools:
    """Which cells are neither missing nor in their variable's domain."""
    faults = np.empty(cells.shape, dtype=bool, order="F")
    for column, variable in enumerate(variables):
        values = cells[:, column].astype(np.float64, copy=False)
        faults[:, column] = ~(_inside(values, variable.domain) | np.isnan(values))
    return faults


def _inside(values: Floats, domain: Domain) -> Bools:
    if domain.kind == "real":
        return np.isfinite(values)
    if domain.kind == "integer":
        return np.asarray(np.isfinite(values) & (values == np.floor(values)))
    if domain.kind == "integers":
        return np.isin(values, domain.cells)
    end = np.inf if domain.kind == "count" else len(domain.states)
    inside: Bools = (values >= 0) & (values < end) & (values == np.floor(values))
    return inside


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")  # A pandas table is slow to say what it lacks.


def is_meant_as_event(given: object) -> bool:
    """Whether what should be a file of rows is no file, and reads as an event."""
    if not isinstance(given, str) or os.path.exists(given):  # noqa: PTH110  # `Path` raises on long text.
        return False
    return bool(re.search(r"[<>]|(^|\s)(=|==|!=|and|or|not|in)\s|^[\w\[\]]+[=!]=?[^/\\]*$", given))
