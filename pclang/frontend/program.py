"""From text to a checked circuit, with everything that was learned on the way."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pclang import limits
from pclang.circuit import Graph, normalized
from pclang.circuit.arrays import Ints, select_segments
from pclang.diagnostics import Diagnostic, Mistake, Note, Span
from pclang.errors import CircuitError, PclangError
from pclang.files import StrPath
from pclang.frontend.assembly import Assembly
from pclang.frontend.constants import check_constant, set_constants
from pclang.frontend.interpreter.definitions import Definition
from pclang.frontend.interpreter.evaluator import Evaluator
from pclang.frontend.interpreter.imports import ImportedFile, locate
from pclang.frontend.interpreter.machine import Machine, Unanswerable
from pclang.frontend.interpreter.statements import Outline, make_outline
from pclang.frontend.mistakes import Postponed, Reporter
from pclang.frontend.semantics.declarations import flattened
from pclang.frontend.semantics.values import Node, Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories.story import Story
from pclang.frontend.stories.values import LeafVariable
from pclang.garbage import without_collection
from pclang.knowledge import Progress, limited_to
from pclang.syntax import Source, parse, tree
from pclang.syntax.source import decode
from pclang.syntax.tree import Syntax

ModelReader = Callable[[Path], Graph | str]
"""Reads an imported file: the text of a `.pc` file, or the circuit in any other. Raises `PclangError`."""


@dataclass(frozen=True, eq=False)
class Program:
    """A file after it has been analysed. The linter and the editor also read those that have errors."""

    module: tree.Module
    diagnostics: list[Diagnostic]
    """The errors, in the order of the text. Those in imported files come first."""
    circuit: Graph | None
    """None if there are errors."""
    graph: Graph | None
    """The root's node as written, also when its weights or a static pass fail. None if a part is missing.

    It lacks the drawn variables and the conditions.
    """
    evaluator: Evaluator
    built: Ints
    """For each node of `graph`, its number among all that were built, as a `values.Node` has it."""

    @property
    def source(self) -> Source:
        return self.module.source

    @property
    def definitions(self) -> dict[str, Definition]:
        return self.evaluator.names.definitions

    @property
    def asserts(self) -> list[tree.Assert]:
        return [statement for statement in self.module.statements if isinstance(statement, tree.Assert)]

    def discard(self) -> None:
        """Free all but the circuit and the diagnostics now, so that no search for cycles has to."""
        vars(self.evaluator.work).clear()

    @cached_property
    def written(self) -> "WrittenNodes":
        """For lint rules, in a file that checks: the nodes of `graph`, and the leaves that are drawn from."""
        work = self.evaluator.work
        drawn = [
            each.nodes.ravel()
            for each in work.story.drawn.values()
            if isinstance(each, LeafVariable) and each.nodes is not None
        ]
        if not drawn and self.graph:
            return WrittenNodes(self.graph, self.built, work)
        numbers = np.unique(np.concatenate([self.built, *drawn]))
        if len(numbers):  # A mixture's terms are leaves.
            children = select_segments(np.asarray(work.builder.child_starts), numbers)[1]
            numbers = np.union1d(numbers, np.asarray(work.builder.children)[children])
        return WrittenNodes(
            work.builder.graph_of(numbers, "", [var.variable for var in work.variables]), numbers, work
        )


class WrittenNodes(NamedTuple):
    """Nodes that the text spells out. `numbers` has the builder's number for each node of `graph`."""

    graph: Graph
    numbers: Ints
    work: Workspace

    def syntax_of(self, node: int) -> Syntax | None:
        """The expression that made the node. None if it is imported, and so is not in this file's text."""
        number, reporter = int(self.numbers[node]), self.work.reporter
        place = self.work.places[number]
        is_own = reporter.source_of(place) is reporter.source
        return place if is_own and not any(number in added for added in self.work.unwritten) else None

    def span_of(self, node: int) -> Span | None:
        place = self.syntax_of(node)
        return self.work.reporter.source.span(place) if place else None


def loads(text: str, path: StrPath | None = None, **options: Any) -> Graph:
    """The checked circuit in `.pc` text. The options are those of `analyze`."""
    with without_collection():  # Until the program is gone, or its tree would be searched for cycles.
        program = analyze(text, path, **options)
        circuit, diagnostics = program.circuit, program.diagnostics
        program.discard()
        del program
    if not isinstance(circuit, Graph):
        raise CircuitError(diagnostics, text)
    return circuit


def _read_text(path: Path) -> str:
    return decode(path.read_bytes(), str(path))


def analyze(
    text: str,
    path: StrPath | None = None,
    *,
    require: Iterable[str] = (),
    constants: Mapping[str, Any] | None = None,
    read_model: ModelReader = _read_text,
    progress: Progress | None = None,
    max_edges: int | None = None,
    load_from: Path | None = None,
) -> Program:
    """Never raises on bad text. `path` names it in messages, and is where `load` and `import` look.

    The properties in `require` are checked as if the file claimed them. `constants` replace `let`s; one that
    cannot be set is a `PclangError`. `max_edges` is the size at which compiling a story gives up. With
    `load_from`, `load` looks beside that path.
    """
    with without_collection(), limited_to(max_edges):
        project = _Project(read_model, progress)
        file = path if path is None or isinstance(path, Path) else Path(path)
        return project.analyze(text, file, require, constants, load_from)


class _Project:
    """A file and all that it imports. Each is read once."""

    def __init__(self, read_model: ModelReader, progress: Progress | None) -> None:
        self._read_model, self._progress = read_model, progress
        self._imported: dict[Path, ImportedFile | None] = {}
        self._open: list[Path] = []

    def analyze(
        self,
        text: str,
        path: Path | None,
        require: Iterable[str] = (),
        constants: Mapping[str, Any] | None = None,
        load_from: Path | None = None,
    ) -> Program:
        module = parse(text, "<string>" if path is None else str(path))
        module.source.file, module.source.load_from = path, load_from or path
        work = Workspace(Reporter(module.source, len(module.diagnostics)))
        work.allow_for(len(text))
        story = Story(work)
        self._open += [path] if path else []
        outline = make_outline(
            module, work, lambda importer, statement: self._import(work, importer, statement)
        )
        self._open[len(self._open) - bool(path) :] = []
        originals = set_constants(outline.names, constants or {}, work)
        story.find_root_node = _RootNodeFinder(work, outline.node)
        _evaluate_all(work, outline)
        for original in originals:
            check_constant(original, work)
        assembly = Assembly(work, outline, constants, self._progress)
        if not work.is_exhausted:
            assembly.run(require, bool(module.diagnostics) or outline.names.is_incomplete)
        diagnostics = module.diagnostics + work.reporter.diagnostics
        diagnostics.sort(key=lambda each: (each.source is None, each.path, each.span or ()))
        circuit = None if diagnostics else assembly.circuit
        return Program(
            module, diagnostics, circuit, assembly.graph, Evaluator(outline.names, work), assembly.built
        )

    def _import(self, work: Workspace, importer: Path | None, statement: tree.Import) -> ImportedFile | None:
        try:
            path = locate(importer, str(statement.path.value))
            opened = [each.resolve() for each in self._open]
            if path.resolve() in opened:
                circle = " → ".join(each.name for each in [*self._open[opened.index(path.resolve()) :], path])
                help = "move what the files share into one that imports neither"
                raise Mistake(
                    "import-error", f"these files import each other in a circle: {circle}", help=help
                )
            if len(opened) >= limits.IMPORT_DEPTH:
                raise Mistake("limit-exceeded", f"imports are nested more than {limits.IMPORT_DEPTH} deep")
            if path.resolve() not in self._imported:
                self._imported[path.resolve()] = None  # If it fails, its errors are reported only once.
                self._imported[path.resolve()] = self._read(path)
            return self._imported[path.resolve()]
        except Mistake as mistake:
            work.report(work.placed(mistake, statement.path))
        except CircuitError as error:
            source = work.reporter.source_of(statement)
            note = Note(f"imported at {source.path}:{source.span(statement).line}")
            work.reporter.diagnostics += [
                replace(each, fix=None, notes=(*each.notes, note), source=each.source or error.source or "")
                for each in error.diagnostics
            ]
        except (PclangError, OSError) as error:
            work.report(
                Mistake("import-error", getattr(error, "strerror", None) or str(error), statement.path)
            )
        return None

    def _read(self, path: Path) -> ImportedFile:
        if isinstance(model := self._read_model(path), Graph):
            return ImportedFile(path, model)
        program = self.analyze(model, path)
        if program.circuit is None:  # With no diagnostic, it imports a file whose errors have been reported.
            raise CircuitError(program.diagnostics, model)
        return ImportedFile(
            path, program.circuit, model, set(map(str, program.evaluator.work.story.summed_out))
        )


class _RootNodeFinder:
    """A story's `find_root_node`. The node is evaluated when a draw first reads one of its variables."""

    def __init__(self, work: Workspace, definition: Definition | None) -> None:
        self._work, self._definition = work, definition
        self._number: int | None = None

    def __call__(self) -> int | None:
        work, definition = self._work, self._definition
        if self._number is None and definition:
            outer = work.is_strict, work.trial
            work.is_strict = False
            _evaluate(work, definition)
            work.is_strict, work.trial = outer
            if isinstance(node := definition.results.get(()), Node):
                self._number = node.number
            if self._number is not None and work.is_unnormalized:
                self._number = int(
                    work.builder.include(normalized(work.builder.finish(self._number, "", ())))[-1]
                )
                work.record_unwritten(definition.name)
        return self._number


def _evaluate_all(work: Workspace, outline: Outline) -> None:
    """The variables first, so that they are numbered in written order."""
    work.has_draws = any(
        definition.is_draw or definition.kind == "conditions" for definition in outline.definitions
    )
    for definition in outline.definitions:
        if definition.kind == "var":
            _evaluate(work, definition)
    for definition in outline.definitions:
        if definition.kind == "var":
            array = definition.results.get(())
        elif definition.kind == "draw":
            for var in flattened(array) if isinstance(array, tuple | Var) else []:
                _evaluate(work, definition, var.draw.arguments)
        elif not definition.parameters and definition.kind != "import":
            _evaluate(work, definition)


def _evaluate(work: Workspace, definition: Definition, arguments: tuple[int, ...] = ()) -> None:
    if arguments in definition.results or work.is_exhausted:
        return
    # What `A == B` means in a `let` is up to its users, so a mistake that hangs on that is theirs to meet.
    work.trial = work.variable_tests if definition.kind == "let" and definition.uses else None
    try:
        Machine(work).define(definition, arguments)
    except Postponed:
        pass
    except Unanswerable as query:
        # A `let` with a query waits for an `assert` to use it.
        if definition.kind != "let" or definition.is_draw:
            message = "a query asks about the finished circuit, so it cannot help to define it"
            work.report(Mistake("type-error", message, query.place, help="queries belong in an `assert`"))
    finally:
        work.trial = None
