"""`Gamma` and `Beta`."""

import math
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats
from pclang.circuit.families.base import Arguments, Leaves
from pclang.circuit.families.formula import Lanes, Math
from pclang.circuit.families.host import NUMPY
from pclang.circuit.families.parameters import (
    HIGH,
    LOCATION,
    LOW,
    SCALE,
    SHAPE,
    Parameter,
    Range,
    invalid_parameter,
)
from pclang.circuit.families.shortcuts import LINE_AND_LOG, MOST_CANCELLED, Shortcut
from pclang.circuit.families.smooth import SmoothDensity
from pclang.circuit.families.special.elementary import exp_excess, log_abs_expm1, log_ratio
from pclang.circuit.families.special.incomplete import beta_tail_factor, gamma_tail_factor
from pclang.circuit.families.special.saddle import log_beta_top, log_gamma_top
from pclang.circuit.families.tails import Tail
from pclang.circuit.families.truncated import Ends
from pclang.circuit.variables import Domain
from pclang.diagnostics import Mistake

_NARROWEST = 1e-9
"""The least ratio of a `Beta`'s scale to its location, which leaves millions of floats between its ends."""


def _fall(m: Math, a: Lanes, t: Lanes) -> Lanes:
    """a (e^t - 1 - t), also where only a small `a` keeps it from overflowing."""
    half = m.expm1(0.5 * t)
    return m.where(t < 700.0, a * exp_excess(m, t, half * (half + 2.0)), a * half * half)


class GammaShape(NamedTuple):
    """t is log(x / mean)."""

    a: Lanes
    mean: Lanes
    log_mean: Lanes
    log_top: Lanes


class Gamma(SmoothDensity[GammaShape]):
    name = "Gamma"
    parameters = (Parameter("shape", allowed=SHAPE), Parameter("rate", allowed=SCALE), LOW, HIGH)
    roles = ("positive", "rate")
    shape_type = GammaShape
    bottom, first = 0.0, math.ulp(0.0)

    def shape(self, *parameters: Floats) -> GammaShape:
        a, rate = parameters
        return GammaShape(a, a / rate, np.log(a / rate), log_gamma_top(NUMPY, a))

    def centre(self, *parameters: Any) -> Any:
        return parameters[0] / parameters[1]

    def shortcut(self, leaves: Leaves) -> Shortcut:
        a, rate = leaves.columns(4)[:2]
        _, _, log_mean, log_top = self.shape(a, rate)
        serves = ~self.is_truncated(leaves) & (a * (abs(log_mean) + 1) < MOST_CANCELLED)
        return Shortcut(serves, LINE_AND_LOG, (log_top + a * (1 - log_mean), -rate, a - 1))

    def coordinate(self, m: Math, x: Lanes, shape: GammaShape) -> Lanes:
        return m.call(log_ratio, x, shape.mean)

    def cell(self, m: Math, t: Lanes, shape: GammaShape) -> Lanes:
        return m.exp(shape.log_mean + t)

    def span(self, m: Math, low: Lanes, high: Lanes, shape: GammaShape) -> Lanes:
        return m.call(log_ratio, high, low)

    def log_stretch(self, m: Math, t: Lanes, shape: GammaShape) -> Lanes:
        return shape.log_mean + t

    def log_distance(self, m: Math, t: Lanes, step: Lanes, shape: GammaShape) -> Lanes:
        return shape.log_mean + t + log_abs_expm1(m, step)

    def kernel(self, m: Math, t: Lanes, shape: GammaShape) -> Lanes:
        return shape.log_top - m.call(_fall, shape.a, t)

    def kernel_change(self, m: Math, t: Lanes, step: Lanes, shape: GammaShape) -> Lanes:
        grown = m.expm1(t)
        return 0.0 - shape.a * grown * step - _fall(m, shape.a * m.exp(t), step)

    def tail(self, m: Math, t: Lanes, shape: GammaShape) -> Tail:
        root = m.exp(0.5 * t)
        y = shape.a * root * root
        shortfall = m.where(t < 1.0, 0.0 - shape.a * m.expm1(t), shape.a - y)
        return Tail.of_kernel(m, self.kernel(m, t, shape), *m.call(gamma_tail_factor, shape.a, y, shortfall))

    def modes(self, *parameters: Floats) -> tuple[Any, ...]:
        a, rate = parameters
        return ((a - 1) / rate,)

    def poles(self, *parameters: Floats) -> tuple[Any, Any]:
        return parameters[0] < 1, False

    def whole_moments(self, *parameters: Floats) -> tuple[Floats, Floats]:
        a, rate = parameters
        return a / rate, a / rate / rate

    def width(self, columns: Floats) -> Floats:
        return np.asarray(np.sqrt(columns[0]) / columns[1])


class BetaShape(NamedTuple):
    """t is logit(u) - logit(p), where u is (x - bottom) / width, p is its mean, and q is 1 - p."""

    a: Lanes
    b: Lanes
    p: Lanes
    q: Lanes
    log_p: Lanes
    log_q: Lanes
    log_top: Lanes
    bottom: Lanes
    first: Lanes
    top: Lanes
    width: Lanes
    log_width: Lanes


def _beta_logs(m: Math, t: Lanes, p: Lanes, q: Lanes) -> tuple[Lanes, Lanes]:
    """log(u / p) and log((1 - u) / q)."""
    down = 0.0 - m.abs(t)
    shrinking, staying = m.where(t < 0.0, p, q), m.where(t < 0.0, q, p)
    change = shrinking * m.expm1(down)
    log_total = m.where(change > -0.5, m.log1p(change), m.log(staying + shrinking * m.exp(down)))
    return m.minimum(t, 0.0) - log_total, m.minimum(0.0 - t, 0.0) - log_total


class Beta(SmoothDensity[BetaShape]):
    name = "Beta"
    parameters = (
        Parameter("a", allowed=SHAPE),
        Parameter("b", allowed=SHAPE),
        Parameter("loc", 0.0, allowed=LOCATION),
        Parameter("scale", 1.0, allowed=Range(1e-290, 1e300)),
        LOW,
        HIGH,
    )
    roles = ("positive", "positive")
    shape_type = BetaShape
    bottom, first, top = 0.0, math.ulp(0.0), 1.0
    how_to_move = "to stretch a `Beta` over other values, give it a `loc` and a `scale`"

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        loc, scale = self.pack(arguments)[2:4]
        if scale < _NARROWEST * abs(loc):
            message = f"`scale` must be at least {_NARROWEST:g} times the size of `loc`"
            return [invalid_parameter("scale", message, "measure the variable from `loc`")]
        return super().joint_problems(domain, arguments)

    def jointly_valid(self, domain: Domain, *columns: Any) -> Any:
        return (columns[3] >= _NARROWEST * abs(columns[2])) & super().jointly_valid(domain, *columns)

    def ends(self, *parameters: Any) -> Ends:
        _, _, loc, scale = parameters
        return Ends(loc, np.nextafter(loc, np.inf), loc + scale)

    def ends_of(self, shape: BetaShape) -> Ends:
        return Ends(shape.bottom, shape.first, shape.top)

    def shape(self, *parameters: Floats) -> BetaShape:
        a, b, *_ = parameters
        p, q, ends = a / (a + b), b / (a + b), self.ends(*parameters)
        width = ends.top - ends.bottom  # The top is rounded, so this may differ from `scale`.
        return BetaShape(
            a, b, p, q, np.log(p), np.log(q), log_beta_top(NUMPY, a, b), *ends, width, np.log(width)
        )

    def centre(self, *parameters: Any) -> Any:
        a, b, loc, scale = parameters
        _, first, top = self.ends(*parameters)
        return np.clip(loc + scale * (a / (a + b)), first, np.nextafter(top, -np.inf))

    def _logs_at_cell(self, m: Math, x: Lanes, shape: BetaShape) -> tuple[Lanes, Lanes]:
        return (
            m.call(log_ratio, x - shape.bottom, shape.p * shape.width),
            m.call(log_ratio, shape.top - x, shape.q * shape.width),
        )

    def _logs(self, m: Math, t: Lanes, shape: BetaShape) -> Any:
        return m.call(_beta_logs, t, shape.p, shape.q)

    def _kernel_of_logs(self, m: Math, log_x: Lanes, log_y: Lanes, shape: BetaShape) -> Lanes:
        return shape.log_top - m.call(_fall, shape.a, log_x) - m.call(_fall, shape.b, log_y)

    def _log_stretch_of_logs(self, log_x: Lanes, log_y: Lanes, shape: BetaShape) -> Lanes:
        return (log_x + shape.log_p) + (log_y + shape.log_q) + shape.log_width

    def whole_log_density(self, m: Math, x: Lanes, shape: BetaShape) -> Lanes:
        logs = self._logs_at_cell(m, x, shape)
        return self._kernel_of_logs(m, *logs, shape) - self._log_stretch_of_logs(*logs, shape)

    def coordinate(self, m: Math, x: Lanes, shape: BetaShape) -> Lanes:
        log_x, log_y = self._logs_at_cell(m, x, shape)
        return log_x - log_y

    def cell(self, m: Math, t: Lanes, shape: BetaShape) -> Lanes:
        logit = t + (shape.log_p - shape.log_q)
        odds = m.exp(0.0 - m.abs(logit))
        from_end = shape.width * (odds / (1.0 + odds))
        return m.where(logit < 0.0, shape.bottom + from_end, shape.top - from_end)

    def span(self, m: Math, low: Lanes, high: Lanes, shape: BetaShape) -> Lanes:
        growth = (high - low) / (low - shape.bottom)
        far = m.call(log_ratio, high - shape.bottom, low - shape.bottom)
        return m.where(growth < 1.0, m.log1p(growth), far) + m.log1p((high - low) / (shape.top - high))

    def log_stretch(self, m: Math, t: Lanes, shape: BetaShape) -> Lanes:
        log_x, log_y = self._logs(m, t, shape)
        return self._log_stretch_of_logs(log_x, log_y, shape)

    def log_distance(self, m: Math, t: Lanes, step: Lanes, shape: BetaShape) -> Lanes:
        log_x, log_y = self._logs(m, t, shape)[0], self._logs(m, t + step, shape)[1]
        return self._log_stretch_of_logs(log_x, log_y, shape) + log_abs_expm1(m, step)

    def kernel(self, m: Math, t: Lanes, shape: BetaShape) -> Lanes:
        log_x, log_y = self._logs(m, t, shape)
        return self._kernel_of_logs(m, log_x, log_y, shape)

    def tail(self, m: Math, t: Lanes, shape: BetaShape) -> Tail:
        log_x, log_y = self._logs(m, t, shape)
        factor = m.call(beta_tail_factor, shape.a, shape.b, shape.p * m.exp(log_x), shape.q * m.exp(log_y))
        return Tail.of_kernel(m, self._kernel_of_logs(m, log_x, log_y, shape), *factor)

    def modes(self, *parameters: Floats) -> tuple[Any, ...]:
        a, b, loc, scale = parameters
        inner = (a - 1) / ((a - 1) + (b - 1))
        first = np.where(a <= 1, np.where((b < 1) & (a == 1), 1.0, 0.0), np.where(b <= 1, 1.0, inner))
        return loc + scale * first, loc + scale * np.where((a < 1) & (b < 1), 1.0, first)

    def poles(self, *parameters: Floats) -> tuple[Any, Any]:
        return parameters[0] < 1, parameters[1] < 1

    def whole_moments(self, *parameters: Floats) -> tuple[Floats, Floats]:
        a, b, loc, scale = parameters
        return loc + scale * (a / (a + b)), scale * (scale * (a * b / ((a + b) ** 2 * (a + b + 1))))

    def width(self, columns: Floats) -> Floats:
        return np.sqrt(self.whole_moments(*columns[:4])[1])
