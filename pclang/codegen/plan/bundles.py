"""Vectorising across nodes, for a call with one row, which has no other rows to fill a vector with.

A step's *depth* is one more than that of the steps that it reads, so steps of one depth never wait for each
other. Those of like shape become a *bundle*, with a lane of a vector for each. A bundle's results are
neighbours in scratch memory. Lanes that are left over compute nodes that nothing reads.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count, islice
from operator import itemgetter, or_
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats, items
from pclang.codegen.plan.passes import as_sums, balance_sums, looked_up, stored_nodes
from pclang.codegen.plan.queries import Plan
from pclang.codegen.plan.steps import ONE, Densities, Matrix, ReadInput, Step, Sum, Term
from pclang.records import record

SUM_LANES = 4  # Each lane's factors are loaded singly, so more lanes would only leave more of them empty.
LEAF_LANES = 16  # Two cache lines for each look-up, whose index costs more than they do.
LEAST_WIDTH = 24
"""Bundles pay from this many factors at each depth. They would slow a narrower plan, such as a chain."""
PAIRED_CODES = 3  # Two columns with so many codes, such as `bool`s, share a table.
_CANDIDATES = 64  # The products among which a bundle looks for those with its variables.
_DENSITY_FACTORS = 8  # An `exp` takes as long as so many factors.


class LookupTable(NamedTuple):
    """Numbers to look up, with an axis for the codes of each of one or two columns."""

    columns: tuple[int, ...]
    numbers: Floats


@record
class Bundle(Step):
    targets: Sequence[int]
    """One for each lane."""

    def writes(self) -> Sequence[int]:
        return self.targets


@record
class SumBundle(Bundle):
    """Sums whose terms have no tables."""

    sums: list[list[Term]]


@record
class TableBundle(Bundle):
    products: list[list[LookupTable]]


@record
class DensityBundle(Bundle):
    """All the products of leaves that need a formula, with those of like formulas as neighbours."""

    products: list[tuple[int, ...]]


@record
class MatrixBundle(Bundle):
    sources: Sequence[int]
    weights: Floats
    """The numbers themselves, with a row for each target."""


def bundled(plan: Plan) -> Plan:
    """The same plan, with bundles in place of its sums and matrices. It is `plan` if that is narrow."""
    factors = _LookupTables(plan)
    layers, steps = _Bundler(plan, factors), list(_with_small_matrices_as_sums(plan))
    # A backward pass reads every node, and needs the CPU to see each underflow.
    for step in balance_sums(steps if plan.divides else list(factors.fold_pairs(steps))):
        layers.add(step)
    return replace(plan, steps=list(layers.steps())) if layers.width >= LEAST_WIDTH else plan


def slots_in_order(steps: list[Step]) -> tuple[dict[int, int], int]:
    """As `assign_slots`, with no reuse. A bundle's first slot is aligned for a vector."""
    slots: dict[int, int] = {}
    size = 0
    for step in steps:
        nodes = step.writes()
        if isinstance(step, Bundle):
            size += -size % (SUM_LANES if isinstance(step, SumBundle) else LEAF_LANES)
        slots.update(zip(nodes, count(size)))
        size += len(nodes)
    return slots, size


def _with_small_matrices_as_sums(plan: Plan) -> Iterator[Step]:
    """A matrix that is mostly zeros becomes sums too."""
    weights = items(plan.weights)
    for step in plan.steps:
        if not isinstance(step, Matrix):
            yield step
            continue
        if (
            len(step.targets) >= SUM_LANES
            and 4 * np.count_nonzero(plan.weights[step.weights]) >= step.weights.size
        ):
            yield step
        else:
            for each in as_sums(step):
                yield Sum(each.target, [term for term in each.terms if weights[term.weight]])


class _LookupTables(dict[int, LookupTable]):
    """By the number that a term's `tables` has for each: a leaf's own, or a negative one for a folded sum."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._numbers = plan, np.exp(plan.leaves.tables)
        self._columns, self._starts = items(plan.leaves.columns), items(plan.leaves.starts)
        self._sizes = [len(variable.domain.states) + 1 for variable in plan.leaves.circuit.variables]

    def __missing__(self, leaf: int) -> LookupTable:
        column, start = self._columns[leaf], self._starts[leaf]
        self[leaf] = LookupTable((column,), self._numbers[start : start + self._sizes[column]])
        return self[leaf]

    def fold_pairs(self, steps: list[Step]) -> Iterator[Step]:
        """A sum over two small columns becomes a table of the products that read it.

        `kernel/folding.py` does the like for tiles, in the bit fields of a permute's index, which bundles
        cannot read. Without this pass, one row of a LearnSPN circuit of 6,500 edges takes a fifth longer.
        """
        stored = stored_nodes(steps)
        folded: dict[int, tuple[int]] = {}
        for step in steps:
            if isinstance(step, Sum) and step.target not in stored and (factor := self._of_sum(step.terms)):
                self[~step.target] = factor
                folded[step.target] = (~step.target,)
            elif isinstance(step, Sum) and folded and not folded.keys().isdisjoint(step.reads()):
                yield Sum(step.target, [looked_up(term, folded) for term in step.terms])
            else:
                yield step

    def _of_sum(self, terms: list[Term]) -> LookupTable | None:
        if len(terms) < 2 or terms[0].nodes or any(nodes or len(tables) != 2 for _, nodes, tables in terms):
            return None
        pairs = [sorted(map(self.__getitem__, term.tables), key=itemgetter(0)) for term in terms]
        (columns, *others) = {first.columns + second.columns for first, second in pairs}
        if others or any(self._sizes[column] != PAIRED_CODES for column in columns):
            return None
        weighted = zip(self._plan.weights[[term.weight for term in terms]], pairs, strict=True)
        return LookupTable(
            columns, np.sum([weight * np.outer(a.numbers, b.numbers) for weight, (a, b) in weighted], 0)
        )


class _Bundler:
    def __init__(self, plan: Plan, factors: _LookupTables) -> None:
        self._plan, self._factors = plan, factors
        self._fresh = count(-1, -1)  # The plan's own nodes, and `balance_sums`', count upward.
        self._depths: dict[int, int] = {}
        self._sums: defaultdict[int, list[Sum]] = defaultdict(list)
        self._others: defaultdict[int, list[Step]] = defaultdict(list)
        self._products: list[tuple[int, tuple[int, ...]]] = []
        """Each product of tables, after its node."""
        self._product_nodes: dict[tuple[int, ...], int] = {}
        self._densities: list[Densities] = []
        self._last_effect = self._work = 0

    @property
    def width(self) -> float:
        return self._work / (1 + max(self._depths.values(), default=0))

    def add(self, step: Step) -> None:
        depths = self._depths
        if isinstance(step, Sum):
            self._add_sum(step)
            return
        if isinstance(step, Densities) and step.leaves[0] not in self._plan.leaves.joint_of:
            self._densities.append(step)
            depths[step.target] = 0
            self._work += _DENSITY_FACTORS + len(step.leaves)
            return
        depth = 1 + max(map(depths.__getitem__, step.reads()), default=-1)
        if not isinstance(step, Matrix | Densities | ReadInput):
            # These keep their order: one may read what an earlier one has left, such as the row's scale.
            depth = self._last_effect = max(depth, self._last_effect)
        self._others[depth].append(step)
        self._work += step.weights.size if isinstance(step, Matrix) else 0
        depths.update(dict.fromkeys(step.writes(), depth))

    def _add_sum(self, step: Sum) -> None:
        terms = step.terms
        if len(terms) == 1 and terms[0].weight == ONE and terms[0].tables and not terms[0].nodes:
            self._add_product(step.target, terms[0].tables)
            return
        if any(term.tables for term in terms):
            step = Sum(step.target, [self._without_tables(term) for term in terms])
        factors = step.reads()
        depth = self._depths[step.target] = 1 + max(map(self._depths.__getitem__, factors), default=0)
        self._sums[depth].append(step)
        self._work += len(factors)

    def _without_tables(self, term: Term) -> Term:
        if not term.tables:
            return term
        if term.tables not in self._product_nodes:
            self._add_product(next(self._fresh), term.tables)
        return Term(term.weight, (*term.nodes, self._product_nodes[term.tables]))

    def _add_product(self, node: int, leaves: tuple[int, ...]) -> None:
        self._products.append((node, leaves))
        self._work += len(leaves)
        self._product_nodes[leaves], self._depths[node] = node, 0

    def steps(self) -> Iterator[Step]:
        yield from self._table_bundles()
        if self._densities:
            yield self._density_bundle()
        for depth in sorted({*self._sums, *self._others}):
            yield from self._sum_bundles(self._sums[depth])
            for step in self._others[depth]:
                if isinstance(step, Matrix):
                    step = MatrixBundle(step.targets, step.sources, self._plan.weights[step.weights])
                yield step

    def _padded(self, targets: Sequence[int], lanes: int) -> list[int]:
        return [*targets, *islice(self._fresh, -len(targets) % lanes)]

    def _sum_bundles(self, sums: list[Sum]) -> Iterator[SumBundle]:
        """Sorted by shape, so that few lanes idle and the CPU foresees where each loop ends."""
        terms = [sorted(step.terms, key=lambda term: -len(term.nodes)) for step in sums]
        shapes = [(len(some), [len(term.nodes) for term in some]) for some in terms]
        order = sorted(range(len(sums)), key=shapes.__getitem__, reverse=True)
        for start in range(0, len(order), SUM_LANES):
            chosen = order[start : start + SUM_LANES]
            targets = self._padded([sums[at].target for at in chosen], SUM_LANES)
            yield SumBundle(targets, [terms[at] for at in chosen])

    def _table_bundles(self) -> Iterator[TableBundle]:
        """A bundle pays for each variable that any of its products has, so they are chosen to share them."""
        products = [list(map(self._factors.__getitem__, tables)) for _, tables in self._products]
        scopes = [
            reduce(or_, [1 << column for columns, _ in each for column in columns]) for each in products
        ]
        for chosen in _with_like_scopes(scopes):
            targets = self._padded([self._products[at][0] for at in chosen], LEAF_LANES)
            yield TableBundle(targets, [products[at] for at in chosen])

    def _density_bundle(self) -> DensityBundle:
        formula_of = items(self._plan.leaves.formula_of)
        products = sorted(self._densities, key=lambda step: sorted(map(formula_of.__getitem__, step.leaves)))
        targets = self._padded([step.target for step in products], SUM_LANES)
        return DensityBundle(targets, [step.leaves for step in products])


def _with_like_scopes(scopes: list[int]) -> Iterator[list[int]]:
    """Groups of positions among these sets of bits.

    Each starts with the largest set that is left, and takes those that fill much of it and add little to it.
    """
    waiting = iter(sorted(range(len(scopes)), key=lambda at: (-scopes[at].bit_count(), scopes[at])))
    candidates: list[int] = []
    while candidates := candidates + list(islice(waiting, _CANDIDATES - len(candidates))):
        group = [candidates.pop(0)]
        covered = scopes[group[0]]
        while candidates and len(group) < LEAF_LANES:
            gains = [3 * (scopes[at] & covered).bit_count() - scopes[at].bit_count() for at in candidates]
            group.append(candidates.pop(gains.index(max(gains))))
            covered |= scopes[group[-1]]
        yield group
