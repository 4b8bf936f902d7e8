"""exp and log on vectors of doubles, to about an ulp. LLVM's own would call libm lane by lane."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from pclang.codegen.llvm.values import F64, I32, I64, POINTER, Value

# ln 2 in two parts. The first has 32 bits, so that its product with an exponent is exact.
_LN2_HEAD = math.floor(math.log(2) * 2**32) / 2**32
_LN2_TAIL = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # Adding this rounds to a whole number, which lands in the low bits.
LEAST_EXP = -708.0
"""From here down, `exp_or_zero` gives 0."""
_FRACTION_BITS = 2**52 - 1
_ONE_BITS = 1023 << 52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


# (exp(r) - 1 - r) / r² for |r| < 0.35. Dropping Chebyshev terms, not Taylor's, saves two operations.
# A test derives these numbers, since importing NumPy's polynomials would slow every start.
EXP_SERIES = [
    0.5000000000000001,
    0.16666666666666669,
    0.041666666666620666,
    0.008333333333325551,
    0.0013888888918920888,
    0.00019841269876842124,
    2.4801518669708272e-05,
    2.755725286145471e-06,
    2.762132529707262e-07,
    2.510626323255175e-08,
]


def _polynomial(x: Value, coefficients: Sequence[Value | float]) -> Value:
    """Lowest power first. Its digits do not depend on the number of lanes, so neither do a seed's samples."""
    if _is_small_chip(x):
        return _polynomial_in_a_loop(x, coefficients)
    total = x.times_plus(coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = total.times_plus(x, coefficient)
    return total


def _quickest_polynomial(x: Value, coefficients: Sequence[Value | float]) -> Value:
    """With one or two lanes, the CPU would wait for each step. There the terms are added in pairs."""
    if _is_small_chip(x) or not x.lanes <= 2 < len(coefficients):
        return _polynomial(x, coefficients)
    pairs = [
        x.times_plus(odd, even) for even, odd in zip(coefficients[::2], coefficients[1::2], strict=False)
    ]
    return _quickest_polynomial(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


def _is_small_chip(x: Value) -> bool:
    return bool(x.builder.module.triple.startswith("thumb"))


def _polynomial_in_a_loop(x: Value, coefficients: Sequence[Any]) -> Value:
    """For a small chip, on which each operation is a call that takes more bytes than its coefficient."""
    builder, name = x.builder, f"series{len(coefficients)}.{coefficients[-1].hex()}"
    if name not in builder.module.globals:
        numbers = ir.Constant(ir.ArrayType(F64, len(coefficients)), list(coefficients))
        table = ir.GlobalVariable(builder.module, numbers.type, name)
        table.linkage, table.global_constant = "internal", True
        table.initializer, table.type = numbers, POINTER
    highest, before = x.paired(coefficients[-1])[1], builder.block
    loop, after = (builder.append_basic_block(name) for name in ("loop", "after"))
    builder.branch(loop)
    builder.position_at_end(loop)
    so_far, offset = x.wrap(builder.phi(x.type)), x.wrap(builder.phi(I32))
    total = so_far.times_plus(x, x.wrap(builder.module.globals[name]).plus(offset).load(F64))
    for phi, first, then in (
        (so_far, highest.ir, total),
        (offset, I32(8 * len(coefficients) - 16), offset - 8),
    ):
        phi.ir.add_incoming(first, before)
        phi.ir.add_incoming(then.ir, loop)
    builder.cbranch((offset > 0).ir, loop, after)
    builder.position_at_end(after)
    return total


def whole_to_integer(whole: Value) -> Value:
    """Whole numbers within ±2**31, in the low half of each i64. Safe on any input, unlike `fptosi`."""
    return (whole + _ROUNDER).bits_as(I64)


def power_of_two(exponent: Value) -> Value:
    """For whole exponents up to 1023. Those below -1022, and NaN, give 0."""
    return (whole_to_integer(exponent.maximum(-1023.0) + 1023.0) << 52).bits_as(F64)


def split_binary(x: Value) -> tuple[Value, Value]:
    """A normal, positive `x` as a fraction in [1, 2) and its exponent."""
    bits = x.bits_as(I64)
    exponent = ((bits >> 52) | ((1023 + 52) << 52)).bits_as(F64) - (2.0**52 + 1023)
    return ((bits & _FRACTION_BITS) | _ONE_BITS).bits_as(F64), exponent


def _remainder(x: Value) -> tuple[Value, Value]:
    """`r` and a whole `k` with x = r + k ln 2 and |r| < 0.35, for |x| < 2**20. `k` has `_ROUNDER` added."""
    rounded = x.times_plus(1 / math.log(2), _ROUNDER)
    k = rounded - _ROUNDER
    return k.times_plus(-_LN2_TAIL, k.times_plus(-_LN2_HEAD, x)), rounded


def _reduce(x: Value) -> tuple[Value, Value]:
    """`p` and a whole `k` with exp(x) = (1 + p) * 2**k and |p| < 0.42."""
    r, rounded = _remainder(x)
    return (r * r).times_plus(_polynomial(r, EXP_SERIES), r), rounded - _ROUNDER


def _clamped(x: Value, low: float, high: float) -> Value:
    return (x < low).select(low, (x > high).select(high, x))  # Keeps NaN.


def exp_or_zero(x: Value) -> Value:
    """exp(x) for x < 709, where results below 2**-1021 may be 0."""
    r, rounded = _remainder(x)
    bits = _quickest_polynomial(r, [1.0, 1.0, *EXP_SERIES]).bits_as(I64) + (rounded.bits_as(I64) << 52)
    return (x > LEAST_EXP).select(bits.bits_as(F64), 0.0)


def exp(x: Value) -> Value:
    p, k = _reduce(_clamped(x, -750.0, 750.0))
    half = k.times_plus(0.5, _ROUNDER) - _ROUNDER  # Two factors reach the subnormals and infinity.
    return (p + 1.0) * power_of_two(half) * power_of_two(k - half)


def exp_split(x: Value) -> tuple[Value, Value]:
    """exp(x) as a fraction near 1 and a binary exponent, for any x."""
    far = x.intrinsic("fabs") > 2.0**19
    binary = x * (1 / math.log(2))
    whole = binary.intrinsic("floor")
    p, k = _reduce(far.select(((binary - whole) * math.log(2)).maximum(0.0), x))
    return p + 1.0, k + far.select(whole, 0.0)


def expm1(x: Value) -> Value:
    p, k = _reduce(_clamped(x, -50.0, 710.0))
    half_scale = power_of_two(k - 1.0)
    return half_scale.times_plus(p, half_scale - 0.5) * 2.0


def log_of_normal(x: Value, exponent: Value | float = 0.0) -> Value:
    """log(x * 2**exponent), for a normal, positive, finite `x`."""
    return _log(x, exponent, _quickest_polynomial)


def _log(x: Value, exponent: Value | float, polynomial: Callable[[Value, list[float]], Value]) -> Value:
    shifted = x.bits_as(I64) + (_ONE_BITS - _ROOT_HALF_BITS)
    k = split_binary(shifted.bits_as(F64))[1] + exponent
    f = ((shifted & _FRACTION_BITS) + _ROOT_HALF_BITS).bits_as(F64) - 1.0
    # log(1 + f) = 2 atanh(s), rearranged so that the exact f leads.
    s = f / (f + 2.0)
    square = s * s
    series = square * polynomial(square, [2 / (2 * n + 1) for n in range(1, 11)])
    return k.times_plus(_LN2_HEAD, k.times_plus(_LN2_TAIL, s.times_plus(series - f, f)))


def log(x: Value) -> Value:
    tiny = x < 2.0**-1022
    result = _log(tiny.select(x * 2.0**54, x), tiny.select(-54.0, x.paired(0.0)[1]), _polynomial)
    outside = (x == 0.0).select(-math.inf, (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, outside)


def log1p(x: Value) -> Value:
    rounded = x + 1.0
    correction = (x - (rounded - 1.0)) / rounded
    return log(rounded) + ((rounded > 0.0) & (x < 2.0**53)).select(correction, 0.0)
