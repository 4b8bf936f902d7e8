"""Finding an imported file, and what it offers: its circuit, its variables and its definitions."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pclang.circuit import Graph
from pclang.diagnostics import Mistake
from pclang.files import note_read
from pclang.frontend.interpreter.definitions import Names
from pclang.frontend.semantics.declarations import agree, by_name, flattened
from pclang.frontend.semantics.values import FAULT, Node, Var, describe, show
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_PROJECT_MARKS = ("pyproject.toml", ".git")


class ImportedFile(NamedTuple):
    path: Path
    circuit: Graph
    text: str | None = None
    """For a `.pc` file."""
    summed_out: Collection[str] = ()
    """The hidden draws that its circuit depends on, such as `die(0)`."""


def locate(importer: Path | None, name: str) -> Path:
    """The imported file, spelt as a path from where the importing one is."""
    if importer is None:
        help = "give `loads` the `path` that the text came from"
        raise Mistake(
            "import-error", "this text is not from a file, so it has no folder to import from", help=help
        )
    try:
        folder = importer.parent.resolve()
        marked = (
            each
            for each in (folder, *folder.parents)
            if any((each / mark).exists() for mark in _PROJECT_MARKS)
        )
        project = next(marked, folder)
        if Path(name).is_absolute() or not (folder / name).resolve().is_relative_to(project):
            help = (
                "the path must be relative, and stay inside the nearest folder above this file that has a "
                "pyproject.toml or a .git, or else inside the file's own folder"
            )
            raise Mistake("import-error", f"{show(name)} is outside this file's project", help=help)
        if (folder / name).is_file():
            note_read(importer.parent / name)  # A link to a file that has been imported is not read again.
            return importer.parent / name
    except (OSError, ValueError, RuntimeError):
        pass  # A loop of links, or a name that no file can have.
    raise Mistake(
        "import-error", f"there is no file {show(name)}", help="the path starts at this file's folder"
    )


@dataclass(eq=False)
class ImportedPart:
    """An imported circuit, with the importing file's variable for each of its own."""

    imported: ImportedFile
    variables: list[Var]
    outline: Callable[[], Names | None]
    """Gives its definitions, which are compiled only if they are named."""

    def __post_init__(self) -> None:
        self.named = by_name(self.variables)
        self._copies: dict[tuple[Var, ...], int] = {}

    def node(
        self, renamings: Sequence[tree.Equation], work: Workspace, place: Syntax, targets: list[Any]
    ) -> Any:
        """The circuit, with the variables that `renamings` name replaced by `targets`."""
        if FAULT in targets:
            return FAULT
        new: dict[Var, Var] = {}
        for renaming, old, target in zip(renamings, targets[::2], targets[1::2], strict=True):
            for before, after in _paired(renaming, old, target):
                if before in new:
                    raise Mistake("invalid-value", f"`{before.variable.name}` is renamed twice", renaming)
                new[before] = after
        variables = tuple([new.get(var, var) for var in self.variables])
        if len(set(variables)) < len(variables):
            twice = next(var for var in new.values() if variables.count(var) > 1)
            message = f"two of the part's variables would both be `{twice.variable.name}`"
            raise Mistake("not-decomposable", message, help="give each of them a variable of its own")
        if variables not in self._copies:
            circuit = self.imported.circuit
            work.check_size(circuit.num_nodes, circuit.num_edges, place)
            self._copies[variables] = int(work.builder.include(circuit, [var.index for var in variables])[-1])
            work.record_unwritten(place)
        return Node(self._copies[variables])

    def original(self, name: tree.Name) -> Any:
        """The variable or array that a renaming starts from."""
        if name.name not in self.named:
            mistake = Mistake("undefined-name", f"the imported circuit has no variable `{name.name}`", name)
            mistake.misspelt = name.name, self.named
            raise mistake
        return self.named[name.name]


def _paired(renaming: tree.Equation, old: Any, new: Any) -> list[tuple[Var, Var]]:
    olds, news = flattened(old), flattened(new)
    if len(olds) != len(news) or not all(type(each) is Var for each in news):
        wanted = "a variable" if type(old) is Var else f"an array of {len(olds):,} variables"
        found = (
            f"an array of {len(news):,}"
            if type(new) is tuple and {*map(type, news)} == {Var}
            else describe(new)
        )
        raise Mistake("type-error", f"this must be {wanted}, but it is {found}", renaming.right)
    for before, after in zip(olds, news, strict=True):
        if not agree(before.variable.domain, after.variable.domain):
            theirs, ours = (
                f"`{var.variable.name}` is `{show(var.variable.domain)}`" for var in (before, after)
            )
            raise Mistake("domain-mismatch", f"the part's {theirs}, but {ours}", renaming.right)
    return list(zip(olds, news, strict=True))
