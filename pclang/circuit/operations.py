"""The operations that parameter expressions are made of. Each works on numbers and on arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Operation(NamedTuple):
    name: str
    """As the language spells it."""
    compute: Callable[..., Any]
    slopes: Callable[..., Sequence[Any]]
    """Given the result and then the operands, the result's derivative by each operand."""

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Lambdas cannot be pickled, and each built-in operation must stay one object."""
        return (_named, (self.name,)) if is_built_in(self) else (Operation, tuple(self))


_BY_NAME: dict[str, Operation] = {}


def is_built_in(operation: Operation) -> bool:
    return _BY_NAME.get(operation.name) is operation


def _named(name: str) -> Operation:
    return _BY_NAME[name]


def _define(name: str, compute: Callable[..., Any], slopes: Callable[..., Sequence[Any]]) -> Operation:
    _BY_NAME[name] = Operation(name, compute, slopes)
    return _BY_NAME[name]


def _zero_slopes(result: Any, *operands: Any) -> Sequence[Any]:
    return [0.0] * len(operands)


def _power_slopes(result: Any, base: Any, exponent: Any) -> Sequence[Any]:
    by_base = np.where(exponent == 0, 0.0, exponent * base ** (exponent - 1))
    return by_base, np.where(result == 0, 0.0, result * np.log(base))


def _quotient_slopes(result: Any, above: Any, below: Any) -> Sequence[Any]:
    return 1 / below, -result / below


# These two have no operands: their values are given.
CONSTANT = _define("constant", np.positive, _zero_slopes)
ENTRY = _define("entry", np.positive, _zero_slopes)
"""One number of a `param`."""

ADD = _define("+", np.add, lambda result, a, b: (1.0, 1.0))
SUBTRACT = _define("-", np.subtract, lambda result, a, b: (1.0, -1.0))
MULTIPLY = _define("*", np.multiply, lambda result, a, b: (b, a))
DIVIDE = _define("/", np.divide, _quotient_slopes)
FLOOR_DIVIDE = _define("//", np.floor_divide, _zero_slopes)
REMAINDER = _define("%", np.remainder, lambda result, a, b: (1.0, -np.floor_divide(a, b)))
POWER = _define("**", np.power, _power_slopes)
EXP = _define("exp", np.exp, lambda result, x: (result,))
LOG = _define("log", np.log, lambda result, x: (1 / x,))
SQRT = _define("sqrt", np.sqrt, lambda result, x: (0.5 / result,))
ABS = _define("abs", np.abs, lambda result, x: (np.where(x < 0, -1.0, 1.0),))
MIN = _define("min", np.minimum, lambda result, a, b: (a <= b, a > b))
MAX = _define("max", np.maximum, lambda result, a, b: (a >= b, a < b))
LESS = _define("<", np.less, _zero_slopes)
EQUAL = _define("==", np.equal, _zero_slopes)

TOTAL = _define("sum", lambda *items: sum(items), lambda result, *items: [1.0] * len(items))
"""The sum of any number of weights, none of which may be negative."""
UNIT_TOTAL = _define("unit sum", TOTAL.compute, TOTAL.slopes)
"""The same, for probabilities, which must add up to 1 but for rounding."""
SHARE = _define("share", np.divide, _quotient_slopes)
"""A weight divided by the `TOTAL` or `UNIT_TOTAL` that it is part of."""

ARITHMETIC = {
    operation.name: operation
    for operation in (ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, REMAINDER, POWER)
}
