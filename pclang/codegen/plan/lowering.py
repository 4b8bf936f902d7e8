"""The steps that compute a circuit's nodes, bottom up."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Literal

import numpy as np

from pclang.circuit import LEAF, SUM
from pclang.circuit.arrays import Floats, Ints, distinct_rows, items
from pclang.codegen.plan.inputs import InputGraph
from pclang.codegen.plan.leaves import LeafPlan
from pclang.codegen.plan.steps import (
    ONE,
    ConditionalMoments,
    Densities,
    Matrix,
    ReadInput,
    Step,
    Sum,
    Sweep,
    Term,
    Total,
)
from pclang.codegen.plan.sweeps import sweep_terms

Sharing = Literal["grouped", "merged"]
"""How far the plan's nodes may differ from the circuit's.

- "grouped": the leaves of each product share one.
- "merged": nodes of equal value share one as well.
"""

_DENSE_SIDE = 2
_DENSE_SHARE = 0.3  # Of weights that are not 0.
_MOST_MERGED_TERMS = 32  # Longer sums are seldom equal by chance, and slow to compare.
_MOST_MERGED_COLUMNS = 4  # A wider matrix stays whole, since it may be a cut at which a chain is rescaled.
_FORMULA_REPEATS = 2  # A formula that more parents need is worked out once, at the price of an `exp`.


class Lowering:
    """The steps for a circuit, to which a query appends its own.

    An *atom* is a node that is a product of leaves. Only atoms read leaves; all other steps read nodes.
    """

    def __init__(self, leaves: LeafPlan, sharing: Sharing, as_sweep: bool = False) -> None:
        """In a sweep, only the leaves have a `value`, and the plan's weights do not begin with the edges'."""
        circuit = leaves.circuit
        self.steps: list[Step] = []
        self.atoms: dict[tuple[int, ...], int] = {}
        """The node for each tuple of leaves."""
        self.unscaled: dict[int, int] = {}
        """For each node that `rescale_at_cuts` has rescaled, the node with its value before that."""
        self.inputs: dict[int, int] = {}
        """The node for each input, by its position."""
        self.fresh = count()
        self._weights = [np.empty(0) if as_sweep else circuit.convex_weights]
        self._weight_count = len(self._weights[0])
        self._merges = sharing == "merged"
        self._values = [-1] * circuit.num_nodes
        self._off_mass_nodes: dict[int, int] = {}
        self._equals: dict[tuple[float, ...], int] = {}
        """If nodes are merged: the node for each product's sorted factors, and for each `_sum_key`."""
        self._is_table = items(leaves.formula_of < 0)
        self._off_mass, self._columns = items(leaves.off_mass), items(leaves.columns)
        stand_ins = first_equal_leaves(leaves) if self._merges else np.arange(circuit.num_nodes)
        self._stand_ins = items(stand_ins)
        self.blocks: dict[int, tuple[list[int], Ints]] = {}
        """The sums that become a matrix product, as `_dense_blocks` finds them."""
        if as_sweep:
            self.root, terms = next(self.fresh), sweep_terms(leaves)
            self.steps.append(Sweep(list(map(self.value, terms.leaves.tolist())), self.root, terms))
        else:
            self._lower_each(leaves)

    def _lower_each(self, leaves: LeafPlan) -> None:
        circuit = leaves.circuit
        parents = np.bincount(circuit.children, minlength=circuit.num_nodes)
        alone = (leaves.formula_of[: circuit.num_nodes] >= 0) & (parents > _FORMULA_REPEATS)
        alone |= np.isin(leaves.columns[: circuit.num_nodes], leaves.apart)
        joins_atom = leaves.is_leaf & ~alone
        joins_atom[list(leaves.joint_of)] = True  # A `MultivariateNormal` is one atom.
        self._joins_atom = joins_atom.tolist()

        starts, children, weights = circuit.child_starts.tolist(), circuit.children, circuit.convex_weights
        self.blocks = blocks = _dense_blocks(leaves)
        if isinstance(circuit, InputGraph):
            self._lower_with_inputs(circuit)
        inner = np.flatnonzero(~leaves.is_leaf)
        for node, kind in zip(inner.tolist(), circuit.kinds[inner].tolist(), strict=True):
            if self._values[node] >= 0:
                continue  # Done with its block, or with its inputs.
            edges = slice(starts[node], starts[node + 1])
            if node in blocks:
                self._lower_block(*blocks[node], children[edges].tolist())
            elif leaves.maxima and leaves.maxima.adds[node]:
                live = edges.start + np.flatnonzero(weights[edges])
                sources, self._values[node] = list(map(self.value, children[live].tolist())), next(self.fresh)
                self.steps.append(Total(sources, self._values[node], live.tolist()))
            elif kind == SUM:
                self._values[node] = self._lower_sum(edges, weights[edges].tolist(), children[edges].tolist())
            else:
                self._values[node] = self._lower_product(children[edges].tolist())
        self.root = self.value(circuit.root)

    def value(self, node: int) -> int:
        """The node of the plan that holds the value of a node of the circuit."""
        if self._values[node] < 0:
            self._values[node] = self._atom([node])
        return self._values[node]

    def sum(self, terms: list[Term]) -> int:
        if len(terms) == 1 and self._merges:
            weight, nodes, tables = terms[0]
            if weight == ONE and len(nodes) == 1 and not tables:
                return nodes[0]
        self.steps.append(Sum(target := next(self.fresh), terms))
        return target

    def add_weights(self, weights: Floats) -> Ints:
        """Add numbers to the plan's weights, and return their positions there."""
        self._weights.append(weights.ravel())
        self._weight_count += weights.size
        return np.arange(self._weight_count - weights.size, self._weight_count).reshape(weights.shape)

    def all_weights(self) -> Floats:
        return np.concatenate([*self._weights, [1.0]])

    def matrix(self, sources: list[int], weights: Ints) -> list[int]:
        targets = [next(self.fresh) for _ in weights]
        self.steps.append(Matrix(sources, targets, weights))
        return targets

    def _lower_with_inputs(self, circuit: InputGraph) -> None:
        """Here any edge may have a weight, which may be an input, and a node may have no variable."""
        for position, leaf in enumerate(circuit.input_leaves.tolist(), len(circuit.weight_expressions)):
            self._values[leaf], self._joins_atom[leaf] = self._input(position), False
        starts, children = circuit.child_starts.tolist(), circuit.children.tolist()
        weights, inputs = circuit.weights.tolist(), circuit.edge_inputs.tolist()
        one = self.sum([Term(ONE, ())])

        def term(edge: int) -> Term:
            factors = self.value(children[edge]), self._input(inputs[edge]) if inputs[edge] >= 0 else one
            return Term(ONE if weights[edge] == 1 else edge, tuple([node for node in factors if node != one]))

        for node in np.flatnonzero(circuit.kinds != LEAF).tolist():
            edges = range(starts[node], starts[node + 1])
            if node in self.blocks and circuit.edge_inputs[self.blocks[node][1]].max() < 0:
                self._lower_block(*self.blocks[node], children[edges.start : edges.stop])
            elif self._values[node] >= 0:
                continue
            elif circuit.kinds[node] == SUM:
                self._values[node] = self.sum([term(edge) for edge in edges if weights[edge]])
            else:
                factors = [children[edge] for edge in edges if self._values[children[edge]] != one]
                scales = [self._input(inputs[edge]) for edge in edges if inputs[edge] >= 0]
                scales += [self.sum([Term(edge, ())]) for edge in edges if weights[edge] != 1]
                self._values[node] = self._lower_product(factors, scales) if factors or scales else one

    def _input(self, position: int) -> int:
        if position not in self.inputs:
            self.inputs[position] = next(self.fresh)
            self.steps.append(ReadInput(self.inputs[position], position))
        return self.inputs[position]

    def _lower_sum(self, edges: slice, weights: list[float], children: list[int]) -> int:
        terms = [
            Term(ONE if weight == 1 and self._merges else edge, (self.value(child),))
            for edge, (weight, child) in enumerate(zip(weights, children, strict=True), edges.start)
            if weight
        ]
        if not self._merges or len(terms) > _MOST_MERGED_TERMS:
            return self.sum(terms)
        key = _sum_key([term.nodes[0] for term in terms], filter(None, weights))
        if key not in self._equals:
            self._equals[key] = self.sum(terms)
        return self._equals[key]

    def _lower_block(self, sums: list[int], weights: Ints, children: list[int]) -> None:
        sources = [self.value(child) for child in children]
        if self._merges and len(sources) <= _MOST_MERGED_COLUMNS:
            keys = [_sum_key(sources, row) for row in self._weights[0][weights].tolist()]
            new = {key: row for row, key in enumerate(keys) if key not in self._equals}
            rows = weights[list(new.values())]
            if len(new) >= _DENSE_SIDE:
                made = self.matrix(sources, rows)
            else:  # A sum can take its products in, and a matrix cannot.
                made = [self.sum(list(map(Term, row, zip(sources)))) for row in rows.tolist()]
            self._equals.update(zip(new, made, strict=True))
            targets = [self._equals[key] for key in keys]
        else:
            targets = self.matrix(sources, weights)
        for node, target in zip(sums, targets, strict=True):
            self._values[node] = target

    def _lower_product(self, children: list[int], scales: Iterable[int] = ()) -> int:
        joins, is_table = self._joins_atom, self._is_table
        nodes = [self.value(child) for child in children if not joins[child]]
        if len(nodes) < len(children):
            tables = [child for child in children if joins[child] and is_table[child]]
            formulas = [child for child in children if joins[child] and not is_table[child]]
            nodes += [self._atom(leaves) for leaves in (tables, formulas) if leaves]
        nodes += scales
        if not self._merges or len(nodes) == 1:
            return self.sum([Term(ONE, tuple(nodes))])
        if (key := tuple(sorted(nodes))) not in self._equals:
            self._equals[key] = self.sum([Term(ONE, tuple(nodes))])
        return self._equals[key]

    def _atom(self, members: Iterable[int]) -> int:
        """`members` are all tables or all formulas."""
        leaves = tuple(sorted(map(self._stand_ins.__getitem__, members), key=self._columns.__getitem__))
        if leaves not in self.atoms:
            self.atoms[leaves] = target = next(self.fresh)
            if self._is_table[leaves[0]]:
                self.steps.append(Sum(target, [Term(ONE, (), leaves)]))
            else:
                self._add_densities(target, leaves)
        return self.atoms[leaves]

    def marginal(self, coordinates: tuple[int, ...], hidden: int) -> int:
        """The node for a `MultivariateNormal` with one of its columns summed out."""
        self._add_densities(target := next(self.fresh), coordinates, hidden)
        return target

    def moments(
        self,
        coordinates: tuple[int, ...],
        wanted: Sequence[int],
        with_variances: bool,
        hidden: int | None = None,
    ) -> ConditionalMoments:
        means = {leaf: next(self.fresh) for leaf in wanted}
        variances = {leaf: next(self.fresh) for leaf in wanted if with_variances}
        self.steps.append(step := ConditionalMoments(coordinates, hidden, means, variances))
        return step

    def _add_densities(self, target: int, leaves: tuple[int, ...], hidden: int | None = None) -> None:
        """Whether a cell is off its variable's point masses is worked out once, for all its densities."""
        extras = [
            self._off_mass[leaf]
            for leaf in leaves
            if self._off_mass[leaf] >= 0 and self._columns[leaf] != hidden
        ]
        for extra in extras:
            if extra not in self._off_mass_nodes:
                self._off_mass_nodes[extra] = next(self.fresh)
                self.steps.append(Densities(self._off_mass_nodes[extra], (extra,)))
        self.steps.append(Densities(plain := next(self.fresh) if extras else target, leaves, hidden))
        if extras:
            self.steps.append(
                Sum(target, [Term(ONE, (plain, *map(self._off_mass_nodes.__getitem__, extras)))])
            )


def _sum_key(sources: list[int], weights: Iterable[float]) -> tuple[float, ...]:
    """No node is -1, so no product has such a key."""
    return -1, *sources, *weights


def first_equal_leaves(leaves: LeafPlan) -> Ints:
    """For each node, the first leaf of its family with the same column and parameters, or else itself."""
    firsts = np.arange(leaves.circuit.num_nodes)
    for group in leaves.groups:
        for chosen, parameters in group.leaves.tables():
            nodes = group.nodes[chosen]
            first, numbers = distinct_rows(np.column_stack([leaves.columns[nodes], parameters]))
            firsts[nodes] = nodes[first[numbers]]
    return firsts


def _dense_blocks(leaves: LeafPlan) -> dict[int, tuple[list[int], Ints]]:
    """Sums that have the same children, and their edges, by the first sum of each such block."""
    circuit = leaves.circuit
    starts = circuit.child_starts
    wide = np.flatnonzero((circuit.kinds == SUM) & ~leaves.is_leaf & (np.diff(starts) >= _DENSE_SIDE))
    if leaves.maxima:
        wide = wide[~leaves.maxima.adds[wide]]
    siblings: dict[bytes, list[int]] = {}
    for node in wide.tolist():
        siblings.setdefault(circuit.children[circuit.edges(node)].tobytes(), []).append(node)
    blocks = {}
    for sums in siblings.values():
        if len(sums) >= _DENSE_SIDE:
            edges = starts[sums, None] + np.arange(starts[sums[0] + 1] - starts[sums[0]])
            if np.count_nonzero(circuit.weights[edges]) >= _DENSE_SHARE * edges.size:
                blocks[sums[0]] = sums, edges
    return blocks
