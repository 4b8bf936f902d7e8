"""What each name in a file stands for."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pclang.diagnostics import Mistake
from pclang.frontend.interpreter.instructions import Code
from pclang.frontend.mistakes import Reporter
from pclang.frontend.semantics.values import show
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

if TYPE_CHECKING:
    from pclang.frontend.interpreter.imports import ImportedPart


@dataclass(slots=True)
class Use:
    """A mention of a definition, and the statement that it is in."""

    name: tree.Name
    statement: tree.Statement


@dataclass(slots=True, eq=False)
class Definition:
    """A named value or function of a file, with its code and the values that it has given so far."""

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
    part: "ImportedPart | None" = field(default=None, repr=False)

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
