"""What `pclang.torch` and `pclang.jax` share: a circuit as a pure function of plain arrays.

Its results are each row's logarithm and, if asked for, that row's own gradient by each given `param`.
One run of the kernel gives them all, and the library multiplies by them in its own chain rule.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang import formats, tables
from pclang.api.circuit import Circuit
from pclang.api.model import Model, compile
from pclang.circuit import Graph
from pclang.cuda import NeedsHostRows
from pclang.errors import DataError
from pclang.files import StrPath
from pclang.runtime.param_engine import ParamEngine

Shape = tuple[int, ...]

FEWEST_RESIDENT_NUMBERS = 2**13
"""Fewer go through the `param`s' expressions more quickly in NumPy, copies included, than in CuPy."""


class CallShape(NamedTuple):
    """What the shapes of a call's arguments say."""

    positions: tuple[int, ...]
    """Of the `param`s that were given, among the circuit's."""
    rows: int | None
    """None if there are no cells, and all rows would have the same numbers."""


class ArrayFunction:
    def __init__(self, circuit: Graph | StrPath, threads: int | None) -> None:
        self.circuit = Circuit.of(circuit if isinstance(circuit, Graph) else formats.load(circuit))
        self.threads = threads
        self._models: dict[str, Model] = {}
        self.params = self.model("cpu").params
        self.shapes = [numbers.shape for numbers in self.params.values()]
        self._positions = {name: position for position, name in enumerate(self.params)}
        self._width = len(self.circuit.variables)

    def model(self, device: str) -> Model:
        if device not in self._models:
            self._models[device] = compile(self.circuit, threads=self.threads, device=device)
        return self._models[device]

    def cells_of(self, data: Any) -> NDArray[Any]:
        """Of a table, a file or a list. A bad cell is named here, while its place is still known."""
        rows = tables.read_rows(data, self.circuit.variables)
        if (is_outside := tables.outside(rows.cells, rows.variables).any(axis=1)).any():
            raise rows.outside_domain(int(is_outside.argmax()))
        return rows.cells

    def check(self, cells: Shape | None, params: Mapping[str, Any]) -> CallShape:
        """Shapes must be known before any number is, since the libraries trace a call without its numbers."""
        if cells is not None and (len(cells) != 2 or cells[1] != self._width):
            raise DataError(f"expected rows of shape (rows, {self._width}), not {tuple(cells)}")
        rows = None if cells is None else cells[0]
        for name, array in params.items():
            if name not in self._positions:
                self.model("cpu").log_evidence(params={name: 0})  # It raises, and suggests a name.
            shape, given = self.shapes[self._positions[name]], tuple(array.shape)
            if len(given) == len(shape) + 1 and given[1:] == shape and (rows is None or rows == given[0]):
                rows = given[0]
            elif given != shape:
                each = ", ".join(map(str, ("rows" if rows is None else rows, *shape))) + "," * (not shape)
                raise DataError(f"`{name}` must have the shape {shape} or ({each}), not {given}")
        return CallShape(tuple(self._positions[name] for name in params), rows)

    def result_shapes(self, positions: Sequence[int], rows: int, with_gradients: bool) -> list[Shape]:
        return [(rows,), *((rows, *self.shapes[position]) for position in positions if with_gradients)]

    def row_shapes(self, positions: Sequence[int]) -> list[Shape]:
        """Of one row of the cells, and of each of these `param`s."""
        return [(self._width,), *(self.shapes[position] for position in positions)]

    def evaluate(
        self,
        device: str,
        cells: Any,
        positions: Sequence[int],
        arrays: Sequence[Any],
        with_gradients: bool,
        rows: int,
        dtype: Any,
    ) -> list[Any]:
        """For NumPy arrays. With no cells, the logarithm is that of the circuit's condition."""
        model, in_order = self.model(device), self._in_order(positions, arrays)
        gradients: list[Any]
        if not positions:
            logs, gradients = np.array([model.log_evidence()]) if cells is None else model.log_prob(cells), []
        elif found := model.parametric.for_few_rows(
            cells, in_order, rows, with_gradients, dtype, is_in_loop=True
        ):
            logs, gradients = found
        elif with_gradients:
            logs, gradients = ParamEngine(model.parametric, in_order).row_gradients(cells)
        else:
            logs, gradients = ParamEngine(model.parametric, in_order).log_values(cells), []
        results = [logs.astype(dtype, "C", copy=False)]
        for position in positions if with_gradients else ():
            results.append(gradients[position].astype(dtype, "C", copy=False))
        return results

    def evaluate_resident(
        self, device: str, cells: Any, positions: Sequence[int], arrays: Sequence[Any], with_gradients: bool
    ) -> list[Any] | None:
        """The same for arrays on a GPU. None where that needs the host, or would be slower."""
        model: Any = self.model(device)
        if not positions:
            return [model.log_prob(cells)]
        sizes = [math.prod(array.shape) for array in (cells, *arrays) if array is not None]
        if sum(sizes) < FEWEST_RESIDENT_NUMBERS or not all(sizes):
            return None
        try:
            logs, gradients = model.evaluate_resident(
                cells, self._in_order(positions, arrays), with_gradients
            )
        except NeedsHostRows:
            return None
        return [logs, *(gradients[position] for position in positions if with_gradients)]

    def _in_order(self, positions: Sequence[int], arrays: Sequence[Any]) -> list[Any]:
        in_order = [None] * len(self.shapes)
        for at, position in enumerate(positions):
            in_order[position] = arrays[at]
        return in_order
