"""Numbers too small for a float, such as `exp(-800)` or the probability of a far tail."""

import math
import operator
import sys
from collections.abc import Callable
from decimal import MIN_EMIN, Context, Decimal
from typing import Any

SMALLEST = sys.float_info.min
"""Below this a float loses digits."""

_Binary = Callable[[Any, Any], Any]
_LARGEST_LOG = math.log(sys.float_info.max)


def log_of(number: float) -> float:
    """The logarithm of its size."""
    return number.log if isinstance(number, LoggedFloat) else math.log(abs(number)) if number else -math.inf


def _sign(number: float) -> int:
    """It is known also for a number that has underflowed, whose float is a zero with a sign."""
    return int(math.copysign(1, number.real)) if number else 0


def is_tiny(number: object) -> bool:
    """Whether the float has lost digits that the logarithm still has."""
    return isinstance(number, LoggedFloat) and abs(number.real) < SMALLEST and number.log > -math.inf


def _sum(a: float, b: float, b_sign: int = 1) -> tuple[int, float]:
    (small, small_sign), (large, sign) = sorted([(log_of(a), _sign(a)), (log_of(b), b_sign * _sign(b))])
    if small == -math.inf:
        return sign, large
    if sign == small_sign:
        return sign, large + math.log1p(math.exp(small - large))
    return (sign, large + math.log(-math.expm1(small - large))) if small < large else (0, -math.inf)


_IN_LOGS: dict[_Binary, Callable[[float, float], tuple[int, float]]] = {
    operator.add: _sum,
    operator.sub: lambda a, b: _sum(a, b, -1),
    operator.mul: lambda a, b: (_sign(a) * _sign(b), log_of(a) + log_of(b)),
    operator.truediv: lambda a, b: (_sign(a) * _sign(b), log_of(a) - log_of(b)),
    operator.pow: lambda a, b: (_sign(a) if b % 2 else 1, log_of(a) * b.real),
}
"""The sign and the logarithm of each operator's result."""


def in_logs(function: _Binary, a: float, b: float) -> Any:
    """`function(a, b)`, with the logarithm of the result."""
    is_ordinary = function is not operator.pow or (a and (_sign(a) > 0 or b % 1 == 0))
    is_defined = is_ordinary and (b or function is not operator.truediv)
    if not (is_defined and abs(a.real) < math.inf and abs(b.real) < math.inf):
        return function(a.real, b.real)
    sign, log = _IN_LOGS[function](a, b)
    try:
        plain = function(a.real, b.real)
    except (ZeroDivisionError, OverflowError):
        plain = math.nan
    if (
        not (is_tiny(a) or is_tiny(b))
        and plain == plain
        and (plain or function in (operator.add, operator.sub))
    ):
        return LoggedFloat(log if sign * plain > 0 and function is not operator.sub else log_of(plain), plain)
    value = sign * (math.inf if log > _LARGEST_LOG else math.exp(log))
    return LoggedFloat(log, plain if math.isclose(plain, value, rel_tol=1e-12) and value else value)


def _arithmetic(function: _Binary, reflected: bool = False) -> _Binary:
    def method(self: "LoggedFloat", other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        return in_logs(function, other, self) if reflected else in_logs(function, self, other)

    return method


def _comparison(compare: _Binary) -> _Binary:
    def method(self: "LoggedFloat", other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        if not (is_tiny(self) or is_tiny(other)):
            return compare(self.real, other.real)
        return compare(*[(_sign(each), _sign(each) * log_of(each) if each else 0) for each in (self, other)])

    return method


class LoggedFloat(float):
    """A float that remembers the logarithm of its size, and hands that on through arithmetic."""

    log: float

    def __new__(cls, log: float, value: float | None = None) -> "LoggedFloat":
        self = super().__new__(cls, math.exp(log) if value is None else value)
        self.log = log
        return self

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, reflected=True)
    __pow__ = _arithmetic(operator.pow)  # type: ignore[assignment]
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __hash__ = float.__hash__

    def __neg__(self) -> "LoggedFloat":
        return LoggedFloat(self.log, -self.real)

    def __abs__(self) -> "LoggedFloat":
        return LoggedFloat(self.log, abs(self.real))

    def __bool__(self) -> bool:
        return self.log > -math.inf

    def __str__(self) -> str:
        if not is_tiny(self):
            return repr(self.real)
        # The larger the logarithm, the fewer of its digits are left for the mantissa.
        digits, sign = 13 - int(math.log10(-self.log)), "-" * (_sign(self) < 0)
        if digits < 1:
            return f"{sign}exp({self.log!r})"
        return f"{sign}{Context(prec=digits, Emin=MIN_EMIN).exp(Decimal(self.log)):e}"


def exp(number: float) -> float:
    result = math.exp(number)
    return LoggedFloat(number.real, result) if result < SMALLEST and number > -math.inf else result


def log(number: float) -> float:
    """Of a probability of 0 it is -inf."""
    return number.log if isinstance(number, LoggedFloat) and number >= 0 else math.log(number)


def sqrt(number: float) -> float:
    return LoggedFloat(log_of(number) / 2) if is_tiny(number) and number > 0 else math.sqrt(number)


def literal(text: str, value: float) -> float:
    """The number that `text` spells, which a float reads as `value`."""
    mantissa, _, exponent = text.lower().replace("_", "").lstrip("+-").partition("e")
    if abs(value) >= SMALLEST or not Decimal(mantissa):
        return value
    return LoggedFloat(float(Decimal(mantissa).ln()) + float(exponent or 0) * math.log(10), value)
