"""The first stage, for large compiled circuits: sums whose terms have different indicators near their tops.

Sums of one scope that follow each other are done together, as are the factors at one place in their terms.
"""

from itertools import pairwise

import numpy as np

from pclang.analysis.scope import Scopes
from pclang.circuit import PRODUCT, SUM, Graph
from pclang.circuit.arrays import Bools, Ints, mixed, owners
from pclang.circuit.families import BY_NAME, FAMILIES

_EDGES_PER_GROUP = 100  # With fewer, the other stages are as quick.
_MOST_SUMS = 2**18
_MOST_PLACES = 64


def decided_sums(circuit: Graph, scopes: Scopes) -> Bools:
    """For each node, whether it is proved to be no sum with overlapping terms."""
    proved = np.asarray(circuit.kinds != SUM)
    sums = np.flatnonzero(~proved)
    if scopes.unsound or not len(sums) or circuit.num_edges < 2 * _EDGES_PER_GROUP:
        return proved
    begins = (np.diff(sums) != 1) | (np.diff(np.asarray(scopes.ids)[sums]) != 0)
    begins[_MOST_SUMS::_MOST_SUMS] = True
    bounds = [0, *(np.flatnonzero(begins) + 1).tolist(), len(sums)]
    if len(bounds) * _EDGES_PER_GROUP <= circuit.num_edges:
        for start, stop in pairwise(bounds):
            first, last = sums[start], sums[stop - 1]
            proved[first : last + 1] = _are_decided(circuit, circuit.child_starts[first : last + 2])
    return proved


def _are_decided(circuit: Graph, starts: Ints) -> bool:
    """Terms whose marks differ have different values for some variable."""
    marks, indicator = owners(starts), FAMILIES.index(BY_NAME["Indicator"])
    places = [circuit.children[starts[0] : starts[-1]]]
    for _ in range(_MOST_PLACES):
        if not places:
            break
        nodes = places.pop()
        if circuit.kinds[nodes[0]] == PRODUCT and (circuit.kinds[nodes] == PRODUCT).all():
            firsts, size = circuit.child_starts[nodes], len(circuit.children[circuit.edges(nodes[0])])
            if size <= _MOST_PLACES and (circuit.child_starts[nodes + 1] - firsts == size).all():
                places[:0] = [circuit.children[firsts + place] for place in range(size)]
        elif (circuit.leaf_families[nodes] == indicator).all() and not np.ptp(circuit.leaf_variables[nodes]):
            cells = circuit.parameters[circuit.parameter_starts[nodes]] + 0.0  # No -0.0 is left.
            marks = mixed(mixed(marks) + cells.view(np.int64))
            if np.diff(np.sort(marks)).all():
                return True
    return len(marks) == len(starts) - 1
