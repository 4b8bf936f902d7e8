"""The knowledge compiler's input: tables over finite *choices*, and the circuit nodes that they pick.

A *choice* is a variable with the states 0, 1, ..., and is known by its number. It has no column unless
`show` ties it to one. A *column* is a position in `FactorGraph.variables`, as in a circuit's leaves.

    graph = FactorGraph(builder, variables)
    rain = graph.draw("Rain", [], dense([0.8, 0.2]))
    graph.show(rain, column=0)
    graph.attach("Temp", [rain], rows=[[0], [1]], nodes=[dry_leaf, wet_leaf])
    hot = graph.read("Temp > 21", column=1, pieces=[(BOTTOM, Cut(21, True)), (Cut(21, True), TOP)])
    root = compile_circuit(graph, Given({hot: [1]})).root

Every `label` is the caller's own object. It comes back in `TooWide`, and its `str` is shown to users.
Pass the same `Entries` object wherever a table repeats: equal steps of a chain are then worked out once.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pclang import limits
from pclang.circuit import LEAF, SUM, Builder, Variable
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.events import CellSet
from pclang.circuit.expressions import NO_EXPRESSION
from pclang.knowledge.errors import TooWide
from pclang.knowledge.rows import States, group, narrowed

_SMALL_TABLE = 32
"""A fold or a clause with no more assignments than this is written out as one table."""
FOLDS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}

FoldKind = Literal["sum", "min", "max"]


Progress = Callable[[int, int], None]
"""Is told how much of the work is done, and how much there is."""


@dataclass(frozen=True, eq=False)
class Entries:
    """A table's entries. Those that are not listed are 0, whatever the parameters become."""

    rows: Ints
    """One row for each entry, with a state for each choice of the table. No row is repeated."""
    logs: Floats | None = None
    """The logarithm of each entry's present value. None if every entry is 1."""
    expressions: Ints | None = None
    """For each entry, the builder's parameter expression whose value it is, or NO_EXPRESSION."""

    @cached_property
    def states(self) -> States:
        return narrowed(self.rows.T)

    @cached_property
    def is_function(self) -> bool:
        """Whether the last choice follows from the others."""
        return len(group(self.states, tuple(range(len(self.states) - 1)))[1]) == len(self.rows)


def dense(table: ArrayLike, expressions: ArrayLike | None = None) -> Entries:
    """The entries of an array with an axis for each choice. Its fixed zeros are left out."""
    numbers = np.asarray(table, dtype=np.float64)
    kept = numbers > 0
    if expressions is not None:
        kept |= np.asarray(expressions) != NO_EXPRESSION
    with np.errstate(divide="ignore"):
        logs = np.log(numbers[kept])
    return Entries(np.argwhere(kept), logs, None if expressions is None else np.asarray(expressions)[kept])


def function(results: ArrayLike) -> Entries:
    """The entries of a definition. `results` has an axis for each parent, and -1 where there is no result."""
    states = np.asarray(results, dtype=np.int64)
    return Entries(np.column_stack([np.argwhere(states >= 0), states[states >= 0]]))


class Factor(NamedTuple):
    """A table over the choices in `scope`."""

    label: object
    scope: tuple[int, ...]
    entries: Entries


class Fold(NamedTuple):
    """The choice `result` says which of `values` the terms come to: see `FactorGraph.fold`."""

    label: object
    operation: FoldKind
    terms: tuple[int, ...]
    amounts: tuple[Ints, ...]
    result: int
    values: Ints


class Attachment(NamedTuple):
    """The builder's node `nodes[i]` applies where the parents have the states `rows[i]`."""

    label: object
    parents: tuple[int, ...]
    rows: Ints
    nodes: Ints


class Reading(NamedTuple):
    """`choice` says which of the pieces the column's cell is in."""

    column: int
    pieces: tuple[CellSet, ...]
    choice: int


@dataclass(frozen=True)
class Given:
    """Conditions. They are not part of the graph, so that one graph serves many questions."""

    states: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The states that each of these choices is held to."""
    points: Mapping[int, float] = field(default_factory=dict)
    """The cell that each of these `real` columns is fixed to. It counts by its density."""


class FactorGraph:
    """A model as the product of its tables. Each method that makes a choice returns its number."""

    def __init__(self, builder: Builder, variables: Sequence[Variable]) -> None:
        self.builder = builder
        """Holds the attached nodes and the parameter expressions, and receives the compiled circuit."""
        self.variables = variables
        """By column. It is read only when compiling, so it may be a list that still grows."""
        self.sizes: list[int] = []
        self.labels: list[object] = []
        self.makers: dict[int, Factor | Fold | Reading] = {}
        """How each choice comes about. A question need not look at those that it does not depend on."""
        self.potentials: list[Factor] = []
        """The other tables, which bear on every question."""
        self.attachments: list[Attachment] = []
        self.shown: dict[int, tuple[int, Floats]] = {}
        """For a column, its choice and the cell of each state."""
        self.leaf_logs: dict[int, float] = {}
        """For some of the builder's leaves, the logarithm of a factor that may be too small for a weight."""
        self._attached: dict[int, int] = {}
        self._attachments_seen = 0
        self._small_folds: dict[tuple[object, ...], tuple[Entries, Ints]] = {}

    def choice(self, label: object, size: int) -> int:
        """A choice with no table yet. Until it has one, each of its states has the weight 1."""
        self.sizes.append(size)
        self.labels.append(label)
        return len(self.sizes) - 1

    def weigh(self, label: object, scope: Sequence[int], entries: Entries, conditional: bool = False) -> None:
        """Multiply the model by a table over distinct choices.

        A `conditional` one is the distribution of the last choice given the others.
        """
        factor = Factor(label, tuple(scope), entries)
        if not conditional or self.makers.setdefault(scope[-1], factor) is not factor:
            self.potentials.append(factor)

    def draw(self, label: object, parents: Sequence[int], entries: Entries, size: int | None = None) -> int:
        """A choice with a distribution for each assignment of `parents`. Its state ends each row.

        Leave out the assignments that cannot occur. With `function(...)` as entries, this is a definition.
        """
        child = self.choice(label, int(entries.rows[:, -1].max(initial=0)) + 1 if size is None else size)
        self.weigh(label, (*parents, child), entries, conditional=True)
        return child

    def fold(
        self, label: object, operation: FoldKind, terms: Sequence[int], amounts: Sequence[ArrayLike]
    ) -> tuple[int, Ints]:
        """The sum, least or greatest of any number of terms, and the rising whole numbers that it may be.

        `amounts[i][s]` is the whole number that term i stands for in state s. So `any` is "max" and `all` is
        "min", of zeros and ones. Prefer this to a chain of definitions: the compiler picks the grouping.
        """
        combine = FOLDS[operation]
        distinct: dict[int, Ints] = {}
        for term, amount in zip(terms, amounts, strict=True):
            numbers = np.asarray(amount, dtype=np.int64)
            distinct[term] = combine(distinct[term], numbers) if term in distinct else numbers
        if len(distinct) == 1 or self._is_small(list(distinct)):
            key = (operation, *(numbers.tobytes() for numbers in distinct.values()))
            if key not in self._small_folds:
                results = reduce(combine.outer, distinct.values())
                values = np.unique(results)
                self._small_folds[key] = function(values.searchsorted(results)), values
            entries, values = self._small_folds[key]
            return self.draw(label, list(distinct), entries, len(values)), values
        values = fold_values(operation, list(distinct.values()), label)
        result = self.choice(label, len(values))
        self.makers[result] = Fold(
            label, operation, tuple(distinct), tuple(distinct.values()), result, values
        )
        return result, values

    def _is_small(self, choices: Sequence[int]) -> bool:
        return len(choices) < 16 and math.prod(map(self.sizes.__getitem__, choices)) <= _SMALL_TABLE

    def clause(self, label: object, choices: Sequence[int], states: Sequence[int]) -> None:
        """Demand that at least one of the choices has the state that stands beside it. Any length will do."""
        holds: dict[int, Ints] = {}
        for choice, state in zip(choices, states, strict=True):
            holds.setdefault(choice, np.zeros(self.sizes[choice], dtype=np.int64))[state] = 1
        if self._is_small(list(holds)):
            table = reduce(np.maximum.outer, holds.values(), np.array(0))
            self.weigh(label, list(holds), Entries(np.argwhere(table)))
        else:
            result, values = self.fold(label, "max", list(holds), list(holds.values()))
            self.weigh(label, [result], Entries(np.argwhere(values)))

    def show(self, choice: int, column: int, cells: ArrayLike | None = None) -> None:
        """Make a column hold a choice: state s is the distinct `cells[s]`, by default the domain's own."""
        given = self.variables[column].domain.cells if cells is None else cells
        self.shown[column] = choice, np.asarray(given, dtype=np.float64)

    def attach(self, label: object, parents: Sequence[int], rows: ArrayLike, nodes: ArrayLike) -> None:
        """Give some columns the distribution `nodes[i]` where the parents have the states `rows[i]`.

        The nodes are the builder's, and all have the same columns: leaves, mixtures or whole circuits.
        A circuit that a story or an event builds on is `attach(label, [], [[]], [root])`.
        """
        picked = np.asarray(nodes, dtype=np.int64)
        states = np.asarray(rows, dtype=np.int64).reshape(len(picked), len(parents))
        self.attachments.append(Attachment(label, tuple(parents), states, picked))

    def detach(self, columns: Collection[int]) -> None:
        """Take back the attachments of these columns."""
        dropped = set(map(self.attached().get, columns))
        self.attachments = [each for at, each in enumerate(self.attachments) if at not in dropped]
        self._attached, self._attachments_seen = {}, 0

    def read(self, label: object, column: int, pieces: Sequence[CellSet]) -> int:
        """The choice of which piece an attached column's cell is in. The pieces partition its domain.

        A column may be read any number of times. The compiler cuts its leaves, and works out their masses.
        """
        choice = self.choice(label, len(pieces))
        self.makers[choice] = Reading(column, tuple(pieces), choice)
        return choice

    def attached(self) -> Mapping[int, int]:
        """For each attached column, its position in `attachments`."""
        for position in range(self._attachments_seen, len(self.attachments)):
            for node in self.attachments[position].nodes[:1].tolist():
                self._attached.update(dict.fromkeys(columns_of(self.builder, node), position))
        self._attachments_seen = len(self.attachments)
        return self._attached


def columns_of(builder: Builder, root: int) -> Iterator[int]:
    """The scope of a smooth node, for which one term of each sum is enough."""
    pending = [root]
    while pending:
        node = pending.pop()
        if builder.kinds[node] == LEAF:
            yield builder.leaf_variables[node]
        else:
            start, stop = builder.child_starts[node : node + 2]
            pending += builder.children[start : start + 1 if builder.kinds[node] == SUM else stop]


def fold_values(operation: FoldKind, amounts: Sequence[ArrayLike], label: object = "a sum") -> Ints:
    """The rising numbers that a fold of distinct terms may come to."""
    sets = [set(np.asarray(numbers, dtype=np.int64).tolist()) for numbers in amounts]
    if operation != "sum":
        every = np.array(sorted(set().union(*sets)))
        kept = every >= max(map(min, sets)) if operation == "max" else every <= min(map(max, sets))
        return np.asarray(every[kept])
    lowest, highest = sum(map(min, sets)), sum(map(max, sets))
    if highest - lowest < limits.STATES:
        bits = 1  # Bit i says that the sum so far can be i above its least value.
        for numbers in sets:
            least = min(numbers)
            bits = reduce(int.__or__, [bits << (number - least) for number in numbers])
        as_bytes = np.frombuffer(bits.to_bytes((highest - lowest) // 8 + 1, "little"), dtype=np.uint8)
        return lowest + np.flatnonzero(np.unpackbits(as_bytes, bitorder="little"))
    values = np.zeros(1, dtype=np.int64)
    for numbers in sets:
        if len(values) * len(numbers) > 10 * limits.STATES or max(highest, -lowest) >= 2**61:
            raise TooWide(f"{label} takes more than {limits.STATES:,} values, or too large ones", [label])
        values = np.unique(np.add.outer(values, list(numbers)))
    return values
