"""Compiling names and calls, and reporting those that are undefined or wrongly called."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

from pclang.circuit.families import multivariate
from pclang.diagnostics import Mistake
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter import lookup, signatures
from pclang.frontend.interpreter.definitions import Definition, Names, Use
from pclang.frontend.interpreter.flow import COLLECTORS, FlowCompiler
from pclang.frontend.interpreter.imports import ImportedPart
from pclang.frontend.interpreter.instructions import Code
from pclang.frontend.mistakes import Reporter
from pclang.frontend.semantics import builtins, declarations, leaves, operators
from pclang.frontend.semantics.values import FAULT
from pclang.frontend.semantics.workspace import Operator
from pclang.frontend.stories import distributions, lifting
from pclang.syntax import tree
from pclang.syntax.tree import Expr, Syntax

_MAY_BE_NAMED = {tree.Equation, tree.Conditional, tree.Logic}


_NAMED_ARGUMENT = {
    "Choice": ("of", "Choice(of=items)"),
    "random": ("seed", builtins.FUNCTIONS["random"].usage),
}
"""For the built-in functions whose last argument is named: that name, and how a call is written."""


class CallCompiler(FlowCompiler):
    """Compiles one piece of code. `statement`, if given, is noted as the user of the names in it.

    `in_event`, a comma in round brackets means `and`.
    """

    def __init__(
        self,
        names: Names,
        reporter: Reporter,
        statement: tree.Statement | None = None,
        parameters: Iterable[str] = (),
        *,
        in_event: bool = False,
    ) -> None:
        super().__init__(Code([], list(parameters)))
        self._in_event = in_event
        self.names = names
        self.reporter = reporter
        self.statement = statement

    @abstractmethod
    def apply(self, operation: Operator, place: Syntax, operands: Sequence[Expr]) -> None:
        """Emit the operands, and then the operation on their values."""

    def _fail(self, mistake: Mistake | None, place: Syntax, parts: Iterable[Expr] = ()) -> None:
        """Report a mistake in `place`, and still check the names in its parts."""
        if mistake:
            self.reporter.report(mistake)
        self._check_names(parts)
        self.emit((op.CONSTANT, FAULT, None, place))

    def _check_names(self, parts: Iterable[Expr]) -> None:
        here = self._here()
        for part in parts:
            self.value(part.right if isinstance(part, tree.Equation) else part)
        del self.code.instructions[here:]

    def _use(self, definition: Definition, name: tree.Name) -> None:
        if self.statement:
            definition.uses.append(Use(name, self.statement))

    def _name(self, node: tree.Name) -> None:
        name = node.name
        if name in self.scope:
            self.emit((op.LOCAL, self.scope[name], None, node))
        elif definition := self.names.definitions.get(name):
            self._use(definition, node)
            self._value_of(definition, node)
        elif name in builtins.CONSTANTS:
            self.emit((op.CONSTANT, builtins.CONSTANTS[name], None, node))
        elif self.names.may_be_lost(name):
            self._fail(None, node)
        elif name in builtins.FUNCTIONS or name in leaves.FAMILIES or name in _NAMED_ARGUMENT:
            self._fail(Mistake("type-error", f"`{name}` must be called, as in `{name}(…)`", node), node)
        else:
            known = chain(self.scope, builtins.CONSTANTS, self.names.definitions)
            mistake = lookup.root_name(node, self.names) or lookup.unbracketed(node, self.names)
            if self.statement is None:
                mistake = lookup.unquoted_state(node, self.names) or mistake
            self._fail(mistake or lookup.undefined(node, "", known), node)

    def _value_of(self, definition: Definition, node: tree.Name) -> None:
        if definition.parameters:
            self._fail(lookup.wrong_arguments(definition, node, 0), node)
        else:
            self.emit((op.CALL, definition, 0, node))

    def _member(self, node: tree.Member, call: tree.Call | None = None) -> None:
        found = lookup.member(node, self.names, self.scope)
        if (first := self.names.definitions.get(node.path[0].name)) and node.path[0].name not in self.scope:
            self._use(first, node.path[0])
        if not isinstance(found, Definition):
            self._fail(found, node, call.arguments + call.after_bar if call else ())
        elif call is None:
            self._value_of(found, node)
        elif _is_callable(found) and not call.after_bar:
            self._call_definition(found, call)
        else:
            self._fail(Mistake("type-error", f"`{node.name}` takes no arguments", call), call, call.arguments)

    def _call(self, node: tree.Call, is_term: bool = False) -> None:
        name = node.function.name
        definition = self.names.definitions.get(name)
        if isinstance(node.function, tree.Member):
            self._member(node.function, node)
        elif definition and _is_callable(definition) and not node.after_bar:
            self._use(definition, node.function)
            self._call_definition(definition, node)
        elif name in leaves.FAMILIES:
            self._leaf(node)
        elif name in _NAMED_ARGUMENT:
            self._with_named_argument(node, *_NAMED_ARGUMENT[name])
        elif declarations.names_a_domain(node):
            self._recorded_domain(node)
        elif name in tree.QUERIES:
            self._query(node)
        elif name in builtins.FUNCTIONS and not node.after_bar:
            self._builtin(node, builtins.OPEN_SUM if is_term and name == "sum" else builtins.FUNCTIONS[name])
        else:
            if definition:
                self._use(definition, node.function)
            self._fail(
                lookup.not_callable(node, self.names, self.scope), node, node.arguments + node.after_bar
            )

    def _call_definition(self, definition: Definition, node: tree.Call) -> None:
        if definition.kind == "import":
            self.part(definition, node.arguments, node)
        elif len(node.arguments) != len(definition.parameters):
            self._fail(lookup.wrong_arguments(definition, node, len(node.arguments)), node, node.arguments)
        elif not self._refuses_names(node, definition.parameters):
            for argument in node.arguments:
                self.value(argument)
            self.emit((op.CALL, definition, len(node.arguments), node))

    def _builtin(self, node: tree.Call, function: builtins.Function) -> None:
        name, arguments = node.function.name, node.arguments
        if not function.least <= len(arguments) <= function.most:
            self._fail(lookup.misused_builtin(node, function), node, arguments)
            return
        if self._refuses_names(node):
            return
        first, item = arguments[0], self._term if name == "sum" else self.value
        if name in ("normalize", "unnormalized"):
            self._term(first)
        elif name in ("sum", "prod") and isinstance(first, tree.ListDisplay):
            for each in first.items:
                item(each)
            self.emit((op.APPLY, operators.make_operands, len(first.items), first))
        elif (
            name in ("sum", "prod") and isinstance(first, tree.Comprehension) and first.kind not in COLLECTORS
        ):
            self._comprehension(first, name)
        else:
            for argument in arguments:
                self.value(argument)
        self.emit((op.APPLY, lifting.set_size if name == "len" else function, len(arguments), node))

    def _with_named_argument(self, node: tree.Call, name: str, usage: str) -> None:
        *others, last = [*map(tree.as_named, node.arguments)] or [node.function]
        is_choice = node.function.name == "Choice"
        match last:
            case tree.Equation(left=tree.Name(name=given)) if (
                given == name and len(others) != is_choice and len(others) < 2 and not node.after_bar
            ):
                operation = distributions.even_draw if is_choice else builtins.FUNCTIONS["random"]
                self.apply(operation, node, [*others, last.right])
            case _:
                message = f"`{node.function.name}` is written `{usage}`"
                help = "it is a draw, and belongs after a `~`" if is_choice and node.after_bar else None
                mistake = Mistake("invalid-parameter", message, node, help=help)
                self._fail(mistake, node, node.arguments + node.after_bar)

    def _refuses_names(self, node: tree.Call, parameters: Sequence[str] = ()) -> bool:
        """`f(x=1)` would be a test. It is meant as a named argument if `x` is a parameter, or undefined."""
        if _MAY_BE_NAMED.isdisjoint(map(type, node.arguments)):
            return False
        for argument in map(tree.as_named, node.arguments):
            match argument:
                case tree.Equation(left=tree.Name(name=name) as left) if type(left) is tree.Name and (
                    name in parameters or not (name in self.scope or name in self.names.definitions)
                ):
                    help = (
                        "give these arguments in order, without their names; a test can be written with `==`"
                    )
                    mistake = Mistake("syntax-error", "only a family's parameters are named", node, help=help)
                    self._fail(mistake, node, map(tree.as_named, node.arguments))
                    return True
        return False

    def _recorded_domain(self, node: tree.Call) -> None:
        if mistake := declarations.domain_argument_mistake(node):
            self._fail(mistake, node)
        else:
            named: list[Any] = node.arguments
            self.apply(declarations.make_domain, node, [each.right for each in named])

    def _leaf(self, node: tree.Call) -> None:
        family, is_draw = node.function.name, signatures.is_draw(node)
        call = signatures.as_leaf(node) if is_draw else node
        if mistakes := signatures.parameter_mistakes(leaves.FAMILIES[family], call, is_draw):
            for mistake in mistakes:
                self.reporter.report(mistake)
            is_one = (
                len(call.arguments) == 1
                and bool(call.after_bar)
                and not isinstance(call.arguments[0], tree.Equation)
            )
            given = [_after_double_equals(item) for item in call.after_bar]
            self._check_names(given if is_one else call.arguments + given)
            if is_one:
                self.apply(leaves.faulty_leaf, node, call.arguments)
            else:
                self._fail(None, node)
            return
        named: list[Any] = call.after_bar
        operands = [*call.arguments, *[each.right for each in named]]
        if family == multivariate.NAME:
            self.apply(leaves.multivariate_normal, node, operands)
            return
        maker = signatures.leaf_maker(family, tuple([each.left.name for each in named]))
        self.apply(partial(distributions.family_draw, maker, call) if is_draw else maker, node, operands)

    def _query(self, node: tree.Call) -> None:
        """Only names are checked here. Whoever answers the query evaluates its parts."""
        here, was_in_event, self._in_event = self._here(), self._in_event, True
        for part in node.arguments + node.after_bar:
            self.value(part)
        del self.code.instructions[here:]
        self._in_event = was_in_event
        self.emit((op.QUERY, self.scope, None, node))

    def part(self, definition: Definition, renamings: Sequence[Expr], place: Syntax) -> None:
        """An imported circuit, on its own variables or on others."""
        named: list[Any] = list(map(tree.as_named, renamings))
        if definition.part is None:
            self._fail(None, place, named)
            return
        start = self._here()
        try:
            for each in named:
                self._original(definition.part, each)
                self.value(each.right)
        except Mistake as mistake:
            del self.code.instructions[start:]
            self._fail(mistake, place, named)
        else:
            self.emit((op.APPLY, partial(definition.part.node, named), 2 * len(named), place))

    def _original(self, part: ImportedPart, renaming: Expr) -> None:
        match renaming:
            case tree.Equation(left=tree.Name() as name):
                self.emit((op.CONSTANT, part.original(name), None, name))
            case tree.Equation(left=tree.Index(target=tree.Name() as name) as element):
                self.emit((op.CONSTANT, part.original(name), None, name))
                for index in element.indices:
                    self.value(index)
                self.emit((op.APPLY, operators.index, 1 + len(element.indices), element))
            case _:
                message = "an imported circuit takes the variables to rename, each as `Old=New`"
                raise Mistake("type-error", message, renaming)


def _is_callable(definition: Definition) -> bool:
    return bool(definition.parameters) or definition.kind == "import"


def _after_double_equals(item: Expr) -> Expr:
    """In the mistaken `sd==1`, `sd` is no name to look up."""
    return item.operands[1] if isinstance(item, tree.Comparison) and item.operators == ["=="] else item
