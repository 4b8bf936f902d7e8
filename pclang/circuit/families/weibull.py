"""`Weibull`, the usual model of lifetimes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats
from pclang.circuit.families.formula import Lanes, Math
from pclang.circuit.families.parameters import HIGH, LOW, SCALE, Parameter, Range
from pclang.circuit.families.smooth import SmoothDensity
from pclang.circuit.families.special.elementary import log_abs_expm1, log_complement, log_ratio, polynomial
from pclang.circuit.families.special.incomplete import LOWER, UPPER
from pclang.circuit.families.tails import Tail

_log_gamma: Callable[[Floats], Floats] = np.vectorize(math.lgamma, otypes=[float])
_ZETAS = (math.pi**2 / 6, 1.2020569031595942, math.pi**4 / 90, 1.03692775514337, math.pi**6 / 945)
"""Riemann's ζ(2) to ζ(6)."""


def _log_moment_ratio(u: Floats) -> Floats:
    """log Γ(1 + 2u) - 2 log Γ(1 + u). The two cancel for a small u, where their series takes over."""
    series = u * u * polynomial(-u, [zeta * (2**k - 2) / k for k, zeta in enumerate(_ZETAS, 2)])
    return np.where(u < 0.005, series, _log_gamma(1 + 2 * u) - 2 * _log_gamma(1 + u))


class WeibullShape(NamedTuple):
    """t is k log(x / scale), so that exp(t) is a standard Exponential."""

    k: Lanes
    scale: Lanes
    log_k: Lanes
    log_scale: Lanes


class Weibull(SmoothDensity[WeibullShape]):
    name = "Weibull"
    parameters = (Parameter("shape", allowed=Range(0.02, 1e8)), Parameter("scale", allowed=SCALE), LOW, HIGH)
    roles = ("positive", "spread")
    shape_type = WeibullShape
    bottom, first = 0.0, math.ulp(0.0)

    def shape(self, *parameters: Floats) -> WeibullShape:
        k, scale = parameters
        return WeibullShape(k, scale, np.log(k), np.log(scale))

    def centre(self, *parameters: Any) -> Any:
        return parameters[1]

    def coordinate(self, m: Math, x: Lanes, shape: WeibullShape) -> Lanes:
        return shape.k * m.call(log_ratio, x, shape.scale)

    def cell(self, m: Math, t: Lanes, shape: WeibullShape) -> Lanes:
        log_factor = t / shape.k
        near = shape.scale * m.exp(log_factor)
        return m.where(m.abs(log_factor) < 1.0, near, m.exp(shape.log_scale + log_factor))

    def span(self, m: Math, low: Lanes, high: Lanes, shape: WeibullShape) -> Lanes:
        return shape.k * m.call(log_ratio, high, low)

    def log_stretch(self, m: Math, t: Lanes, shape: WeibullShape) -> Lanes:
        return shape.log_scale + t / shape.k - shape.log_k

    def log_distance(self, m: Math, t: Lanes, step: Lanes, shape: WeibullShape) -> Lanes:
        return shape.log_scale + t / shape.k + log_abs_expm1(m, step / shape.k)

    def kernel(self, m: Math, t: Lanes, shape: WeibullShape) -> Lanes:
        return m.minimum(t, 1000.0) - m.exp(t)

    def kernel_change(self, m: Math, t: Lanes, step: Lanes, shape: WeibullShape) -> Lanes:
        rise = m.where(step < 1.0, m.exp(t) * m.expm1(step), m.exp(t + step) - m.exp(t))
        return m.minimum(step, 1e300) - rise

    def tail(self, m: Math, t: Lanes, shape: WeibullShape) -> Tail:
        log_above = 0.0 - m.exp(t)
        log_below = m.where(t < -40.0, t, m.call(log_complement, log_above))
        return Tail(m.where(t > 0.0, log_above, log_below), m.where(t > 0.0, UPPER, LOWER))

    def whole_quantile(self, m: Math, p: Lanes, shape: WeibullShape) -> Lanes:
        return m.log(0.0 - m.log1p(0.0 - p))

    def modes(self, *parameters: Floats) -> tuple[Any, ...]:
        k, scale = parameters
        return (scale * np.exp(np.log1p(-1 / np.maximum(k, 1)) / k),)

    def poles(self, *parameters: Floats) -> tuple[Any, Any]:
        return parameters[0] < 1, False

    def whole_moments(self, *parameters: Floats) -> tuple[Floats, Floats]:
        k, scale = parameters
        mean = scale * np.exp(_log_gamma(1 + 1 / k))
        return mean, mean * (mean * np.expm1(_log_moment_ratio(1 / k)))

    def width(self, columns: Floats) -> Floats:
        return np.asarray(columns[1] / columns[0])
