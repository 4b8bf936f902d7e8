"""Where the mode of a mixture over a `code` can be."""

import math

import numpy as np

from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.collapse import check_table_size
from pclang.circuit.families import Family, Leaves, host
from pclang.codegen.plan.leaves import LeafPlan


def candidate_modes(leaf_plan: LeafPlan, nodes: Ints) -> Floats:
    """Cells that include the mode of every mixture of these leaves of one `code` variable.

    Each leaf is unimodal, so the mode lies between theirs. And where each of L leaves is below 1/L of
    its peak, the mixture is below what its strongest leaf alone gives at that leaf's mode.
    """
    slack = math.log(len(nodes))
    modes, lows, highs = leaf_plan.apply(nodes, 3, lambda family, leaves: _plateaus(family, leaves, slack))
    lows, highs = np.maximum(lows, modes.min()), np.minimum(highs, modes.max())
    order = np.argsort(lows)
    reached = np.maximum.accumulate(highs[order])
    lows = np.maximum(lows[order], np.append(-np.inf, reached[:-1] + 1))  # Leave out what is covered.
    sizes = np.maximum(reached - lows + 1, 0)
    name = leaf_plan.circuit.variables[leaf_plan.columns[nodes[0]]].name
    check_table_size(int(sizes.sum()), f"the most probable value of `{name}`")
    return np.concatenate([low + np.arange(size) for low, size in zip(lows, sizes, strict=True)])


def _plateaus(family: Family, leaves: Leaves, slack: float) -> Floats:
    """Each leaf's mode, and bounds on the cells within `slack` of its peak."""
    modes, peaks = family.peak(leaves)
    directions = np.array([[-1.0], [1.0]])
    reach = np.ones((2, leaves.size))
    while True:
        cells = modes + directions * reach
        high_enough = host.log_density(family, leaves, cells) > peaks - slack
        if not slack or not high_enough.any():
            return np.vstack([modes, modes + directions * (reach - 1)])
        reach[high_enough] *= 2
