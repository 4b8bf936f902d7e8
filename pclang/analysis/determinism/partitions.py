"""Proving whole sets of nodes disjoint at once, where pairs of them would be too many.

Compiled circuits have a node for each value of a count or a formula, and no box tells those apart. Sums are
disjoint if all their terms are. Products that split their scope alike are disjoint if their factors at one
place are equal or disjoint, and those that have equal factors there are disjoint by the other places.
"""

from collections.abc import Generator, Sequence

from pclang.analysis.determinism.supports import Supports
from pclang.circuit import PRODUCT, SUM

_Proof = Generator[frozenset[int], bool, bool]
"""Yields the sets that it needs, and is sent whether they were proved."""


class Partitions:
    """Proves sums deterministic, and never refutes one: a set that it fails on may still be disjoint."""

    def __init__(self, supports: Supports, steps: int) -> None:
        self._supports, self._steps = supports, steps
        self.proved: set[int] = set()
        """The sums that are known to be deterministic."""
        self._answers: dict[frozenset[int], bool] = {}
        self._partitions: dict[int, list[frozenset[int]]] = {}
        """For a node, the proved sets that it is in."""

    def proves(self, node: int) -> bool:
        """Ask for parents first: their proofs cover most of the sums below."""
        stack = [(frozenset([node]), self._disjoint([node]))] if node not in self.proved else []
        answer = None
        while stack and self._steps > 0:
            try:
                nodes = stack[-1][1].send(answer)  # type: ignore[arg-type]
            except StopIteration as finished:
                nodes = stack.pop()[0]
                answer = self._answers[nodes] = finished.value
                for member in nodes if answer else ():
                    self._partitions.setdefault(member, []).append(nodes)
            else:
                if (answer := self._known(nodes)) is None:
                    stack.append((nodes, self._disjoint(list(nodes))))
        return node in self.proved

    def _known(self, nodes: frozenset[int]) -> bool | None:
        if nodes in self._answers:
            return self._answers[nodes]
        larger = self._partitions.get(min(nodes), ())
        self._steps -= len(larger) // 8
        return any(map(nodes.__le__, larger)) or None

    def _disjoint(self, pending: list[int]) -> _Proof:
        supports, seen = self._supports, set()
        sums: list[int] = []
        terms: list[int] = []
        while pending:
            self._steps -= 1
            if (node := pending.pop()) in seen:
                return False
            seen.add(node)
            if supports.kinds[node] == SUM:
                sums.append(node)
                pending += supports.children(node)
            else:
                terms.append(node)
        scope = supports.scopes.ids.__getitem__
        rows = [
            sorted(supports.children(term), key=scope) for term in terms if supports.kinds[term] == PRODUCT
        ]
        if len(rows) == len(terms) and len({tuple(map(scope, row)) for row in rows}) == 1:
            holds = yield from self._disjoint_products(rows)
        else:
            holds = not supports.clusters(terms)
        if holds:
            self.proved.update(sums)
        return holds

    def _disjoint_products(self, rows: Sequence[Sequence[int]]) -> _Proof:
        """Each row has the factors of a product, in the order of their scopes."""
        if len(rows) == 1:
            return True
        self._steps -= len(rows)
        settled: list[tuple[int, ...]] = []
        others: list[tuple[int, ...]] = []
        for factors in zip(*rows, strict=True):
            if len(distinct := frozenset(factors)) > 1:
                (settled if (yield distinct) else others).append(factors)
        if not settled:
            return False
        groups: dict[tuple[int, ...], list[list[int]]] = {}
        for at, key in enumerate(zip(*settled, strict=True)):
            groups.setdefault(key, []).append([factors[at] for factors in others])
        for group in groups.values():
            if not (yield from self._disjoint_products(group)):
                return False
        return True
