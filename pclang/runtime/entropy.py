"""The entropy of a deterministic circuit."""

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve_triangular
from scipy.special import entr

from pclang.circuit import Graph, families
from pclang.circuit.arrays import owners
from pclang.circuit.families.multivariate import COORDINATE
from pclang.circuit.joint_leaves import joint_leaves, joint_normal
from pclang.errors import NotTractable
from pclang.runtime.tractability import determinism_fault
from pclang.transforms.collapse import collapse_finite_mixtures


def entropy(circuit: Graph) -> float:
    """In nats. Terms that never overlap make it the expected entropy of the choices and leaves on a path."""
    if fault := determinism_fault(circuit):
        raise NotTractable(f"`entropy` is exact only on a deterministic circuit, but {fault}")
    circuit = collapse_finite_mixtures(circuit)
    own = np.bincount(owners(circuit.child_starts), entr(circuit.convex_weights), circuit.num_nodes)
    own = own.astype(np.float64)  # With no edges at all, the counts are integers.
    for family, nodes, leaves in families.groups(circuit):
        if family is not COORDINATE:
            own[nodes] = family.entropy(leaves)
    for node, coordinates in joint_leaves(circuit).items():
        own[node] = joint_normal(circuit, coordinates).entropy
    # A node's entropy is its own part, plus its children's entropies in proportion to their weights.
    below = csr_array(
        (-circuit.convex_weights, circuit.children, circuit.child_starts), (len(own), len(own)), copy=True
    )
    below.sum_duplicates()
    return float(spsolve_triangular(below + eye_array(len(own), format="csr"), own)[-1])
