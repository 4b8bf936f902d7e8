"""What an instruction's emitter can use: the program's streams, the tile's scratch memory and the output."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from pclang.codegen.kernel.layout import PARAMETERS, Line
from pclang.codegen.kernel.semirings import Element, Probabilities, Semiring
from pclang.codegen.kernel.tiles import Tile
from pclang.codegen.llvm.formulas import IRMath
from pclang.codegen.llvm.function import IRFunction, IRVariable
from pclang.codegen.llvm.values import F64, I8, I32, I64, Type, Value, size_of, vector


class Stream:
    """A cursor that reads one part of the program front to back."""

    def __init__(self, cursor: IRVariable) -> None:
        self.cursor = cursor

    def take(self, size: Value | int) -> Value:
        """The address of the next `size` bytes."""
        address = self.cursor.value
        self.cursor.value = address.plus(size)
        return address

    def word(self) -> Value:
        return self.take(4).load(I32).to(I64)

    def number(self) -> Value:
        return self.take(8).load(F64, align=4)


class _EntryArguments(dict[str, Value]):
    """The kernel's `PARAMETERS`. A function loads only those that it uses, as it starts."""

    def __init__(self, function: IRFunction) -> None:
        self._function = function

    def __missing__(self, name: str) -> Value:
        offset = 8 * list(PARAMETERS).index(name)
        self[name] = self._function.load_on_entry(self._function.arguments[0], offset, PARAMETERS[name])
        return self[name]


class EmitContext:
    """The program's cursors, scratch memory and output, for one emitted function.

    The function's first argument is the address of the block of `PARAMETERS`.
    """

    def __init__(
        self,
        function: IRFunction,
        tile: Tile,
        semiring: Semiring,
        dtype: np.dtype[Any],
        callees: dict[object, Any],
    ) -> None:
        self.f, self.tile, self.semiring, self.dtype = function, tile, semiring, dtype
        self.arguments: dict[str, Value] = _EntryArguments(function)
        self.program, self.scratch = self.arguments["program"], self.arguments["scratch"]
        self.code, self.weights, self.tables = (Stream(function.variable(self.program)) for _ in range(3))
        self.components = len(self.semiring.zero)
        self.formula_lanes = min(self.tile.rows, max(self.tile.lanes, self.tile.accumulators // 8))
        self.math = IRMath(function, self.formula_lanes, callees)

    @property
    def probabilities(self) -> Probabilities:
        assert isinstance(self.semiring, Probabilities)
        return self.semiring

    def line(self, line: Line) -> Value:
        return self.scratch.plus(line * self.tile.line)

    @property
    def real_rows(self) -> Value:
        """How many of the tile's rows are not there just to fill it."""
        return self.line(Line.REAL_ROWS).load(I64)

    @property
    def is_consecutive(self) -> Value:
        """Whether the tile is full, and its rows follow one another."""
        return (self.arguments["first"] >= 0) & (self.real_rows == self.tile.rows)

    def place(self) -> Value:
        """Read an operand that is an offset in scratch memory, and give its address."""
        return self.scratch.plus(self.code.word())

    def pooled(self) -> Value:
        """Read an operand that is an offset in the program's pool, and give its address."""
        return self.program.plus(self.code.word())

    def repeat(self) -> AbstractContextManager[None]:
        """Read an operand that is a count, and run the body so many times."""
        return self.f.repeat(self.code.word())

    @contextmanager
    def strips(self, lanes: int) -> Iterator["Strip"]:
        """Go over the tile so many rows at a time. Each strip reads the same code and weights."""
        starts = self.code.cursor.value, self.weights.cursor.value
        with self.f.for_(self.tile.rows, lanes) as row:
            self.code.cursor.value, self.weights.cursor.value = starts
            yield Strip(self, row, lanes)

    def weight(self, lanes: int) -> Element:
        """Read the next weight, into all lanes."""
        return self.element_at(self.weights.take(self.semiring.constant_size), lanes)

    def element_at(self, address: Value, lanes: int) -> Element:
        """One constant of the program, in all lanes."""
        offsets = range(0, self.semiring.constant_size, 8)
        return self.semiring.decode(tuple(address.plus(at).load(F64).spread(lanes) for at in offsets))

    def accumulator(self, initial: Element) -> "Accumulator":
        return Accumulator([self.f.variable(component) for component in initial])

    def zero(self, lanes: int) -> Element:
        return tuple(self.f.constant(component, F64, lanes) for component in self.semiring.zero)

    def prefetch_next_tile(self, row: Value, column: Value, row_stride: Value, column_stride: Value) -> None:
        """Called for each column of a group of rows, this covers the group's cells in the next tile."""
        step = (column_stride < row_stride).select(column_stride * self.tile.lanes, column_stride)
        row.plus(row_stride * self.tile.rows).plus(column * step).prefetch()

    @contextmanager
    def writing(self, lanes: int | None = None) -> Iterator[tuple["Strip", Value]]:
        """Loop over the strips, with the line to fill for the output that `Assembler.start_output` named."""
        output = self.code.word()
        line = self.scratch.plus(output) if self.tile.gathers_outputs else self.line(Line.RESULT)
        with self.strips(lanes or self.formula_lanes) as strip:
            yield strip, line
        if not self.tile.gathers_outputs:
            column = self.arguments["out"].plus(output * self.arguments["out_column_stride"])
            results, numbers = Strip(self, self.f.constant(0), self.tile.rows), self.line(Line.ROW_NUMBERS)
            for row in range(self.tile.rows):
                with self.f.when(self.real_rows > row) if row else nullcontext():
                    address = column.plus(results.read(numbers, I64)[row] * self.arguments["out_row_stride"])
                    address.store(results.read(line)[row])


class Accumulator:
    """An element of the semiring that a loop updates."""

    def __init__(self, variables: Sequence[IRVariable]) -> None:
        self._variables = variables

    @property
    def value(self) -> Element:
        return tuple(variable.value for variable in self._variables)

    @value.setter
    def value(self, element: Element) -> None:
        for variable, component in zip(self._variables, element, strict=True):
            variable.value = component

    def replace(self, mask: Value, element: Element) -> None:
        """Take this element in the rows of the mask, and keep the old one in the others."""
        self.value = tuple(mask.select(*parts) for parts in zip(element, self.value, strict=True))


@dataclass(frozen=True)
class Strip:
    """Some adjacent rows of the tile."""

    context: EmitContext
    row: Value
    lanes: int

    def read(self, line: Value, element: Type = F64) -> Value:
        return line.plus(self.row * size_of(element)).load(vector(element, self.lanes))

    def write(self, line: Value, value: Value) -> None:
        line.plus(self.row * (size_of(value.type) // self.lanes)).store(value)

    def load(self, slot: Value) -> Element:
        context = self.context
        return tuple(self.read(slot.plus(part * context.tile.line)) for part in range(context.components))

    def store(self, slot: Value, element: Element) -> None:
        for part, component in enumerate(self.context.semiring.settle(element)):
            self.write(slot.plus(part * self.context.tile.line), component)

    def fail(self, mask: Value) -> None:
        """Give up these rows."""
        failed = self.context.line(Line.FAILED)
        self.write(failed, self.read(failed, I8) | mask.to(I8))
