"""Sets of one variable's values, as intervals on a line of integers where any kind of domain looks alike."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import chain

from pclang.circuit import Domain, Value
from pclang.circuit.events import float_of_rank, float_rank, merged

Region = tuple[tuple[int, int], ...]
"""Closed intervals in increasing order, with gaps between them."""

_LARGEST = sys.float_info.max


def unite(regions: Iterable[Iterable[tuple[int, int]]]) -> Region:
    half_open = [(low, high + 1) for region in regions for low, high in region]
    return tuple([(low, stop - 1) for low, stop in merged(half_open)])


def intersect(first: Region, second: Region) -> Region:
    short, long = (first, second) if len(first) <= len(second) else (second, first)
    common = []
    for low, high in short:
        at = bisect_left(long, low, key=lambda interval: interval[1])
        while at < len(long) and long[at][0] <= high:
            common.append((max(low, long[at][0]), min(high, long[at][1])))
            at += 1
    return tuple(common)


class FiniteLine:
    """States, in the order of their cells."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.cells: list[float] = sorted(domain.cells.tolist())
        self.whole: Region = ((0, len(self.cells) - 1),)

    def region(self, support: Iterable[tuple[float, float]], is_indicator: bool) -> Region:
        cells = self.cells
        return unite([[(bisect_left(cells, low), bisect_right(cells, high) - 1) for low, high in support]])

    def example(self, region: Region) -> Value:
        return self.domain.value(self.cells[region[0][0]])


class WholeLine:
    def __init__(self, signed: bool) -> None:
        self.whole: Region = ((-int(_LARGEST) if signed else 0, int(_LARGEST)),)

    def region(self, support: Iterable[tuple[float, float]], is_indicator: bool) -> Region:
        bounded = ((max(low, -_LARGEST), min(high, _LARGEST)) for low, high in support)
        return unite([[(math.ceil(low), math.floor(high)) for low, high in bounded]])

    def example(self, region: Region) -> Value:
        return min(max(region[0][0], 0), region[0][1])


class RealLine:
    """The finite floats in order without the variable's point masses, and then those.

    So no density reaches a point mass, and none needs a hole cut in it.
    """

    def __init__(self, masses: Sequence[float]) -> None:
        self.masses = masses
        self._ranks = [float_rank(mass) for mass in masses]
        self._first_mass = self._floor(_LARGEST) + 1
        self.whole: Region = ((self._ceiling(-_LARGEST), self._first_mass + len(masses) - 1),)

    def region(self, support: Iterable[tuple[float, float]], is_indicator: bool) -> Region:
        if is_indicator:
            places = [self._first_mass + bisect_left(self.masses, mass) for mass, _ in support]
            return tuple((place, place) for place in places)
        bounded = ((max(low, -_LARGEST), min(high, _LARGEST)) for low, high in support)
        return unite([[(self._ceiling(low), self._floor(high)) for low, high in bounded]])

    def example(self, region: Region) -> Value:
        """A short number well inside the region, where there is one."""
        start, end = region[0]
        if start >= self._first_mass:
            return self.masses[start - self._first_mass]
        low, high = self._number(start), self._number(min(end, self._first_mass - 1))
        middles = [low / 2 + high / 2] if max(-low, high) < _LARGEST else [0.0, low + 1, high - 1, low, high]
        rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18) for middle in middles)
        inside = (x for x in chain(rounded, [0.5, math.pi]) if low < x < high and x not in self.masses)
        return next(inside, low)

    def _ceiling(self, number: float) -> int:
        return float_rank(number) - bisect_left(self._ranks, float_rank(number))

    def _floor(self, number: float) -> int:
        return float_rank(number) - bisect_right(self._ranks, float_rank(number))

    def _number(self, place: int) -> float:
        rank = place + bisect_right(range(len(self._ranks)), place, key=lambda i: self._ranks[i] - i)
        return float_of_rank(rank)


Line = FiniteLine | WholeLine | RealLine
