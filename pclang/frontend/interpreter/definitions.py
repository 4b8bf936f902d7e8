"""What each name in a file stands for, and the instructions that work out its value."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pclang.diagnostics import Mistake
from pclang.frontend.mistakes import Reporter
from pclang.frontend.semantics.values import show
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

if TYPE_CHECKING:
    from pclang.frontend.interpreter.imports import Part

Instruction = tuple[int, Any, Any, Syntax]
"""An operation of the machine, its two operands, and the expression that it belongs to."""


@dataclass(slots=True)
class Code:
    instructions: list[Instruction]
    slots: list[str | None]
    """The names of the parameters, then of the loop variables. None is for a loop's results or size."""


@dataclass(slots=True)
class Loop:
    """One `for` of a comprehension."""

    variable: int
    """The slot of its variable. The next slot holds how many items it has."""
    around: list[int]
    """The variables of the loops around it, in each round of which it is certain to run just as long."""
    at_once: int | None = None
    """Where the code starts that runs it for all items at once, if there is any: see `columns`."""


@dataclass(slots=True)
class Use:
    name: tree.Name
    statement: tree.Statement


@dataclass(slots=True, eq=False)
class Definition:
    kind: Literal["var", "let", "param", "import", "domain", "draw", "circuit", "conditions"]
    """The last four have no name to be used by. A `var` statement has one "domain", and with a `~` it has a
    "draw" for each name, whose parameters are the indices. The root has a node and "conditions"."""
    name: tree.Name
    statement: tree.Statement
    parameters: tuple[str, ...] = ()
    is_draw: bool = False
    uses: list[Use] = field(default_factory=list)
    code: Code = field(init=False, repr=False)
    results: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    """The value for each tuple of arguments so far."""
    results_by_mode: dict[tuple[bool, Hashable], Any] = field(default_factory=dict, repr=False)
    """The same, for values that depend on what `A == B` means: see `Workspace.compares_values`."""
    part: "Part | None" = field(default=None, repr=False)

    @property
    def compares_values(self) -> bool | None:
        """What `A == B` means in it. None if that is for its caller to say."""
        if self.is_draw or self.kind == "conditions":
            return True
        return None if self.kind == "let" else False


class Invocation(NamedTuple):
    """A definition with its arguments, and the call that first asked for it."""

    definition: Definition
    arguments: tuple[Any, ...] = ()
    call: Syntax | None = None

    def __str__(self) -> str:
        name = self.definition.name.name
        if self.definition.kind == "draw":
            return name + "".join(f"[{index}]" for index in self.arguments)
        return f"{name}({', '.join(map(show, self.arguments))})" if self.arguments else name


class Names:
    """A file's definitions. The circuit's own name is not among them, so it can be any name."""

    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}
        self.root: str | None = None
        self.unparsed: set[str] = set()
        """The names in text that did not parse, which may be defined there."""
        self.is_incomplete = False
        """Whether an import failed, which may have brought any name."""

    def may_be_lost(self, name: str) -> bool:
        return self.is_incomplete or name in self.unparsed

    def add(self, definition: Definition, reporter: Reporter) -> None:
        first = self.definitions.setdefault(definition.name.name, definition)
        if first is not definition:
            reporter.report(duplicate(definition.name, first.name))


def duplicate(again: tree.Name, first: tree.Name) -> Mistake:
    notes = [("first defined here", first)]
    return Mistake("duplicate-name", f"`{again.name}` is defined twice", again, notes=notes)
