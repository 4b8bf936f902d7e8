"""Which sums can take their greatest term, when only some variables are maximised and the rest summed out.

A sum is *decided* if the maximised variables leave at most one of its terms positive. Its maximum is then
that of one term. Any other sum adds its terms' maxima. That is exact if it has no maximised variable, and
otherwise an upper bound, since its terms may peak at different values: such a sum is *loose*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pclang.circuit import LEAF, SUM, Graph
from pclang.circuit.arrays import Bools, owners
from pclang.circuit.families import groups, host
from pclang.circuit.finite_mixtures import single_variables

_MOST_STATES = 4096  # A wider variable decides no sum here, which costs a search but no accuracy.


class Maxima(NamedTuple):
    is_maximized: Bools
    """For each variable."""
    adds: Bools
    """For each node: whether it is a sum that is not decided."""
    loose_sum: int | None
    """The highest loose sum, if there is one."""
    order: list[int]
    """The maximised variables in the order to search them: those under a loose sum first, top down."""


def find_maxima(circuit: Graph, over: Sequence[int], is_deterministic: bool, most_merged: int) -> Maxima:
    """A mixture over one variable of at most `most_merged` states counts as a leaf.

    Each node's support is one integer, with a field for each maximised variable: a bit for each state that
    can be positive, and a spare bit above them. A variable without listed states has one bit, always set.
    """
    is_maximized = np.isin(range(len(circuit.variables)), over)
    widths = [len(circuit.variables[variable].domain.states) for variable in over]
    widths = [width if 0 < width <= _MOST_STATES else 1 for width in widths]
    shifts = dict(zip(over, np.cumsum([0, *widths[:-1]]) + np.arange(len(over)), strict=True))
    spares = {
        variable: 1 << int(shifts[variable]) + width for variable, width in zip(over, widths, strict=True)
    }
    all_spares = sum(spares.values())
    all_states = all_spares - sum(1 << int(shift) for shift in shifts.values())

    def variables_in(support: int) -> int:
        return (support + all_states) & all_spares  # A field that is not empty carries into its spare bit.

    supports = [0] * circuit.num_nodes
    for family, nodes, leaves in groups(circuit):
        chosen = np.flatnonzero(is_maximized[circuit.leaf_variables[nodes]])
        is_positive = np.ones((len(chosen), 1), dtype=np.bool_)
        if len(chosen) and 0 < len(leaves.domain.states) <= _MOST_STATES:
            is_positive = -np.inf < host.log_density(family, leaves.select(chosen), leaves.domain.cells).T
        packed = np.packbits(is_positive, axis=1, bitorder="little")
        for node, bits in zip(nodes[chosen].tolist(), packed, strict=True):
            supports[node] = int.from_bytes(bits.tobytes(), "little") << int(
                shifts[circuit.leaf_variables[node]]
            )

    has_others = ((circuit.kinds == LEAF) & ~is_maximized[circuit.leaf_variables]).tolist()
    is_choice = ((circuit.kinds == SUM) & (single_variables(circuit, most_merged) < 0)).tolist()
    adds, loose_sum, under_loose = np.zeros(circuit.num_nodes, dtype=np.bool_), None, 0
    live = circuit.weights > 0
    seen: dict[bytes, tuple[int, bool, bool]] = {}  # The sums of a dense layer have the same children.
    for node in np.flatnonzero(circuit.kinds != LEAF).tolist():
        edges = circuit.edges(node)
        children = circuit.children[edges][live[edges]]
        if (key := children.tobytes()) not in seen:
            union = shared = 0
            for child in children.tolist():
                shared |= union & supports[child]
                union |= supports[child]
            is_split = len(children) == 1 or variables_in(shared) != variables_in(union)
            seen[key] = union, is_split, any(map(has_others.__getitem__, children.tolist()))
        supports[node], is_split, has_others[node] = seen[key]
        if is_choice[node] and not is_split and (has_others[node] or not is_deterministic):
            adds[node] = True
            if supports[node]:
                loose_sum, under_loose = node, under_loose | variables_in(supports[node])

    heights = np.zeros(len(circuit.variables) + 1, dtype=np.int64)
    np.maximum.at(heights, circuit.leaf_variables[circuit.children], owners(circuit.child_starts))
    order = sorted(over, key=lambda variable: (not under_loose & spares[variable], -heights[variable]))
    return Maxima(is_maximized, adds, loose_sum, order)
