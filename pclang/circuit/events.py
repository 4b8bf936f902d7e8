"""Sets of cells, as events hold a variable to them: rising cuts between which it may lie."""

import math
import struct
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from pclang.circuit.variables import Domain


class Cut(NamedTuple):
    """The gap just before a cell, or just after it. The two differ only by a point mass."""

    cell: float
    after: bool = False


CellSet = tuple[Cut, ...]
"""Rising cuts, at which membership begins and ends in turn."""

_Edge = TypeVar("_Edge", Cut, int)

BOTTOM, TOP = Cut(-math.inf), Cut(math.inf)


def cell_set(domain: Domain, intervals: Iterable[tuple[Cut, Cut]]) -> CellSet:
    """The cells of `domain` in any of the intervals. Equal sets get equal cuts."""
    ordered = np.sort(domain.cells)

    def snap(cut: Cut) -> Cut:
        if math.isinf(cut.cell):
            return Cut(cut.cell)
        if domain.is_finite:
            rank = int(ordered.searchsorted(cut.cell, "right" if cut.after else "left"))
            return BOTTOM if rank == 0 else TOP if rank == len(ordered) else Cut(float(ordered[rank]))
        if domain.kind == "real":
            if domain.recording is None:
                return cut
            edge = float(domain.recording.cut(*cut))
            return Cut(edge, cut.after and edge == cut.cell and domain.step is None)
        first = math.floor(cut.cell) + 1 if cut.after else math.ceil(cut.cell)
        return Cut(float(first)) if first > 0 or domain.kind == "integer" else BOTTOM

    return tuple(chain.from_iterable(merged((snap(low), snap(high)) for low, high in intervals)))


def merged(intervals: Iterable[tuple[_Edge, _Edge]]) -> list[tuple[_Edge, _Edge]]:
    """The union of intervals that leave out their upper ends, in rising order and with gaps between them."""
    union: list[tuple[_Edge, _Edge]] = []
    for low, high in sorted(intervals):
        if union and low <= union[-1][1]:
            union[-1] = union[-1][0], max(union[-1][1], high)
        elif low < high:
            union.append((low, high))
    return union


def float_rank(number: float) -> int:
    """Neighbouring floats have neighbouring ranks, and both zeros have rank 0."""
    size: int = struct.unpack("q", struct.pack("d", abs(number)))[0]
    return size if number > 0 else -size


def float_of_rank(rank: int) -> float:
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)
