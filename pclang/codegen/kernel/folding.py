"""Small tables, which a vector unit reads from its registers, and what is folded into them.

A small table's index is cut into equal *fields*, each with the code of one column. So a table can hold a
product of several leaves, or a whole sum of such products. How many fields fit depends on the tile and on
the tier, which is why this is no pass of the plan.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats, Ints, items, starts_of
from pclang.codegen.plan.leaves import LeafPlan
from pclang.codegen.plan.passes import count_reads, looked_up, stored_nodes
from pclang.codegen.plan.queries import Plan
from pclang.codegen.plan.steps import ONE, Step, Sum, Term

NO_LEAF = -1
"""Fills a table that has fewer leaves than fields. Its code is read from the line of zeros."""

_MOST_HEIGHT = 16  # Each level of folded sums takes a round of NumPy calls.
_TABLES_AT_ONCE = 4096


def fields_that_fit(states: Ints, index_bits: int, complete: bool) -> Ints:
    """For each column, how many like it fit in a small table's index; 0 if it needs a large table."""
    return np.asarray(index_bits // np.frexp(np.maximum(states - complete, 1))[1])


class _FoldedSum(NamedTuple):
    members: range
    terms: list[Term]


class Folding:
    """Numbers the *members* of small tables: the leaves and folded sums that each take one field.

    The leaves come first, under their own numbers. A folded sum has a run of further numbers, one for each
    of its columns, and those stand side by side wherever a `Term` lists them.
    """

    def __init__(self, leaves: LeafPlan, index_bits: int, complete: bool) -> None:
        self._bits, self._leaves = index_bits, leaves
        self._states = np.array([len(variable.domain.states) for variable in leaves.circuit.variables])
        fields = fields_that_fit(self._states, index_bits, complete)
        has_tables = np.zeros(len(fields) + 1, dtype=np.bool_)
        has_tables[leaves.columns[leaves.formula_of < 0]] = True
        self.kinds = tuple(sorted(set(fields[has_tables[:-1]].tolist())))  # `np.unique` imports `numpy.ma`.
        """The numbers of fields that the tables have; 0 is for large tables."""
        self._column_fields = fields.tolist()
        self._more_columns: list[int] = []
        self._more_fields: list[int] = []
        self._levels: list[list[_FoldedSum]] = []
        """By height: each reads only the folded sums of earlier levels."""
        self._sums: dict[int, tuple[range, int]] = {}
        """By its first member, each folded sum's members and height."""

    @cached_property
    def _leaf_columns(self) -> Ints:
        return np.where(self._leaves.formula_of < 0, self._leaves.columns, -1)

    @property
    def columns(self) -> Ints:
        """Each member's column, or -1 for a node with no table. `NO_LEAF` comes last."""
        return np.concatenate([self._leaf_columns, [*self._more_columns, -1]])

    @property
    def fields(self) -> Ints:
        """The number of fields of the tables that each member can be in."""
        return np.concatenate([np.take(self._column_fields, self._leaf_columns), [*self._more_fields, 1]])

    def fold_sums(self, steps: list[Step]) -> list[Step]:
        """Replace each tree of sums whose columns fit one index by a look-up.

        The table is worked out in plain doubles, so this is only for tiers that may underflow.
        """
        if not any(self.kinds) or not any(isinstance(step, Sum) for step in steps):
            return steps
        leaf_columns, first = items(self._leaf_columns), len(self._leaf_columns)
        uses = count_reads(steps)
        stored = stored_nodes(steps)
        waiting: dict[int, range] = {}
        """The members for each node that has no step any more."""
        kept = []
        for step in steps:
            if isinstance(step, Sum):
                terms = [looked_up(term, waiting) for term in step.terms] if waiting else step.terms
                if self._may_fold(terms):
                    columns = {
                        leaf_columns[member] if member < first else self._more_columns[member - first]
                        for term in terms
                        for member in term.tables
                    }
                    if members := self._add(terms, sorted(columns)):
                        if uses[step.target] == 1 and step.target not in stored:
                            waiting[step.target] = members
                            continue
                        terms = [Term(ONE, (), tuple(members))]
                step = Sum(step.target, terms)
            kept.append(step)
        return kept

    def _may_fold(self, terms: list[Term]) -> bool:
        for _, nodes, tables in terms:
            if nodes or not 0 < len(tables) <= self._bits:
                return False
        return len(terms) > 1

    def _add(self, terms: list[Term], columns: list[int]) -> range | None:
        """The members of a new folded sum, if it fits."""
        fields = min(map(self._column_fields.__getitem__, columns))
        if len(columns) > fields:
            return None
        below = [self._sums[member][1] for term in terms for member in term.tables if member in self._sums]
        if (height := max(below, default=-1) + 1) == _MOST_HEIGHT:
            return None
        start = len(self._leaf_columns) + len(self._more_columns)
        members = range(start, start + len(columns))
        self._more_columns += columns
        self._more_fields += [fields] * len(columns)
        if height == len(self._levels):
            self._levels.append([])
        self._levels[height].append(_FoldedSum(members, terms))
        self._sums[start] = members, height
        return members

    def pack(self, members: Sequence[int], fields: int) -> list[int]:
        """A product's members as whole tables of so many fields, with no folded sum cut in two."""
        packed: list[int] = []
        if members and max(members) >= (first := len(self._leaf_columns)):
            sums = sorted((self._sums[member][0] for member in members if member in self._sums), key=len)
            members = [member for member in members if member < first]
            while sums:
                packed += sums.pop()
                while sums and len(sums[0]) <= -len(packed) % fields:
                    packed += sums.pop(0)
                room = -len(packed) % fields
                packed += members[:room] + [NO_LEAF] * (room - len(members))
                del members[:room]
        packed += members
        return packed + [NO_LEAF] * (-len(packed) % fields)

    def logs(self, plan: Plan, kinds: Ints, tables: dict[int, Ints]) -> Iterator[tuple[Ints, Floats]]:
        """Some tables at a time: their positions, and tables × entries.

        Each has `kinds` fields, and `tables` has the members of those of each kind.
        """
        if values := _MemberLogs(self, plan) if self._levels else None:
            for level in self._levels:
                values.add_sums(level)
        for fields, members in tables.items():
            width, rows = self._bits // fields, np.flatnonzero(kinds == fields)
            for start in range(0, len(rows), _TABLES_AT_ONCE):
                chosen = slice(start, start + _TABLES_AT_ONCE)
                if values:
                    codes = values.codes(width, width * np.arange(fields)[None, ::-1])
                    yield rows[chosen], values.products(members[chosen], codes)
                else:
                    yield rows[chosen], self._leaf_products(plan.leaves, members[chosen], width)

    def _leaf_products(self, leaves: LeafPlan, members: Ints, width: int) -> Floats:
        """As `_MemberLogs.products`, in a fifth of the time, with no array for all the leaves."""
        logs = np.zeros((1, len(members)))
        for member in members.T:
            codes = np.minimum(np.arange(2**width)[:, None], self._states[leaves.columns[member]])
            entries = leaves.tables.take(leaves.starts[member] + codes, mode="clip")
            entries[:, member == NO_LEAF] = 0.0
            logs = (logs[:, None] + entries).reshape(-1, len(members))
        return np.ascontiguousarray(logs.T)


class _MemberLogs:
    """The logarithms of leaves and folded sums, for one plan's numbers."""

    def __init__(self, folding: Folding, plan: Plan) -> None:
        leaves, self._weights = plan.leaves, plan.weights
        self._bits, self._size = folding._bits, 2**folding._bits
        self._columns, self._fields = folding.columns, folding.fields
        self._missing_codes = np.append(folding._states, 0)[self._columns]
        self._logs = np.concatenate([leaves.tables, np.zeros(self._size * (1 + len(folding._sums)))])
        self._end = len(leaves.tables) + self._size
        self._starts = np.full(len(self._columns), len(leaves.tables))
        """Where a member's entries are. Only the last of a folded sum has any: the others point at zeros."""
        self._starts[: len(leaves.starts)] = leaves.starts
        self._radixes = np.zeros(len(self._columns), dtype=np.int64)
        """What the index so far is multiplied by before a member's code is added. 0 begins a new index."""

    def codes(self, widths: Ints | int, shifts: Ints) -> Ints:
        """The field at each of these shifts, for every entry of a table along a new last axis."""
        return np.asarray((np.arange(self._size) >> shifts[..., None]) & (2**widths - 1))

    def products(self, members: Ints, codes: Ints) -> Floats:
        """Products × entries, from products × fields of members, and their codes at each entry."""
        index, logs = np.zeros((len(members), self._size), np.int64), np.zeros((len(members), self._size))
        for field, member in enumerate(members.T[..., None]):
            index *= self._radixes[member]
            index += np.minimum(codes[:, field], self._missing_codes[member])
            logs += self._logs.take(index + self._starts[member])
        return logs

    def add_sums(self, sums: list[_FoldedSum]) -> None:
        padding = (NO_LEAF,) * self._bits
        terms = [term for each in sums for term in each.terms]
        members = np.array([(term.tables + padding)[: self._bits] for term in terms])
        firsts, stops, counts = np.array([(own.start, own.stop, len(terms)) for own, terms in sums]).T
        widths = self._bits // self._fields[firsts]
        # A sum's last column is its lowest field.
        own = np.maximum(stops[:, None] - 1 - np.arange(self._bits), firsts[:, None])
        owners = np.repeat(np.arange(len(sums)), counts)
        places = (self._columns[members][..., None] == self._columns[own][owners, None]).argmax(axis=2)
        codes = self.codes(widths[owners, None, None], widths[owners, None] * places)
        weights = self._weights[[term.weight for term in terms], None]
        totals = np.add.reduceat(weights * np.exp(self.products(members, codes)), starts_of(counts)[:-1])
        with np.errstate(divide="ignore"):
            self._logs[self._end : self._end + totals.size] = np.log(totals).ravel()
        self._starts[stops - 1] = self._end + self._size * np.arange(len(sums))
        self._radixes[own] = 2 ** widths[:, None]
        self._radixes[firsts] = 0
        self._end += totals.size
