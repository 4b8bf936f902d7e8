"""Weighted sums of the leaves' shares, taken during the backward pass while those are still in the cache.

A leaf's *share* is the value of an atom that holds it, times the derivative by that atom.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, pairwise

import numpy as np

from pclang.circuit.arrays import Bools, Floats, Ints, items
from pclang.codegen.plan.backward import differentiate
from pclang.codegen.plan.leaves import LeafPlan, SparseProbabilities
from pclang.codegen.plan.lowering import Lowering
from pclang.codegen.plan.passes import count_reads, drop_unused, looked_up, stored_nodes
from pclang.codegen.plan.purpose import purpose
from pclang.codegen.plan.steps import ONE, Matrix, Step, Sum, Term, WritePosterior

_BLOCK = 96  # Atoms whose shares fit in the first-level cache together.
_MOST_LOOK_UPS, _INDEX_BITS = 3, 4
_LEAST_IN_PART = 8
_ENOUGH_RESULTS = 8
_LEAST_DIVISOR_LOG = -35.0  # A share is right to 2**-121 of the root, so its quotient is to 2**-70.
MOST_CARRIED = 4  # Totals that one matrix hands on to the next, at the cost of their square.


class ShareSums:
    """Ask for the sums first, with `mix`, and then run the `backward` pass once."""

    def __init__(self, leaves: LeafPlan, lowering: Lowering) -> None:
        self._lowering = lowering
        members = {atom: own for own, atom in lowering.atoms.items()}
        atoms = [node for step in reversed(lowering.steps) for node in step.writes() if node in members]
        self._ranks = {atom: rank for rank, atom in enumerate(atoms)}
        self.shares = np.array(list(islice(lowering.fresh, len(atoms))), dtype=np.int64)
        """The node that holds each atom's share, by the atom's *rank*: its turn in the backward pass."""
        held = np.fromiter(chain.from_iterable(map(members.__getitem__, atoms)), np.int64)
        ranks = np.arange(len(atoms)).repeat([len(members[atom]) for atom in atoms])
        order = np.argsort(leaves.columns[held], kind="stable")
        self._leaves, self._leaf_ranks = held[order], ranks[order]
        self._starts = leaves.columns[self._leaves].searchsorted(range(len(leaves.circuit.variables) + 1))
        self._due: defaultdict[int, list[Step]] = defaultdict(list)
        # On a GPU, each part would be a launch that waits for the last.
        self._block = len(atoms) if purpose() == "gpu" else _BLOCK

    def mixture(self, column: int) -> tuple[Ints, Ints]:
        """The column's leaves, once for each atom that holds them, and the rising ranks of those atoms."""
        own = slice(*self._starts[column : column + 2])
        return self._leaves[own], self._leaf_ranks[own]

    def mix(self, ranks: Ints, chances: SparseProbabilities, cells: int) -> list[int]:
        """For each cell, the node that sums its chances times the shares of these ranks."""
        if len(chances.numbers) > cells * len(ranks) / 2:
            return self._sums(ranks, chances.dense(cells, len(ranks)))
        order = np.lexsort([chances.leaves, chances.cells])
        rows = np.split(order, np.searchsorted(chances.cells[order], range(1, cells)))
        return [self._sums(ranks[chances.leaves[row]], chances.numbers[None, row])[0] for row in rows]

    def _sums(self, ranks: Ints, weights: Floats) -> list[int]:
        """Weighted sums of these ranks' shares, as running totals that grow after each block of atoms."""
        lowering, blocks, shares = self._lowering, ranks // self._block, self.shares[ranks].tolist()
        if weights.shape == (1, 1) and weights[0, 0] == 1:
            return [int(shares[0])]
        cuts, height = [0], len(weights)
        if height <= MOST_CARRIED and len(ranks) >= 2 * _LEAST_IN_PART:
            for cut in (np.flatnonzero(np.diff(blocks)) + 1).tolist():
                if cuts[-1] + _LEAST_IN_PART <= cut <= len(ranks) - _LEAST_IN_PART:
                    cuts.append(cut)
        positions, totals = lowering.add_weights(weights), list[int]()
        identity = lowering.add_weights(np.eye(height)) if len(cuts) > 1 else positions[:, :0]
        for start, stop in pairwise([*cuts, len(ranks)]):
            own = np.hstack([positions[:, start:stop], identity[:, : len(totals)]])
            step = Matrix(shares[start:stop] + totals, totals := list(islice(lowering.fresh, height)), own)
            self._due[int(blocks[stop - 1]) if stop else 0].append(step)
        return totals

    def backward(self, seed: int) -> Iterator[tuple[int, int]]:
        """As `differentiate`, but it yields only the atoms."""
        lowering, shares = self._lowering, self.shares.tolist()
        for node, slope in differentiate(lowering, seed):
            if (rank := self._ranks.get(node)) is not None:
                lowering.steps.append(Sum(shares[rank], [Term(ONE, (slope, node))]))
                if (rank + 1) % self._block == 0 or rank + 1 == len(shares):
                    lowering.steps += self._due.pop(rank // self._block, [])
                yield node, slope


def place_early(steps: list[Step], late: list[Step]) -> list[Step]:
    """Put each of the `late` steps right after the last step that it needs.

    Results keep their order, since adjacent ones leave together, unless a step has enough of its own.
    """
    made_at = {node: place for place, step in enumerate(steps) for node in step.writes()}
    after: defaultdict[int, list[Step]] = defaultdict(list)
    last_result = 0
    for step in late:
        place = max(map(made_at.__getitem__, step.reads()), default=0)
        if not step.writes() and not (
            isinstance(step, WritePosterior) and len(step.cells) >= _ENOUGH_RESULTS
        ):
            place = last_result = max(place, last_result)
        made_at.update(dict.fromkeys(step.writes(), place))
        after[place].append(step)
    return [each for place, step in enumerate(steps) for each in (step, *after.get(place, ()))]


def look_up_again(steps: list[Step], leaves: LeafPlan) -> list[Step]:
    """Look up in each of its few readers an atom that is one small table, and so store it for none."""
    if purpose() == "gpu":
        return steps
    steps = drop_unused(steps)
    uses = count_reads(steps)
    stored = stored_nodes(steps)
    bits = [len(variable.domain.states).bit_length() for variable in leaves.circuit.variables]
    columns = items(leaves.columns)
    atoms: dict[int, tuple[int, ...]] = {}

    kept: list[Step] = []
    for step in steps:
        if isinstance(step, Sum) and len(step.terms) == 1 and step.target not in stored:
            weight, nodes, tables = step.terms[0]
            is_small = (
                0 < len(tables) <= _INDEX_BITS and sum(bits[columns[leaf]] for leaf in tables) <= _INDEX_BITS
            )
            if is_small and weight == ONE and not nodes and uses[step.target] <= _MOST_LOOK_UPS:
                atoms[step.target] = tables
                continue
        if isinstance(step, Sum) and not atoms.keys().isdisjoint(step.reads()):
            step = Sum(step.target, [looked_up(term, atoms) for term in step.terms])
        kept.append(step)
    return kept


def divisible_columns(leaves: LeafPlan) -> Bools:
    """For each column, whether its leaves are all tables with no entry that would magnify an underflow."""
    circuit, is_leaf = leaves.circuit, leaves.is_leaf
    is_read = np.arange(circuit.num_nodes) == circuit.root
    is_read[circuit.children[~is_leaf.repeat(np.diff(circuit.child_starts))]] = True
    tabled = np.flatnonzero(is_leaf & (leaves.formula_of[: circuit.num_nodes] < 0))
    tabled = tabled[np.argsort(leaves.starts[tabled])]
    is_divisor = np.zeros(circuit.num_nodes, dtype=np.bool_)
    is_divisor[tabled] = np.minimum.reduceat(leaves.tables, leaves.starts[tabled]) >= _LEAST_DIVISOR_LOG
    others = np.flatnonzero(is_leaf & is_read & ~is_divisor)
    return np.asarray(np.bincount(leaves.columns[others], minlength=len(circuit.variables)) == 0)
