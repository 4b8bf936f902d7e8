"""Giving each statement its definitions and their code."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from pclang.diagnostics import Mistake
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter.compiler import Compiler
from pclang.frontend.interpreter.definitions import Definition, Names, duplicate
from pclang.frontend.interpreter.imports import ImportedFile, ImportedPart
from pclang.frontend.mistakes import Reporter
from pclang.frontend.semantics import nodes
from pclang.frontend.semantics.declarations import by_name, declare, share
from pclang.frontend.semantics.params import declare_param
from pclang.frontend.semantics.values import FAULT, Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import draws, logic, root
from pclang.syntax import parse, tree

Importer = Callable[[Path | None, tree.Import], ImportedFile | None]
"""Gets the importing file. Gives None, having reported why, for a file that cannot be imported."""


@dataclass
class Outline:
    """A file's definitions, compiled but not yet evaluated."""

    names: Names = field(default_factory=Names)
    definitions: list[Definition] = field(default_factory=list)
    """In written order, with the circuit and with those whose name was taken."""
    root: tree.Root | None = None
    node: Definition | None = None
    conditions: Definition | None = None
    """The two halves of the root, if it has them."""


@dataclass(frozen=True)
class _Importing:
    """For an imported file, whose definitions are evaluated again among the importing file's variables."""

    statement: tree.Import
    """In the file that is being read."""
    summed_out: Collection[str]


def make_outline(
    module: tree.Module, work: Workspace, importer: Importer, importing: _Importing | None = None
) -> Outline:
    """Names may be used before they are defined, so all are collected before any is looked up."""
    outline, reporter = Outline(), work.reporter
    for statement in module.statements:
        if isinstance(statement, tree.Broken):
            outline.names.unparsed |= statement.names
        elif isinstance(statement, tree.Root):
            outline.definitions += [] if importing else _root_definitions(outline, statement, reporter)
        else:
            outline.definitions += _definitions(statement, reporter, importing is None)
    for definition in outline.definitions:
        if definition.kind in _NAMED_KINDS:
            outline.names.add(definition, reporter)
    _import_parts(outline, work, importer, importing)
    _compile(outline, reporter, importing)
    for statement in module.statements:
        if isinstance(statement, tree.Assert) and not importing:
            Compiler(outline.names, reporter, statement).value(statement.condition)
    _forget_duplicates(outline)
    if outline.root is None and not module.diagnostics and not importing:
        first = tree.Syntax(module.source.first, module.source.first)
        help = "name the root, as in `circuit model = …`, or `circuit model` if every variable has a `~`"
        reporter.report(Mistake("missing-circuit", "this file has no `circuit` statement", first, help=help))
    return outline


_NAMED_KINDS = ("var", "let", "param", "import")


def _definitions(statement: tree.Statement, reporter: Reporter, with_draws: bool) -> list[Definition]:
    match statement:
        case tree.VarStatement(declared=declared):
            definitions = [Definition("domain", declared[0].name, statement)]
            for each in declared:
                definitions.append(Definition("var", each.name, statement))
                indices = [size.target if isinstance(size, tree.For) else None for size in each.sizes]
                names = _parameters(indices, reporter)
                if statement.draw and with_draws:
                    definitions.append(Definition("draw", each.name, statement, names, is_draw=True))
                elif any(names) and with_draws:
                    help = "give the size alone, as in `X[3]`, or add a draw"
                    message = "an index has a name only for a draw to use it"
                    reporter.report(Mistake("syntax-error", message, each, help=help))
            return definitions
        case tree.Let(name=name, parameters=parameters):
            names = _parameters(parameters, reporter) if parameters else ()
            return [Definition("let", name, statement, names, statement.is_draw)]
        case tree.ParamStatement(name=name):
            return [Definition("param", name, statement)]
        case tree.Import(name=name):
            return [Definition("import", name, statement)]
    return []


def _parameters(names: Collection[tree.Expr | None], reporter: Reporter) -> tuple[str, ...]:
    """An index with no name has the empty one."""
    first: dict[str, tree.Name] = {}
    for name in names:
        if isinstance(name, tree.Name) and first.setdefault(name.name, name) is not name:
            reporter.report(duplicate(name, first[name.name]))
    return tuple(name.name if isinstance(name, tree.Name) else "" for name in names)


def _root_definitions(outline: Outline, statement: tree.Root, reporter: Reporter) -> list[Definition]:
    node = Definition("circuit", statement.name, statement) if statement.value else None
    conditions = Definition("conditions", statement.name, statement) if statement.conditions else None
    if outline.root is None:
        outline.root, outline.node, outline.conditions = statement, node, conditions
        outline.names.root = statement.name.name
    else:
        mistake = Mistake("duplicate-circuit", "a file has exactly one `circuit`", statement.name)
        mistake.notes = [("the first is here", outline.root.name)]
        mistake.help = "name the other nodes with `let`"
        reporter.report(mistake)
    return [each for each in (node, conditions) if each]


def _import_parts(
    outline: Outline, work: Workspace, importer: Importer, importing: _Importing | None
) -> None:
    """Each part's variables can be named directly, unless the file has a definition of that name."""
    names, imported_by = outline.names, dict[Var, tree.Import]()
    for definition in outline.definitions:
        if not isinstance(statement := definition.statement, tree.Import):
            continue
        if (imported := importer(work.reporter.source_of(statement).file, statement)) is None:
            names.is_incomplete = True
            continue
        outer = importing or _Importing(statement, ())
        variables = [
            share(work, variable, statement, outer.statement) for variable in imported.circuit.variables
        ]
        inner = _Importing(outer.statement, {*outer.summed_out, *imported.summed_out})
        definition.part = ImportedPart(
            imported, variables, cache(partial(_outline_part, imported, work, importer, inner))
        )
        imported_by = dict.fromkeys(variables, statement) | imported_by
    for name, value in by_name(list(imported_by)).items():
        first = value
        while type(first) is not Var:
            first = first[0] if type(first) is tuple else next(iter(first.values()))
        where = imported_by[first]
        definition = Definition(
            "var", tree.Name(where.name.start, where.name.end, name), where, results={(): value}
        )
        names.definitions.setdefault(name, definition)


def _outline_part(
    imported: ImportedFile, work: Workspace, importer: Importer, importing: _Importing
) -> Names | None:
    if imported.text is None:
        return None
    work.allow_for(len(imported.text))
    module = parse(imported.text, str(imported.path), work.reporter.free_offset())
    module.source.file = module.source.load_from = imported.path
    work.reporter.add_source(module.source)
    return make_outline(module, work, importer, importing).names


def _compile(outline: Outline, reporter: Reporter, importing: _Importing | None) -> None:
    drawn = {id(each.name): each for each in outline.definitions if each.kind == "draw"}
    for definition in outline.definitions:
        statement, kind = definition.statement, definition.kind
        compiler = Compiler(
            outline.names, reporter, statement, definition.parameters, in_event=kind == "conditions"
        )
        match statement:
            case tree.Let() if definition.is_draw:
                finish = partial(draws.draw_hidden, importing.summed_out if importing else ())
                compiler.apply(finish, statement.value, [statement.value])
            case tree.ParamStatement() if not importing:  # The numbers of an imported file are fixed.
                compiler.apply(declare_param, statement, [statement.value])
            case tree.Let() | tree.ParamStatement():
                compiler.value(statement.value)
            case tree.Root() if kind == "conditions":
                for condition in statement.conditions:
                    compiler.apply(logic.as_event, condition, [condition])
                finish = root.set_conditions if definition is outline.conditions else lambda *_: FAULT  # type: ignore[assignment]
                compiler.emit((op.APPLY, finish, len(statement.conditions), statement.name))
            case tree.Root(value=tree.Expr() as value):
                compiler.factor(value)
                compiler.emit((op.APPLY, nodes.as_root, 1, value))
            case tree.Import():
                compiler.part(definition, [], statement.name)
            case tree.VarStatement() if kind == "domain":
                domain, declarations = definition, iter(statement.declared)
                compiler.domain(statement.domain)
            case tree.VarStatement() if kind == "var":
                array, declared = definition, next(declarations)
                compiler.emit((op.CALL, domain, 0, declared))
                for size in declared.sizes:
                    compiler.value(size.values if isinstance(size, tree.For) else size)
                maker = partial(declare, drawn.get(id(declared.name)), importing is None)
                compiler.emit((op.APPLY, maker, 1 + len(declared.sizes), declared))
            case tree.VarStatement(draw=tree.Expr() as draw):
                compiler.value(draw)
                compiler.emit((op.CALL, array, 0, declared))
                for slot in range(len(declared.sizes)):
                    compiler.emit((op.LOCAL, slot, None, declared))
                compiler.emit((op.APPLY, draws.draw_variable, 2 + len(declared.sizes), draw))
        definition.code = compiler.finish(statement)


def _forget_duplicates(outline: Outline) -> None:
    """A name that is defined twice gets the value FAULT, so that using it causes no further report."""
    for definition in outline.definitions:
        if definition.kind in _NAMED_KINDS:
            first = outline.names.definitions[definition.name.name]
            if first is not definition:
                for each in (first, definition):
                    each.code.instructions.insert(-1, (op.APPLY, lambda *_: FAULT, 1, each.name))
