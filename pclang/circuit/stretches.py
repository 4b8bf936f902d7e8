"""Grouping a circuit's nodes, so that a pass can do each group with NumPy.

*Stretches* are runs of neighbouring nodes, and are cheap to find. *Layers* work however nodes are numbered.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Ints, select_segments
from pclang.circuit.graph import SUM, Graph

_WORTH_ARRAYS = 256  # Fewer edges than this are quicker one at a time.
_MOST_NODES = 2**20  # Keeps a pass's working arrays small.


class Stretch(NamedTuple):
    first: int
    stop: int
    is_wide: bool
    """Whether it has many edges, and none of its nodes is another's child."""


def stretches(graph: Graph) -> Iterator[Stretch]:
    starts, count = graph.child_starts, graph.num_nodes
    if graph.num_edges < _WORTH_ARRAYS:
        yield Stretch(0, count, False)
        return
    latest = np.full(count, -1)  # The latest child of each node, and then of any node up to it.
    has_children = starts[1:] > starts[:-1]
    latest[has_children] = np.maximum.reduceat(graph.children, starts[:-1][has_children])
    np.maximum.accumulate(latest, out=latest)
    first = done = 0
    while first < count:
        stop = min(int(latest.searchsorted(first)), first + _MOST_NODES)
        if starts[stop] - starts[first] < _WORTH_ARRAYS:
            first = max(stop, min(count, first + _WORTH_ARRAYS // 4))
            continue
        if done < first:
            yield Stretch(done, first, False)
        yield Stretch(first, stop, True)
        first = done = stop
    if done < count:
        yield Stretch(done, count, False)


def built_alike(graph: Graph, nodes: Ints, labels: Ints) -> Bools:
    """Which of these sums and products are built like the one before, as far as their children's labels go.

    They must be all the nodes of a stretch that have children. Sums may differ in their number of terms.
    """
    starts = np.append(graph.child_starts[nodes], graph.child_starts[nodes[-1] + 1])
    sizes, are_sums = np.diff(starts), graph.kinds[nodes] == SUM
    parts = labels[graph.children[starts[0] : starts[-1]]]
    # A sum's terms are compared with the edge before, and a product's factors with the product before.
    earlier = np.arange(len(parts)) - np.where(are_sums, 1, sizes).repeat(sizes)
    is_alike: Bools = np.logical_and.reduceat(parts == parts[earlier], starts[:-1] - starts[0])
    is_alike[0] = False
    is_alike[1:] &= (are_sums[1:] == are_sums[:-1]) & (are_sums[1:] | (sizes[1:] == sizes[:-1]))
    return is_alike


def layers_from_root(graph: Graph, is_leaf: Bools, most: int) -> list[Ints] | None:
    """The inner nodes that the root reaches, each in the layer after that of its last parent.

    None if there are more than `most` layers. The children of a node that `is_leaf` do not count.
    """
    is_inner_edge = ~is_leaf[graph.children]
    if (is_leaf & (graph.child_starts[1:] > graph.child_starts[:-1])).any():
        is_inner_edge &= ~is_leaf.repeat(np.diff(graph.child_starts))
    edges = np.flatnonzero(is_inner_edge)
    inner = np.flatnonzero(~is_leaf)
    starts = np.append(edges.searchsorted(graph.child_starts[inner]), len(edges))
    numbers = np.cumsum(~is_leaf, dtype=np.int32)
    children = numbers[graph.children[edges]] - 1  # From here on, nodes are positions in `inner`.
    waiting = np.bincount(children, minlength=len(inner))
    layers: list[Ints] = []
    layer = np.flatnonzero(waiting == 0)
    while len(layer):
        if len(layers) == most:
            return None
        layers.append(inner[layer])
        below, parents = np.unique(children[select_segments(starts, layer)[1]], return_counts=True)
        waiting[below] -= parents
        layer = below[waiting[below] == 0]
    return layers
