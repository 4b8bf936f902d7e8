"""Python's arithmetic, with every way that it can fail or run away turned into a mistake."""

import operator
from collections.abc import Callable
from typing import Any

from pclang import limits
from pclang.circuit import Expression, Number
from pclang.circuit.operations import ARITHMETIC
from pclang.diagnostics import Mistake
from pclang.frontend.semantics.underflow import SMALLEST, in_logs
from pclang.frontend.semantics.values import NUMBER, describe, leaf_advice, show
from pclang.syntax.tree import Syntax

_TOO_LARGE = 10**limits.DIGITS


def _power(base: float, exponent: float) -> Any:
    is_exact = isinstance(base, int) and isinstance(exponent, int)
    if is_exact and (int(base).bit_length() - 1) * exponent > _TOO_LARGE.bit_length() and base:
        raise OverflowError
    return base**exponent


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": _power,
}


COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MAY_UNDERFLOW = {"*": operator.mul, "/": operator.truediv, "**": operator.pow}


def calculate(sign: str, left: Any, right: Any) -> Number:
    if not (isinstance(left, NUMBER) and isinstance(right, NUMBER)):
        if tables := [each.table for each in (left, right) if type(each) is Expression]:
            value = calculate(
                sign, *[each.value if type(each) is Expression else each for each in (left, right)]
            )
            return tables[0].apply(ARITHMETIC[sign], left, right, value=value)  # type: ignore[arg-type]
        message = f"`{sign}` cannot combine {describe(left)} with {describe(right)}"
        raise Mistake("type-error", message, help=leaf_advice(left, right))
    try:
        result = OPERATORS[sign](left, right)
    except ZeroDivisionError:
        raise Mistake("invalid-value", "this divides by zero") from None
    except OverflowError:
        raise too_large() from None
    if result != result or isinstance(result, complex):
        raise Mistake("invalid-value", f"{show(left)} {sign} {show(right)} is not a real number")
    if isinstance(result, int) and abs(result) >= _TOO_LARGE:
        raise too_large()
    if type(result) is float and -SMALLEST < result < SMALLEST and sign in _MAY_UNDERFLOW and left and right:
        result = in_logs(_MAY_UNDERFLOW[sign], left, right)
    return result  # type: ignore[no-any-return]


def too_large(place: Syntax | None = None) -> Mistake:
    help = f"an integer may have {limits.DIGITS:,} digits, and any other number may reach 1.8e308"
    return Mistake("limit-exceeded", "this number is too large", place, help=help)
