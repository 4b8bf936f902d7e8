"""What the densities that take `low=` and `high=` share."""

import copy
import math
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pclang.circuit.arrays import Bools, Floats
from pclang.circuit.families.base import Arguments, Family, Leaves
from pclang.circuit.families.parameters import invalid_parameter, order_problem, spell
from pclang.circuit.variables import Domain
from pclang.diagnostics import Mistake


class Ends(NamedTuple):
    """The ends of a support before truncation. The top is always left out."""

    bottom: Any
    first: Any
    """The least cell in that support."""
    top: Any


class Truncatable(Family):
    """Its last two parameters are `low` and `high`."""

    domain_kinds = ("real", "integer")
    domain_words = "a `real` or `integer` variable"

    bottom, first, top = -math.inf, -sys.float_info.max, math.inf
    """The `Ends` of all its leaves, unless `ends` is overridden."""

    how_to_move: str | None = None
    """Advice for a user who took `low` or `high` for a way to move the support."""

    truncates = True
    """False in the twin that `specialized` gives."""

    @cached_property
    def _untruncated(self) -> Self:
        twin = copy.copy(self)
        twin.truncates = False
        return twin

    def ends(self, *parameters: Any) -> Ends:
        """From the parameters before `low`, as floats or arrays."""
        return Ends(self.bottom, self.first, self.top)

    def is_truncated(self, leaves: Leaves) -> Bools:
        """Which leaves lose some of their support to `low` or `high`."""
        *parameters, low, high = leaves.columns(len(self.parameters))
        _, first, top = self.ends(*parameters)
        return np.atleast_1d((low > first) | (high < top))

    def specialized(self, leaves: Leaves) -> Family:
        return self if self.is_truncated(leaves).any() else self._untruncated

    def end_cells(self, *columns: Floats) -> tuple[Floats, Floats]:
        """From all the parameters: the least and greatest cell that truncation keeps."""
        *parameters, low, high = columns
        _, first, top = self.ends(*parameters)
        return np.maximum(low, first), np.nextafter(np.minimum(high, top), -np.inf)

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        *parameters, low, high = numbers
        _, first, top = self.ends(*parameters)
        return [(float(max(low, first)), math.nextafter(min(high, top), -math.inf))]

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        if "low" not in arguments and "high" not in arguments:
            return []
        *parameters, low, high = self.pack(arguments)
        if not low < high:
            return [order_problem(low, high)]
        bottom, first, top = self.ends(*parameters)
        if not (low < top and first < high):
            name, bound = ("low", low) if low >= top else ("high", high)
            ends = f"{spell(bottom)} and {spell(top)}"
            message = f"`{name}={spell(bound)}` leaves nothing: this `{self.name}` lies between {ends}"
            return [invalid_parameter(name, message, self.how_to_move)]
        return self.truncation_problems(parameters, low, high)

    def truncation_problems(self, parameters: Sequence[float], low: float, high: float) -> list[Mistake]:
        """The problems of a truncation that keeps something."""
        return []

    def jointly_valid(self, domain: Domain, *columns: Any) -> Any:
        first, last = self.end_cells(*columns)
        return first <= last
