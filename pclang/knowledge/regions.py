"""Where, in a circuit whose columns are read, each table of the model is multiplied in.

A node's *region* is the set of its columns that are read, as a bit mask. If all tables waited at the root,
that would need an entry for every joint value of those columns. So each table *needs* the columns that are
nearest to it, and joins a product as soon as that has them all. A choice is summed out as soon as all its
tables have joined. What is left at a node then depends on its region alone, so that a sum's terms agree.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from pclang.knowledge.potentials import Potential


class RegionPlan:
    """Which tables join at which region.

    `bits` has a bit for the choice of each column's piece. The `outside` choices are never summed out.
    """

    def __init__(
        self, tables: Sequence[Potential], bits: Mapping[int, int], outside: Collection[int]
    ) -> None:
        self._whole = sum(bits.values())
        self.needs = {
            table: need for table, need in self._nearest(tables, bits).items() if need != self._whole
        }
        """For the tables that join below the root."""
        self._by_bit: dict[int, list[Potential]] = {}
        self._last_use = dict(bits)
        for table in tables:
            need = self.needs.get(table, -1)
            for choice in table.choices:
                self._last_use[choice] = self._last_use.get(choice, 0) | need
            for bit in _bits_of(max(need, 0)):
                self._by_bit.setdefault(bit, []).append(table)
        self._last_use.update(dict.fromkeys(outside, -1))

    def arrivals(self, first: int, second: int) -> list[Potential]:
        """The tables that join where these two regions meet. A region of one column has taken none yet."""
        small, large = sorted((first, second), key=int.bit_count)
        beyond = ~(first | second)
        found: dict[Potential, None] = {}
        for bit in _bits_of(small if large.bit_count() > 1 else small | large):
            for table in self._by_bit.get(bit, ()):
                need = self.needs[table]
                if not need & beyond and (need & large or small.bit_count() == 1):
                    found[table] = None
        return list(found)

    def is_done_with(self, choice: int, region: int) -> bool:
        return not self._last_use.get(choice, -1) & ~region

    def _nearest(self, tables: Sequence[Potential], bits: Mapping[int, int]) -> dict[Potential, int]:
        """A search outward from the columns. It passes through a fold only after trying all else."""
        holders: dict[int, list[Potential]] = {}
        for table in tables:
            for choice in table.scope:
                holders.setdefault(choice, []).append(table)
        needs: dict[Potential, int] = {}
        seen, frontier = set(bits), dict(bits)
        results: dict[int, int] = {}
        while frontier:
            reached: dict[Potential, int] = {}
            for choice, need in frontier.items():
                for table in holders.get(choice, ()) if need != self._whole else ():
                    if table not in needs:
                        reached[table] = reached.get(table, 0) | need
            needs.update(reached)
            frontier = {}
            for table, need in reached.items():
                for choice in table.scope:
                    if choice not in seen:
                        found = frontier if choice >= 0 else results
                        found[choice] = found.get(choice, 0) | need
            if not frontier:
                frontier, results = results | {~each: need for each, need in results.items()}, {}
            seen.update(frontier)
        return needs


def _bits_of(mask: int) -> Iterator[int]:
    """The positions of the bits that are set."""
    while mask:
        yield (position := mask.bit_length() - 1)
        mask ^= 1 << position
