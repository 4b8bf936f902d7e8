"""The variables that each node speaks of, and the check that the root speaks of them all."""

from collections.abc import Collection, Iterator, MutableSequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import ClassVar

import numpy as np

from pclang.analysis.sets import EMPTY, SetTable, single
from pclang.analysis.verdict import NAMED, Verdict, name_variables
from pclang.circuit import LEAF, SUM, Graph
from pclang.circuit.arrays import Bools, Ints, items, owners, reachable_along
from pclang.circuit.stretches import built_alike, stretches


class Scopes:
    """The scope of every node, worked out once for all the passes.

    A `poisoned` node, like a leaf with no variable, is one whose fault is already reported. It could be
    over any variables, so no pass reports what might follow from it.
    """

    def __init__(self, circuit: Graph, poisoned: Collection[int] = ()) -> None:
        self.sets = SetTable(len(circuit.variables))
        self._starts, self._children = items(circuit.child_starts), items(circuit.children)
        unknown = (circuit.kinds == LEAF) & (circuit.leaf_variables < 0)
        unknown[list(poisoned)] = True

        ids = np.where(unknown, EMPTY, single(circuit.leaf_variables))
        parts = list(stretches(circuit))
        has_wide = any(stretch.is_wide for stretch in parts)
        self.ids: MutableSequence[int] = ids.data if has_wide else ids.tolist()  # type: ignore[assignment]
        """For each node, its scope in `sets`. Nodes have equal scopes exactly when these are equal."""
        self.open: set[int] = set(np.flatnonzero(unknown).tolist())
        """The nodes at or above a poisoned one, which may have more variables than `ids` says."""
        self.suspects: list[int] = []
        """The sums and products that are not plainly smooth or decomposable."""
        self.unsound = set(self.open)
        """The nodes at or above a suspect or a poisoned node."""
        self._certain: dict[int, int] = {}

        self._products: dict[tuple[int, ...], tuple[int, bool]] = {}

        is_inner = (circuit.kinds != LEAF) & ~unknown
        for first, stop, is_wide in parts:
            inner = first + np.flatnonzero(is_inner[first:stop])
            if not (is_wide and self._sweep_alike(circuit, inner, ids)):
                self._sweep(inner.tolist(), (circuit.kinds[inner] == SUM).tolist())

    def children(self, node: int) -> list[int]:
        children = self._children[self._starts[node] : self._starts[node + 1]]
        return children if type(children) is list else list(children)

    def size(self, node: int) -> int:
        return self.sets.sizes[self.ids[node]]

    def variables(self, node: int) -> Iterator[int]:
        """Positions in `Graph.variables`, in increasing order."""
        return self.sets.members(self.ids[node])

    def certain(self, node: int) -> int:
        """The part of a node's scope that stays, whichever way the sums below it are made smooth."""
        return self._certain.get(node, self.ids[node])

    def lacking(self, terms: list[int]) -> Iterator[tuple[int, int]]:
        """The position of each term that lacks variables that another is certain to have, and those."""
        needed = self.sets.union(map(self.certain, terms))
        for position, term in enumerate(terms):
            if term not in self.open and (lacks := self.sets.difference(needed, self.ids[term])):
                yield position, lacks

    def sample(self, variables: int) -> tuple[tuple[int, ...], int]:
        """The first few members of a set, and its size."""
        return tuple(islice(self.sets.members(variables), NAMED)), self.sets.sizes[variables]

    def _sweep_alike(self, circuit: Graph, nodes: Ints, ids: Ints) -> bool:
        """Of independent nodes, one that is built like the one before gets its scope. False at a fault."""
        if self.unsound or (circuit.child_starts[nodes] == circuit.child_starts[nodes + 1]).any():
            return False
        is_alike = built_alike(circuit, nodes, ids)
        self._sweep(nodes[~is_alike].tolist(), (circuit.kinds[nodes[~is_alike]] == SUM).tolist())
        if self.unsound:
            self.suspects.clear()
            self.unsound.clear()
            return False
        ids[nodes] = ids[nodes[~is_alike]][(~is_alike).cumsum() - 1]
        return True

    def _sweep(self, nodes: list[int], are_sums: list[bool]) -> None:
        ids, sizes, products = self.ids, self.sets.sizes, self._products
        for node, is_sum in zip(nodes, are_sums, strict=True):
            children = self.children(node)
            parts = tuple(map(ids.__getitem__, children))
            if is_sum:
                fine = len(set(parts)) == 1
                ids[node] = parts[0] if fine else self.sets.union(parts)
            else:
                if parts not in products:
                    whole = self.sets.union(parts)
                    products[parts] = whole, sizes[whole] == sum(map(sizes.__getitem__, parts))
                ids[node], fine = products[parts]
            if not fine:
                self.suspects.append(node)
            if not fine or (self.unsound and not self.unsound.isdisjoint(children)):
                self._mark_unsound(node, is_sum, children)

    def _mark_unsound(self, node: int, is_sum: bool, children: list[int]) -> None:
        self.unsound.add(node)
        if not self.open.isdisjoint(children):
            self.open.add(node)
        parts = map(self.certain, children)
        uneven = is_sum and any(self.lacking(children))
        self._certain[node] = reduce(self.sets.intersection, parts) if uneven else self.sets.union(parts)


def live_nodes(circuit: Graph) -> Bools:
    """Which nodes the root reaches through positive weights. The others add nothing to any probability."""
    if (is_positive := circuit.weights > 0).all():
        return np.ones(circuit.num_nodes, dtype=np.bool_)
    parents, children = owners(circuit.child_starts)[is_positive], circuit.children[is_positive]
    return reachable_along(parents, children, [circuit.root], circuit.num_nodes)


@dataclass(frozen=True)
class IncompleteScope:
    rule: ClassVar[str] = "incomplete-scope"
    node: int
    """The root."""
    variables: tuple[int, ...]
    """Every declared variable that it lacks."""

    def explain(self, circuit: Graph) -> str:
        return (
            f"the circuit says nothing about {name_variables(circuit, self.variables, len(self.variables))}"
        )


def check(circuit: Graph, scopes: Scopes | None = None) -> Verdict[IncompleteScope]:
    """Whether the root's scope holds every declared variable."""
    scopes = scopes or Scopes(circuit)
    if circuit.root in scopes.open or scopes.size(circuit.root) == len(circuit.variables):
        return Verdict(())
    absent = set(range(len(circuit.variables))).difference(scopes.variables(circuit.root))
    return Verdict((IncompleteScope(circuit.root, tuple(sorted(absent))),))
