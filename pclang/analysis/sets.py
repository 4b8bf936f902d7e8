"""Sets of variables that share their storage.

A set is a number: 0 for the empty set, v + 1 for {v}, and otherwise one that names a trie of bit masks.
Equal tries are stored once, so sets are equal exactly when their numbers are, and adding a variable to
a large set copies only one short path.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

from pclang.circuit.arrays import Ints

Members = TypeVar("Members", int, Ints)

EMPTY = 0
_BLOCK = 512
_FAN = 16
_BITS = [1 << position for position in range(_BLOCK)]


def single(member: Members) -> Members:
    """The set of one member. -1 gives the empty set."""
    return member + 1


class SetTable:
    """Holds sets of the variables 0 to `universe - 1`, and remembers the operations on them."""

    def __init__(self, universe: int) -> None:
        self._universe = universe
        self._spans = [_BLOCK]
        """How many variables a trie of each level covers."""
        while self._spans[-1] < universe:
            self._spans.append(self._spans[-1] * _FAN)
        self._top = len(self._spans) - 1
        self.sizes = [0] + [1] * universe
        """For each set, how many members it has."""
        self._masks = {EMPTY: 0}
        self._branches: dict[int, tuple[int, ...]] = {}
        self._numbers: dict[int | tuple[int, ...], int] = {}
        self._unions: dict[tuple[int, ...], int] = {}
        self._differences: dict[tuple[int, int, int], int] = {}

    def union(self, sets: Iterable[int]) -> int:
        return self._union(set(sets) - {EMPTY}, self._top)

    def difference(self, first: int, second: int) -> int:
        return self._difference(first, second, self._top, 0)

    def intersection(self, first: int, second: int) -> int:
        return self.difference(first, self.difference(first, second))

    def members(self, number: int) -> Iterator[int]:
        """In increasing order."""
        return self._members(number, self._top, 0)

    def _mask(self, number: int) -> int:
        return 1 << (number - 1) % _BLOCK if EMPTY < number <= self._universe else self._masks[number]

    def _slot(self, singleton: int, level: int) -> int:
        return (singleton - 1) // self._spans[level - 1] % _FAN

    def _parts(self, number: int, level: int) -> tuple[int, ...]:
        if number > self._universe:
            return self._branches[number]
        slot = self._slot(number, level)
        return (EMPTY,) * slot + (number,) + (EMPTY,) * (_FAN - 1 - slot)

    def _block(self, mask: int) -> int:
        number = self._numbers.setdefault(mask, len(self.sizes))
        if number == len(self.sizes):
            self._masks[number] = mask
            self.sizes.append(mask.bit_count())
        return number

    def _branch(self, parts: tuple[int, ...]) -> int:
        number = self._numbers.setdefault(parts, len(self.sizes))
        if number == len(self.sizes):
            self._branches[number] = parts
            self.sizes.append(sum(map(self.sizes.__getitem__, parts)))
        return number

    def _union(self, sets: Collection[int], level: int) -> int:
        """Of distinct sets, none empty."""
        if len(sets) < 2:
            return max(sets, default=EMPTY)
        if level == 0:
            mask, universe, masks = 0, self._universe, self._masks
            for number in sets:
                mask |= _BITS[number % _BLOCK - 1] if number <= universe else masks[number]
            return self._block(mask)
        *others, newest = sorted(sets)
        key = (level, newest, *others)
        if key not in self._unions:
            added: dict[int, set[int]] = {}
            for number in others:
                if number <= self._universe:
                    added.setdefault(self._slot(number, level), set()).add(number)
                    continue
                for slot, part in enumerate(self._branches[number]):
                    if part != EMPTY:
                        added.setdefault(slot, set()).add(part)
            parts = list(self._parts(newest, level))
            for slot, more in added.items():
                if parts[slot] != EMPTY:
                    more.add(parts[slot])
                parts[slot] = self._union(more, level - 1)
            self._unions[key] = self._branch(tuple(parts))
        return self._unions[key]

    def _difference(self, first: int, second: int, level: int, offset: int) -> int:
        if first in (second, EMPTY):
            return EMPTY
        if second == EMPTY or max(first, second) <= self._universe:
            return first
        if level == 0:
            mask = self._mask(first) & ~self._mask(second)
            if mask.bit_count() > 1:
                return self._block(mask)
            return single(offset + mask.bit_length() - 1) if mask else EMPTY
        key = first, second, offset
        if key not in self._differences:
            slots = enumerate(zip(self._parts(first, level), self._parts(second, level), strict=True))
            span = self._spans[level - 1]
            parts = tuple(
                mine and self._difference(mine, theirs, level - 1, offset + slot * span)
                for slot, (mine, theirs) in slots
            )
            is_trie = sum(map(self.sizes.__getitem__, parts)) > 1
            self._differences[key] = self._branch(parts) if is_trie else max(parts)
        return self._differences[key]

    def _members(self, number: int, level: int, offset: int) -> Iterator[int]:
        if number <= self._universe:
            yield from [number - 1] * self.sizes[number]
        elif level == 0:
            mask = self._masks[number]
            while mask:
                yield offset + (mask & -mask).bit_length() - 1
                mask &= mask - 1
        else:
            for slot, part in enumerate(self._branches[number]):
                yield from self._members(part, level - 1, offset + slot * self._spans[level - 1])
