"""`Normal`, `LogNormal` and `StudentT`."""

import math
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Floats
from pclang.circuit.families.base import Leaves
from pclang.circuit.families.estimation import Moments
from pclang.circuit.families.formula import Lanes, Math
from pclang.circuit.families.host import NUMPY, quiet
from pclang.circuit.families.parameters import HIGH, LOCATION, LOW, SCALE, Parameter, Range
from pclang.circuit.families.shortcuts import MOST_CANCELLED, SQUARE, SQUARE_OF_LOG, Shortcut
from pclang.circuit.families.smooth import Shape, SmoothDensity
from pclang.circuit.families.special.elementary import (
    LOG_2,
    LOG_SQRT_2PI,
    asinh_of_positive,
    log_abs_expm1,
    log_cosh,
    log_ratio,
)
from pclang.circuit.families.special.incomplete import LOWER, UPPER, beta_tail_factor
from pclang.circuit.families.special.normal import normal_log_tail, normal_quantile
from pclang.circuit.families.special.saddle import log_beta_top
from pclang.circuit.families.tails import Tail


class Gaussian(SmoothDensity[Shape]):
    """A family whose coordinate is a standard Normal."""

    roles = ("location", "spread")

    def has_closed_form(self, columns: Floats) -> Bools:
        return np.asarray((columns[2] <= self.first) & (columns[3] >= self.top))

    def estimate(
        self, position: int, columns: Floats, moments: Moments, smoothing: Floats
    ) -> tuple[Any, Any]:
        centred, variance = moments.about(columns[0]), columns[1] ** 2
        if position == 0:
            return centred.first / variance, centred.weight / variance
        # After a long move of the mean, less than this is only rounding.
        return np.maximum(centred.second, 1e-14 * moments.second), centred.weight

    def kernel(self, m: Math, t: Lanes, shape: Shape) -> Lanes:
        return -0.5 * t * t - LOG_SQRT_2PI

    def kernel_change(self, m: Math, t: Lanes, step: Lanes, shape: Shape) -> Lanes:
        return 0.0 - step * (t + 0.5 * step)

    def tail(self, m: Math, t: Lanes, shape: Shape) -> Tail:
        return Tail(m.call(normal_log_tail, t), m.where(t > 0.0, UPPER, LOWER))

    def whole_quantile(self, m: Math, p: Lanes, shape: Shape) -> Lanes:
        return m.call(normal_quantile, p)

    def entropy(self, leaves: Leaves) -> Floats:
        # log dx/dt is linear in t, so its mean is its value at the centre.
        shape = self.shape(*leaves.columns(len(self.parameters))[:-2])
        entropy: Floats = self.log_stretch(NUMPY, 0.0, shape) + (0.5 + LOG_SQRT_2PI)
        cut = np.flatnonzero(self.is_truncated(leaves))
        entropy[cut] = super().entropy(leaves.select(cut))
        return entropy


class NormalShape(NamedTuple):
    half_mean: Lanes
    """Halves are subtracted, because they cannot overflow."""
    steepness: Lanes
    """√2 / sd."""
    log_height: Lanes
    sd: Lanes


class Normal(Gaussian[NormalShape]):
    name = "Normal"
    parameters = (Parameter("mean", allowed=LOCATION), Parameter("sd", allowed=SCALE), LOW, HIGH)
    shape_type = NormalShape
    is_cheap = True

    def shape(self, *parameters: Floats) -> NormalShape:
        mean, sd = parameters
        return NormalShape(mean / 2, math.sqrt(2) / sd, -np.log(sd) - LOG_SQRT_2PI, sd)

    def centre(self, *parameters: Any) -> Any:
        return parameters[0]

    def whole_log_density(self, m: Math, x: Lanes, shape: NormalShape) -> Lanes:
        root = (0.5 * x - shape.half_mean) * shape.steepness
        return m.multiply_add(-root, root, shape.log_height)

    def shortcut(self, leaves: Leaves) -> Shortcut:
        mean, sd = leaves.columns(4)[:2]
        shape = self.shape(mean, sd)
        serves = ~self.is_truncated(leaves) & (abs(mean) < 1e290)  # So that no difference overflows.
        return Shortcut(serves, SQUARE, (shape.log_height, mean, shape.steepness / 2))

    def coordinate(self, m: Math, x: Lanes, shape: NormalShape) -> Lanes:
        return (0.5 * x - shape.half_mean) / (0.5 * shape.sd)

    def cell(self, m: Math, t: Lanes, shape: NormalShape) -> Lanes:
        return 2.0 * shape.half_mean + shape.sd * t

    def span(self, m: Math, low: Lanes, high: Lanes, shape: NormalShape) -> Lanes:
        return (high - low) / shape.sd

    def log_stretch(self, m: Math, t: Lanes, shape: NormalShape) -> Lanes:
        return -LOG_SQRT_2PI - shape.log_height

    def log_distance(self, m: Math, t: Lanes, step: Lanes, shape: NormalShape) -> Lanes:
        return self.log_stretch(m, t, shape) + m.log(m.abs(step))

    def modes(self, *parameters: Floats) -> tuple[Any, ...]:
        return (parameters[0],)

    def whole_moments(self, *parameters: Floats) -> tuple[Floats, Floats]:
        mean, sd = parameters
        return mean, sd * sd

    def width(self, columns: Floats) -> Floats:
        return np.asarray(columns[1])


class LogNormalShape(NamedTuple):
    median: Lanes
    mu: Lanes
    sigma: Lanes
    log_sigma: Lanes


class LogNormal(Gaussian[LogNormalShape]):
    name = "LogNormal"
    parameters = (
        Parameter("mu", allowed=Range(-700, 700)),
        Parameter("sigma", allowed=Range(1e-5, 100)),
        LOW,
        HIGH,
    )
    shape_type = LogNormalShape
    bottom, first = 0.0, math.ulp(0.0)

    def shape(self, *parameters: Floats) -> LogNormalShape:
        mu, sigma = parameters
        return LogNormalShape(np.exp(mu), mu, sigma, np.log(sigma))

    def centre(self, *parameters: Any) -> Any:
        return np.exp(parameters[0])

    def shortcut(self, leaves: Leaves) -> Shortcut:
        mu, sigma = leaves.columns(4)[:2]
        serves = ~self.is_truncated(leaves) & ((abs(mu) + sigma * sigma) / sigma < MOST_CANCELLED)
        height = sigma * sigma / 2 - mu - np.log(sigma) - LOG_SQRT_2PI  # The square takes in -log x.
        return Shortcut(serves, SQUARE_OF_LOG, (height, mu - sigma * sigma, math.sqrt(0.5) / sigma))

    def coordinate(self, m: Math, x: Lanes, shape: LogNormalShape) -> Lanes:
        return m.call(log_ratio, x, shape.median) / shape.sigma

    def cell(self, m: Math, t: Lanes, shape: LogNormalShape) -> Lanes:
        return m.exp(shape.mu + shape.sigma * t)

    def span(self, m: Math, low: Lanes, high: Lanes, shape: LogNormalShape) -> Lanes:
        return m.call(log_ratio, high, low) / shape.sigma

    def log_stretch(self, m: Math, t: Lanes, shape: LogNormalShape) -> Lanes:
        return shape.mu + shape.sigma * t + shape.log_sigma

    def log_distance(self, m: Math, t: Lanes, step: Lanes, shape: LogNormalShape) -> Lanes:
        return shape.mu + shape.sigma * t + log_abs_expm1(m, shape.sigma * step)

    def modes(self, *parameters: Floats) -> tuple[Any, ...]:
        mu, sigma = parameters
        return (np.exp(mu - sigma * sigma),)

    def whole_moments(self, *parameters: Floats) -> tuple[Floats, Floats]:
        mu, sigma = parameters
        log_mean = mu + sigma * sigma / 2
        return np.exp(log_mean), np.exp(2 * log_mean + log_abs_expm1(NUMPY, sigma * sigma))

    @quiet
    def statistic(self, x: Floats) -> Floats:
        return np.where(x > 0, np.log(x), np.nan)

    def width(self, columns: Floats) -> Floats:
        return np.asarray(np.exp(columns[0]) * columns[1])


class StudentShape(NamedTuple):
    """The cell at t is `loc + unit * sinh(t)`, where the unit is `scale * √df`."""

    half_loc: Lanes
    half_unit: Lanes
    log_unit: Lanes
    df: Lanes
    log_top: Lanes
    """-log B(df/2, 1/2)."""


def _student_coordinate(m: Math, half_offset: Lanes, half_unit: Lanes, log_unit: Lanes) -> Lanes:
    sinh = m.abs(half_offset) / half_unit
    far = m.log(m.abs(half_offset)) + (2 * LOG_2 - log_unit)
    return m.where(half_offset < 0.0, -1.0, 1.0) * m.where(sinh < 1e150, asinh_of_positive(m, sinh), far)


def _student_tail(m: Math, t: Lanes, df: Lanes, log_top: Lanes) -> Lanes:
    """log P(T > |t|). Twice that is the lower tail of Beta(df/2, 1/2) at 1 / cosh²."""
    fall = m.call(log_cosh, t)
    shrunk = m.expm1(-2.0 * m.abs(t))
    tanh = (0.0 - shrunk) / (2.0 + shrunk) + 1e-150  # At t = 0, a log of 0 would lose the derivative.
    factor = m.call(beta_tail_factor, 0.5 * df, 0.5, m.exp(-2.0 * fall), tanh * tanh)
    return Tail.of_kernel(m, log_top - df * fall + m.log(tanh), *factor).towards(m, LOWER) - LOG_2


class StudentT(SmoothDensity[StudentShape]):
    name = "StudentT"
    parameters = (
        Parameter("df", allowed=Range(1e-3, 1e15)),
        Parameter("loc", allowed=LOCATION),
        Parameter("scale", allowed=SCALE),
        LOW,
        HIGH,
    )
    roles = ("positive", "location", "spread")
    shape_type = StudentShape

    def shape(self, *parameters: Floats) -> StudentShape:
        df, loc, scale = parameters
        unit = scale * np.sqrt(df)
        log_top = log_beta_top(NUMPY, df / 2, 0.5) + df / 2 * np.log1p(1 / df) + np.log1p(df) / 2
        return StudentShape(loc / 2, unit / 2, np.log(unit), df, log_top)

    def centre(self, *parameters: Any) -> Any:
        return parameters[1]

    def whole_log_density(self, m: Math, x: Lanes, shape: StudentShape) -> Lanes:
        half_offset = m.abs(0.5 * x - shape.half_loc)
        sinh = half_offset / shape.half_unit
        far = m.log(half_offset) + (LOG_2 - shape.log_unit)
        fall = m.where(sinh < 1e150, 0.5 * m.log1p(sinh * sinh), far)
        return shape.log_top - shape.log_unit - (shape.df + 1.0) * fall

    def coordinate(self, m: Math, x: Lanes, shape: StudentShape) -> Lanes:
        return m.call(_student_coordinate, 0.5 * x - shape.half_loc, shape.half_unit, shape.log_unit)

    def cell(self, m: Math, t: Lanes, shape: StudentShape) -> Lanes:
        distance = m.exp(m.abs(t) + (shape.log_unit - LOG_2)) * m.expm1(-2.0 * m.abs(t))
        return 2.0 * shape.half_loc + m.where(t < 0.0, distance, 0.0 - distance)

    def span(self, m: Math, low: Lanes, high: Lanes, shape: StudentShape) -> Lanes:
        start, stop = self.coordinate(m, low, shape), self.coordinate(m, high, shape)
        # sinh b - sinh a = 2 cosh((a + b) / 2) sinh((b - a) / 2)
        half_sinh = 0.5 * m.exp(m.log(high - low) - self.log_stretch(m, 0.5 * (start + stop), shape))
        return m.where(stop - start < 1.0, 2.0 * asinh_of_positive(m, half_sinh), stop - start)

    def log_stretch(self, m: Math, t: Lanes, shape: StudentShape) -> Lanes:
        return shape.log_unit + m.call(log_cosh, t)

    def log_distance(self, m: Math, t: Lanes, step: Lanes, shape: StudentShape) -> Lanes:
        return self.log_stretch(m, t + 0.5 * step, shape) + log_abs_expm1(m, step) - 0.5 * step

    def kernel(self, m: Math, t: Lanes, shape: StudentShape) -> Lanes:
        return shape.log_top - shape.df * m.call(log_cosh, t)

    def tail(self, m: Math, t: Lanes, shape: StudentShape) -> Tail:
        return Tail(m.call(_student_tail, t, shape.df, shape.log_top), m.where(t > 0.0, UPPER, LOWER))

    def modes(self, *parameters: Floats) -> tuple[Any, ...]:
        return (parameters[1],)

    def unbounded_order(self, *parameters: Floats) -> Any:
        return np.minimum(np.ceil(parameters[0]) - 1, 2)

    def whole_moments(self, *parameters: Floats) -> tuple[Floats, Floats]:
        df, loc, scale = parameters
        return np.where(df > 1, loc, np.nan), np.where(df > 2, scale * (scale * (df / (df - 2))), np.nan)

    def width(self, columns: Floats) -> Floats:
        return np.asarray(columns[2])
