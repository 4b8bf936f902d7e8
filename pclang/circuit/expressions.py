"""Weights and leaf parameters as functions of a model's `param`s.

`Expressions` is a flat graph of operations, numbered operands first, with each one's value at the starting
numbers. Code that handles one number at a time holds an `Expression`, and does arithmetic on it. Code that
handles whole tables holds arrays of the expressions' numbers, and uses the methods that end in `_all`.
"""

import math
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pclang.circuit import operations
from pclang.circuit.arrays import Floats, Ints, extend
from pclang.circuit.operations import CONSTANT, ENTRY, SHARE, TOTAL, UNIT_TOTAL, Operation
from pclang.diagnostics import Span

NO_EXPRESSION = -1
"""In an array of expressions' numbers, this marks a number that depends on no `param`."""


class Param(NamedTuple):
    name: str
    shape: tuple[int, ...]
    first: int
    """The expression of its first entry. The others follow in row-major order."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def entries(self) -> Ints:
        """The expression of each entry, in the `param`'s shape."""
        return np.arange(self.first, self.first + self.size).reshape(self.shape)


def _arithmetic(operation: Operation, reflected: bool = False) -> Callable[["Expression", Any], "Number"]:
    def method(self: "Expression", other: Any) -> "Number":
        if not isinstance(other, int | float | Expression):
            return NotImplemented  # type: ignore[no-any-return]
        return self.table.apply(operation, *((other, self) if reflected else (self, other)))

    return method


@dataclass(slots=True, eq=False, repr=False)
class Expression:
    """A number that depends on a `param`.

    It equals only the same expression, and is always true, so that no shortcut for a 0 and no memo mistakes
    it for its present value. `float(…)` reads that value. Code whose result depends on it calls `decide`.
    """

    table: "Expressions"
    number: int
    value: float
    """At the starting numbers. It is an `int` where the file's arithmetic gives one."""

    def __float__(self) -> float:
        return float(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.number == self.number

    def __hash__(self) -> int:
        return hash((Expression, self.number))

    def __repr__(self) -> str:
        return f"<expression {self.number} = {self.value}>"

    def decide(self, cause: str = "it decides the circuit's structure", span: Span | None = None) -> float:
        """The present value, which no numbers given later may change. `cause` completes "because …"."""
        self.table.decisions.setdefault(self.number, Decision(cause, span))
        return self.value

    __add__, __radd__ = _arithmetic(operations.ADD), _arithmetic(operations.ADD, True)
    __sub__, __rsub__ = _arithmetic(operations.SUBTRACT), _arithmetic(operations.SUBTRACT, True)
    __mul__, __rmul__ = _arithmetic(operations.MULTIPLY), _arithmetic(operations.MULTIPLY, True)
    __truediv__, __rtruediv__ = _arithmetic(operations.DIVIDE), _arithmetic(operations.DIVIDE, True)
    __pow__, __rpow__ = _arithmetic(operations.POWER), _arithmetic(operations.POWER, True)

    def __neg__(self) -> "Number":
        return 0 - self


Number = float | Expression


class Decision(NamedTuple):
    """Why an expression's value is part of the circuit's structure."""

    cause: str
    span: Span | None


class Expressions:
    """Expressions are only ever added, so circuits and builders can share one table."""

    def __init__(self) -> None:
        self.params: dict[str, Param] = {}
        self.decisions: dict[int, Decision] = {}
        self.operations: list[Operation] = [CONSTANT, ENTRY]
        """Each distinct operation in the table."""
        self.codes = array("q")
        """For each expression, a position in `operations`."""
        self.operand_starts = array("q", [0])
        self.operands = array("q")
        self.values = array("d")
        self._known: dict[tuple[Any, ...], int] = {}
        self._shares: dict[tuple[Any, ...], list[Number]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}, "_shares": {}}

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, number: int) -> Expression:
        return Expression(self, int(number), self.values[number])

    def operation_of(self, number: int) -> Operation:
        return self.operations[self.codes[number]]

    def operands_of(self, number: int) -> Sequence[int]:
        return self.operands[self.operand_starts[number] : self.operand_starts[number + 1]]

    def values_of(self, numbers: ArrayLike) -> Floats:
        """The starting value of each of these expressions."""
        return np.asarray(np.frombuffer(self.values)[np.asarray(numbers, dtype=np.int64)])

    def declare(self, name: str, values: ArrayLike) -> Ints:
        """Add a `param`, and return its `entries`."""
        values = np.asarray(values, dtype=np.float64)
        self.params[name] = param = Param(name, values.shape, len(self))
        self._add_all(ENTRY, np.zeros((values.size, 0), dtype=np.int64), values)
        return param.entries

    # One number at a time. Equal expressions are one.

    def number_of(self, number: Number) -> int:
        """The expression's number. A plain number becomes a constant."""
        return number.number if isinstance(number, Expression) else self._add(CONSTANT, (), number)

    def apply(self, operation: Operation, *operands: Number, value: float | None = None) -> Number:
        """The operation's result. A caller that has worked out its `value` already passes that."""
        if operation is operations.MULTIPLY and 0 in operands:
            return 0.0 if value is None else value
        if operation in _NEUTRAL and operands[1] == _NEUTRAL[operation]:
            return operands[0]
        if operation in (operations.ADD, operations.MULTIPLY) and operands[0] == _NEUTRAL[operation]:
            return operands[1]
        if value is None:
            with np.errstate(all="ignore"):
                value = float(operation.compute(*(np.float64(float(operand)) for operand in operands)))
        if Expression not in map(type, operands):
            return value
        return Expression(self, self._add(operation, tuple(map(self.number_of, operands)), value), value)

    def shares(self, weights: Sequence[Number], *, scale: bool = False) -> list[Number]:
        """The probabilities of a distribution: each weight divided by their total.

        Numbers given later must keep the weights from being negative and, unless they are there to `scale`,
        must keep their total at 1. Plain numbers that need no scaling come back as they are.
        """
        if Expression not in map(type, weights):
            total = math.fsum(weights) if scale else 1.0
            return [weight / total for weight in weights]
        key = scale, *[each.number if type(each) is Expression else (each,) for each in weights]
        if key not in self._shares:  # A chain uses the same rows of its table at every step.
            self._shares[key] = self._new_shares(weights, scale)
        return list(self._shares[key])

    def _new_shares(self, weights: Sequence[Number], scale: bool) -> list[Number]:
        numbers = tuple(self.number_of(weight) for weight in weights if weight)
        if self._are_all_shares(numbers):
            return list(weights)
        total = math.fsum(weights)
        whole = self._add(TOTAL if scale else UNIT_TOTAL, numbers, total)
        values = [float(weight) / total for weight in weights]
        return [
            Expression(self, self._add(SHARE, (self.number_of(weight), whole), value), value)
            if weight
            else 0.0
            for weight, value in zip(weights, values, strict=True)
        ]

    def _are_all_shares(self, numbers: tuple[int, ...]) -> bool:
        """Whether these are exactly the shares of one total."""
        if any(self.operation_of(number) is not SHARE for number in numbers):
            return False
        parts, wholes = zip(*map(self.operands_of, numbers), strict=True)
        return len(set(wholes)) == 1 and sorted(parts) == sorted(self.operands_of(wholes[0]))

    def _add(self, operation: Operation, operands: tuple[int, ...], value: float) -> int:
        code = self._code(operation)
        number = self._known.setdefault((code, *operands) if operands else (code, value), len(self.codes))
        if number == len(self.codes):
            self.values.append(value)
            self.codes.append(code)
            self.operands.extend(operands)
            self.operand_starts.append(len(self.operands))
        return number

    def _code(self, operation: Operation) -> int:
        if operation not in self.operations:
            self.operations.append(operation)
        return self.operations.index(operation)

    # Whole tables. These take and return arrays of expressions' numbers, and merge nothing.

    def constants_all(self, values: ArrayLike) -> Ints:
        values = np.asarray(values, dtype=np.float64)
        return self._add_all(CONSTANT, np.zeros((values.size, 0), dtype=np.int64), values)

    def apply_all(self, operation: Operation, *operands: ArrayLike) -> Ints:
        """`apply` for each item of arrays that broadcast together."""
        columns = np.broadcast_arrays(*operands)
        with np.errstate(all="ignore"):
            values = operation.compute(*map(self.values_of, columns))
        return self._add_all(operation, np.stack(columns, axis=-1), np.asarray(values))

    def _add_all(self, operation: Operation, operands: Ints, values: Floats) -> Ints:
        first = len(self)
        self.codes += array("q", [self._code(operation)]) * values.size
        extend(self.operand_starts, len(self.operands) + operands.shape[-1] * np.arange(1, values.size + 1))
        extend(self.operands, operands)
        extend(self.values, values)
        return np.arange(first, len(self)).reshape(values.shape)


_NEUTRAL = {operations.ADD: 0, operations.SUBTRACT: 0, operations.MULTIPLY: 1, operations.DIVIDE: 1}
"""The right operand that changes nothing."""


@dataclass(frozen=True, eq=False)
class Bindings:
    """Which of a graph's numbers are expressions. The others have `NO_EXPRESSION`."""

    expressions: Expressions
    weights: Ints
    """For each of `Graph.weights`."""
    parameters: Ints
    """For each of `Graph.parameters`."""
