"""Grouping a circuit's choices into *regions*, so that many rows can walk down it in step.

A *choice* is a sum with several live children, its *options*. A row meets at most one choice of a region,
since they all have a variable in common and none is above another. In a hidden Markov model, a region is
the states of one step.
"""

from collections.abc import Iterator

import numpy as np

from pclang.circuit import PRODUCT, SUM
from pclang.circuit.arrays import Floats, owners, starts_of
from pclang.codegen.plan.leaves import LeafPlan

_MOST_NODES, _MOST_OPTIONS_PER_VARIABLE = 2**18, 300  # Past these, the search itself would seldom pay.
_MOST_PER_VARIABLE = 4  # With more regions than this, each row passes by most of them.


class Regions:
    def __init__(self, leaves: LeafPlan) -> None:
        self.choices: list[list[int]] = []
        """The choices of each region, from the root down. It is empty if the circuit has too many regions."""
        self.children: dict[int, tuple[int, ...]] = {}
        """The live children of each node that is not a leaf."""
        self.met = (0, 0)
        """How many choices one row meets, and how many options they have, if it takes each first option."""
        self._circuit = circuit = leaves.circuit
        if circuit.num_nodes > _MOST_NODES:
            return
        is_live, parents = circuit.weights > 0, owners(circuit.child_starts)
        is_option = np.zeros(circuit.num_nodes, dtype=np.bool_)
        is_option[circuit.children[(circuit.kinds == SUM)[parents]]] = True
        if is_option.sum() > _MOST_OPTIONS_PER_VARIABLE * len(circuit.variables):
            return
        self._weights, children = circuit.convex_weights[is_live], circuit.children[is_live]
        counts = np.bincount(parents[is_live], minlength=circuit.num_nodes)
        self._starts = starts = starts_of(counts).tolist()
        # Choices with equal keys form a region. A node's key is its number of variables, how deeply choices
        # over those same variables are nested in it, and its first variable.
        keys = [(1, 0, column) for column in leaves.columns[: circuit.num_nodes].tolist()]
        met = [(0, 0)] * circuit.num_nodes
        by_key: dict[tuple[int, int, int], list[int]] = {}
        inner = np.flatnonzero(~leaves.is_leaf)
        for node, is_product in zip(inner.tolist(), (circuit.kinds[inner] == PRODUCT).tolist(), strict=True):
            self.children[node] = own = tuple(children[starts[node] : starts[node + 1]].tolist())
            if len(own) == 1:
                keys[node], met[node] = keys[own[0]], met[own[0]]
            elif is_product:
                sizes, _, columns = zip(*map(keys.__getitem__, own), strict=True)
                choices, options = zip(*map(met.__getitem__, own), strict=True)
                keys[node], met[node] = (sum(sizes), 0, min(columns)), (sum(choices), sum(options))
            else:
                size, nested, column = max(map(keys.__getitem__, own))
                keys[node], (count, width) = (size, nested + 1, column), met[own[0]]
                met[node] = count + 1, width + len(own)
                by_key.setdefault(keys[node], []).append(node)
                if len(by_key) > _MOST_PER_VARIABLE * len(circuit.variables):
                    return
        self.choices = [sorted(by_key[key], key=self.children.__getitem__) for key in sorted(by_key)[::-1]]
        self.met = met[circuit.root]
        self._is_choice = {node for choices in self.choices for node in choices}

    def weights(self, choice: int) -> Floats:
        return self._weights[self._starts[choice] : self._starts[choice + 1]]

    def next_stops(self, node: int) -> Iterator[int]:
        """The choices and leaves that a row comes to from a node, which may itself be one."""
        waiting = [node]
        while waiting:
            node = waiting.pop()
            if node in self._is_choice or node not in self.children:
                yield node
            else:
                waiting += self.children[node]
