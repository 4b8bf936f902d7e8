"""Where the mode of a mixture over a `code` can be."""

import math
from functools import partial

import numpy as np

from pclang import limits
from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.circuit.families import Family, Leaves, host
from pclang.codegen.plan.leaves import LeafPlan
from pclang.errors import NotTractable

_NEGLIGIBLE = 40.0  # A leaf this far below the logarithm of its peak changes no digit of a mode's chance.
_TIE = 1e-12
_FARTHEST = 2.0**52


def candidate_modes(leaf_plan: LeafPlan, nodes: Ints) -> Floats:
    """Cells that include the mode of every mixture of these leaves of one `code` variable.

    Each leaf is unimodal. So the mode is at a leaf's own mode or end, or else where one leaf rises and
    another falls. And where each of L leaves is below 1/L of its peak, the mixture is below what its
    strongest leaf alone gives at that leaf's mode.
    """
    modes, lows, highs, rises, falls = leaf_plan.apply(nodes, 5, partial(_extents, depth=_NEGLIGIBLE))
    ends, rises, falls = np.unique([modes, lows, highs]), rises > 0, falls > 0
    if not rises.any() or not falls.any():
        return ends
    _, near_lows, near_highs, *_ = leaf_plan.apply(nodes, 5, partial(_extents, depth=math.log(len(nodes))))
    cuts = np.unique([modes, lows, highs, near_lows, near_highs])
    is_searched = (
        _is_covered(cuts, lows[rises], modes[rises])
        & _is_covered(cuts, modes[falls], highs[falls])
        & _is_covered(cuts, near_lows, near_highs)
    )
    firsts, lasts = cuts[:-1][is_searched], cuts[1:][is_searched]
    if (count := int((lasts - firsts).sum())) > limits.MODE_CANDIDATES:
        name = leaf_plan.circuit.variables[leaf_plan.columns[nodes[0]]].name
        raise NotTractable(
            f"the most probable value of `{name}` may be any of {count:,}, because its leaves are wide and "
            f"overlap; the limit is {limits.MODE_CANDIDATES:,}. Declare it as `integer` to get its mean"
        )
    return np.unique(np.concatenate([cuts, *map(np.arange, firsts, lasts)]))


def _is_covered(cuts: Floats, lows: Floats, highs: Floats) -> Bools:
    """Whether the stretch from each cut to the next lies in one of these intervals."""
    opened, closed = (np.sort(ends).searchsorted(cuts[:-1], "right") for ends in (lows, highs))
    return np.asarray(opened > closed)


def _extents(family: Family, leaves: Leaves, depth: float) -> Floats:
    """Each leaf's mode, and its first and last cell whose logarithm is within `depth` of the peak's.

    Then, for each of those two cells, whether it is less probable than the mode.
    """
    modes, peaks = family.peak(leaves)
    directions = np.array([[-1.0], [1.0]])

    def is_within(distances: Floats, depth: float) -> Bools:
        return np.asarray(host.log_density(family, leaves, modes + directions * distances) >= peaks - depth)

    reach, step = np.zeros((2, leaves.size)), 1.0
    while step < _FARTHEST and is_within(reach + step, depth).any():
        step *= 2
    while (step := step / 2) >= 1:
        reach += step * is_within(reach + step, depth)
    return np.vstack([modes, modes + directions * reach, ~is_within(reach, _TIE)])
