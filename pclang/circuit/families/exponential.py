"""`Exponential`, which forgets what truncation takes from its front, and so has closed forms throughout."""

import math
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Floats
from pclang.circuit.families.base import Leaves
from pclang.circuit.families.estimation import Moments
from pclang.circuit.families.formula import Constants, Lanes, Math, read_constants
from pclang.circuit.families.host import NUMPY, quiet
from pclang.circuit.families.parameters import HIGH, LOW, SCALE, Parameter
from pclang.circuit.families.special.elementary import clip, log_complement, polynomial
from pclang.circuit.families.truncated import Truncatable


class _DecayConstants(NamedTuple):
    first: Lanes
    last: Lanes
    rate: Lanes
    log_height: Lanes
    high: Lanes
    kept: Lanes
    log_kept: Lanes


def _log_decayed(m: Math, rate: Lanes, width: Lanes) -> Lanes:
    """log(1 - exp(-rate width)), also where the product underflows."""
    return m.where(rate * width > 1e-290, log_complement(m, 0.0 - rate * width), m.log(rate) + m.log(width))


def _offset_and_variance(rate: Floats, width: Floats) -> tuple[Floats, Floats]:
    """On [0, width). The closed forms cancel where little decays, and their series take over."""
    y = np.minimum(rate * width, 1000)
    offset = width * (0.5 - y * polynomial(y * y, (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600)))
    variance = width * (width * polynomial(y * y, (1 / 12, -1 / 240, 1 / 6048, -1 / 172800)))
    return (
        np.where(y < 0.05, offset, (1 - y / np.expm1(y)) / rate),
        np.where(y < 0.05, variance, (1 - (y / 2 / np.sinh(y / 2)) ** 2) / rate / rate),
    )


class Exponential(Truncatable):
    name = "Exponential"
    is_cheap = True
    parameters = (Parameter("rate", allowed=SCALE), LOW, HIGH)
    roles = ("rate",)
    bottom = first = 0.0

    @quiet
    def _decay(self, leaves: Leaves) -> _DecayConstants:
        rate, low, high = leaves.columns(3)
        first, last = self.end_cells(rate, low, high)
        log_kept = _log_decayed(NUMPY, rate, high - first)
        return _DecayConstants(
            first, last, rate, np.log(rate) - log_kept, high, -np.expm1(rate * (first - high)), log_kept
        )

    def prepare(self, leaves: Leaves) -> Leaves:
        return Leaves.of_columns(leaves.domain, *self._decay(leaves))

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        (leaf,) = read_constants(c, _DecayConstants)
        inside = (x >= leaf.first) & (x <= leaf.last)
        return m.where(inside, leaf.log_height - leaf.rate * (x - leaf.first), -math.inf)

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        (leaf,) = read_constants(c, _DecayConstants)
        everything = (low <= leaf.first) & (high > leaf.last)
        low, high = m.maximum(low, leaf.first), m.minimum(high, leaf.high)
        log_mass = (
            m.call(_log_decayed, leaf.rate, high - low) - leaf.log_kept - leaf.rate * (low - leaf.first)
        )
        return m.where(everything, 0.0, m.where(low < high, m.minimum(log_mass, 0.0), -math.inf))

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        (leaf,) = read_constants(c, _DecayConstants)
        offset = (0.0 - m.log1p(0.0 - uniform * leaf.kept)) / leaf.rate
        offset = m.where(leaf.kept > 1e-20, offset, uniform * (leaf.high - leaf.first))
        return clip(m, leaf.first + offset, leaf.first, leaf.last)

    @quiet
    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        leaf = self._decay(leaves)
        low, high = np.maximum(low, leaf.first), np.minimum(high, leaf.high)
        offset, variance = _offset_and_variance(leaf.rate, np.where(low < high, high - low, np.nan))
        return low + offset, variance

    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        leaf = self._decay(leaves)
        return leaf.first, leaf.log_height

    @quiet
    def entropy(self, leaves: Leaves) -> Floats:
        leaf = self._decay(leaves)
        offset, _ = _offset_and_variance(leaf.rate, leaf.high - leaf.first)
        return np.asarray(leaf.rate * offset - leaf.log_height)

    def width(self, columns: Floats) -> Floats:
        return np.asarray(1 / columns[0])

    def has_closed_form(self, columns: Floats) -> Bools:
        return np.asarray(columns[2] == math.inf)

    def estimate(
        self, position: int, columns: Floats, moments: Moments, smoothing: Floats
    ) -> tuple[Any, Any]:
        return moments.weight, np.maximum(moments.about(np.maximum(columns[1], 0.0)).first, 0.0)
