"""One leaf, with its family's formulas at hand."""

import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pclang.circuit import Domain, Graph
from pclang.circuit.arrays import Floats
from pclang.circuit.families import BY_NAME, FAMILIES, Family, Leaves, host
from pclang.circuit.families.flat import edges_and_p
from pclang.circuit.families.rounded import on_domain

_FAMILIES = {family.name: family for family in FAMILIES}
"""With the coordinates of a `MultivariateNormal`, which `BY_NAME` leaves out."""

Interval = tuple[float, float]
"""From the first number up to, but without, the second."""


@dataclass(frozen=True)
class SingleLeaf:
    name: str
    """The name of its family."""
    domain: Domain
    numbers: tuple[float, ...]

    @classmethod
    def at(cls, graph: Graph, node: int) -> "SingleLeaf":
        domain = graph.variables[graph.leaf_variables[node]].domain
        return cls(
            FAMILIES[graph.leaf_families[node]].name, domain, tuple(graph.parameters_of(node).tolist())
        )

    @classmethod
    def of(cls, name: str, domain: Domain, **arguments: Any) -> "SingleLeaf":
        return cls(name, domain, tuple(BY_NAME[name].pack(arguments)))

    @cached_property
    def _formulas(self) -> tuple[Family, Leaves]:
        leaves = Leaves(self.domain, np.array([0, len(self.numbers)]), np.array(self.numbers))
        return on_domain(_FAMILIES[self.name], self.domain), leaves

    def is_valid(self) -> bool:
        family, leaves = self._formulas
        return not family.invalid(leaves)[0]

    def log_density(self, cells: ArrayLike) -> Floats:
        return host.log_density(*self._formulas, np.atleast_1d(cells))[:, 0]

    def log_mass(self, lows: ArrayLike, highs: ArrayLike) -> Floats:
        return host.log_mass(*self._formulas, np.atleast_1d(lows), np.atleast_1d(highs))[:, 0]

    def quantiles(self, levels: ArrayLike) -> Floats:
        return host.draw(*self._formulas, np.atleast_1d(levels))[:, 0]

    @property
    def is_point_mass(self) -> bool:
        return self.name == "Indicator" and self.domain.kind == "real"

    @property
    def is_flat(self) -> bool:
        """Whether it is a density that is constant between its `breaks`."""
        return self.name in ("Uniform", "Histogram") and self.domain.kind == "real"

    @cached_property
    def log_table(self) -> Floats:
        """Over a finite domain, the log probability of each state."""
        if self.name != "Indicator":
            return self.log_density(self.domain.cells)
        return np.where(self.domain.cells == self.numbers[0], 0.0, -np.inf)

    @cached_property
    def support(self) -> list[Interval]:
        """Over an endless domain, where it is positive."""

        def endless(end: float) -> float:
            return math.copysign(math.inf, end) if abs(end) >= sys.float_info.max else end

        return [
            (endless(low), endless(last + 1 if self.domain.is_whole else math.nextafter(last, math.inf)))
            for low, last in self._formulas[0].support(self.domain, self.numbers)
        ]

    @cached_property
    def breaks(self) -> list[float]:
        """The ends of its support, and the places inside at which its density jumps or has a corner."""
        inner: tuple[float, ...] = ()
        if self.name == "Histogram":
            inner = edges_and_p(self.numbers)[0]
        elif self.name == "Laplace" and self.domain.kind == "real":
            inner = self.numbers[:1]
        ends = [end for interval in self.support for end in interval]
        return sorted({*ends, *(cell for cell in inner if ends[0] < cell < ends[-1])})

    @cached_property
    def shape(self) -> tuple[Any, ...]:
        """Equal for leaves over an endless domain that are proportional between any two of their `breaks`."""
        name, numbers = self.name, self.numbers[:-2]
        if self.is_flat or (name == "Beta" and numbers[:2] == (1, 1) and self.domain.kind == "real"):
            return ("flat",)
        if name in ("Indicator", "Uniform"):
            return name, *self.numbers
        if name in ("Exponential", "Geometric"):
            return "Gamma" if name == "Exponential" else "NegativeBinomial", 1.0, *numbers
        return name, *numbers

    def truncated(self, low: float, high: float) -> "SingleLeaf":
        """Every family over an endless domain, but `Indicator`, ends in `low` and `high`."""
        *others, own_low, own_high = self.numbers
        if low <= self.support[0][0] and high >= self.support[-1][1]:
            return self
        low = low if low > self.support[0][0] else own_low
        return replace(self, numbers=(*others, low, high if high < self.support[-1][1] else own_high))


def common_support(first: SingleLeaf, second: SingleLeaf) -> list[Interval]:
    """The intervals in which both leaves are positive, and neither has a break."""
    cuts = sorted({*first.breaks, *second.breaks})
    lows, highs = np.array(cuts[:-1]), np.array(cuts[1:])
    # An open end and a closed one are a float apart, and nothing lies between them.
    kept = (highs > np.nextafter(lows, np.inf)) | first.domain.is_whole
    for leaf in (first, second):
        kept &= np.searchsorted(np.ravel(leaf.support), lows, side="right") % 2 == 1
    return list(zip(lows[kept].tolist(), highs[kept].tolist(), strict=True))
