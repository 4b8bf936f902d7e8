"""A density on whole numbers: the value k gets the mass from k - ½ to k + ½."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from pclang.circuit.arrays import Floats
from pclang.circuit.families import host
from pclang.circuit.families.base import Family, Leaves
from pclang.circuit.families.formula import Constants, Lanes, Math
from pclang.circuit.families.host import quiet
from pclang.circuit.families.special.elementary import ceiling
from pclang.circuit.recording import WHOLE_FLOATS
from pclang.circuit.variables import REAL, Domain

_REACH = 64
"""Moments are summed over this many values on each side of the mode, and integrated beyond them."""
_ENTROPY_REACH = 4096
_NEGLIGIBLE = -100.0  # A log mass, relative to the whole.


def on_domain(family: Family, domain: Domain) -> Family:
    """The family whose formulas serve a leaf that is written with `family` over this domain."""
    is_density = "real" in family.domain_kinds and "bool" not in family.domain_kinds
    return _rounded(family) if is_density and domain.kind != "real" else family


@cache
def _rounded(density: Family) -> "Rounded":
    return Rounded(density)


def _edge(m: Math, bound: Lanes) -> Lanes:
    """Where the numbers begin that round to `bound` or more."""
    return m.where(m.abs(bound) < WHOLE_FLOATS, ceiling(m, bound) - 0.5, bound)


class Rounded(Family):
    """It has the density's parameters. The last two, `low` and `high`, keep the values low <= k < high."""

    def __init__(self, density: Family) -> None:
        self.density = density
        self.name, self.parameters, self.roles = density.name, density.parameters, density.roles
        self.domain_kinds, self.domain_words = density.domain_kinds, density.domain_words

    def __repr__(self) -> str:
        return f"Rounded{self.name}"

    def __reduce__(self) -> tuple[object, ...]:
        return _rounded, (self.density,)

    @quiet
    def _unrounded(self, leaves: Leaves) -> Leaves:
        *parameters, low, high = leaves.columns(len(self.parameters))
        return Leaves.of_columns(REAL, *parameters, _edge(host.NUMPY, low), _edge(host.NUMPY, high))

    def valid_columns(self, domain: Domain, *columns: Any) -> Any:
        return self.density.valid_columns(domain, *columns)

    def specialized(self, leaves: Leaves) -> Family:
        return _rounded(self.density.specialized(self._unrounded(leaves)))

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        unrounded = self._unrounded(Leaves.of_columns(domain, *numbers)).numbers.tolist()
        ((low, high),) = self.density.support(REAL, unrounded)
        return [(max(float(round(low)), numbers[-2]), min(float(round(high)), numbers[-1] - 1))]

    def prepare(self, leaves: Leaves) -> Leaves:
        return self.density.prepare(self._unrounded(leaves))

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        mass = self.density.log_mass(m, x - 0.5, x + 0.5, c)
        return m.where(m.abs(x) < WHOLE_FLOATS, mass, self.density.log_density(m, x, c))

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        return self.density.log_mass(m, _edge(m, low), _edge(m, high), c)

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        x = self.density.draw(m, uniform, c)
        return m.floor(x) + m.where(x - m.floor(x) < 0.5, 0.0, 1.0)

    @quiet
    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        """The best value is next to the density's mode, or at an end where the density has two."""
        unrounded = self._unrounded(leaves)
        mode = np.round(self.density.peak(unrounded)[0])
        ends = np.round(host.draw(self.density, unrounded, [1e-16, 1 - 1e-16]))
        cells = np.sort(np.vstack([mode + np.array([[-1], [0], [1]]), ends, ends + np.array([[1], [-1]])]), 0)
        logs = host.log_density(self, leaves, cells)
        best = (logs >= logs.max(axis=0) - 1e-11).argmax(axis=0), np.arange(leaves.size)
        return cells[best] + 0.0, logs[best]

    @quiet
    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        unrounded = self._unrounded(leaves)
        *_, own_low, own_high = unrounded.columns(len(self.parameters))
        low = np.maximum(_edge(host.NUMPY, low), own_low)
        high = np.minimum(_edge(host.NUMPY, high), own_high)
        log_total = host.log_mass(self.density, unrounded, low[None], high[None])[0]
        centre = np.round(np.clip(self.density.peak(unrounded)[0], low + 0.5, high - 0.5))
        # Too wide a density has no detail near its mode, and too distant a one has no half steps there.
        reach = np.where(np.abs(centre) < WHOLE_FLOATS / 2, _REACH + 0.5, 0.0)
        offsets = np.arange(-_REACH, _REACH + 1.0)[:, None]
        cells = centre + offsets
        is_summed = (cells >= low) & (cells < high) & (reach > 0)
        p = np.where(is_summed, np.exp(host.log_density(self, leaves, cells) - log_total), 0.0)
        first, second = (p * offsets).sum(axis=0), (p * offsets**2).sum(axis=0)
        for start, stop in ((low, np.minimum(centre - reach, high)), (np.maximum(centre + reach, low), high)):
            log_mass = host.log_mass(self.density, unrounded, start[None], stop[None])[0] - log_total
            at = np.flatnonzero(log_mass > _NEGLIGIBLE)
            part, ends = unrounded.select(at), np.array([start[at], stop[at]])
            mean, variance = self.density.moments(part, *ends)
            mass, mean = np.exp(log_mass[at]), mean - centre[at]
            # Euler and Maclaurin's correction, from the density just inside the two ends.
            heights = np.exp(
                host.log_density(self.density, part, np.nextafter(ends, ends[::-1])) - log_total[at]
            )
            heights, ends = (np.where(np.isfinite(ends), each, 0.0) for each in (heights, ends - centre[at]))
            first[at] += mass * mean - (heights[1] - heights[0]) / 12
            second[at] += mass * (variance + mean**2 + 1 / 12) - np.diff(heights * ends, axis=0)[0] / 6
        first = np.where(log_total > -math.inf, first, np.nan)
        return np.asarray(centre + first), np.maximum(second - first**2, 0.0)

    @quiet
    def entropy(self, leaves: Leaves) -> Floats:
        """Summed around the mode. Far from it, a value's mass is as good as its density."""
        unrounded = self._unrounded(leaves)
        *parameters, low, high = unrounded.columns(len(self.parameters))
        centre = np.round(self.density.peak(unrounded)[0])
        logs = host.log_density(
            self, leaves, centre + np.arange(-_ENTROPY_REACH, _ENTROPY_REACH + 1.0)[:, None]
        )
        entropy: Floats = 0.0 - np.where(logs > -np.inf, np.exp(logs) * logs, 0.0).sum(axis=0)
        reach = _ENTROPY_REACH + 0.5
        for start, stop in ((low, centre - reach), (centre + reach, high)):
            log_mass = host.log_mass(self.density, unrounded, start[None], stop[None])[0]
            at = np.flatnonzero(log_mass > _NEGLIGIBLE)
            tails = Leaves.of_columns(REAL, *parameters, start, stop).select(at)
            entropy[at] += np.exp(log_mass[at]) * (self.density.entropy(tails) - log_mass[at])
        return entropy
