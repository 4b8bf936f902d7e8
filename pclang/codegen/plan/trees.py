"""Planning a huge tree of sums and products as one `SumTree`, with no Python object for a node or an edge.

It runs on the same instruction as a `Sum` does. It gives up only the passes that look at single steps.
"""

from typing import Any

import numpy as np

from pclang.circuit import PRODUCT, SUM
from pclang.circuit.arrays import Floats, Ints, items, owners, ranges, starts_of
from pclang.codegen.plan.inputs import InputGraph
from pclang.codegen.plan.leaves import LeafPlan
from pclang.codegen.plan.passes import MOST_FACTORS
from pclang.codegen.plan.purpose import purpose
from pclang.codegen.plan.steps import Step
from pclang.records import record

LEAST_EDGES = 250_000
_MOST_IN_TERM = MOST_FACTORS // 2


@record
class SumTree(Step):
    """`Sum`s in the order in which they run. They reuse a few nodes, and node 0 ends as the root.

    Term t has the weight at position t, and the factors `factors[firsts[t] : firsts[t] + sizes[t]]`.
    """

    term_starts: Ints
    targets: Ints
    """Each sum's first term, and the node that it writes."""
    firsts: Ints
    sizes: Ints
    factors: Ints
    """Leaves whose values are looked up, and nodes of the circuit that an earlier sum has worked out."""
    places: Ints
    """For each factor's number, the node of the plan that holds it; -1 for a leaf."""

    def writes(self) -> range:
        return range(int(self.targets.max()) + 1)


def suits_tree(leaves: LeafPlan) -> bool:
    """Whether the circuit is large, only its leaves have several parents, and all of those are tables."""
    circuit = leaves.circuit
    if circuit.num_edges < LEAST_EDGES or isinstance(circuit, InputGraph) or leaves.formulas:
        return False
    if purpose() == "gpu":  # A `SumTree` is one long loop, which a GPU cannot share out among its threads.
        return False
    is_inner = ~leaves.is_leaf
    is_tree = np.count_nonzero(is_inner[circuit.children]) == np.count_nonzero(is_inner) - 1
    return bool(is_tree and np.diff(circuit.child_starts).max() <= _MOST_IN_TERM**2)


def plan_tree(leaves: LeafPlan) -> tuple[SumTree, Floats]:
    """The step, and the weights of its terms. A product that is a sum's term needs no sum of its own."""
    circuit, inner = leaves.circuit, np.flatnonzero(~leaves.is_leaf)
    starts, factors, count = circuit.child_starts, circuit.children, circuit.num_nodes
    sums, products = (inner[circuit.kinds[inner] == kind] for kind in (SUM, PRODUCT))
    term_counts = starts[sums + 1] - starts[sums]
    edges = ranges(starts[sums], term_counts)
    weights, of_sum = circuit.weights[edges], owners(starts_of(term_counts))
    weights = weights / np.bincount(of_sum, weights)[of_sum]
    is_product = np.isin(terms := factors[edges], products, kind="table")
    alone = np.setdiff1d(products, terms[is_product], assume_unique=True)
    firsts = np.concatenate([np.where(is_product, starts[terms], edges), starts[alone]])
    sizes = np.concatenate([np.where(is_product, starts[terms + 1], edges + 1), starts[alone + 1]]) - firsts

    # A long product becomes a product of new ones, each of which takes a stretch of its factors.
    long = np.flatnonzero(sizes > _MOST_IN_TERM)
    part_counts = -(-sizes[long] // _MOST_IN_TERM)
    skipped = _MOST_IN_TERM * ranges(np.zeros_like(long), part_counts)
    part_firsts = firsts[long].repeat(part_counts) + skipped
    part_sizes = np.minimum(sizes[long].repeat(part_counts) - skipped, _MOST_IN_TERM)
    parts = count + np.arange(len(skipped))
    firsts[long], sizes[long] = len(factors) + starts_of(part_counts)[:-1], part_counts
    factors = np.concatenate([factors, parts]) if len(parts) else factors
    firsts, sizes = np.concatenate([firsts, part_firsts]), np.concatenate([sizes, part_sizes])

    nodes = np.concatenate([sums, alone, parts])
    term_counts = np.concatenate([term_counts, np.ones(len(nodes) - len(sums), dtype=np.int64)])
    positions: Any = np.full(count + len(parts), -1, dtype=np.int32)
    positions[nodes] = np.arange(len(nodes))
    order, targets = _depth_first(positions, factors, firsts, sizes, term_counts, positions[circuit.root])
    positions[nodes] = targets
    chosen = ranges(starts_of(term_counts)[order], term_counts[order])
    weights = np.concatenate([weights, np.ones(len(firsts) - len(weights))])
    step = SumTree(
        starts_of(term_counts[order]), targets[order], firsts[chosen], sizes[chosen], factors, positions
    )
    return step, weights[chosen]


def _depth_first(
    positions: Ints, factors: Ints, firsts: Ints, sizes: Ints, term_counts: Ints, root: int
) -> tuple[Ints, Ints]:
    """The sums in an order with children first, and the node of the plan that each one writes.

    The nodes are used as a stack: a sum's children take those just above its own.
    """
    reading = np.flatnonzero((positions >= 0)[factors])
    before, through = reading.searchsorted(firsts), reading.searchsorted(firsts + sizes)
    children = items(positions[factors[reading[ranges(before, through - before)]]])
    starts = items(starts_of(through - before)[starts_of(term_counts)])
    order, targets, waiting = [], [0] * len(term_counts), [int(root)]
    while waiting:
        order.append(parent := waiting.pop())
        own = children[starts[parent] : starts[parent + 1]]
        for target, child in enumerate(own, targets[parent] + 1):
            targets[child] = target
        waiting += own
    return np.array(order[::-1]), np.array(targets)
