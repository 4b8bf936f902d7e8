"""The third stage: walk two nodes of one scope down together, and remember every pair.

Two sums meet if any two of their terms do. Two products that split their scope alike meet if all their
matching factors do. Products that split it differently are left to the solver.
"""

from collections.abc import Generator, Iterator
from itertools import product

from pclang.analysis.determinism.supports import Supports
from pclang.circuit import LEAF, PRODUCT, SUM

Pair = tuple[int, int]
_Walk = Generator[Pair, bool | None, bool | None]
"""Yields the pairs that it needs, and is sent their answers. None is "cannot tell"."""


class PairWalk:
    def __init__(self, supports: Supports, steps: int) -> None:
        self.supports = supports
        self.steps = steps
        self._answers: dict[Pair, bool | None] = {}
        self._reasons: dict[Pair, list[Pair]] = {}
        """For a pair that meets, the pairs below it whose meeting makes it so."""

    def meet(self, first: int, second: int) -> bool | None:
        """Whether both are positive somewhere. None if the walk cannot tell, or has no steps left."""
        stack: list[tuple[Pair, _Walk]] = []
        pair = _ordered(first, second)
        while True:
            self.steps -= 1
            if self._is_plain(pair):
                answer: bool | None = True
            elif pair in self._answers:
                answer = self._answers[pair]
            elif self.steps < 0:
                return None
            elif self.supports.apart(*pair):
                answer = False
            else:
                stack.append((pair, self._walk(pair)))
                answer = None
            while stack:
                try:
                    pair = stack[-1][1].send(answer)
                    break
                except StopIteration as finished:
                    answer = self._answers[stack.pop()[0]] = finished.value
            else:
                return answer

    def leaves(self, first: int, second: int) -> Iterator[int]:
        """For nodes that meet, leaves that can be positive together and then make both positive."""
        supports = self.supports
        pending = [_ordered(first, second)]
        while pending:
            pair = pending.pop()
            if pair in self._reasons:
                pending += self._reasons[pair]
                continue
            for node in set(pair):
                if supports.full[node]:
                    continue
                if supports.kinds[node] == LEAF:
                    yield node
                else:
                    below = supports.children(node)[: 1 if supports.kinds[node] == SUM else None]
                    pending += zip(below, below, strict=True)

    def _is_plain(self, pair: Pair) -> bool:
        """Whether any point of one's support will do."""
        return bool(pair[0] == pair[1] or self.supports.full[pair[0]] or self.supports.full[pair[1]])

    def _walk(self, pair: Pair) -> _Walk:
        first, second = (self._alternatives(node) for node in pair)
        if first != [pair[0]] or second != [pair[1]]:
            return (yield from self._any_terms(pair, first, second))
        if self.supports.kinds[pair[0]] == LEAF:
            return True  # A leaf's box is exact, and these are not apart.
        return (yield from self._all_factors(pair))

    def _alternatives(self, node: int) -> list[int]:
        kind, children = self.supports.kinds[node], self.supports.children(node)
        return children if kind == SUM or len(children) == 1 else [node]

    def _any_terms(self, pair: Pair, first: list[int], second: list[int]) -> _Walk:
        for mine, theirs in self._candidates(first, second):
            below = _ordered(mine, theirs)
            answer = yield below
            if answer:
                self._reasons[pair] = [below]
            if answer is not False:
                return answer
        return False

    def _candidates(self, first: list[int], second: list[int]) -> Iterator[Pair]:
        nodes = first + second
        if len(first) * len(second) <= 2 * len(nodes):
            yield from product(first, second)
            return
        self.steps -= len(nodes)
        for group in self.supports.clusters(nodes):
            mine = [nodes[at] for at in group if at < len(first)]
            yield from product(mine, (nodes[at] for at in group[len(mine) :]))

    def _all_factors(self, pair: Pair) -> _Walk:
        matched, complete = self._match(pair)
        outcome = True if complete else None
        for below in matched:
            answer = yield below
            if answer is False:
                return False
            outcome = outcome and answer
        if outcome:
            self._reasons[pair] = matched
        return outcome

    def _match(self, pair: Pair) -> tuple[list[Pair], bool]:
        """Factors of equal scope, and whether they settle the pair. Unmatched products are opened up."""
        supports, ids = self.supports, self.supports.scopes.ids
        matched = []
        waiting: dict[int, int] = {}
        opened = supports.children(pair[0]) + supports.children(pair[1])
        stuck: dict[int, int] = {}
        while opened:
            self.steps -= len(opened) // 4
            for factor in opened:
                # One side's factors share no variable, so an equal scope is the other side's.
                table = waiting if supports.kinds[factor] == PRODUCT else stuck
                other = waiting.pop(ids[factor], stuck.pop(ids[factor], -1))
                if other < 0:
                    table[ids[factor]] = factor
                else:
                    matched.append(_ordered(factor, other))
            opened = [factor for node in waiting.values() for factor in supports.children(node)]
            waiting.clear()
        loose = [node for node in stuck.values() if not supports.full[node]]
        sets = supports.scopes.sets
        complete = len(loose) < 2 or (
            sets.sizes[sets.union(ids[node] for node in loose)] == sum(map(supports.scopes.size, loose))
        )
        return matched + [(node, node) for node in loose], complete


def _ordered(first: int, second: int) -> Pair:
    return (first, second) if first < second else (second, first)
