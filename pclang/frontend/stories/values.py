"""The values that only stories and events have, and the atoms that they are made of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import Number
from pclang.circuit.arrays import Ints
from pclang.circuit.events import Cut
from pclang.diagnostics import Mistake
from pclang.frontend.interpreter.definitions import Invocation
from pclang.frontend.semantics.leaves import LeafMaker
from pclang.frontend.semantics.values import StoryValue, Var
from pclang.knowledge import Entries
from pclang.knowledge.factors import FOLDS, FoldKind
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_serial_numbers = count()


class Label(NamedTuple):
    """Where an atom was made, for messages."""

    invocation: Invocation | None
    place: Syntax
    name: str = "the event"
    """If it was not made in a definition."""

    def __str__(self) -> str:
        return str(self.invocation) if self.invocation else self.name


class Atom:
    """A random variable with the states 0 to `size - 1`. It becomes a choice of the knowledge compiler."""

    __slots__ = ("label", "parents", "serial", "size")

    def __init__(self, label: Label, size: int, parents: tuple["Atom", ...]) -> None:
        self.label, self.size, self.parents = label, size, parents
        self.serial = next(_serial_numbers)
        """Greater than its parents'."""

    @property
    def source(self) -> "Atom | LeafVariable":
        """What it tells about. All the `Pieces` of one variable have the same source."""
        return self


class Drawn(Atom):
    """A draw from a listed distribution, which its parents pick."""

    __slots__ = ("entries", "values", "var")

    def __init__(
        self,
        label: Label,
        parents: tuple[Atom, ...],
        entries: Entries,
        values: tuple[Any, ...],
        var: Var | None,
    ) -> None:
        super().__init__(label, len(values), parents)
        self.entries, self.values = entries, values
        self.var = var
        """None for a hidden draw."""


class Defined(Atom):
    """A table's value, so that what reads the table need not depend on all of its parents."""

    __slots__ = ("outcomes",)

    def __init__(self, label: Label, parents: tuple[Atom, ...], outcomes: "Outcomes") -> None:
        super().__init__(label, len(outcomes.values), parents)
        self.outcomes = outcomes

    def states_from(self, parents: Sequence[Any]) -> Any:
        return self.outcomes.index[tuple(parents)]


class Folded(Atom):
    """The sum, least or greatest of the whole numbers that its parents' states stand for."""

    __slots__ = ("amounts", "operation", "results")

    def __init__(self, label: Label, operation: FoldKind, terms: dict[Atom, Ints], results: Ints) -> None:
        super().__init__(label, len(results), tuple(terms))
        self.operation, self.amounts, self.results = operation, list(terms.values()), results

    def states_from(self, parents: Sequence[Any]) -> Any:
        terms = [amounts[states] for amounts, states in zip(self.amounts, parents, strict=True)]
        return self.results.searchsorted(reduce(FOLDS[self.operation], terms))


class LinearNormal(NamedTuple):
    """A draw that is `offset`, plus multiples of other draws, plus Normal noise. A constant has no noise."""

    offset: Number
    slopes: Mapping["LeafVariable", Number]
    sd: Number


@dataclass(eq=False)
class LeafVariable:
    """A variable whose distribution is in leaves: one of the root's node, or one drawn from such a family."""

    var: Var
    label: Label
    support: list[tuple[float, float]]
    """Sorted, disjoint, closed intervals that hold every cell of positive probability or density."""
    point_masses: frozenset[float] = frozenset()
    """Of a `real`."""
    parents: tuple[Atom, ...] = ()
    nodes: Ints | None = None
    """With an axis for each parent. None if the variable is not drawn."""
    normals: Mapping[int, LinearNormal] = field(default_factory=dict)
    """For those of `nodes` that are such a draw. One with slopes is only a stand-in: see `linear`."""
    serial: int = field(default_factory=_serial_numbers.__next__)
    """Greater than that of any variable that it reads."""

    @cached_property
    def sources(self) -> list["LeafVariable"]:
        """The draws that its mean is linear in."""
        return list({source: None for normal in self.normals.values() for source in normal.slopes})

    @property
    def is_normal(self) -> bool:
        """Whether another draw's mean may be linear in it."""
        return self.nodes is not None and not self.step and self.normals.keys() >= set(self.nodes.flat)

    def node_at(self, states: Sequence[int]) -> int:
        """For these states of its parents."""
        assert self.nodes is not None
        return int(self.nodes[tuple(states)])

    @property
    def step(self) -> float:
        """How far apart its cells are at the least: 0 if they are continuous."""
        domain = self.var.variable.domain
        return domain.step or 0 if domain.kind == "real" else 1


def first_names(variables: Sequence[LeafVariable]) -> str:
    """For a message, the names of the first two."""
    return " and ".join(f"`{each.var.variable.name}`" for each in variables[:2])


class Pieces(Atom):
    """Which piece a variable's cell is in, when its line is cut at the rising `cuts`."""

    __slots__ = ("cuts", "variable")

    def __init__(self, variable: LeafVariable, cuts: tuple[Cut, ...]) -> None:
        super().__init__(variable.label, len(cuts) + 1, variable.parents)
        self.variable, self.cuts = variable, cuts

    @property
    def source(self) -> LeafVariable:
        return self.variable


@dataclass(eq=False)
class Failure(StoryValue):
    """A value in a table: the mistake that these states of its parents lead to."""

    mistake: Mistake | None
    """None if it stands for all the failures of `cause`."""
    invocation: Invocation | None = None
    loops: Sequence[tuple[str, Any]] = ()
    cause: "CaseTable | None" = None


class Outcomes:
    """A table without its parents. Equal ones are one object, so that each step of a chain is a look-up."""

    def __init__(self, index: Ints, values: tuple[Any, ...]) -> None:
        self.index = index
        """With an axis for each parent: the position in `values` that those states give."""
        self.values = values
        """Distinct, and each in use."""
        self.kinds = frozenset(map(type, values))

    @cached_property
    def whole_numbers(self) -> Ints | None:
        """The values, if all are integers that can be added up without overflow."""
        is_small = self.kinds <= {bool, int} and max(map(abs, self.values)) < 2**40
        return np.array(self.values, dtype=np.int64) if is_small else None


class CaseTable(StoryValue):
    """A random value with finitely many values: a function of some atoms, each of which matters."""

    __slots__ = ("outcomes", "parents")

    def __init__(self, parents: tuple[Atom, ...], outcomes: Outcomes) -> None:
        self.parents, self.outcomes = parents, outcomes

    @property
    def values(self) -> tuple[Any, ...]:
        return self.outcomes.values

    @property
    def description(self) -> str:  # type: ignore[override]
        kinds = self.outcomes.kinds - {Failure}
        is_draw = not kinds.isdisjoint(DISTRIBUTIONS)
        return "an event" if kinds == {bool} else "a draw" if is_draw else "a random value"

    def __eq__(self, other: object) -> bool:
        return type(other) is CaseTable and other.outcomes is self.outcomes and other.parents == self.parents

    def __hash__(self) -> int:
        return hash((self.parents, self.outcomes))


def cases_of(value: Any) -> Sequence[Any]:
    """The values of a table. Any other value is its own only case."""
    return value.values if type(value) is CaseTable else [value]


@dataclass(eq=False)
class Formula(StoryValue):
    """Arithmetic on variables with too many values to list. Equal formulas are one object."""

    operator: str
    """`+`, `-`, `*`, `/`, `**`, `exp`, `log` or `sqrt`; empty for a variable itself."""
    operands: tuple["Formula | Number", ...]
    variables: tuple[LeafVariable, ...]
    size: int = 1
    depth: int = 1

    @property
    def description(self) -> str:  # type: ignore[override]
        names = first_names(self.variables)
        return f"a function of {names}" if self.operator else f"the variable {names}"


@dataclass(eq=False)
class FamilyDraw(StoryValue):
    """A family with its parameters but no variable, such as `Normal(mean=0, sd=1)`."""

    maker: LeafMaker
    call: tree.Call
    """As a leaf would be written, with the parameters after the bar."""
    arguments: Sequence[Any]
    description = "a draw"


@dataclass(eq=False)
class EvenDraw(StoryValue):
    """`Choice(of=items)`"""

    items: Sequence[Any]
    place: Syntax
    description = "a draw"


@dataclass(eq=False)
class Mixture(StoryValue):
    """A weighted sum of draws. Its weights are checked when something is drawn from it."""

    weights: Sequence[Number]
    draws: Sequence["FamilyDraw | EvenDraw"]
    place: Syntax
    description = "a draw"


DISTRIBUTIONS = (FamilyDraw, EvenDraw, Mixture)


class Maybe(NamedTuple):
    """An item that a list has only where all the events hold."""

    events: tuple[CaseTable, ...]
    value: Any


def item_values(items: Iterable[Any]) -> list[Any]:
    """With each `Maybe` replaced by the value that it has where it is present."""
    return [item.value if type(item) is Maybe else item for item in items]


@dataclass(eq=False)
class Filtered(StoryValue):
    """A list from a comprehension with a random filter. Its cases are listed only if they must be."""

    items: list[Any]
    """Each is a value, or a `Maybe`."""
    description = "a random list"


class Undrawn(Exception):
    """An operator reads variables that are not drawn yet. The machine draws them, and tries it again."""

    def __init__(self, variables: list[Var]) -> None:
        self.variables = variables


class AlreadyReported(Exception):
    """An operator reads a variable whose draw is faulty."""
