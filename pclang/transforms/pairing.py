"""Walking two circuits together, as their product and their divergence both need.

A *part* is some nodes of each circuit, multiplied, whose variables hang together. Opening one of its sums
gives a term for each of that sum's terms, and each term falls into smaller parts again. This ends at pairs of
leaves. In *compatible* circuits, whose products divide the variables alike, the parts are about as many as
the pairs of nodes. In others their number can explode, and the walk gives up after a while.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pclang import limits
from pclang.analysis import Scopes, name_variables
from pclang.circuit import LEAF, PRODUCT, SUM, Builder, Domain, Graph, Variable
from pclang.circuit.families import BY_NAME, FAMILIES, has_family
from pclang.circuit.joint_leaves import joint_leaves
from pclang.errors import DataError, NotTractable
from pclang.transforms.collapse import collapse_finite_mixtures
from pclang.transforms.rerooting import rerooted
from pclang.transforms.single_leaf import SingleLeaf, common_support

_WAITING_LEAVES = 2
"""Each leaf that waits for its match multiplies the parts. Past so many, their matches are sought first."""

NodeTuple = tuple[int, ...]
Factors = tuple[NodeTuple, NodeTuple]
"""Some nodes of the first circuit, and some of the second. All of them are multiplied."""


class SideBySide:
    """Two circuits as one graph, with their variables matched by name and their states by value.

    Whatever either has over a single finite variable is one leaf here.
    """

    def __init__(self, first: Graph, second: Graph) -> None:
        self.circuits = first, second
        self.variables = shared_variables(first.variables, second.variables)
        builder, columns = Builder(), {variable.name: at for at, variable in enumerate(self.variables)}
        roots = []
        for circuit in (first, second):
            own = [columns[variable.name] for variable in circuit.variables]
            widened = _on_domains(collapse_finite_mixtures(circuit), [self.variables[at] for at in own])
            roots.append(int(builder.include(widened, own)[-1]))
        self.roots = roots[0], roots[1]
        """The first circuit's nodes come first, and end with its root."""
        self.graph = graph = builder.graph_of(np.arange(len(builder.kinds)), first.name, self.variables)
        self.scopes = Scopes(graph)
        self.kinds: list[int] = graph.kinds.tolist()
        self.joints = joint_leaves(graph)
        """The products that are `MultivariateNormal` leaves, and are never taken apart."""
        self._leaves: dict[int, SingleLeaf] = {}
        self._distinct_leaves: dict[tuple[int, int, bytes], SingleLeaf] = {}

    def leaf(self, node: int) -> SingleLeaf:
        """Equal leaves over one variable are one object, so that what it works out is kept."""
        if node not in self._leaves:
            graph = self.graph
            key = graph.leaf_variables[node], graph.leaf_families[node], graph.parameters_of(node).tobytes()
            if key not in self._distinct_leaves:
                self._distinct_leaves[key] = SingleLeaf.at(graph, node)
            self._leaves[node] = self._distinct_leaves[key]
        return self._leaves[node]

    def terms(self, node: int) -> list[tuple[float, int]]:
        """The weight and the node of each term of a sum, but for those of weight 0."""
        weights = self.graph.convex_weights[self.graph.edges(node)].tolist()
        return [term for term in zip(weights, self.scopes.children(node), strict=True) if term[0]]


def shared_variables(first: Sequence[Variable], second: Sequence[Variable]) -> list[Variable]:
    """The first circuit's variables and then the second's others. A finite one has the states of both."""
    domains = {variable.name: variable.domain for variable in first}
    for variable in second:
        ours, theirs = domains.setdefault(variable.name, variable.domain), variable.domain
        if not are_comparable(ours, theirs):
            raise DataError(f"{variable.name!r} is `{ours}` in one circuit, and `{theirs}` in the other")
        if more := [state for state in theirs.states if ours.position(state) is None]:
            states = tuple(state if ours.kind == "labels" else int(state) for state in (*ours.states, *more))
            domains[variable.name] = Domain("labels" if ours.kind == "labels" else "integers", states)  # type: ignore[arg-type]
    return [Variable(name, domain) for name, domain in domains.items()]


def are_comparable(first: Domain, second: Domain) -> bool:
    """Whether a value of one means the same in the other."""
    kinds = {first.kind, second.kind}
    return first.clock == second.clock and (len(kinds) == 1 or kinds == {"bool", "integers"})


def _on_domains(circuit: Graph, variables: Sequence[Variable]) -> Graph:
    """The circuit over variables that may have more states, in another order."""
    moves = {
        column: [new.domain.position(state) or 0 for state in old.domain.states]
        for column, (old, new) in enumerate(zip(circuit.variables, variables, strict=True))
        if old.domain.is_finite and old.domain != new.domain
    }
    if not moves:
        return replace(circuit, variables=tuple(variables))
    families = circuit.leaf_families.copy()
    parameters = np.split(circuit.parameters, circuit.parameter_starts[1:-1])
    for node in np.flatnonzero(np.isin(circuit.leaf_variables, list(moves))).tolist():
        column = int(circuit.leaf_variables[node])
        parameters[node] = np.zeros(len(variables[column].domain.states))
        parameters[node][moves[column]] = np.exp(SingleLeaf.at(circuit, node).log_table)
        families[node] = FAMILIES.index(BY_NAME["Categorical"])
    return replace(
        circuit,
        variables=tuple(variables),
        leaf_families=families,
        parameter_starts=np.cumsum([0, *map(len, parameters)]),
        parameters=np.concatenate(parameters),
        bindings=None,
    )


class PairPart(NamedTuple):
    """Leaves that meet; a node whose variables the other circuit lacks; or an opened sum."""

    factors: Factors
    side: int | None = None
    """Which circuit's sum was opened, if one was."""
    terms: Sequence[tuple[float, list[int]]] = ()
    """For each term in which the circuits can meet, its weight and the positions of its parts."""


class Pairing(NamedTuple):
    both: SideBySide
    """The graph that the parts' nodes belong to."""
    parts: list[PairPart]
    """Each comes after the parts in its terms."""
    whole: list[int]
    """The positions of the parts that the two roots fall into."""


class _Incompatible(NotTractable):
    """The two circuits' products divide the variables in ways that cross too often."""


def pair_up(both: SideBySide, query: str) -> Pairing:
    """Find the parts. If the circuits are incompatible, this tries again with the first one turned around.

    That helps two chains which were built from opposite ends.
    """
    try:
        return _pair_up(both, query)
    except _Incompatible as error:
        first, second = both.circuits
        node = both.roots[0]
        while children := both.scopes.children(node):
            node = max(children, key=both.scopes.size)
        with suppress(_Incompatible):
            return _pair_up(SideBySide(rerooted(first, int(both.graph.leaf_variables[node])), second), query)
        raise NotTractable(str(error)) from None


def _pair_up(both: SideBySide, query: str) -> Pairing:
    finder = _PartFinder(both, query)
    whole = finder.split((finder.factors(both.roots[0]), finder.factors(both.roots[1])))
    parts: list[PairPart] = []
    positions: dict[Factors, int] = {}
    opened: dict[Factors, tuple[int, list[tuple[float, list[Factors]]]]] = {}
    pending = list(whole)
    while pending:
        factors = pending[-1]
        if factors in positions:
            pending.pop()
        elif factors in opened or (step := finder.open(factors)) is None:
            side, terms = opened.pop(factors, (None, []))
            positions[factors] = len(parts)
            parts.append(
                PairPart(factors, side, [(w, [positions[each] for each in inner]) for w, inner in terms])
            )
        else:
            opened[factors] = step
            pending += [each for _, inner in step[1] for each in inner if each not in positions]
    return Pairing(both, parts, [positions[factors] for factors in whole])


class _PartFinder:
    def __init__(self, both: SideBySide, query: str) -> None:
        self._both, self._query = both, query
        self._ids, self._sets = both.scopes.ids, both.scopes.sets
        self._factors: dict[int, NodeTuple] = {}
        self._fixed: dict[int, dict[int, float]] = {}
        self._groups: dict[Factors, list[tuple[list[int], list[int]]]] = {}
        self._meetings: dict[tuple[int, int], bool] = {}
        self._steps = self._crossing_steps = 0
        self._first_crossing: Factors | None = None
        graph = both.graph
        indicators = np.flatnonzero(has_family(graph, "Indicator"))
        cells = graph.parameters[graph.parameter_starts[indicators]]
        self._cells = dict(zip(indicators.tolist(), cells.tolist(), strict=True))

    def factors(self, node: int) -> NodeTuple:
        """The sums and leaves that a node is the product of."""
        if node not in self._factors:
            found, pending = [], [node]
            while pending:
                if self._both.kinds[inner := pending.pop()] == PRODUCT and inner not in self._both.joints:
                    pending += reversed(self._both.scopes.children(inner))
                else:
                    found.append(inner)
            self._factors[node] = tuple(found)
            self._fixed[node] = self._fixed_cells(found)
        return self._factors[node]

    def _fixed_cells(self, nodes: Sequence[int]) -> dict[int, float]:
        """By scope, the cell of each indicator among the nodes."""
        return {self._ids[node]: self._cells[node] for node in nodes if node in self._cells}

    def split(self, factors: Factors) -> list[Factors]:
        """The parts of a product."""
        first, second = factors
        key = tuple(self._ids[node] for node in first), tuple(self._ids[node] for node in second)
        if key not in self._groups:
            self._groups[key] = self._group(*key)
        return [
            (tuple(sorted(first[at] for at in ours)), tuple(sorted(second[at] for at in theirs)))
            for ours, theirs in self._groups[key]
        ]

    def _group(self, first: NodeTuple, second: NodeTuple) -> list[tuple[list[int], list[int]]]:
        """The positions of the scopes that overlap, directly or through others. Each side's are disjoint."""
        unmatched = {scope: at for at, scope in enumerate(second)}
        groups = [([at], [unmatched.pop(scope)]) for at, scope in enumerate(first) if scope in unmatched]
        matched = {ours[0] for ours, _ in groups}
        others: list[tuple[list[int], list[int]]] = [([], [at]) for at in unmatched.values()]
        for at, scope in enumerate(first):
            if at not in matched:
                joined: tuple[list[int], list[int]] = [at], []
                apart = []
                for ours, theirs in others:
                    self._steps += len(theirs)
                    if any(self._sets.difference(scope, second[each]) != scope for each in theirs):
                        joined = joined[0] + ours, joined[1] + theirs
                    else:
                        apart.append((ours, theirs))
                others = [*apart, joined]
        return groups + others

    def open(self, factors: Factors) -> tuple[int, list[tuple[float, list[Factors]]]] | None:
        """The side of the sum to open, and the parts of each of its terms. None if there is no such sum."""
        both = self._both
        sums = [node for nodes in factors for node in nodes if both.kinds[node] == SUM]
        if not sums or not all(factors):
            return None
        is_crossing = min(map(len, factors)) > 1
        waiting = [self._ids[n] for nodes in factors for n in nodes if both.kinds[n] == LEAF] * is_crossing
        if len(waiting) > _WAITING_LEAVES:
            wanted = self._sets.union(waiting)
            sums = [node for node in sums if self._sets.difference(wanted, self._ids[node]) != wanted] or sums
        widest = max(sums, key=both.scopes.size)
        side = int(widest > both.roots[0])
        kept, other = tuple(node for node in factors[side] if node != widest), factors[1 - side]
        steps_before, fixed, terms = self._steps, self._fixed_cells(other), []
        for weight, term in both.terms(widest):
            own = kept + self.factors(term)
            if fixed and any(fixed.get(scope, cell) != cell for scope, cell in self._fixed[term].items()):
                continue
            self._steps += len(own) + len(other)
            parts = self.split((other, own) if side else (own, other))
            if all(map(self._can_meet, parts)):
                terms.append((weight, parts))
        if is_crossing:
            self._first_crossing = self._first_crossing or factors
            self._crossing_steps += self._steps - steps_before
        if self._steps > limits.PAIRING_STEPS:
            raise NotTractable(
                f"{self._query} of these circuits takes more than {limits.PAIRING_STEPS:,} steps"
            )
        if self._first_crossing and self._crossing_steps > limits.CROSSING_STEPS:
            raise _Incompatible(self._refusal(self._first_crossing))
        return side, terms

    def _can_meet(self, factors: Factors) -> bool:
        """False only for two leaves that are nowhere both positive."""
        first, second = factors
        if (
            len(first) != 1
            or len(second) != 1
            or not self._both.kinds[first[0]] == self._both.kinds[second[0]] == LEAF
        ):
            return True
        a, b = self._both.leaf(first[0]), self._both.leaf(second[0])
        if (key := (id(a), id(b))) not in self._meetings:
            if a.domain.is_finite:
                self._meetings[key] = bool((a.log_table + b.log_table > -np.inf).any())
            else:
                self._meetings[key] = a.is_point_mass or b.is_point_mass or bool(common_support(a, b))
        return self._meetings[key]

    def _refusal(self, factors: Factors) -> str:
        scopes, sets = self._both.scopes, self._sets
        crossing = (
            (sets.intersection(a, b), sets.difference(a, b), sets.difference(b, a))
            for a in map(self._ids.__getitem__, factors[0])
            for b in map(self._ids.__getitem__, factors[1])
        )
        shared, ours, theirs = (
            name_variables(self._both.graph, scopes.sample(each)[0][:1], 1)
            for each in next(filter(all, crossing))
        )
        return (
            f"{self._query} is exact only for compatible circuits, whose products divide the variables "
            f"alike, but the first groups {shared} with {ours}, and the second groups it with {theirs}"
        )
