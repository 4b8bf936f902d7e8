"""A quick proof that a large circuit over few variables is smooth, decomposable and of full scope.

`Scopes` visits each sum and product in Python, and can say what is wrong. This only says that nothing is.
"""

import numpy as np

from pclang.circuit import LEAF, SUM, Graph
from pclang.circuit.arrays import select_segments
from pclang.circuit.stretches import layers_from_root

LEAST_EDGES = 2_000
_EDGES_PER_LAYER = 100  # A layer with fewer is quicker node by node.
_WORD, _MOST_WORDS = 64, 8


def is_plainly_sound(circuit: Graph) -> bool:
    """True is a proof. False may only mean that the circuit is too small, wide or deep for this test."""
    count, is_leaf = len(circuit.variables), circuit.kinds == LEAF
    words = -(-count // _WORD)
    if circuit.num_edges < LEAST_EDGES or not 0 < words <= _MOST_WORDS:
        return False
    if (is_leaf & (circuit.leaf_variables < 0)).any():
        return False
    layers = layers_from_root(circuit, is_leaf, circuit.num_edges // (_EDGES_PER_LAYER * words))
    if not layers or len(layers[0]) > 1:
        return False
    steps = []
    for nodes in reversed(layers):
        starts, edges = select_segments(circuit.child_starts, nodes)
        steps.append((nodes, circuit.kinds[nodes] == SUM, starts[:-1], circuit.children[edges]))

    for first in range(0, count, _WORD):
        bits = np.zeros(count + 1, dtype=np.uint64)
        own = bits[first : min(first + _WORD, count)]
        own[:] = np.uint64(1) << np.arange(len(own), dtype=np.uint64)
        scopes = bits[circuit.leaf_variables]
        for nodes, are_sums, starts, children in steps:
            parts = scopes[children]
            scopes[nodes] = unions = np.bitwise_or.reduceat(parts, starts)
            if are_sums.any() and (are_sums & (np.bitwise_and.reduceat(parts, starts) != unions)).any():
                return False
        if scopes[circuit.root] != own.sum():
            return False

    # Factors that share a variable count it twice, and so does every node above them.
    sizes = np.ones(circuit.num_nodes, dtype=np.int16)
    for nodes, are_sums, starts, children in steps:
        below = sizes[children]
        totals = np.add.reduceat(below, starts, dtype=np.int64)
        totals = np.where(are_sums, np.maximum.reduceat(below, starts), totals)
        if totals.max() > count:
            return False
        sizes[nodes] = totals
    return True
