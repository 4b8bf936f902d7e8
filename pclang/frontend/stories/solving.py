"""Where a formula of one variable equals a number, and how it compares in between.

Roots come from undoing the formula step by step where the variable occurs once, from exact polynomials where
it is a ratio of them, and otherwise from interval arithmetic. A root too many does no harm, since each piece
is then tested at a point inside it.
"""

import decimal
import math
import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from pclang.circuit.arrays import Floats
from pclang.circuit.events import float_of_rank, float_rank
from pclang.diagnostics import Mistake
from pclang.frontend.semantics.numbers import OPERATORS
from pclang.frontend.stories.values import Formula

_LARGEST = sys.float_info.max
_MOST_DEGREE = 32
_MOST_BOXES = 500_000
_WIDE = decimal.Context(prec=60, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[])
"""Numbers in which nothing that a float can express overflows, underflows or cancels."""


_PRECISE: dict[str, Callable[..., Decimal]] = {
    "exp": Decimal.exp,
    "log": Decimal.ln,
    "sqrt": Decimal.sqrt,
    **OPERATORS,
}


def critical_points(formula: Formula, target: float) -> tuple[set[float], set[float]]:
    """The points at which the formula may reach `target`, and those at which it may stop being defined."""
    return {_simplest(formula, target, root) for root in _roots(formula, target)}, _breaks(formula)


def side(formula: Formula, target: float, x: float) -> int | None:
    """The sign of `formula - target` at x, or None where the formula is not defined."""
    with decimal.localcontext(_WIDE):
        difference = _precisely(formula, Decimal(x)).compare(Decimal(target))
    return None if difference.is_nan() else int(difference)


def extent(formula: Formula, low: float, high: float) -> tuple[float, float]:
    """Bounds on the formula's values between two points. They may be infinite, or NaN."""
    with np.errstate(all="ignore"):
        (least, most), _ = _enclosures(formula, np.array([low]), np.array([high]))
    return float(least[0]), float(most[0])


def _breaks(formula: Formula) -> set[float]:
    """Where the formula may stop being defined: the zeros under a `log`, a `sqrt`, a power or a division."""
    risky = {"log": 0, "sqrt": 0, "**": 0, "/": 1}.get(formula.operator)
    breaks: set[float] = set()
    for position, operand in enumerate(formula.operands):
        if type(operand) is Formula:
            breaks.update(_roots(operand, 0.0) if position == risky else (), _breaks(operand))
    return breaks


def _precisely(formula: Any, x: Decimal) -> Decimal:
    if type(formula) is not Formula:
        return Decimal(formula)
    if not formula.operator:
        return x
    operands = [_precisely(operand, x) for operand in formula.operands]
    if formula.operator == "/" and not operands[1]:
        return Decimal("NaN")
    return _PRECISE[formula.operator](*operands)


def _simplest(formula: Formula, target: float, root: float) -> float:
    """Rounding may have left a root, such as the cube root of 27, just beside the number that users mean."""
    for digits in range(1, 16):
        short = float(f"{root:.{digits}g}")
        if abs(short - root) <= 4 * math.ulp(root) and extent(formula, short, short)[0] == target:
            return short + 0.0
    return root + 0.0


def _roots(formula: Formula, target: float) -> list[float]:
    if not math.isfinite(target):
        return []
    if not formula.operator:
        return [target]
    inner = [operand for operand in formula.operands if type(operand) is Formula]
    if len(inner) == 1:
        return [root for value in _inverted(formula, target) for root in _roots(inner[0], value)]
    if target == 0 and formula.operator in ("*", "/"):
        return _roots(inner[0], 0.0) + _roots(inner[1], 0.0)
    if (
        len(parts := set(_irrational_parts(formula))) == 1
        and formula not in parts
        and (ratio := _ratio(formula))
    ):
        values = _polynomial_roots(_plus(ratio[0], _times([-Fraction(target)], ratio[1])))
        return [root for value in values for root in _roots(next(iter(parts)), value)]
    return _searched_roots(formula, target)


@np.errstate(all="ignore")
def _inverted(formula: Formula, target: float) -> list[float]:
    """The values that the formula's one random operand may have, for the formula to be `target`."""
    y = np.float64(target)
    if formula.operator in ("exp", "log", "sqrt"):
        return [float({"exp": np.log, "log": np.exp, "sqrt": np.square}[formula.operator](y))]
    is_first = type(formula.operands[0]) is Formula
    k = np.float64(formula.operands[is_first])  # type: ignore[arg-type]
    if formula.operator == "**" and is_first:
        size = float(np.sqrt(abs(y)) if k == 2 else abs(y) ** (1 / k))
        return [size, -size]
    inverses = {
        "+": y - k,
        "-": y + k if is_first else k - y,
        "*": y / k,
        "/": y * k if is_first else k / y,
        "**": np.log(y) / np.log(k),
    }
    return [float(inverses[formula.operator])]


# Ratios of polynomials. A polynomial is the list of its coefficients, from the constant up.

Coefficients = list[Fraction]


def _is_rational(formula: Formula) -> bool:
    """Whether its last step takes ratios of polynomials to another."""
    if formula.operator == "**":
        exponent: Any = formula.operands[1]
        return type(exponent) is not Formula and abs(exponent) <= _MOST_DEGREE and exponent % 1 == 0
    return formula.operator in OPERATORS


def _irrational_parts(formula: Any) -> Iterator[Formula]:
    """The parts that the formula is a ratio of polynomials in."""
    if type(formula) is Formula and not _is_rational(formula):
        yield formula
    elif type(formula) is Formula:
        for operand in formula.operands:
            yield from _irrational_parts(operand)


def _ratio(formula: Any) -> tuple[Coefficients, Coefficients] | None:
    """The numerator and the denominator, unless their degree is too high."""
    one = [Fraction(1)]
    if type(formula) is not Formula:
        return ([Fraction(formula)], one) if math.isfinite(formula) else None
    if not _is_rational(formula):
        return [Fraction(0), Fraction(1)], one
    left, right = map(_ratio, formula.operands)
    if left is None or right is None:
        return None
    (a, b), (c, d) = left, right
    if formula.operator == "**":
        if max(len(a), len(b)) * abs(c[0]) > 2 * _MOST_DEGREE:
            return None
        above, below = one, one
        for _ in range(abs(int(c[0]))):
            above, below = _times(above, a), _times(below, b)
        return (above, below) if c[0] > 0 else (below, above)
    if formula.operator in ("*", "/"):
        above, below = (
            (_times(a, c), _times(b, d)) if formula.operator == "*" else (_times(a, d), _times(b, c))
        )
    else:
        sign = [Fraction(1 if formula.operator == "+" else -1)]
        above, below = _plus(_times(a, d), _times(sign, _times(c, b))), _times(b, d)
    return (above, below) if max(len(above), len(below)) <= _MOST_DEGREE + 1 else None


def _plus(a: Coefficients, b: Coefficients) -> Coefficients:
    return [x + y for x, y in zip_longest(a, b, fillvalue=Fraction(0))]


def _times(a: Coefficients, b: Coefficients) -> Coefficients:
    product = [Fraction(0)] * (len(a) + len(b) - 1)
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            product[i + j] += x * y
    return product


def _polynomial_roots(polynomial: Coefficients) -> list[float]:
    """With its turning points, between which it has at most one root."""
    if not any(polynomial[1:]):
        return []
    scale = math.lcm(*[each.denominator for each in polynomial])
    whole = [int(each * scale) for each in reversed(polynomial)]

    def sign(x: float) -> int:
        above, below = x.as_integer_ratio()
        total, power = 0, 1
        for coefficient in whole:
            total, power = total * above + coefficient * power, power * below
        return (total > 0) - (total < 0)

    turns = _polynomial_roots([power * each for power, each in enumerate(polynomial)][1:])
    edges = [-_LARGEST, *turns, _LARGEST]
    crossings = [_crossing(sign, low, high) for low, high in pairwise(edges) if sign(low) * sign(high) < 0]
    return sorted({*crossings, *[turn for turn in turns if sign(turn) == 0]})


def _crossing(sign: Callable[[float], int | None], low: float, high: float) -> float:
    """The first float after `low` at which the sign is another, given that it is at `high`."""
    first, below, above = sign(low), float_rank(low), float_rank(high)
    while above - below > 1:
        middle = (below + above) // 2
        below, above = (middle, above) if sign(float_of_rank(middle)) == first else (below, middle)
    return float_of_rank(above)


# Anything else. An interval is a pair of arrays: many boxes are examined at once.

Interval = tuple[Floats, Floats]


@np.errstate(all="ignore")
def _searched_roots(formula: Formula, target: float) -> list[float]:
    """Halve each stretch until the formula misses the target in it, or is monotone, or is rounding noise."""
    edges = np.array(sorted({-_LARGEST, 0.0, *_breaks(formula), _LARGEST}))
    low, high = np.nextafter(edges[:-1], np.inf), np.nextafter(edges[1:], -np.inf)
    sign = partial(side, formula, target)
    settled: list[tuple[float, float]] = []
    examined = 0
    while len(low):
        if (examined := examined + len(low)) > _MOST_BOXES:
            message = "the points at which this test changes its outcome could not be told apart"
            raise Mistake("not-tractable", message, help="simplify it, so that the variable occurs only once")
        (least, most), (least_slope, most_slope) = _enclosures(formula, low, high)
        ends = [_enclosures(formula, x, x)[0][0] for x in (low, high)]
        sizes = np.abs([_enclosures(operand, low, low)[0][0] for operand in formula.operands]).max(axis=0)
        ranks = np.abs(low).view(np.int64), np.abs(high).view(np.int64)
        is_open = ~((least > target) | (most < target))
        is_settled = (
            (least_slope > 0)
            | (most_slope < 0)
            | (most - least <= 1e-14 * sizes)
            | (np.abs(ranks[1] - ranks[0]) < 4)
            | ~(np.isfinite(ends[0]) | np.isfinite(ends[1]))
        )
        settled += zip(low[is_open & is_settled].tolist(), high[is_open & is_settled].tolist(), strict=True)
        split = is_open & ~is_settled
        middle = np.copysign((ranks[0] + (ranks[1] - ranks[0]) // 2).view(np.float64), low)[split]
        low, high = np.append(low[split], middle), np.append(middle, high[split])
    # Far out even wide numbers overflow. No leaf has any mass there that a logarithm could hold.
    clipped = [
        (max(low, -1e15), min(high, 1e15)) if None in (sign(low), sign(high)) else (low, high)
        for low, high in settled
    ]
    return [
        0.0,
        *[_crossing(sign, low, high) for low, high in clipped if low < high and sign(low) != sign(high)],
    ]


def _enclosures(formula: Any, low: Floats, high: Floats) -> tuple[Interval, Interval]:
    """Bounds on the formula, and on its slope, in each box."""
    if type(formula) is not Formula or not formula.operator:
        is_variable = type(formula) is Formula
        value = (low, high) if is_variable else (np.full_like(low, formula),) * 2
        return value, (np.full_like(low, is_variable),) * 2
    (a, slope_a), *rest = (_enclosures(operand, low, high) for operand in formula.operands)
    match formula.operator:
        case "exp":
            return (value := (np.exp(a[0]), np.exp(a[1]))), _hull(np.multiply, value, slope_a)
        case "log":
            return (np.log(a[0]), np.log(a[1])), _quotient(slope_a, a)
        case "sqrt":
            return (value := (np.sqrt(a[0]), np.sqrt(a[1]))), _quotient(slope_a, (2 * value[0], 2 * value[1]))
    b, slope_b = rest[0]
    if formula.operator in ("+", "-"):
        step = np.add if formula.operator == "+" else np.subtract
        return _hull(step, a, b), _hull(step, slope_a, slope_b)
    if formula.operator == "*":
        slope = _hull(np.add, _hull(np.multiply, slope_a, b), _hull(np.multiply, a, slope_b))
        return _hull(np.multiply, a, b), slope
    if formula.operator == "/":
        value = _quotient(a, b)
        return value, _quotient(_hull(np.subtract, slope_a, _hull(np.multiply, value, slope_b)), b)
    value = _power(a, b)
    slope = _hull(np.multiply, _hull(np.multiply, b, _power(a, (b[0] - 1, b[1] - 1))), slope_a)
    if type(formula.operands[1]) is Formula:
        by_exponent = _hull(np.multiply, _hull(np.multiply, value, (np.log(a[0]), np.log(a[1]))), slope_b)
        slope = _hull(np.add, slope, by_exponent)
    return value, slope


def _hull(step: np.ufunc, a: Interval, b: Interval) -> Interval:
    corners = np.array([step(x, y) for x in a for y in b])
    return corners.min(axis=0), corners.max(axis=0)


def _quotient(a: Interval, b: Interval) -> Interval:
    least, most = _hull(np.divide, a, b)
    has_pole = (b[0] < 0) & (b[1] > 0)
    return np.where(has_pole, -np.inf, least), np.where(has_pole, np.inf, most)


def _power(a: Interval, b: Interval) -> Interval:
    least, most = _hull(np.power, a, b)
    has_zero = (a[0] < 0) & (a[1] > 0)
    least = np.where(has_zero, np.where(b[0] < 0, -np.inf, np.minimum(least, 0.0)), least)
    return least, np.where(has_zero & (b[0] < 0), np.inf, most)
