"""The body of a function that is being emitted for `param`s: its tables, and loads and stores of doubles."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import starts_of
from pclang.codegen.llvm.arrays import IRArray
from pclang.codegen.llvm.formulas import IRMath
from pclang.codegen.llvm.function import IRFunction
from pclang.codegen.llvm.values import F64, I64, POINTER, Value, vector
from pclang.codegen.params.layout import InputLayout


class ParamFunction(NamedTuple):
    function: Any
    tables: NDArray[np.int64]
    """The offset and the length of each table, and then the tables."""


def word(record: Value, field: Value | int) -> Value:
    return record.plus(field * 8).load(I64)


class ParamBody:
    def __init__(self, module: Any, name: str, layout: InputLayout, arguments: int) -> None:
        self.f = IRFunction(module, name, I64, [POINTER] * (1 + arguments))
        self._base, self.values = self.f.arguments[:2]
        self.layout, self.space, self.m = layout, layout.space, IRMath(self.f, 1, {})
        self._tables: list[NDArray[Any]] = []

    def finish(self) -> ParamFunction:
        self.f.builder.ret(I64(1))
        words = [np.ascontiguousarray(table).ravel().view(np.int64) for table in self._tables]
        offsets = 8 * (2 * len(words) + starts_of(list(map(len, words)))[:-1])
        header = np.column_stack([offsets, list(map(len, self._tables))]).ravel()
        return ParamFunction(self.f.ir, np.concatenate([header, *words]))

    def table(self, numbers: NDArray[Any]) -> tuple[Value, Value]:
        """The address and the length of an array of numbers that take 8 bytes each."""
        self._tables.append(numbers)
        offset, length = (word(self._base, 2 * len(self._tables) - back) for back in (2, 1))
        return self._base.plus(offset), length

    @contextmanager
    def each(self, *blocks: NDArray[Any]) -> Iterator[tuple[Value, Value]]:
        """A loop over the rows of these tables side by side. It gives each one's position and address."""
        records = np.hstack([np.ascontiguousarray(block).view(np.int64) for block in blocks])
        address, length = self.table(records)
        with self.f.for_(length) as at:
            yield at, address.plus(at * (8 * records.shape[1]))

    def get(self, array: Value, position: Value | int) -> Any:
        return IRArray(self.m, array.plus(position * 8).load(vector(F64, 1), align=8))

    def set(self, array: Value, position: Value | int, number: Any) -> None:
        array.plus(position * 8).store(IRArray(self.m, number).value[0])

    def add(self, array: Value, position: Value, number: Any) -> None:
        self.set(array, position, self.get(array, position) + number)

    def refuse_unless(self, is_fine: Any) -> None:
        with self.f.when(IRArray(self.m, is_fine).value[0] == 0.0, likely=False):
            self.f.builder.ret(I64(0))

    def parameter(self, position: Value, written: Value) -> Any:
        """A leaf's number: the value at this position or, for -1, the one at the address `written`."""
        return self.get((position >= 0).select(self.values.plus(position * 8), written), 0)
