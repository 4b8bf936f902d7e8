"""Variable elimination: join the tables that hold a choice, sum it out, and go on to the next."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce

import numpy as np

from pclang.knowledge.factors import Progress
from pclang.knowledge.ordering import EliminationStep, TableShape, find_order
from pclang.knowledge.potentials import OverLimit, Potential, TableAlgebra, scalar

_MOST_ORDERED_JOINS = 8
"""More tables than this are joined as they come, narrowest first."""
_LARGE_TABLE = 256
_HOPELESS_RATIO = 50
"""An elimination is refused early if its remaining tables are estimated at so many times the limit."""
_STEP_OVERHEAD = 500
"""A step takes about as long as so many entries do."""


class Elimination:
    """The product of some tables, summed over the choices `summed`."""

    def __init__(
        self,
        algebra: TableAlgebra,
        tables: Sequence[Potential],
        sizes: Mapping[int, int],
        summed: Collection[int],
    ) -> None:
        self._algebra, self._sizes = algebra, sizes
        self._holders: dict[int, dict[Potential, None]] = {choice: {} for choice in summed}
        self._finished: list[Potential] = []
        self._filtered_by: dict[Potential, set[Potential]] = {}
        """For a table made on the way, the waiting tables whose zeros it has already."""
        for table in tables:
            self._put(table)
        self._steps = self._find_steps(tables, summed)

    def run(
        self, rescale: Callable[[Potential], Potential] | None = None, progress: Progress | None = None
    ) -> Potential:
        """Each table made on the way passes through `rescale`."""
        holders = self._holders
        done, total = 0.0, sum([step.entries + _STEP_OVERHEAD for step in self._steps])
        for choice, entries, _ in self._steps:
            done += entries + _STEP_OVERHEAD
            if choice in holders:
                bucket = self._take(choice)
                filters: set[Potential] = set()
                if entries > _LARGE_TABLE:
                    bucket = self._with_equal_scopes_joined(self._with_indicators(bucket))
                joined = self._join(bucket, filters)
                if entries / 2 <= joined.size > self._algebra.max_rows / _HOPELESS_RATIO:
                    self._refuse_if_hopeless()
                # Any other choice that only these tables held goes in the same sum.
                kept = tuple([other for other in joined.scope if holders.get(other, True)])
                for other in joined.scope:
                    if other not in kept:
                        del holders[other]
                message = self._algebra.sum_out(joined, kept)
                if not message.size:
                    return message
                self._put(rescale(message) if rescale else message)
                if filters:
                    self._filtered_by[message] = {each for each in filters if self._is_waiting(each)}
            if progress:
                progress(round(1000 * done / total), 1000)
        return self._join(_with_scalars_merged(self._finished), set())

    def _refuse_if_hopeless(self) -> None:
        """A large table has borne its estimate out. So refuse now, if far too many are to come."""
        left = [step for step in self._steps if step.choice in self._holders]
        widest, work = max(left, key=lambda step: step.entries), sum([step.entries for step in left])
        if work > _HOPELESS_RATIO * self._algebra.max_rows:
            raise OverLimit([widest.choice, *widest.scope], int(work), is_estimate=True)

    def _put(self, table: Potential) -> None:
        waits = False
        for choice in table.choices:
            if choice in self._holders:
                self._holders[choice][table], waits = None, True
        if not waits:
            self._finished.append(table)

    def _is_waiting(self, table: Potential) -> bool:
        return any(table in self._holders.get(choice, ()) for choice in table.scope)

    def _take(self, choice: int) -> list[Potential]:
        bucket = list(self._holders[choice])
        for table in bucket:
            for other in table.choices:
                if other in self._holders:
                    del self._holders[other][table]
        return bucket

    def _entries(self, choices: Collection[int]) -> int:
        return math.prod(map(self._sizes.__getitem__, choices))

    def _find_steps(self, tables: Sequence[Potential], summed: Collection[int]) -> list[EliminationStep]:
        if len(summed) < 2:
            return [EliminationStep(choice, 1.0, ()) for choice in summed]
        shapes = []
        constrained: set[int] = set()
        for table in tables:
            entries = self._entries(table.choices)
            density = 1.0 if table.partials else min(1.0, table.size / entries)
            shapes.append(TableShape(table.choices, density, table.factors is not None))
            if table.partials or table.size != entries:
                constrained.update(table.choices)
        steps, max_rows = find_order(shapes, self._sizes, summed), self._algebra.max_rows
        for step in steps:
            # Where no table has a zero, each combination of states has an entry. So refuse at once.
            if step.entries > max_rows:
                scope = {step.choice, *step.scope}
                if (least := self._entries(scope - constrained)) > max_rows:
                    raise OverLimit(list(scope), least)
        return steps

    def _with_indicators(self, bucket: list[Potential]) -> list[Potential]:
        """Also take the choices that wait only for their own indicators, so that one sum serves for several.

        Each indicator is multiplied into the smallest table that has nodes already.
        """
        if all(table.factors is None for table in bucket):
            return bucket  # Plain numbers cost the circuit nothing.
        for choice in dict.fromkeys([choice for table in bucket for choice in table.scope]):
            if (waiting := self._holders.get(choice)) and all(table.scope == (choice,) for table in waiting):
                bucket += waiting
                waiting.clear()
        singles = [table for table in bucket if table.factors is not None and len(table.scope) == 1]
        others = sorted([table for table in bucket if table not in singles], key=lambda table: table.size)
        for at, table in enumerate(others):
            if table.factors is not None and (
                own := [each for each in singles if each.scope[0] in table.scope]
            ):
                singles = [each for each in singles if each not in own]
                if math.prod([each.size for each in own]) <= table.size:
                    own = [self._join(own, set())]  # Then the rows share the indicators' products.
                others[at] = reduce(self._algebra.join, own, table)
                self._filtered_by[others[at]] = self._filtered_by.pop(table, set())
        return others + singles

    def _with_equal_scopes_joined(self, bucket: list[Potential]) -> list[Potential]:
        """Tables with nodes over the same choices go together first, so that later rows share products."""
        alike: dict[object, list[Potential]] = {}
        for table in bucket:
            is_alone = table.factors is None or bool(table.partials)
            alike.setdefault(table if is_alone else frozenset(table.scope), []).append(table)
        joined = []
        for tables in alike.values():
            filters: set[Potential] = set()
            joined.append(table := self._join(tables, filters))
            self._filtered_by[table] = filters
        return joined

    def _join(self, tables: list[Potential], filters: set[Potential]) -> Potential:
        """Partial results go first, so that a fold is finished before it meets the tables that read it."""
        tables.sort(key=lambda table: (not table.partials, len(table.scope), table.size), reverse=True)
        joined = tables.pop()
        filters.update(self._filtered_by.pop(joined, ()))
        has_repeats = False
        while tables:
            at = len(tables) - 1
            if 1 < len(tables) <= _MOST_ORDERED_JOINS and not tables[at].partials:
                known = set(joined.scope)
                growths = [table.size / self._entries(known.intersection(table.scope)) for table in tables]
                at = min(range(at, -1, -1), key=growths.__getitem__)
            if has_repeats:
                joined = self._algebra.sum_out(joined, joined.scope)
            table, before = tables.pop(at), joined.size
            has_repeats = any(result in joined.partials for result in table.partials)
            joined = self._algebra.join(joined, table)
            filters.update(self._filtered_by.pop(table, ()))
            if joined.size > max(before, _LARGE_TABLE):
                joined = self._filtered(joined, filters)
        return joined

    def _filtered(self, table: Potential, filters: set[Potential]) -> Potential:
        """Without the rows that some waiting table, over none but these choices, is going to rule out."""
        scope = set(table.scope)
        for other in dict.fromkeys(
            [each for choice in table.scope for each in self._holders.get(choice, ())]
        ):
            if other in filters or other.partials or not scope.issuperset(other.scope):
                continue
            if other.size < self._entries(other.scope):
                table = self._algebra.filter(table, other)
                filters.add(other)
        return table


def _with_scalars_merged(tables: list[Potential]) -> list[Potential]:
    """The tables of one plain entry become one, so that independent parts are factors of one product."""
    are_plain = [not table.scope and table.size == 1 and table.expressions is None for table in tables]
    plain = [table for table, is_plain in zip(tables, are_plain, strict=True) if is_plain]
    if tables and len(plain) < 2:
        return tables
    factors = [table.factors[:, 0] for table in plain if table.factors is not None]
    merged = scalar(
        sum([table.logs[0] for table in plain], 0.0), np.concatenate(factors) if factors else None
    )
    return [merged] + [table for table, is_plain in zip(tables, are_plain, strict=True) if not is_plain]
