"""`Laplace`, whose density has a corner at its centre."""

import math
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats
from pclang.circuit.families.formula import Lanes, Math
from pclang.circuit.families.parameters import HIGH, LOCATION, LOW, SCALE, Parameter
from pclang.circuit.families.smooth import SmoothDensity
from pclang.circuit.families.special.elementary import LOG_2, log_complement
from pclang.circuit.families.special.incomplete import LOWER, UPPER
from pclang.circuit.families.tails import Tail


class LaplaceShape(NamedTuple):
    """t is (x - loc) / scale. Halves are subtracted, because they cannot overflow."""

    half_loc: Lanes
    scale: Lanes
    log_scale: Lanes
    steepness: Lanes
    """2 / scale."""


class Laplace(SmoothDensity[LaplaceShape]):
    name = "Laplace"
    parameters = (Parameter("loc", allowed=LOCATION), Parameter("scale", allowed=SCALE), LOW, HIGH)
    roles = ("location", "spread")
    shape_type = LaplaceShape
    is_cheap = True

    def shape(self, *parameters: Floats) -> LaplaceShape:
        loc, scale = parameters
        return LaplaceShape(loc / 2, scale, np.log(scale), 2 / scale)

    def centre(self, *parameters: Any) -> Any:
        return parameters[0]

    def coordinate(self, m: Math, x: Lanes, shape: LaplaceShape) -> Lanes:
        return (0.5 * x - shape.half_loc) * shape.steepness

    def cell(self, m: Math, t: Lanes, shape: LaplaceShape) -> Lanes:
        return 2.0 * shape.half_loc + shape.scale * t

    def span(self, m: Math, low: Lanes, high: Lanes, shape: LaplaceShape) -> Lanes:
        return (high - low) / shape.scale

    def log_stretch(self, m: Math, t: Lanes, shape: LaplaceShape) -> Lanes:
        return shape.log_scale

    def log_distance(self, m: Math, t: Lanes, step: Lanes, shape: LaplaceShape) -> Lanes:
        return shape.log_scale + m.log(m.abs(step))

    def kernel(self, m: Math, t: Lanes, shape: LaplaceShape) -> Lanes:
        return -LOG_2 - m.abs(t)

    def kernel_change(self, m: Math, t: Lanes, step: Lanes, shape: LaplaceShape) -> Lanes:
        outward = m.where(t > 0.0, step, 0.0 - step)
        return m.where(outward > 0.0 - m.abs(t), 0.0 - outward, 2.0 * m.abs(t) + outward)

    def tail(self, m: Math, t: Lanes, shape: LaplaceShape) -> Tail:
        return Tail(self.kernel(m, t, shape), m.where(t > 0.0, UPPER, LOWER))

    def narrow_log_mass(
        self, m: Math, start: Lanes, span: Lanes, log_span: Lanes, shape: LaplaceShape
    ) -> Lanes:
        """In closed form, since Gauss's rule fails across the corner."""
        stop = start + span
        across = m.log(0.0 - m.expm1(start) - m.expm1(0.0 - stop))
        beside = m.call(log_complement, 0.0 - span) - m.minimum(m.abs(start), m.abs(stop))
        log_mass = m.where((start < 0.0) & (stop > 0.0), across, beside)
        return m.where(span > 1e-290, log_mass, log_span - m.abs(start)) - LOG_2

    def whole_quantile(self, m: Math, p: Lanes, shape: LaplaceShape) -> Lanes:
        return m.where(p < 0.5, 1.0, -1.0) * m.log(2.0 * m.minimum(p, 1.0 - p))

    def modes(self, *parameters: Floats) -> tuple[Any, ...]:
        return (parameters[0],)

    def whole_moments(self, *parameters: Floats) -> tuple[Floats, Floats]:
        loc, scale = parameters
        return loc, 2 * scale * scale

    def width(self, columns: Floats) -> Floats:
        return np.asarray(math.sqrt(2) * columns[1])
