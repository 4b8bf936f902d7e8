"""Log probabilities and gradients with `params=` for a few rows, in native code from end to end.

NumPy takes tens of microseconds for a set of numbers, however few they are, and far longer if leaves have
`param`s. This takes about one microsecond, but does each row on its own. It raises no errors: a call with
any fault gets None, and `ParamEngine` then runs it again and says what is wrong.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from pclang.circuit import operations
from pclang.circuit.arrays import Floats
from pclang.codegen.llvm.arrays import Untraceable
from pclang.codegen.params.body import ParamFunction
from pclang.codegen.params.functions import emit_evaluation, emit_gradient, emit_inputs
from pclang.codegen.params.joint_code import MOST_VARIABLES
from pclang.codegen.params.layout import InputLayout
from pclang.codegen.params.leaves import leaf_groups
from pclang.codegen.plan import queries
from pclang.codegen.plan.gradients import gradients
from pclang.runtime import jit
from pclang.runtime.engine import Engine, OneRowCall

# Estimated costs. The unit is the time that one row takes for one edge.
_ROW, _LEAF = 9000, 100
_NUMPY, _NUMPY_FOR_LEAVES = 130_000, 600_000
_ROWS_IN_TILE = 8  # A tile takes as long as so many single rows, however few it holds.


def most_rows(layout: InputLayout, engine: Engine) -> tuple[int, int]:
    """Up to how many rows `ParamRows` is quicker: for a call that may be the only one, and in a loop."""
    space, graph = layout.space, layout.graph
    if engine.options.backend or any(len(joint.nodes) > MOST_VARIABLES for joint in space.joints):
        return 0, 0
    are_short = [group.form.is_short for group in leaf_groups(space.leaves)]
    are_short += [False for stage in space.evaluation.stages if not operations.is_built_in(stage.operation)]
    are_short += [True] * len(space.joints)
    row = _ROW + sum(10 * len(joint.nodes) ** 3 for joint in space.joints)
    row += graph.num_edges + len(space.start) + _LEAF * len(graph.input_leaves)
    most = max(1, (_NUMPY + _NUMPY_FOR_LEAVES * len(are_short) + _ROWS_IN_TILE * graph.num_edges) // row)
    return most * all(are_short), most


class ParamRows:
    """For one kind of call: with cells or for the mass alone, and with or without gradients."""

    def __init__(
        self, layout: InputLayout, engine: Engine, mass_engine: Engine, with_cells: bool, with_gradients: bool
    ) -> None:
        self.layout, self.with_cells, self.with_gradients = layout, with_cells, with_gradients
        self._target = engine.options.target
        plan: Any = (gradients,) if with_gradients else (queries.log_root, "summed")
        self.query = engine.query(*plan) if with_cells else None
        self.mass_query = mass_engine.query(*plan) if layout.is_unnormalized else None
        self._idle: list[_Buffers] = []
        self.functions: dict[str, tuple[Any, NDArray[np.int64]]] = {}
        try:
            self._compile("evaluate", emit_evaluation)
            if self.query:
                self._compile("inputs", emit_inputs, True)
            if self.mass_query:
                self._compile("mass inputs", emit_inputs, False)
            if with_gradients:
                self._compile("gradient", emit_gradient, with_cells)
        except Untraceable:
            self.functions.clear()

    def _compile(self, name: str, emit: Callable[..., ParamFunction], *options: bool) -> None:
        with jit.BUILDING:
            function, tables = emit(module := ir.Module(), "params", self.layout, *options)
            address = jit.link(module, "params", self._target)
        signature = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * len(function.args))
        self.functions[name] = signature(address), tables

    def run(
        self, cells: NDArray[Any] | None, arrays: Sequence[Any], rows: int, dtype: Any
    ) -> tuple[Any, list[Any]] | None:
        """Each row's logarithm and, if they are wanted, each row's gradient by each of the arrays.

        There is an array or None for each `param`. Their shapes have been checked.
        """
        if not self.functions:
            return None
        try:
            buffers = self._idle.pop()
        except IndexError:
            buffers = _Buffers(self)
        logs = np.empty(rows, dtype)
        gradients: list[Any] = []
        by_row, wanted = [], []
        for array, start, entries, slopes in zip(arrays, *buffers.params, strict=True):
            gradients.append(None)
            if array is None:
                entries[...] = start
                continue
            if array.dtype.kind not in "fiub":
                return None
            if rows == 1 or array.ndim == start.ndim:
                entries[...] = array
            else:
                by_row.append((entries, array))
            if self.with_gradients:
                gradients[-1] = np.empty((rows, *start.shape), dtype)
                wanted.append((gradients[-1], slopes))
        log_mass = None
        for row in range(rows):
            for entries, array in by_row:
                entries[...] = array[row]
            if (by_row or not row) and (log_mass := buffers.find_mass()) is None:
                return None
            assert log_mass is not None
            if cells is None:
                logs[row] = log_mass + self.layout.log_offset
            elif (log := buffers.find_log(cells[row])) is None:
                return None
            else:
                logs[row] = log - log_mass
            if wanted:
                buffers.differentiate()
                for result, slopes in wanted:
                    result[row] = slopes
        self._idle.append(buffers)
        return logs, gradients


class _Buffers:
    """One thread's arrays, and the native functions with the addresses of those bound."""

    def __init__(self, shared: ParamRows) -> None:
        layout, space = shared.layout, shared.layout.space
        self._values, self._slopes = space.start[:, 0].copy(), np.empty(len(space.start))
        self._zeros, self._zeros_at_start = space.zeros, self._values[space.zeros].tobytes()
        starts = list(space.params.values())
        self.params = starts, *(
            [array[own].reshape(start.shape) for own, start in zip(space.slices, starts, strict=True)]
            for array in (self._values, self._slopes)
        )  # fmt: skip
        """For each `param`: its starting numbers, and its parts of the values and of the slopes."""

        def bound(name: str, *arrays: Floats | None) -> Any:
            function, tables = shared.functions[name]
            addresses = (
                None if each is None else each.ctypes.data for each in (tables, self._values, *arrays)
            )
            return partial(function, *map(ctypes.c_void_p, addresses))

        self._evaluate = bound("evaluate")
        self._mass = mass = (
            OneRowCall(shared.mass_query, 1, layout.mass.input_count) if shared.mass_query else None
        )
        if mass:
            self._write_mass_inputs = bound("mass inputs", None, mass.inputs)
        of_row: Sequence[Floats | None] = [None] * 3
        if shared.query:
            self._row = row = OneRowCall(shared.query, len(layout.graph.variables), layout.graph.input_count)
            self._write_inputs = bound("inputs", row.cells, row.inputs)
            of_row = row.cells, row.inputs, row.out
        if shared.with_gradients:
            self.differentiate = bound("gradient", self._slopes, mass.out if mass else None, *of_row)

    def find_mass(self) -> float | None:
        """Work out the values from their entries, and then the log of the mass."""
        if not self._evaluate():
            return None
        if self._zeros_at_start and self._values[self._zeros].tobytes() != self._zeros_at_start:
            return None  # The claim `deterministic` must be proved again.
        if self._mass is None:
            return 0.0
        self._write_mass_inputs()
        return log if self._mass.run() and (log := self._mass.out.item(0)) > -np.inf else None

    def find_log(self, cells: NDArray[Any]) -> float | None:
        self._row.cells[0] = cells
        self._write_inputs()
        return self._row.out.item(0) if self._row.run() else None
