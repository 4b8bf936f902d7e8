"""Sparse tables whose entries are circuits, and the two operations on them: joining, and summing out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.expressions import NO_EXPRESSION
from pclang.circuit.normalization import LEAST_NESTED_WEIGHT, LEAST_WEIGHT, NESTED_WEIGHT
from pclang.knowledge import rows
from pclang.knowledge.folds import FORBIDDEN, Accumulation, Coverage
from pclang.knowledge.nodes import UNIT, Nodes
from pclang.knowledge.rows import States

Logs = NDArray[Any]
"""Floats; or objects, where far tails need exact arithmetic."""

_MOST_FACTORS = 64
_NO_PARTIALS: Mapping[int, Coverage] = {}


class OverLimit(Exception):
    """A table or the circuit would pass the limit."""

    def __init__(self, scope: Sequence[int], entries: int | None, *, is_estimate: bool = False) -> None:
        self.scope, self.entries, self.is_estimate = scope, entries, is_estimate


@dataclass(slots=True, eq=False)
class Potential:
    """The entry of row i is `exp(logs[i])`, times `expressions[i]`, times the nodes `factors[:, i]`."""

    scope: tuple[int, ...]
    """Choices, and `~result` for a partial result of the fold that gives the choice `result`."""
    states: States
    logs: Logs
    factors: Ints | None = None
    expressions: Ints | None = None
    partials: Mapping[int, Coverage] = field(default_factory=lambda: _NO_PARTIALS)
    """By result."""

    @property
    def size(self) -> int:
        return len(self.logs)

    @property
    def choices(self) -> Sequence[int]:
        """The scope, with each partial result standing for its fold's result."""
        return list({max(each, ~each) for each in self.scope}) if self.partials else self.scope

    def select(self, chosen: Ints) -> "Potential":
        return Potential(
            self.scope,
            self.states.take(chosen, axis=1),
            self.logs[chosen],
            None if self.factors is None else self.factors.take(chosen, axis=1),
            None if self.expressions is None else self.expressions[chosen],
            self.partials,
        )


def scalar(log: float = 0.0, factors: Ints | None = None) -> Potential:
    """A table over no choice. Its entry is the product of these nodes."""
    return Potential(
        (), np.zeros((0, 1), dtype=np.int8), np.array([log]), None if factors is None else factors[:, None]
    )


def stacked(tables: Sequence[Potential]) -> Potential:
    """The rows of tables over the same scope, whose entries have one node at most."""
    whole = replace(tables[0], states=np.concatenate([table.states for table in tables], axis=1))
    whole.logs = np.concatenate([table.logs for table in tables])
    if any(table.factors is not None for table in tables):
        parts = [np.full((1, each.size), UNIT) if each.factors is None else each.factors for each in tables]
        whole.factors = np.concatenate(parts, axis=1)
    if any(table.expressions is not None for table in tables):
        whole.expressions = np.concatenate(
            [
                np.full(each.size, NO_EXPRESSION) if each.expressions is None else each.expressions
                for each in tables
            ]
        )
    return whole


class TableAlgebra:
    """Joins tables and sums choices out of them, making their entries with `nodes`, up to a limit on size."""

    def __init__(self, nodes: Nodes, folds: Mapping[int, Accumulation], max_edges: int) -> None:
        self.nodes, self._folds, self._max_edges = nodes, folds, max_edges
        self.max_rows = max_edges // 3
        self.repeats_terms = False
        """Whether some term also stands under a lighter one, which no search would call deterministic."""

    def join(self, left: Potential, right: Potential) -> Potential:
        """The product. If both hold a partial result of one fold, then rows may repeat until `sum_out`."""
        shared = [choice for choice in right.scope if choice >= 0 and choice in left.scope]
        scope = left.scope + tuple([choice for choice in right.scope if choice not in shared])
        try:
            lefts, rights, states = rows.match(
                left.states,
                right.states,
                tuple(map(left.scope.index, shared)),
                tuple(map(right.scope.index, shared)),
                self.max_rows,
            )
        except rows.TooManyRows as error:
            raise OverLimit(scope, error.args[0]) from None
        if left.expressions is not None and right.expressions is not None:
            # A long product of expressions could underflow, where a product of nodes cannot.
            if left.size < right.size:
                left = self._weighted(left)
            else:
                right = self._weighted(right)
        joined = Potential(scope, states, left.logs[lefts] + right.logs[rights], partials=left.partials)
        for side, chosen in ((left, lefts), (right, rights)):
            if side.expressions is not None:
                joined.expressions = side.expressions[chosen]
            if (factors := side.factors) is not None:
                count = len(factors)
                if count > 1 and (count * side.size <= (count - 1) * len(chosen) or count >= _MOST_FACTORS):
                    factors = self.nodes.products(factors)[None]  # Several rows will share each product.
                factors = factors.take(chosen, axis=1)
                joined.factors = (
                    factors if joined.factors is None else np.concatenate([joined.factors, factors])
                )
        for result, coverage in right.partials.items():
            joined = self._accumulate(joined, result, coverage)
        return joined

    def filter(self, table: Potential, by: Potential) -> Potential:
        """The rows for which `by`, whose choices are among the table's, has an entry."""
        kept = rows.are_among(table.states.take([table.scope.index(each) for each in by.scope], 0), by.states)
        return table if kept.all() else table.select(np.flatnonzero(kept))

    def sum_out(self, table: Potential, scope: tuple[int, ...]) -> Potential:
        """The sum over all choices but `scope`. Its rows are sorted, and each has one node at most."""
        groups, members, states = rows.group(table.states, tuple(map(table.scope.index, scope)))
        terms = self._terms(table)
        if len(members) == table.size and (table.expressions is None or not table.size):
            logs, sums = table.logs[members], None if terms is None else terms[members]
        else:
            logs = table.logs[members]
            np.maximum.at(logs, groups, table.logs)
            relative = np.asarray(table.logs - logs[groups], dtype=np.float64)
            if terms is not None and self.nodes.stores_weights and relative.min() < LEAST_WEIGHT:
                projected = Potential(scope, states.take(groups, axis=1), table.logs, terms[None])
                projected.expressions, projected.partials = table.expressions, table.partials
                return self.sum_out(self._with_light_terms_nested(projected, groups, relative), scope)
            weights = np.exp(relative)
            if terms is None or self.nodes.are_normalized:
                totals = np.bincount(groups, weights)
                logs, weights = logs + np.log(totals), weights / totals[groups]
            sums = None if terms is None else self.nodes.sums(groups, terms, weights, table.expressions)
        if self.nodes.num_edges > self._max_edges:
            raise OverLimit(table.scope, None)
        return Potential(scope, states, logs, None if sums is None else sums[None], None, table.partials)

    def _with_light_terms_nested(self, table: Potential, groups: Ints, relative: Floats) -> Potential:
        """A weight is a double. So terms too light for one go into a sum of their own, and so on down.

        Where even that sum would be too light, it also gets a negligible share of the heaviest term.
        """
        is_heavy = relative >= NESTED_WEIGHT
        light = np.flatnonzero(~is_heavy & (relative > LEAST_NESTED_WEIGHT))
        tops = np.full(groups.max() + 1, -np.inf)
        np.maximum.at(tops, groups[light], relative[light])
        heaviest = np.empty(len(tops), dtype=np.int64)
        heaviest[groups[relative == 0]] = np.flatnonzero(relative == 0)
        shares = table.select(heaviest[(tops > -np.inf) & (tops < LEAST_WEIGHT + 50)])
        shares.logs = shares.logs + NESTED_WEIGHT
        self.repeats_terms |= bool(shares.size)
        nested = self.sum_out(stacked([table.select(light), shares]), table.scope)
        return stacked([table.select(np.flatnonzero(is_heavy)), nested])

    def _terms(self, table: Potential) -> Ints | None:
        if table.factors is None:
            return None if table.expressions is None else np.full(table.size, UNIT)
        return table.factors[0] if len(table.factors) == 1 else self.nodes.products(table.factors)

    def _weighted(self, table: Potential) -> Potential:
        """The table with its expressions moved into its nodes."""
        return self.sum_out(table, table.scope)

    def _accumulate(self, table: Potential, result: int, added: Coverage) -> Potential:
        """Take in the partial result that a join brought, which is the later of two if there are two."""
        if (earlier := table.partials.get(result)) is None:
            table.partials = {**table.partials, result: added}
            return table
        fold, coverage = (
            self._folds[result],
            Coverage(earlier.terms + added.terms, earlier.reach + added.reach),
        )
        first = table.scope.index(~result)
        second = table.scope.index(~result, first + 1)
        line, kept = fold.combine(table.states[first], table.states[second], coverage)
        others = [at for at in range(len(table.scope)) if at not in (first, second)]
        partials, last = {**table.partials, result: coverage}, ~result
        if coverage.terms == fold.whole.terms:
            del partials[result]
            line, last = fold.finish(line), result
            kept &= line != FORBIDDEN
            if result in table.scope:
                kept &= line == table.states[table.scope.index(result)]
                others.remove(table.scope.index(result))
        table.states = np.concatenate([table.states.take(others, axis=0), rows.narrowed(line)[None]])
        table.scope, table.partials = (*map(table.scope.__getitem__, others), last), partials
        return table if kept.all() else table.select(np.flatnonzero(kept))
