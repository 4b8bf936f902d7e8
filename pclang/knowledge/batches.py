"""Sorting the nodes above a circuit's cut leaves into batches that can be worked out together."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import LEAF, SUM, Graph
from pclang.circuit.arrays import Bools, Ints, items
from pclang.circuit.stretches import built_alike, stretches

_UNCUT = -1


class NodeRegion(NamedTuple):
    part: int
    """Which of the independent parts of the circuit it is in."""
    mask: int
    """A bit for each of its columns that has several pieces."""


class NodeBatch(NamedTuple):
    nodes: Ints
    factors: Ints | None
    """None for sums. For products, a line of children for each of `masks`."""
    masks: tuple[int, ...]
    """Rising."""


class NodeBatches:
    """`regions` has one for each cut column. The nodes `above` the parts are left out."""

    def __init__(
        self, circuit: Graph, regions: Mapping[int, NodeRegion], above: Collection[int], keeps_uncut: bool
    ) -> None:
        self._circuit, self._keeps_uncut = circuit, keeps_uncut
        self._regions = list(dict.fromkeys(regions.values()))
        self._numbers = {region: number for number, region in enumerate(self._regions)}
        of_column = np.full(len(circuit.variables) + 1, _UNCUT)
        of_column[list(regions)] = [self._numbers[region] for region in regions.values()]
        self._labels = of_column[circuit.leaf_variables]
        """For each node, a position in `_regions`."""
        self._heights = np.zeros(circuit.num_nodes, dtype=np.int32)
        self._shapes: dict[tuple[int, ...], tuple[int, tuple[int, ...] | None, list[int]]] = {}
        self._members: defaultdict[tuple[Any, ...], list[Any]] = defaultdict(list)
        """By part, height, region and factors' masks: nodes with their factors, or tables of those."""

        is_inner = circuit.kinds != LEAF
        is_inner[list(above)] = False
        self._starts, self._children = items(circuit.child_starts), items(circuit.children)
        for first, stop, is_wide in stretches(circuit):
            inner = first + np.flatnonzero(is_inner[first:stop])
            if is_wide and len(inner) == np.count_nonzero(circuit.kinds[first:stop] != LEAF):
                self._add_layer(inner)
            else:
                self._add_each(inner)

    @property
    def is_cut(self) -> Bools:
        """Whether each node has a cut leaf under it."""
        return np.asarray(self._labels != _UNCUT)

    def by_part(self) -> Mapping[int, list[tuple[Any, ...]]]:
        """The keys for `take`, children first."""
        keys = defaultdict(list)
        for key in sorted(self._members, key=lambda key: key[1]):
            keys[key[0]].append(key)
        return keys

    def take(self, key: tuple[Any, ...]) -> NodeBatch:
        members = self._members.pop(key)
        tables = [each for each in members if type(each) is not list]
        if len(tables) < len(members):
            tables.append(np.array([each for each in members if type(each) is list]))
        lines, masks = (tables[0] if len(tables) == 1 else np.concatenate(tables)).T, key[-1]
        return NodeBatch(lines[0], None if masks is None else lines[1:], masks or ())

    def _shape(self, is_sum: bool, labels: tuple[int, ...]) -> tuple[int, tuple[int, ...] | None, list[int]]:
        """For children with these labels: the node's own, and a product's factors' masks and places."""
        if is_sum or max(labels) == _UNCUT:
            return labels[0], None, []
        if labels not in self._shapes:
            masks = [0 if label == _UNCUT else self._regions[label].mask for label in labels]
            places = [at for at, label in enumerate(labels) if self._keeps_uncut or label != _UNCUT]
            places.sort(key=masks.__getitem__)
            region = NodeRegion(self._regions[max(labels)].part, sum(masks))
            if self._numbers.setdefault(region, len(self._regions)) == len(self._regions):
                self._regions.append(region)
            self._shapes[labels] = self._numbers[region], tuple(map(masks.__getitem__, places)), places
        return self._shapes[labels]

    def _note(self, height: int, label: int, masks: tuple[int, ...] | None, members: Any) -> None:
        self._members[self._regions[label].part, height, label, masks].append(members)

    def _add_each(self, nodes: Ints) -> None:
        labels, heights, starts = self._labels.data, self._heights.data, self._starts
        for node, is_sum in zip(nodes.tolist(), (self._circuit.kinds[nodes] == SUM).tolist(), strict=True):
            children = self._children[starts[node] : starts[node + 1]]
            below = (labels[children[0]],) if is_sum else tuple(map(labels.__getitem__, children))
            label, masks, places = self._shape(is_sum, below)
            if label != _UNCUT:
                labels[node], heights[node] = label, 1 + max(map(heights.__getitem__, children))
                self._note(heights[node], label, masks, [node, *map(children.__getitem__, places)])

    def _add_layer(self, nodes: Ints) -> None:
        """None of them is another's child, so one height serves for all."""
        circuit = self._circuit
        children = circuit.children[circuit.child_starts[nodes[0]] : circuit.child_starts[nodes[-1] + 1]]
        if self._labels[children].max() == _UNCUT:
            return
        firsts = np.flatnonzero(~built_alike(circuit, nodes, self._labels))
        if 4 * len(firsts) > len(nodes):
            self._add_each(nodes)
            return
        height = 1 + int(self._heights[children].max())
        for alike in np.split(nodes, firsts[1:]):
            below = self._labels[circuit.children[circuit.edges(alike[0])]]
            label, masks, places = self._shape(circuit.kinds[alike[0]] == SUM, tuple(below.tolist()))
            if label != _UNCUT:
                self._labels[alike], self._heights[alike] = label, height
                factors = circuit.children[
                    circuit.child_starts[alike, None] + np.array(places, dtype=np.int64)
                ]
                self._note(height, label, masks, np.column_stack([alike, factors]))
