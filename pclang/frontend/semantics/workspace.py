"""What the operations of one file's evaluation share."""

from collections.abc import Callable, Iterable
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pclang import limits
from pclang.circuit import Builder, Domain, Expression
from pclang.circuit.arrays import Ints
from pclang.diagnostics import Mistake
from pclang.frontend.interpreter.definitions import Definition, Invocation
from pclang.frontend.interpreter.identities import ArgumentIdentities, Identities
from pclang.frontend.mistakes import Exhausted, Postponed, Reporter
from pclang.frontend.semantics.numbers import too_large
from pclang.frontend.semantics.values import Node, Var, show
from pclang.syntax.tree import Import, Syntax

if TYPE_CHECKING:
    from pclang.frontend.stories.story import Story

STEPS_PER_NODE = 8  # Steps stand for memory as well as for time.
_STEPS_PER_MISTAKE = 40


class Workspace:
    """The builder, the variables, the budget of steps, and where each node was written."""

    story: "Story"

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.budget = limits.STEPS
        self.steps = 0
        self.is_exhausted = False
        self.is_strict = False
        """Whether a mistake is raised instead of reported."""
        self.identities = Identities()
        self.argument_identities = ArgumentIdentities()
        self.variables: list[Var] = []
        """By the numbers that leaves know them by, which need not be their columns."""
        self.imported: dict[str, tuple[Var, Import]] = {}
        self.domains: dict[Domain, Domain] = {}
        self.arrays: dict[tuple[Path, str | None], Any] = {}
        """What `load` gave for each file and key. A file of `load_nodes` has the key None."""
        self.has_stored_nodes = False
        self.invocation: Invocation | None = None
        """The definition being evaluated."""
        self.compares_values = False
        """Whether `A == B` is an event, as in a draw or a query, or asks which variable it is."""
        self.variable_tests = 0
        """How many operators so far had a result that depended on `compares_values`."""
        self.trial: int | None = None
        """While a `let` is evaluated before any use of it, what `variable_tests` was at the start.

        A mistake after a further test is postponed, since each use says for itself what `A == B` means.
        """
        self.has_draws = False

        self.builder = Builder()
        self.places: list[Syntax] = []
        """For each node."""
        self.invocations: list[Invocation | None] = []
        """For each node."""
        self.edge_places: list[Syntax] = []
        self.names: dict[int, Invocation] = {}
        """The first definition to have each node as its value."""
        self.blocks: list[range] = []
        """Runs of nodes that were added at once, and so have one place."""
        self.unwritten: list[range] = []
        """The blocks that were imported or compiled."""
        self.stand_ins: set[int] = set()
        """The leaves that take the place of something faulty."""
        self.decisions: dict[tuple[Definition, Expression], tuple[str, Syntax]] = {}
        """How and where each definition has let a `param` decide what is built."""
        self.is_unnormalized = False
        """Whether a sum's weights may have any total, so that the root must be divided by its mass."""

    def allow_for(self, size: int) -> None:
        """A larger input may take more steps, in proportion to its bytes."""
        self.budget += limits.STEPS_PER_INPUT * size

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.budget:
            raise self.exhausted()

    def foresee(self, steps: int) -> None:
        """Stop now if steps that are certain to come would be too many."""
        if steps > self.budget:
            raise self.exhausted()

    def exhausted(self) -> Exhausted:
        self.is_exhausted = True
        help = "look for a loop or a recursion that is larger than it was meant to be"
        return Exhausted("limit-exceeded", f"evaluation takes more than {self.budget:,} steps", help=help)

    def reserve(self, items: int) -> None:
        """Account for a list or string before it is made."""
        check_length(items)
        self.spend(items)

    def record(self, number: int, place: Syntax) -> Node:
        """Note where the builder's newest node came from."""
        self.places.append(place)
        self.invocations.append(self.invocation)
        self.steps += STEPS_PER_NODE
        if number >= limits.NODES or len(self.edge_places) > limits.EDGES:
            raise self._too_large(place)
        return Node(number)

    def record_all(self, numbers: range, places: list[Syntax]) -> range:
        """As `record` for each."""
        self.places += places
        self.invocations += [self.invocation] * len(places)
        self.steps += STEPS_PER_NODE * len(places)
        if numbers.stop > limits.NODES:
            raise self._too_large(places[0])
        return numbers

    def record_unwritten(self, place: Syntax) -> None:
        """As `record_block`, for nodes that were imported or compiled, and so are not in the text."""
        self.record_block(place)
        self.unwritten.append(self.blocks[-1])

    def record_block(self, place: Syntax) -> None:
        """Note that the nodes since the last recorded one all stem from this place."""
        self.blocks.append(added := range(len(self.places), len(self.builder.kinds)))
        self.places += repeat(place, len(added))
        self.invocations += repeat(None, len(added))
        self.edge_places += repeat(place, len(self.builder.children) - len(self.edge_places))

    def place_runs(self) -> tuple[list[Syntax], Ints]:
        """`places` with each block's given once, and how many nodes each of them stands for."""
        places: list[Syntax] = []
        counts, done = [], 0
        for block in filter(None, self.blocks):
            places += self.places[done : block.start + 1]
            counts += [1] * (block.start - done) + [len(block)]
            done = block.stop
        places += self.places[done:]
        return places, np.array(counts + [1] * (len(self.places) - done), dtype=np.int64)

    def check_size(self, nodes: int, edges: int, place: Syntax) -> None:
        """Refuse now if so many more nodes and edges would pass the limits."""
        if len(self.places) + nodes > limits.NODES or len(self.edge_places) + edges > limits.EDGES:
            raise self._too_large(place)

    def tests_variables(self) -> bool:
        """`compares_values`, for an operator whose result depends on it."""
        self.variable_tests += 1
        return self.compares_values

    def child_place(self, node: int, position: int) -> Syntax:
        return self.edge_places[self.builder.child_starts[node] + position]

    def _too_large(self, place: Syntax) -> Exhausted:
        self.is_exhausted = True
        message = f"the circuit has more than {limits.NODES:,} nodes or {limits.EDGES:,} edges"
        return Exhausted("limit-exceeded", message, place)

    def report(
        self, mistake: Mistake, invocation: Invocation | None = None, loops: Iterable[tuple[str, Any]] = ()
    ) -> None:
        """Report a mistake with the arguments and loop variables that it happened at."""
        assert mistake.place is not None
        if self.is_strict:
            raise mistake
        if self.trial is not None and self.variable_tests > self.trial and not self.compares_values:
            raise Postponed
        self.steps += _STEPS_PER_MISTAKE
        if self.reporter.is_new(mistake.rule, mistake.place):
            self.reporter.report(self.with_bindings(mistake, invocation or self.invocation, loops))

    def with_bindings(
        self,
        mistake: Mistake,
        invocation: Invocation | None,
        loops: Iterable[tuple[str, Any]],
        more: Iterable[str] = (),
    ) -> Mistake:
        """The mistake, with "(when n = 3, …)" after its message. `more` adds variables' values to that."""
        bindings = list(loops)
        if invocation and invocation.arguments:
            bindings[:0] = zip(invocation.definition.parameters, invocation.arguments, strict=True)
            if invocation.definition.kind != "draw":
                mistake.notes = [*mistake.notes, (f"called here as `{invocation}`", invocation.call)]
        if words := [*[f"{name} = {show(value)}" for name, value in bindings if name], *more]:
            mistake.message += f" (when {', '.join(words)})"
        return mistake

    def placed(self, error: Mistake | OverflowError, place: Syntax) -> Mistake:
        """The mistake, at this place unless it has its own."""
        mistake = error if isinstance(error, Mistake) else too_large()
        mistake.place = mistake.place or place
        return mistake


Operator = Callable[[Workspace, Any, list[Any]], Any]
"""What an operator, a bracket or a function does, given its place in the text and its operands."""


def check_length(items: int) -> None:
    if items > limits.ITEMS:
        message = f"this would hold {show(items)} items, and the limit is {limits.ITEMS:,}"
        raise Mistake("limit-exceeded", message)
