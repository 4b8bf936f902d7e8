"""Planning a huge, sparse circuit as one `Sweep`, with NumPy alone.

A step for each node would take gigabytes of Python objects on a compiled network. A sweep gives up what
such circuits have little use for: folded tables of leaves, and the reuse of memory.
"""

from weakref import WeakKeyDictionary

import numpy as np

from pclang.circuit import LEAF, PRODUCT, SUM, Graph
from pclang.circuit.arrays import Bools, Ints, starts_of
from pclang.codegen.plan.inputs import InputGraph
from pclang.codegen.plan.leaves import LeafPlan
from pclang.codegen.plan.purpose import purpose
from pclang.codegen.plan.steps import ONES, Places, SweepTerms
from pclang.codegen.plan.sweep_blocks import BinarySums, in_blocks

LEAST_NODES = 20_000
_MOST_EDGES_PER_NODE = 6
_LEAST_WIDTH = 64
"""A narrow circuit is a long chain, which needs the rescaling that only single steps get."""
_MOST_LEAF_SHARE = 0.4
_LEAST_EDGES_FOR_FEW_ROWS = 1000
_MOST_VARIABLES_FOR_FEW_ROWS = 128  # With more, a row may well underflow, as in a long chain.
_NODES_IN_CHUNK = 2**16  # Working arrays for all the edges of a huge circuit would take gigabytes.
_KNOWN: WeakKeyDictionary[Graph, dict[int, SweepTerms]] = WeakKeyDictionary()
_SUITS_FEW_ROWS: WeakKeyDictionary[Graph, bool] = WeakKeyDictionary()


def suits_few_rows(circuit: Graph) -> bool:
    """Whether a circuit that is too small for a sweep should get one all the same, to answer a row or two.

    A small network's sweep is planned in a tenth of the time of its steps, and is as quick on one row.
    """
    if (suits := _SUITS_FEW_ROWS.get(circuit)) is None:
        leaves, edges = int((circuit.kinds == LEAF).sum()), circuit.num_edges
        suits = _SUITS_FEW_ROWS[circuit] = bool(
            circuit.num_nodes < LEAST_NODES
            and not circuit.parametric
            and edges >= max(_LEAST_EDGES_FOR_FEW_ROWS, 4 * leaves)
            and edges <= _MOST_EDGES_PER_NODE * circuit.num_nodes
            and len(circuit.variables) <= _MOST_VARIABLES_FOR_FEW_ROWS
            and all(variable.domain.is_finite for variable in circuit.variables)
        )
    return suits


def suits_sweep(leaves: LeafPlan) -> bool:
    circuit = leaves.circuit
    if purpose() == "gpu":  # A sweep is one long loop, which a GPU cannot share out among its threads.
        return False
    if isinstance(circuit, InputGraph) or leaves.maxima or leaves.joints:
        return False
    if circuit.num_nodes < LEAST_NODES:
        return purpose() == "few rows" and suits_few_rows(circuit) and not leaves.is_leaf[circuit.root]
    is_leaf = leaves.is_leaf
    inner = np.flatnonzero(~is_leaf)
    if len(inner) < LEAST_NODES or circuit.num_edges > _MOST_EDGES_PER_NODE * len(inner):
        return False
    sample = inner[:: len(inner) // 256 + 1].tolist()
    distances = [node - circuit.children[circuit.edges(node)].max() for node in sample]
    to_leaves = is_leaf[circuit.children[:: 1 + 2 * (circuit.num_edges // 2**17)]].mean()
    return bool(np.median(distances) >= _LEAST_WIDTH and to_leaves <= _MOST_LEAF_SHARE)


def sweep_terms(leaves: LeafPlan) -> SweepTerms:
    """The terms are kept, and shared by the queries on a circuit that take the same nodes as leaves."""
    known = _KNOWN.setdefault(leaves.circuit, {})
    if (collapsed := len(leaves.mixtures)) not in known:
        sources, terms, places = _terms(leaves.circuit, leaves.is_leaf)
        runs, moved = in_blocks(terms, ONES + len(sources))
        nodes, sums = np.zeros_like(moved), np.flatnonzero((leaves.circuit.kinds == SUM) & ~leaves.is_leaf)
        nodes[moved[places[sums]]] = sums
        known[collapsed] = SweepTerms(sources, runs, nodes)
    return known[collapsed]


def _terms(circuit: Graph, is_leaf: Bools) -> tuple[Ints, BinarySums, Places]:
    """The leaves that the sweep reads, its sums, and the place of each node that has one.

    Each edge of a sum is a term, which takes in the last multiplication of a product. Every other
    multiplication is a sum of one term. A node's sums are adjacent, and the last holds its value.
    """
    children, starts = circuit.children, circuit.child_starts
    chunks = [slice(at, at + _NODES_IN_CHUNK) for at in range(0, circuit.num_nodes, _NODES_IN_CHUNK)]
    is_sum, is_product = (circuit.kinds == SUM) & ~is_leaf, (circuit.kinds == PRODUCT) & ~is_leaf

    def sizes_in(nodes: slice) -> Ints:
        return np.diff(starts[nodes.start : nodes.stop + 1])

    def edges_in(nodes: slice) -> slice:
        return slice(starts[nodes.start], starts[min(nodes.stop, circuit.num_nodes)])

    is_factor, is_term = np.zeros((2, circuit.num_nodes), dtype=np.bool_)
    is_factor[circuit.root], term_count = True, 0
    for nodes in chunks:
        sizes, below = sizes_in(nodes), children[edges_in(nodes)]
        is_factor[below[is_product[nodes].repeat(sizes)]] = True
        is_term[below := below[is_sum[nodes].repeat(sizes)]] = True
        term_count += len(below)
    sources = np.flatnonzero((is_factor | is_term) & is_leaf)
    sum_counts = is_sum.astype(np.int32)
    for nodes in chunks:
        sum_counts[nodes] += is_product[nodes] * (np.maximum(sizes_in(nodes) - 2, 0) + is_factor[nodes])
    places = sum_counts.cumsum(dtype=np.int32)
    term_count += int(places[-1]) - int(is_sum.sum())
    operands = np.empty((2, term_count), dtype=np.int32)
    terms = BinarySums(np.ones(places[-1] + 1, dtype=np.int64), operands[0], operands[1], np.ones(term_count))
    places += (last_source := ONES + len(sources) - 1)
    places[sources] = ONES + np.arange(len(sources))

    # Each node as a term reads it: the product of two places.
    lefts, rights = np.zeros_like(places), places.copy()
    done = 0
    for nodes in chunks:
        sizes = sizes_in(nodes)
        fused = np.flatnonzero(is_product[nodes] & ~is_factor[nodes])
        counts, firsts = sizes[fused], starts[nodes][fused]
        lefts[nodes][fused] = np.where(
            counts > 2, places[nodes][fused], places[children[firsts]] * (counts > 1)
        )
        rights[nodes][fused] = places[children[firsts + counts - 1]]

        sums = np.flatnonzero(is_sum[nodes])
        terms.starts[places[nodes][sums] - last_source] = sizes[sums]
        of_sum = is_sum[nodes].repeat(np.where(is_sum[nodes], sizes, sum_counts[nodes]))
        own = slice(done, done := done + len(of_sum))
        if len(sums):
            is_chosen = is_sum[nodes].repeat(sizes)
            below, weights = children[edges_in(nodes)][is_chosen], circuit.weights[edges_in(nodes)][is_chosen]
            weights /= np.add.reduceat(weights, starts_of(sizes[sums])[:-1]).repeat(sizes[sums])
            terms.lefts[own][of_sum], terms.rights[own][of_sum] = lefts[below], rights[below]
            terms.weights[own][of_sum] = weights

        products = nodes.start + np.flatnonzero(is_product[nodes] & (sum_counts[nodes] > 0))
        counts = sum_counts[products]
        ranks = np.arange(counts.sum()) - starts_of(counts)[:-1].repeat(counts)
        firsts, is_long = starts[products].repeat(counts), (sizes[products - nodes.start] > 1).repeat(counts)
        so_far = (places[products] - counts).repeat(counts) + ranks
        terms.lefts[own][~of_sum] = np.where(ranks, so_far, places[children[firsts]] * is_long)
        terms.rights[own][~of_sum] = places[children[firsts + ranks + is_long]]
    terms.starts[0] = 0
    terms.starts.cumsum(out=terms.starts)
    return sources, terms, places
