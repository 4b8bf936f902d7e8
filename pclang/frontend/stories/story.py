"""What the draws and random values of one file share, and how a variable is read."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from pclang.circuit import Domain, Expression, Graph, Number, Value
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.events import Cut, merged
from pclang.circuit.families import BY_NAME, FAMILIES, Family
from pclang.circuit.families.counting import Counting
from pclang.frontend.semantics.values import FAULT, LooseSet, StoryValue, Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories.tables import Tables
from pclang.frontend.stories.values import (
    AlreadyReported,
    CaseTable,
    Drawn,
    Filtered,
    Formula,
    Label,
    LeafVariable,
    Undrawn,
)
from pclang.syntax.tree import Syntax

LISTED_AT_ONCE = 2_000
"""A variable with more values than this is read as a formula, and listed only if that is needed."""

RANDOM = frozenset({Var, CaseTable, Formula, Filtered})
"""The types of what has, or is, a random value."""

_Made = TypeVar("_Made")


@dataclass(eq=False)
class Risk:
    """A table with failures, none of which may have any probability."""

    table: CaseTable
    place: Syntax


class Story:
    """The draws, conditions and tables of one file. It turns a variable into a random value on demand."""

    def __init__(self, work: Workspace, find_root_node: Callable[[], int | None] = lambda: None) -> None:
        """`find_root_node` gives the node of the variables that are not drawn, if there is one yet."""
        self.work, work.story = work, self
        self.tables = Tables(work)
        self.find_root_node = find_root_node
        self.drawn: dict[Var, Drawn | LeafVariable] = {}
        """Each declared variable that has a `~`."""
        self.risks: list[Risk] = []
        self.conditions: CaseTable | bool = True
        """Those of the root."""
        self.summed_out: list[Label] = []
        """The hidden draws that the compiled root depends on."""
        self.made: dict[Hashable, Any] = {}
        """Draws, formulas and tables of probabilities, so that none is made twice."""
        self._contents: dict[int, tuple[Any, frozenset[type]]] = {}

    def once(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """What `make` gives, which is called only the first time for each key."""
        if key not in self.made:
            self.made[key] = make()
        return self.made[key]  # type: ignore[no-any-return]

    def random_kinds(self, value: Any) -> frozenset[type]:
        """The types of the variables and story values that `value` is, or holds at any depth."""
        if not isinstance(value, tuple | dict | LooseSet):
            return frozenset([type(value)] if isinstance(value, Var | StoryValue) else [])
        found, waiting = self._contents, [value]
        while waiting:  # Holding each container keeps its address its own.
            container = waiting[-1]
            items = (
                () if id(container) in found else container.values() if type(container) is dict else container
            )
            kinds = set(map(type, items))
            inner = (
                [] if kinds.isdisjoint(_CONTAINERS) else [each for each in items if type(each) in _CONTAINERS]
            )
            if unseen := [each for each in inner if id(each) not in found]:
                waiting += unseen
                continue
            own = frozenset([kind for kind in kinds if issubclass(kind, Var | StoryValue)])
            found.setdefault(
                id(waiting.pop()), (container, own.union(*[found[id(each)][1] for each in inner]))
            )
        return found[id(value)][1]

    def is_random(self, value: Any) -> bool:
        return not self.random_kinds(value).isdisjoint(RANDOM)

    # Reading.

    def read(self, value: Any) -> Any:
        """A variable's value: a table, a formula, or a constant if it is certain. Others stay as they are."""
        if type(value) is not Var:
            return value
        if value.value is None:
            self.require_draws([value])
            value.value = self.value_of(self.drawn.get(value) or self._undrawn_variable(value))
        return value.value

    def read_all(self, values: Sequence[Any]) -> list[Any]:
        self.require_draws(values)
        return list(map(self.read, values))

    def require_draws(self, values: Iterable[Any]) -> None:
        """Ask the machine for all the missing draws at once."""
        missing = [each for each in values if type(each) is Var and each.draw and each not in self.drawn]
        if any(
            each.draw and each.draw.definition.results.get(each.draw.arguments) is FAULT for each in missing
        ):
            raise AlreadyReported
        if missing:
            raise Undrawn(missing)

    def value_of(self, variable: Drawn | LeafVariable) -> Any:
        if isinstance(variable, Drawn):
            return self.tables.of_states(variable, variable.values, variable.entries)
        domain = variable.var.variable.domain
        is_numeric = domain.kind != "labels"
        cells = cells_within(variable, -math.inf, math.inf, LISTED_AT_ONCE if is_numeric else math.inf)
        if cells is None:
            return self.once(variable, lambda: Formula("", (), (variable,)))
        return self.listed(variable, cells)

    def listed(self, variable: LeafVariable, cells: Floats) -> Any:
        """The variable's value as a table, right wherever it has one of these rising cells."""
        domain, key = variable.var.variable.domain, cells.tobytes()
        cuts = self.once(key, lambda: tuple(map(Cut, cells[1:].tolist())))
        values = self.once((key, id(domain)), lambda: [value_in(domain, cell) for cell in cells.tolist()])
        return self.tables.of_states(self.tables.pieces(variable, cuts), values, (key, id(domain)))

    def _undrawn_variable(self, var: Var) -> LeafVariable:
        label, domain = Label(None, Syntax(0, 0), var.variable.name), var.variable.domain
        if domain.is_finite:
            return LeafVariable(var, label, [(-math.inf, math.inf)])
        if not self.is_in_root_node(var):
            return LeafVariable(var, label, [(0 if domain.kind == "count" else -math.inf, math.inf)])
        graph = self._root_node[0]
        leaves = [
            (FAMILIES[graph.leaf_families[leaf]], graph.parameter_numbers(leaf)) for leaf in self._leaves(var)
        ]
        return self.over_leaves(var, label, leaves)

    def over_leaves(
        self, var: Var, label: Label, leaves: Sequence[tuple[Family, list[Number]]]
    ) -> LeafVariable:
        """The variable, with the support that these leaves give it."""
        domain = var.variable.domain
        intervals = {each for family, numbers in leaves for each in _support(family, domain, numbers)}
        points = [float(numbers[0]) for family, numbers in leaves if family is BY_NAME["Indicator"]]
        return LeafVariable(
            var, label, _recorded_union(domain, intervals), frozenset(points * (domain.kind == "real"))
        )

    @cached_property
    def _root_node(self) -> tuple[Graph, Ints, Ints]:
        """The graph of the root's node, its nodes' variables in rising order, and those nodes."""
        root = self.find_root_node()
        assert root is not None
        graph = self.work.builder.finish(root, "", ())
        order = np.argsort(graph.leaf_variables, kind="stable")
        return graph, graph.leaf_variables[order], order

    def _leaves(self, var: Var) -> Ints:
        _, variables, nodes = self._root_node
        return nodes[variables.searchsorted(var.index) : variables.searchsorted(var.index, "right")]

    def is_in_root_node(self, var: Var) -> bool:
        return self.find_root_node() is not None and len(self._leaves(var)) > 0


def value_in(domain: Domain, cell: float) -> Value:
    """As a random value, a date or a time is its number."""
    return cell if domain.clock else domain.value(cell)


def _support(family: Family, domain: Domain, numbers: list[Any]) -> list[tuple[float, float]]:
    """Whatever numbers the leaf's `param`s are given later."""
    if Expression not in map(type, numbers):
        return family.support(domain, numbers)
    if not isinstance(family, Counting):
        return [(-math.inf, math.inf)]
    widest = [0.5 if each.default is None else each.default for each in family.parameters]
    return family.support(
        domain, [b if type(a) is Expression else a for a, b in zip(numbers, widest, strict=True)]
    )


_CONTAINERS = frozenset({tuple, dict, LooseSet})


@np.errstate(over="ignore")  # An end near the largest float stays as it is.
def _recorded_union(domain: Domain, intervals: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """The union of closed intervals, after their ends are rounded as the domain records them."""
    if domain.recording:
        intervals = [domain.recording.record(np.array(ends)).tolist() for ends in intervals]
    union = merged((Cut(low), Cut(high, after=True)) for low, high in intervals)
    return [(low.cell, high.cell) for low, high in union]


def cells_within(variable: LeafVariable, low: float, high: float, most: float) -> Floats | None:
    """The variable's possible cells from `low` to `high`, rising. None if they are more than `most`."""
    domain = variable.var.variable.domain
    runs = [
        (max(first, low), min(last, high))
        for first, last in variable.support
        if first <= high and low <= last
    ]
    if domain.is_finite:
        cells = np.sort(domain.cells)
        parts = [cells[cells.searchsorted(first) : cells.searchsorted(last, "right")] for first, last in runs]
        return np.concatenate([cells[:0], *parts]) if sum(map(len, parts)) <= most else None
    step = variable.step
    if (
        not sum(
            1 if first == last else (last - first) / step + 1 if step else math.inf for first, last in runs
        )
        <= most
    ):
        return None
    parts = [
        np.arange(first, last + step, step) if first < last else np.array([first]) for first, last in runs
    ]
    cells = np.concatenate([np.zeros(0), *parts])
    cells = np.unique(domain.recording.record(cells)) if domain.recording else cells
    return np.asarray(cells[(low <= cells) & (cells <= min(high, variable.support[-1][1]))])
