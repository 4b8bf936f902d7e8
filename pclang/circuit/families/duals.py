"""Arrays of dual numbers, which carry a derivative through any NumPy code that they are given to."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from pclang.circuit.operations import ADD, DIVIDE, EXP, LOG, SQRT, SUBTRACT


def _unless_infinite(factor: Any) -> Any:
    """A product with an infinite bound stays where it is."""
    return np.where(is_infinite, 0.0, factor) if (is_infinite := np.isinf(factor)).any() else factor


_RULES: dict[Any, Callable[..., Any]] = {
    **{each.compute: each.slopes for each in (ADD, SUBTRACT, DIVIDE, SQRT, EXP, LOG)},
    np.multiply: lambda result, a, b: (_unless_infinite(b), _unless_infinite(a)),
    np.negative: lambda result, x: (-1.0,),
    np.expm1: lambda result, x: (np.exp(x),),
    np.log1p: lambda result, x: (1 / (1 + x),),
    np.power: lambda result, x, n: (n * x ** (n - 1), result * np.log(x)),
    np.nextafter: lambda result, x, towards: (1.0, 0.0),
}
"""From a function's result and its operands, its derivative by each operand."""

_FLAT = (np.floor, np.ceil, np.rint, np.isnan, np.isinf, np.isfinite)
_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_REARRANGING = (
    np.stack,
    np.hstack,
    np.column_stack,
    np.concatenate,
    np.broadcast_to,
    np.zeros_like,
    np.atleast_1d,
)


class StandIn(ABC):
    """Takes an array's place in NumPy code, to record what is done to it. A `Dual` may be made of two."""

    @abstractmethod
    def like(self, number: Any) -> "StandIn":
        """The number as a stand-in of this kind."""

    def loop(self, going: Callable[..., Any], step: Callable[..., Any], state: tuple[Any, ...]) -> Any:
        """`Math.loop`, for a state that this is part of."""
        raise NotImplementedError


def value_of(number: Any) -> Any:
    return number.value if type(number) is Dual else number


def slope_of(number: Any) -> Any:
    return number.slope if type(number) is Dual else np.zeros(np.shape(number))


class Dual(NDArrayOperatorsMixin):
    """`value + slope * ε`, for an ε above 0 and below every positive number.

    Comparisons see the ε. So at a point where a formula changes branch, all its tests agree on one side.
    """

    def __init__(self, value: Any, slope: Any) -> None:
        self.value: Any
        self.slope: Any
        if type(value) is not np.ndarray and isinstance(value, StandIn):
            self.value, self.slope = value, value.like(slope)
            return
        self.value = np.asarray(value)
        self.slope = (
            slope if np.shape(slope) == self.value.shape else np.broadcast_to(slope, self.value.shape)
        )

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        values = list(map(value_of, operands))
        if function in _RULES:
            result = function(*values)
            slope: Any = 0.0
            for operand, factor in zip(operands, _RULES[function](result, *values), strict=True):
                if type(operand) is Dual:
                    part = operand.slope * factor
                    if np.isnan(part).any():  # What does not move has no effect.
                        part = np.where(operand.slope == 0, 0.0, part)
                    slope = slope + part
            return Dual(result, slope)
        if function in _ORDERS:
            is_tie = (values[0] == values[1]) & np.isfinite(values[0])
            return (
                np.where(is_tie, function(*map(slope_of, operands)), function(*values))
                if is_tie.any()
                else function(*values)
            )
        if function is np.absolute:
            return np.where(self < 0, -self, self)
        if function in (np.minimum, np.maximum):
            return np.where((operands[0] < operands[1]) == (function is np.minimum), *operands)
        return function(*values) if function in _FLAT else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            mask, *sides = arguments
            return Dual(np.where(mask, *map(value_of, sides)), np.where(mask, *map(slope_of, sides)))
        if function is np.clip:
            return np.minimum(np.maximum(arguments[0], arguments[1]), arguments[2])
        if function is np.broadcast_arrays:
            return tuple(map(Dual, function(*map(value_of, arguments)), map(slope_of, arguments)))
        if function not in _REARRANGING:
            return NotImplemented
        first, *rest = arguments
        parts = [
            part(first) if type(first) is Dual else list(map(part, first)) for part in (value_of, slope_of)
        ]
        return Dual(*(function(part, *rest, **options) for part in parts))

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("a plain array would lose the derivative")

    def __getitem__(self, key: Any) -> "Dual":
        return Dual(self.value[key], self.slope[key])

    def __setitem__(self, key: Any, numbers: Any) -> None:
        self.value[key], self.slope[key] = value_of(numbers), slope_of(numbers)

    def __len__(self) -> int:
        return len(self.value)

    def reshape(self, *shape: int) -> "Dual":
        return Dual(self.value.reshape(shape), self.slope.reshape(shape))

    def ravel(self) -> "Dual":
        return self.reshape(-1)

    @property
    def T(self) -> "Dual":
        return Dual(self.value.T, self.slope.T)

    @property
    def size(self) -> int:
        return int(self.value.size)
