"""The compiled circuit's nodes. They wait in batches, and the builder gets those that the root reaches."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from pclang.circuit import LEAF, PRODUCT, SUM, Builder, operations
from pclang.circuit.arrays import Bools, Floats, Ints, mixed, select_segments, starts_of
from pclang.circuit.expressions import NO_EXPRESSION
from pclang.circuit.families import BY_NAME, Family
from pclang.knowledge import rows
from pclang.knowledge.nodes import TOO_FAR, UNIT, Nodes, Truncations

_COMPARED_FACTORS = 8
_NODES_IN_PART = 2**15
_NOISY_BITS = 8
"""Weights are equal if they differ only in so many last bits, which the logarithms leave uncertain."""


_ODD_MULTIPLIER = 0x3F58476D1CE4E5B9  # Spreads a term's number over all the bits of its hash.


class _Batch(NamedTuple):
    first: int
    kind: int
    sizes: Ints
    """How many children or parameters each node has."""
    children: Ints | None
    numbers: Floats | None
    """Weights, or parameters."""
    expressions: Ints | None
    family: Family | None = None
    columns: Ints | None = None


class CircuitNodes(Nodes):
    """New nodes are numbered on from the builder's. Equal nodes of one batch are one node."""

    stores_weights = True

    def __init__(self, builder: Builder, hidden: Collection[int]) -> None:
        self._builder, self._hidden = builder, np.array(list(hidden), dtype=np.int64)
        self.keeps_params = bool(builder.expressions.params)
        self.are_normalized = not self.keeps_params
        self._first = self._count = len(builder.kinds)
        self._batches: list[_Batch] = []

    def keeps(self, columns: Ints) -> Bools:
        return ~np.isin(columns, self._hidden)

    def existing(self, nodes: Ints) -> Ints:
        return nodes

    def leaves(
        self, family: Family, columns: Ints, parameters: Floats, sizes: Ints, expressions: Ints | None = None
    ) -> Ints:
        return self._add(_Batch(self._count, LEAF, sizes, None, parameters, expressions, family, columns))

    def indicators(self, columns: Ints, cells: Floats) -> Ints:
        return self.leaves(BY_NAME["Indicator"], columns, cells, np.ones(len(cells), dtype=np.int64))

    def truncated(self, cut: Truncations) -> Ints:
        """The last two parameters of every family with a formula for its mass are `low` and `high`."""
        parameters, ends = cut.leaves.numbers.copy(), cut.leaves.starts[1:]
        expressions = None if cut.expressions is None else cut.expressions.copy()
        for at, bounds, narrows in ((ends - 2, cut.low, np.greater), (ends - 1, cut.high, np.less)):
            moved = narrows(bounds, parameters[at])
            parameters[at[moved]] = bounds[moved]
            if expressions is not None:
                expressions[at[moved]] = NO_EXPRESSION
        family = BY_NAME[cut.family.name]  # As it is written, where a density serves whole numbers.
        leaves = self.leaves(family, cut.columns, parameters, np.diff(cut.leaves.starts), expressions)
        return np.where(cut.family.invalid(cut.leaves._replace(numbers=parameters)), TOO_FAR, leaves)

    def products(self, factors: Ints) -> Ints:
        width, count = factors.shape
        lowest = factors.min(axis=1, initial=self._count)
        which = None
        if count > 1 and width <= _COMPARED_FACTORS:
            which, members, _ = rows.group(factors - lowest[:, None], tuple(range(width)))
            factors, count = factors.take(members, axis=1), len(members)
        if lowest.min() > UNIT:
            nodes = self._inner(PRODUCT, np.full(count, width), factors.T.ravel())
        else:
            is_real = factors != UNIT
            nodes, several = factors.max(axis=0), is_real.sum(axis=0) > 1
            nodes[several] = self._inner(
                PRODUCT, is_real.sum(axis=0)[several], factors.T[(is_real & several).T]
            )
        return nodes if which is None else nodes[which]

    def sums(self, groups: Ints, terms: Ints, weights: Floats, expressions: Ints | None) -> Ints:
        # Terms are sorted, so that sums of the same terms list them alike and run as a matrix product.
        keys = groups * (self._count + 1) + terms
        order = keys.argsort(kind="stable")
        keys, groups, terms, weights = keys[order], groups[order], terms[order], weights[order]
        is_new = keys[1:] != keys[:-1]
        if expressions is not None:
            expressions = expressions[order]
            is_new |= np.maximum(expressions[1:], expressions[:-1]) != NO_EXPRESSION
        if not is_new.all():
            firsts = np.flatnonzero(np.append(True, is_new))
            groups, terms, weights = groups[firsts], terms[firsts], np.add.reduceat(weights, firsts)
            expressions = None if expressions is None else expressions[firsts]
        sizes = np.bincount(groups)
        starts = sizes.cumsum() - sizes
        nodes, needed = terms[starts], sizes > 1
        if self.keeps_params:
            needed |= weights[starts] != 1
            if expressions is not None:
                needed |= expressions[starts] != NO_EXPRESSION
        originals = _first_equal_sums(starts, sizes, groups, terms, weights, expressions)
        needed &= originals == np.arange(len(sizes))
        if not needed.all():
            kept = needed[groups]
            sizes, terms, weights = sizes[needed], terms[kept], weights[kept]
            expressions = None if expressions is None else expressions[kept]
        nodes[needed] = self._inner(SUM, sizes, terms, weights, expressions)
        return np.asarray(nodes[originals])

    def _inner(
        self, kind: int, sizes: Ints, children: Ints, weights: Floats | None = None, bound: Ints | None = None
    ) -> Ints:
        self.num_edges += len(children)
        return self._add(_Batch(self._count, kind, sizes, children, weights, bound))

    def _add(self, batch: _Batch) -> Ints:
        if len(batch.sizes):
            self._batches.append(batch)
            self._count += len(batch.sizes)
        return np.arange(batch.first, self._count)

    def finish(self, root: int) -> int:
        """Move the nodes that `root` reaches into the builder, and return the root's number there."""
        reached = np.zeros(self._count + 1, dtype=np.bool_)  # The last place is UNIT's.
        reached[root] = True
        leaves: dict[Family, list[_Batch]] = {}
        inner = []
        while self._batches:
            batch = self._batches.pop()
            if not (kept := reached[batch.first : batch.first + len(batch.sizes)]).all():
                items = kept.repeat(batch.sizes)
                parts = (None if each is None else each[items] for each in batch[3:6])
                columns = None if batch.columns is None else batch.columns[kept]
                batch = _Batch(batch.first, batch.kind, batch.sizes[kept], *parts, batch.family, columns)  # type: ignore[arg-type,call-arg]
            if batch.family is None:
                reached[batch.children] = True
                inner.append(batch)
            else:
                leaves.setdefault(batch.family, []).append(batch)

        builder, numbers = self._builder, np.arange(self._count + 1)
        new_nodes = self._first + np.flatnonzero(reached[self._first : -1])

        def old_numbers(batches: list[_Batch]) -> Ints:
            counts = np.array([len(batch.sizes) for batch in batches])
            places = new_nodes.searchsorted([batch.first for batch in batches])
            offsets = (places - starts_of(counts)[:-1]).repeat(counts)
            return np.asarray(new_nodes[np.arange(len(offsets)) + offsets])

        if reached[UNIT]:
            numbers[UNIT] = builder.product([])
        for family, batches in leaves.items():
            batches.reverse()
            sizes, parameters, expressions = _joined(batches)
            columns = np.concatenate([batch.columns for batch in batches])
            numbers[old_numbers(batches)] = builder.leaves(family, columns, parameters, sizes, expressions)
        count = len(builder.kinds)
        for batch in reversed(inner):
            own = new_nodes[new_nodes.searchsorted(batch.first) :][: len(batch.sizes)]
            numbers[own] = np.arange(count, count := count + len(own))
        for part in _in_parts(inner):
            self._move_to_builder(part, numbers)
        return int(numbers[root])

    def _move_to_builder(self, batches: list[_Batch], numbers: Ints) -> None:
        sizes, weights, expressions = _joined(batches)
        kinds = np.repeat([batch.kind for batch in batches], [len(batch.sizes) for batch in batches])
        children = numbers[np.concatenate([batch.children for batch in batches])]
        if expressions is not None:
            table = self._builder.expressions
            scaled = np.flatnonzero((expressions != NO_EXPRESSION) & (weights != 1))
            scales = table.constants_all(weights[scaled])
            expressions[scaled] = table.apply_all(operations.MULTIPLY, scales, expressions[scaled])
        has_sums = any(batch.kind == SUM for batch in batches)
        self._builder.inner_nodes(
            kinds, children, tidied(weights) if has_sums else weights, sizes, expressions
        )


def _in_parts(last_first: list[_Batch]) -> Iterator[list[_Batch]]:
    """Empties a list of inner batches, from its end. Working on all at once would take gigabytes."""
    part, edges = [], 0
    while last_first:
        batch, stop = last_first.pop(), 0
        for first in range(0, len(batch.sizes), _NODES_IN_PART):
            sizes = batch.sizes[first : first + _NODES_IN_PART]
            start, stop = stop, stop + int(sizes.sum())
            children, weights, bound = (None if each is None else each[start:stop] for each in batch[3:6])
            part.append(_Batch(batch.first + first, batch.kind, sizes, children, weights, bound))  # type: ignore[arg-type]
            if (edges := edges + stop - start) >= _NODES_IN_PART:
                yield part
                part, edges = [], 0
    if part:
        yield part


def tidied(probabilities: Floats) -> Floats:
    """Without the noise that logarithms leave in the last digit, so that 0.2 prints as 0.2."""
    short = probabilities.round(12)
    return np.where(np.abs(short - probabilities) <= 4e-15 * probabilities, short, probabilities)


def _joined(batches: list[_Batch]) -> tuple[Ints, Floats, Ints | None]:
    """The batches' sizes, numbers and expressions, end to end."""
    sizes = np.concatenate([batch.sizes for batch in batches])
    numbers = np.ones(sizes.sum())
    is_bound = any(batch.expressions is not None for batch in batches)
    expressions = np.full(len(numbers), NO_EXPRESSION) if is_bound else None
    stop = 0
    for batch in batches:
        start, stop = stop, stop + len(batch.children if batch.numbers is None else batch.numbers)  # type: ignore[arg-type]
        if batch.numbers is not None:
            numbers[start:stop] = batch.numbers
        if batch.expressions is not None and expressions is not None:
            expressions[start:stop] = batch.expressions
    return sizes, numbers, expressions


def _first_equal_sums(
    starts: Ints, sizes: Ints, groups: Ints, terms: Ints, weights: Floats, expressions: Ints | None
) -> Ints:
    """For each sum, the first that has the same terms and weights."""
    own = np.arange(len(sizes))
    if len(sizes) == 1:
        return own
    marks = (weights.view(np.int64) + (1 << _NOISY_BITS - 1)) >> _NOISY_BITS
    named = terms if expressions is None else terms + (expressions << 32)
    hashes = np.add.reduceat(mixed(named * _ODD_MULTIPLIER + marks), starts)
    if len(hashes) <= 64 and len(set(hashes.tolist())) == len(hashes):
        return own
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    originals = np.where(sizes[firsts][which] == sizes, firsts[which], own)
    # Equal hashes only suggest it.
    copies = np.flatnonzero(originals != own)
    _, mine = select_segments(np.append(starts, len(terms)), copies)
    theirs = mine + (starts[originals] - starts)[groups[mine]]
    differing = groups[mine[(named[mine] != named[theirs]) | (marks[mine] != marks[theirs])]]
    originals[differing] = differing
    return originals
