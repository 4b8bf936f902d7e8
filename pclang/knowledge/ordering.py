"""Choosing the order in which to sum out the choices. The same tables always get the same order."""

import heapq
import math
import random
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from typing import NamedTuple

_WIDEST_SCORED = 48
"""A choice with more neighbours waits until it has fewer: scoring it pair by pair would take too long."""
_WIDEST_ESTIMATED = 200
_EDGES_PER_TRIAL = 300
"""The search spends a *trial*, the work of about one step, on each so many edges of the best order so far."""
_MOST_TRIALS = 50_000
_SHARE_OF_RESTARTS = 0.25
"""The other trials go into improving parts of the best order."""
_PART_SIZES = 8, 60
_HOPELESS = 1e10
"""An order with more edges than this will be refused anyway, so the search gives it less time."""
_SMALL_RESULT = 16
_HUGE = 1e100

Links = dict[int, set[int]]
_Score = Callable[[Links, Mapping[int, int], int], float]


class TableShape(NamedTuple):
    """What the search knows of a table."""

    choices: Collection[int]
    density: float
    """The share of its entries that are not 0."""
    has_nodes: bool


class EliminationStep(NamedTuple):
    choice: int
    entries: float
    """An estimate of the size of the table that it is summed out of."""
    scope: Collection[int]
    """That table's other choices."""


def find_order(
    shapes: Sequence[TableShape], sizes: Mapping[int, int], summed: Collection[int]
) -> list[EliminationStep]:
    """An order for the choices `summed`.

    Hidden parts that end in a small table go first: as plain numbers, they cost the circuit nothing.
    """
    early, results = _small_hidden_parts(shapes, sizes, summed)
    if not early:
        return _search(shapes, sizes, summed)
    inside = [shape for shape in shapes if not early.isdisjoint(shape.choices)]
    outside = [shape for shape in shapes if early.isdisjoint(shape.choices)]
    return _search(inside, sizes, early) + _search(outside + results, sizes, set(summed) - early)


def _small_hidden_parts(
    shapes: Sequence[TableShape], sizes: Mapping[int, int], summed: Collection[int]
) -> tuple[set[int], list[TableShape]]:
    """The choices of those parts, which no table with nodes holds, and the table that each part leaves."""
    hidden = set(summed).difference(*[shape.choices for shape in shapes if shape.has_nodes])
    early: set[int] = set()
    results: list[TableShape] = []
    if len(hidden) in (0, len(summed)):
        return early, results
    neighbours: dict[int, set[int]] = {choice: set() for choice in hidden}
    for shape in shapes:
        for choice in hidden.intersection(shape.choices):
            neighbours[choice].update(shape.choices)
    while neighbours:
        part, around = set(), {next(iter(neighbours))}
        pending = list(around)
        while pending:
            if (choice := pending.pop()) in hidden:
                part.add(choice)
                pending += (new := neighbours.pop(choice) - around)
                around |= new
        around -= part
        if len(around) < 2 or (
            len(around) < 8 and math.prod(map(sizes.__getitem__, around)) <= _SMALL_RESULT
        ):
            early |= part
            results.append(TableShape(around, 1.0, False))
    return early, results


def _search(
    shapes: Sequence[TableShape], sizes: Mapping[int, int], summed: Collection[int]
) -> list[EliminationStep]:
    """The cheapest order that several heuristics find. The larger the circuit, the longer they search."""
    links = _links_of(shapes)
    easy = _take_simplicial(links, summed)
    rest = sorted(set(summed).difference(easy))
    best = _EliminationTree(shapes, sizes, easy + rest[::-1])  # The order of writing sweeps across a grid.
    if not rest:
        return best.steps
    rng, trials = random.Random(0), 0.0

    def budget() -> float:
        return min(best.cost / _EDGES_PER_TRIAL, _MOST_TRIALS if best.cost < _HOPELESS else _MOST_TRIALS / 10)

    for attempt in count():
        if trials > budget() * (_SHARE_OF_RESTARTS if attempt > len(_SCORES) else 1):
            break
        noise = rng if attempt > len(_SCORES) else None
        score = _SCORES[attempt % len(_SCORES)]
        order, work = (rest, 0.0) if attempt == 1 else _greedy(links, sizes, rest, score, noise)
        best = min(best, _EliminationTree(shapes, sizes, easy + order), key=lambda tree: tree.cost)
        trials += work + len(summed) / 6
    while trials < budget():
        places, inputs = best.costly_part(rng)
        choices = [best.steps[place].choice for place in places]
        links = _links_of(inputs)
        old = better = _EliminationTree(inputs, sizes, choices)
        for _ in range(3):
            order, work = _greedy(links, sizes, choices, rng.choice(_SCORES), rng)
            better = min(_EliminationTree(inputs, sizes, order), better, key=lambda tree: tree.cost)
            trials += work + len(places) / 4
        if better is not old:
            best = _EliminationTree(shapes, sizes, best.order_with(places, better))
            trials += len(summed) / 6
    return best.steps


def _links_of(shapes: Sequence[TableShape]) -> Links:
    links: Links = {choice: set() for shape in shapes for choice in shape.choices}
    for shape in shapes:
        for choice in shape.choices:
            links[choice].update(shape.choices)
    for choice, around in links.items():
        around.remove(choice)
    return links


def _take_simplicial(links: Links, summed: Collection[int]) -> list[int]:
    """Remove the choices whose neighbours all know each other. No order gains by leaving those until later.

    The latest goes first, so that a chain is summed out from its end, with the weights as they were written.
    """
    waiting, order = set(summed), []
    queue = sorted(-choice for choice in waiting)
    while queue:
        choice = -heapq.heappop(queue)
        waiting.remove(choice)
        around = links[choice]
        if len(around) <= _WIDEST_SCORED and all(len(around - links[other]) == 1 for other in around):
            order.append(choice)
            for other in links.pop(choice):
                links[other].remove(choice)
                if other in summed and other not in waiting:
                    waiting.add(other)
                    heapq.heappush(queue, -other)
    return order


def _fill(links: Links, sizes: Mapping[int, int], choice: int) -> float:
    around = links[choice]
    return sum([len(around - links[other]) for other in around]) - len(around)


def _weighted_fill(links: Links, sizes: Mapping[int, int], choice: int) -> float:
    around, size = links[choice], sizes.__getitem__
    return sum([sizes[other] * (sum(map(size, around - links[other])) - sizes[other]) for other in around])


def _table_size(links: Links, sizes: Mapping[int, int], choice: int) -> float:
    return math.prod(map(sizes.__getitem__, links[choice]))


_SCORES = (_weighted_fill, _table_size, _fill)


def _greedy(
    links: Links, sizes: Mapping[int, int], choices: list[int], score: _Score, rng: random.Random | None
) -> tuple[list[int], float]:
    """Always take the choice of least score, to which `rng` adds noise. Also returns the work, in trials."""
    work = 0
    links = {choice: set(around) for choice, around in links.items()}

    def ranked(choice: int) -> tuple[float, float, int]:
        nonlocal work
        work += 60 + min(len(links[choice]), _WIDEST_SCORED) ** 2
        if len(links[choice]) > _WIDEST_SCORED:
            return math.inf, len(links[choice]), -choice
        noise = 1 + rng.random() if rng else 1
        return score(links, sizes, choice) * noise, _table_size(links, sizes, choice) * noise, -choice

    ranks = {choice: ranked(choice) for choice in choices}
    queue = sorted(ranks.values())
    order: list[int] = []
    while queue:
        rank = heapq.heappop(queue)
        if ranks.get(choice := -rank[-1]) != rank:
            continue
        if rank[0] == math.inf:
            order += sorted(ranks, key=ranks.__getitem__)
            break
        del ranks[choice]
        order.append(choice)
        around = links.pop(choice)
        changed = set(around)
        for other in around:
            links[other].remove(choice)
        for other in around:
            for stranger in around - links[other]:
                if stranger > other and score is not _table_size:
                    changed |= links[other] & links[stranger]
        for other in around:
            links[other] |= around
            links[other].remove(other)
        for other in sorted(ranks.keys() & changed):
            ranks[other] = ranked(other)
            heapq.heappush(queue, ranks[other])
    return order, work / 1000


class _EliminationTree:
    """The steps of an order, each of which hands its table to a later one, and the edges that they make.

    The estimate takes the tables' zeros to fall independently of each other.
    """

    def __init__(self, shapes: Sequence[TableShape], sizes: Mapping[int, int], order: list[int]) -> None:
        places, last = {choice: place for place, choice in enumerate(order)}, len(order)
        self._inputs: list[list[tuple[TableShape, int]]] = [[] for _ in range(last + 1)]
        """For each step, its tables and the steps that made them, or -1."""
        self._parents: list[int] = []
        self._costs: list[float] = []
        self.steps: list[EliminationStep] = []

        def put(shape: TableShape, maker: int) -> int:
            first = min([places.get(choice, last) for choice in shape.choices], default=last)
            self._inputs[first].append((shape, maker))
            return first

        for shape in shapes:
            put(shape, -1)
        for place, choice in enumerate(order):
            scope: set[int] = set()
            with_nodes: set[int] = set()
            density, factors = 1.0, 0
            for shape, _ in self._inputs[place]:
                scope.update(shape.choices)
                density *= shape.density
                if shape.has_nodes:
                    with_nodes.update(shape.choices)
                    factors += 1
            if len(scope) > _WIDEST_ESTIMATED:
                self.steps += [EliminationStep(later, _HUGE, scope) for later in order[place:]]
                self._costs.append(_HUGE)
                break
            entries = max(1.0, min(math.prod(map(sizes.__getitem__, scope)), _HUGE) * density)
            products = min(entries, math.prod(map(sizes.__getitem__, with_nodes))) if factors > 1 else 0
            self._costs.append((entries if factors else entries / 8) + 2 * products)
            self.steps.append(EliminationStep(choice, entries, scope))
            scope.remove(choice)
            self._parents.append(
                put(TableShape(scope, min(1.0, density * sizes[choice]), factors > 0), place)
            )
        self.cost = sum(self._costs)

    def costly_part(self, rng: random.Random) -> tuple[list[int], list[TableShape]]:
        """Some connected steps around a costly one, in order, and the tables that enter them."""
        frontier = rng.choices(range(len(self._costs)), self._costs)
        part: set[int] = set()
        for _ in range(rng.randint(*_PART_SIZES)):
            if not frontier:
                break
            part.add(place := max(frontier, key=lambda place: self._costs[place] * rng.random() ** 3))
            frontier.remove(place)
            around = [self._parents[place], *(maker for _, maker in self._inputs[place])]
            frontier += [other for other in around if 0 <= other < len(self.steps) and other not in part]
        places = sorted(part)
        return places, [
            shape for place in places for shape, maker in self._inputs[place] if maker not in part
        ]

    def order_with(self, places: list[int], part: "_EliminationTree") -> list[int]:
        """The order, with the steps at these places done as in `part`."""
        replaced = set(places)
        before = [step for place, step in enumerate(self.steps[: places[-1]]) if place not in replaced]
        return [step.choice for step in (*before, *part.steps, *self.steps[places[-1] + 1 :])]
