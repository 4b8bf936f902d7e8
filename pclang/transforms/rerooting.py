"""Turning a circuit inside out, so that a chosen variable stands at its top."""

from dataclasses import replace

import numpy as np

from pclang.circuit import LEAF, PRODUCT, Builder, Graph, normalized
from pclang.circuit.arrays import owners, reachable_along
from pclang.circuit.joint_leaves import joint_leaves


def rerooted(circuit: Graph, column: int) -> Graph:
    """The same distribution, as a sum over the leaves of one variable, each times the rest of the circuit.

    So a chain that was built from its last step becomes one that is built from its first. The *outside* of a
    node is the root's derivative by that node: a circuit over the variables that the node lacks.
    """
    builder = Builder()
    builder.include(replace(circuit, weights=circuit.convex_weights, bindings=None))
    kinds, starts, children = circuit.kinds.tolist(), circuit.child_starts.tolist(), circuit.children.tolist()
    weights = circuit.convex_weights.tolist()
    leaves = np.flatnonzero(circuit.leaf_variables == column).tolist()
    has_column = reachable_along(circuit.children, owners(circuit.child_starts), leaves, circuit.num_nodes)

    ways_in = {circuit.root: [(builder.product([]), 1.0)]}
    terms, joints = [], joint_leaves(circuit)
    for node in range(circuit.root, -1, -1):
        if node not in ways_in:
            continue
        outside = builder.sum(*zip(*ways_in.pop(node), strict=True))
        edges = range(starts[node], starts[node + 1])
        if kinds[node] == LEAF or node in joints:
            terms.append(builder.product([node, outside]))
        elif kinds[node] == PRODUCT:
            (inner,) = (children[edge] for edge in edges if has_column[children[edge]])
            siblings = [children[edge] for edge in edges if children[edge] != inner]
            ways_in.setdefault(inner, []).append((builder.product([outside, *siblings]), 1.0))
        else:
            for edge in edges:
                ways_in.setdefault(children[edge], []).append((outside, weights[edge]))
    root = builder.sum(terms, [1.0] * len(terms))
    return replace(
        normalized(builder.finish(root, circuit.name, circuit.variables)), log_mass=circuit.log_mass
    )
