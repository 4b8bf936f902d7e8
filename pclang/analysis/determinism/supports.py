"""The second stage: a box around each node's support, and the terms that boxes tell apart."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from pclang.analysis.determinism.regions import (
    FiniteLine,
    Line,
    RealLine,
    Region,
    WholeLine,
    intersect,
    unite,
)
from pclang.analysis.scope import Scopes, live_nodes
from pclang.circuit import LEAF, PRODUCT, SUM, Domain, Graph, Value
from pclang.circuit.families import BY_NAME, FAMILIES, point_masses
from pclang.circuit.families.rounded import on_domain

Box = dict[int, Region]
"""Where some of the variables must lie for a node to be positive."""

_NO_BOUNDS: Box = {}
# Boxes are cut short, which only makes them looser, so that all of them together stay linear in size.
_BOUNDS_IN_ALL = 4_000_000
_LEAST_BOUNDS = 16
_MOST_INTERVALS = 256


class Supports:
    """What is known of the supports of smooth, decomposable nodes. `add` takes them children first."""

    def __init__(self, circuit: Graph, scopes: Scopes) -> None:
        self.circuit, self.scopes = circuit, scopes
        self.kinds: list[int] = circuit.kinds.tolist()
        self.leaf_variables: list[int] = circuit.leaf_variables.tolist()
        self.boxes = [_NO_BOUNDS] * circuit.num_nodes
        self.full = bytearray(circuit.num_nodes)
        """Marks nodes that are positive everywhere. It may miss some."""
        self.empty: set[int] = set()
        """The nodes that are positive nowhere, such as a density that only covers a point mass."""
        self._masses = point_masses(circuit)
        self._lines: dict[tuple[int, int], Line] = {}
        parents = np.searchsorted(circuit.child_starts, np.flatnonzero(~(circuit.weights > 0)), "right") - 1
        self._has_zero_weight = set(parents.tolist())
        self._bounds = max(_LEAST_BOUNDS, _BOUNDS_IN_ALL // (circuit.num_edges + 1))

    def counted(self) -> list[int]:
        """The sound nodes that the root reaches other than through a term of weight 0."""
        nodes = np.flatnonzero(live_nodes(self.circuit)).tolist()
        return [node for node in nodes if node not in self.scopes.unsound]

    def positions(self, node: int) -> Sequence[int]:
        """Where the terms that can be positive stand among a sum's children."""
        terms = self.scopes.children(node)
        if node not in self._has_zero_weight and not self.empty:
            return range(len(terms))
        weights = self.circuit.weights[self.circuit.edges(node)].tolist()
        return [at for at, term in enumerate(terms) if weights[at] > 0 and term not in self.empty]

    def children(self, node: int) -> list[int]:
        """A product's factors, or the terms of a sum that can be positive."""
        children = self.scopes.children(node)
        if self.kinds[node] == SUM and (self.empty or node in self._has_zero_weight):
            return [children[at] for at in self.positions(node)]
        return children

    def add(self, node: int) -> None:
        if self.kinds[node] == LEAF:
            self._add_leaf(node)
        elif self.kinds[node] == PRODUCT:
            self._add_product(node)
        else:
            self._add_sum(node)

    def apart(self, first: int, second: int) -> bool:
        """Whether their boxes alone prove that two nodes are never both positive."""
        mine, theirs = self.boxes[first], self.boxes[second]
        for variable in mine.keys() & theirs.keys():
            if mine[variable] != theirs[variable] and not intersect(mine[variable], theirs[variable]):
                return True
        return False

    def clusters(self, nodes: Sequence[int]) -> list[list[int]]:
        """Groups of two or more positions in `nodes`, such that nodes overlap only within a group."""
        if len(nodes) == 2:
            return [] if self.apart(*nodes) else [[0, 1]]
        boxes = [self.boxes[node] for node in nodes]
        settled, pending = [], [list(range(len(nodes)))] if len(nodes) > 1 else []
        while pending:
            group = pending.pop()
            members = sorted((boxes[at] for at in group), key=len)
            parts = [group]
            for variable in members[0]:
                if all(variable in box for box in members):
                    parts = [piece for part in parts for piece in _split(part, boxes, variable)]
                if not parts:
                    break
            if len(parts) == 1 and len(parts[0]) == len(group):
                settled.append(group)
            else:
                pending += parts
        return sorted(settled)

    def assignment(self, node: int, leaves: Iterable[int]) -> dict[str, Value]:
        """Values for a node's variables at which all these leaves are positive."""
        bounds: Box = {}
        for leaf in leaves:
            for variable, region in self.boxes[leaf].items():
                bounds[variable] = intersect(region, bounds.get(variable, region))
        values = {}
        for variable in self.scopes.variables(node):
            line = self._line(variable)
            values[self.circuit.variables[variable].name] = line.example(bounds.get(variable, line.whole))
        return values

    def _line(self, variable: int) -> Line:
        domain = self.circuit.variables[variable].domain
        key = id(domain), variable if variable in self._masses else -1
        if key not in self._lines:
            self._lines[key] = _line_of(domain, self._masses[variable].tolist() if key[1] >= 0 else [])
        return self._lines[key]

    def _add_leaf(self, leaf: int) -> None:
        variable, family = self.leaf_variables[leaf], FAMILIES[self.circuit.leaf_families[leaf]]
        domain, line = self.circuit.variables[variable].domain, self._line(variable)
        support = on_domain(family, domain).support(domain, self.circuit.parameters_of(leaf).tolist())
        region = line.region(support, family is BY_NAME["Indicator"])
        if region == line.whole:
            self.full[leaf] = True
        elif region:
            self.boxes[leaf] = {variable: region}
        else:
            self.empty.add(leaf)

    def _add_product(self, node: int) -> None:
        factors = self.scopes.children(node)
        if self.empty and not self.empty.isdisjoint(factors):
            self.empty.add(node)
        self.full[node] = all(map(self.full.__getitem__, factors))
        # Small boxes go first: an indicator next to the sum is the likeliest to separate its terms.
        boxes = sorted(filter(None, map(self.boxes.__getitem__, factors)), key=len)
        if len(boxes) == 1:
            self.boxes[node] = boxes[0]
        elif boxes:
            merged: Box = {}
            room = self._bounds + len(factors)
            for box in boxes:
                merged.update(
                    box if len(merged) + len(box) <= room else islice(box.items(), room - len(merged))
                )
            self.boxes[node] = merged

    def _add_sum(self, node: int) -> None:
        terms = self.children(node)
        if not terms:
            self.empty.add(node)
        elif any(map(self.full.__getitem__, terms)):
            self.full[node] = True
        elif len(terms) == 1:
            self.boxes[node] = self.boxes[terms[0]]
        else:
            boxes = [self.boxes[term] for term in terms]
            self.boxes[node] = dict(self._common_bounds(boxes)) or _NO_BOUNDS
            self.full[node] = not self.boxes[node] and self._covers_one_variable(terms)

    def _common_bounds(self, boxes: list[Box]) -> Iterator[tuple[int, Region]]:
        smallest = min(boxes, key=len)
        for variable in islice(smallest, self._bounds):
            regions = {box.get(variable, ()) for box in boxes}
            if () in regions:
                continue
            region = regions.pop() if len(regions) == 1 else unite(regions)
            if len(region) > _MOST_INTERVALS:
                region = ((region[0][0], region[-1][1]),)
            if region != self._line(variable).whole:
                yield variable, region

    def _covers_one_variable(self, terms: list[int]) -> bool:
        if any(self.kinds[term] != LEAF for term in terms):
            return False
        variable = self.leaf_variables[terms[0]]
        return unite(self.boxes[term][variable] for term in terms) == self._line(variable).whole


def _line_of(domain: Domain, masses: list[float]) -> Line:
    if domain.is_finite:
        return FiniteLine(domain)
    return WholeLine(signed=domain.kind == "integer") if domain.is_whole else RealLine(masses)


def _split(group: list[int], boxes: list[Box], variable: int) -> list[list[int]]:
    """The connected groups, of two or more, under "their bounds on this variable meet"."""
    alike: dict[Region, list[int]] = {}
    for at in group:
        alike.setdefault(boxes[at][variable], []).append(at)
    if len(alike) == 1:
        return [group]

    leaders = list(range(len(alike)))

    def leader(kind: int) -> int:
        while leaders[kind] != kind:
            leaders[kind] = leaders[leaders[kind]]
            kind = leaders[kind]
        return kind

    intervals = sorted((low, high, kind) for kind, region in enumerate(alike) for low, high in region)
    _, reach, current = intervals[0]
    for low, high, kind in intervals:
        if low <= reach:
            leaders[leader(kind)] = leader(current)
        reach, current = max(reach, high), kind
    parts: dict[int, list[int]] = {}
    for kind, members in enumerate(alike.values()):
        parts.setdefault(leader(kind), []).extend(members)
    return [sorted(part) for part in parts.values() if len(part) > 1]
