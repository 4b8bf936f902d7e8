"""From an expression to the machine's instructions, checking every name and call on the way."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, groupby
from typing import Any

from pclang.circuit.families import multivariate
from pclang.diagnostics import Mistake
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter import lookup, signatures
from pclang.frontend.interpreter.definitions import Code, Definition, Names, Use
from pclang.frontend.interpreter.flow import COLLECTORS, FlowCompiler
from pclang.frontend.interpreter.imports import Part
from pclang.frontend.interpreter.plain_leaves import leaf_runs
from pclang.frontend.mistakes import Reporter
from pclang.frontend.semantics import (
    builtins,
    declarations,
    domains,
    joint_leaves,
    leaves,
    operators,
    underflow,
)
from pclang.frontend.semantics.values import FAULT
from pclang.frontend.stories import draws, lifting, logic
from pclang.syntax import tree
from pclang.syntax.tree import Expression, Syntax

Operation = Callable[[Any, Any, list[Any]], Any]

_MAY_UNDERFLOW = re.compile(r"[eE]-0*[1-9][0-9]{2}")
_MAY_BE_NAMED = {tree.Equation, tree.Conditional, tree.Logic}
_NAMED = {"Choice": ("of", "Choice(of=items)"), "random": ("seed", builtins.FUNCTIONS["random"].usage)}
"""The built-in functions whose last argument is named."""


def _after_double_equals(item: Expression) -> Expression:
    """In the mistaken `sd==1`, `sd` is no name to look up."""
    return item.operands[1] if isinstance(item, tree.Comparison) and item.operators == ["=="] else item


class Compiler(FlowCompiler):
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

    def value(self, node: Expression) -> None:
        _EMITTERS[type(node)](self, node)

    def apply(self, operation: Operation, place: Syntax, operands: Sequence[Expression]) -> None:
        for operand in operands:
            _EMITTERS[type(operand)](self, operand)
        self.emit((op.APPLY, operation, len(operands), place))

    def domain(self, node: Expression) -> None:
        """Here `count` is the domain, even if it is also a variable's name."""
        definition = self.names.definitions.get(node.name) if isinstance(node, tree.Name) else None
        if definition and definition.kind == "var" and definition.name.name in builtins.CONSTANTS:
            self.emit((op.CONSTANT, builtins.CONSTANTS[definition.name.name], None, node))
        elif mistake := lookup.unquoted_states(node, self.names) or lookup.after_domain(node, self.names):
            self._fail(mistake, node)
        else:
            self.value(node)
        self.emit((op.APPLY, declarations.check_domain, 1, node))

    def factor(self, node: Expression) -> None:
        """A value that is meant to be a node, or its weight."""
        match node:
            case tree.ListDisplay(items=[tree.Comparison(operators=["=="]) as only]):
                self.apply(lifting.equal_in_brackets, only, only.operands)
            case _:
                _EMITTERS[type(node)](self, node)

    def part(self, definition: Definition, renamings: Sequence[Expression], place: Syntax) -> None:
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

    def _original(self, part: Part, renaming: Expression) -> None:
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

    def _term(self, node: Expression) -> None:
        if isinstance(node, tree.Addition):
            self._addition(node, operators.add_open)
        elif isinstance(node, tree.Group) and len(node.items) == 1:
            self._term(node.items[0])
        elif isinstance(node, tree.Conditional):
            self._conditional(node, self._term)
        elif type(node) is tree.Call:
            self._call(node, is_term=True)
        else:
            self.value(node)

    def _fail(self, mistake: Mistake | None, place: Syntax, parts: Iterable[Expression] = ()) -> None:
        """Report a mistake in `place`, and still check the names in its parts."""
        if mistake:
            self.reporter.report(mistake)
        self._check_names(parts)
        self.emit((op.CONSTANT, FAULT, None, place))

    def _check_names(self, parts: Iterable[Expression]) -> None:
        here = self._here()
        for part in parts:
            self.value(part.right if isinstance(part, tree.Equation) else part)
        del self.code.instructions[here:]

    def _constant(self, node: tree.Constant) -> None:
        value = node.value
        if type(value) is float and value < underflow.SMALLEST:
            value = underflow.literal(self.reporter.source_of(node).spelling(node), value)
        self.emit((op.CONSTANT, value, None, node))

    def _numbers(self, node: tree.Numbers) -> None:
        values, text = node.values, self.reporter.source_of(node).spelling(node)
        if _MAY_UNDERFLOW.search(text):
            values = tuple(map(underflow.literal, text[1:-1].replace(",", " ").split(), values))
        self.emit((op.CONSTANT, values, None, node))

    def _use(self, definition: Definition, name: tree.Name) -> None:
        if self.statement:
            definition.uses.append(Use(name, self.statement))

    def _name(self, node: tree.Name) -> None:
        name = node.name
        if name in self.scope:
            self.emit((op.LOCAL, self.scope[name], None, node))
        elif definition := self.names.definitions.get(name):
            self._use(definition, node)
            self._named(definition, node)
        elif name in builtins.CONSTANTS:
            self.emit((op.CONSTANT, builtins.CONSTANTS[name], None, node))
        elif self.names.may_be_lost(name):
            self._fail(None, node)
        elif name in builtins.FUNCTIONS or name in leaves.FAMILIES or name in _NAMED:
            self._fail(Mistake("type-error", f"`{name}` must be called, as in `{name}(…)`", node), node)
        else:
            known = chain(self.scope, builtins.CONSTANTS, self.names.definitions)
            mistake = lookup.root_name(node, self.names) or lookup.unbracketed(node, self.names)
            if self.statement is None:
                mistake = lookup.unquoted_state(node, self.names) or mistake
            self._fail(mistake or lookup.undefined(node, "", known), node)

    def _named(self, definition: Definition, node: tree.Name) -> None:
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
            self._named(found, node)
        elif _is_callable(found) and not call.after_bar:
            self._defined(found, call)
        else:
            self._fail(Mistake("type-error", f"`{node.name}` takes no arguments", call), call, call.arguments)

    def _defined(self, definition: Definition, node: tree.Call) -> None:
        if definition.kind == "import":
            self.part(definition, node.arguments, node)
        elif len(node.arguments) != len(definition.parameters):
            self._fail(lookup.wrong_arguments(definition, node, len(node.arguments)), node, node.arguments)
        elif not self._refuses_names(node, definition.parameters):
            for argument in node.arguments:
                self.value(argument)
            self.emit((op.CALL, definition, len(node.arguments), node))

    def _call(self, node: tree.Call, is_term: bool = False) -> None:
        name = node.function.name
        definition = self.names.definitions.get(name)
        if isinstance(node.function, tree.Member):
            self._member(node.function, node)
        elif definition and _is_callable(definition) and not node.after_bar:
            self._use(definition, node.function)
            self._defined(definition, node)
        elif name in leaves.FAMILIES:
            self._leaf(node)
        elif name in _NAMED:
            self._with_named_argument(node, *_NAMED[name])
        elif domains.names_a_domain(node):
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
                self.apply(
                    draws.even_draw if is_choice else builtins.FUNCTIONS["random"],
                    node,
                    [*others, last.right],
                )
            case _:
                message = f"`{node.function.name}` is written `{usage}`"
                help = "it is a draw, and belongs after a `~`" if is_choice and node.after_bar else None
                self._fail(
                    Mistake("invalid-parameter", message, node, help=help),
                    node,
                    node.arguments + node.after_bar,
                )

    def _recorded_domain(self, node: tree.Call) -> None:
        if mistake := domains.naming_mistake(node):
            self._fail(mistake, node)
        else:
            named: list[Any] = node.arguments
            self.apply(domains.make_domain, node, [each.right for each in named])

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
            self.apply(joint_leaves.multivariate_normal, node, operands)
            return
        maker = signatures.leaf_maker(family, tuple([each.left.name for each in named]))
        self.apply(partial(draws.family_draw, maker, call) if is_draw else maker, node, operands)

    def _query(self, node: tree.Call) -> None:
        """Only names are checked here. Whoever answers the query evaluates its parts."""
        here, was_in_event, self._in_event = self._here(), self._in_event, True
        for part in node.arguments + node.after_bar:
            self.value(part)
        del self.code.instructions[here:]
        self._in_event = was_in_event
        self.emit((op.QUERY, self.scope, None, node))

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

    def _refuses_equations(self, node: Expression, parts: list[Expression], message: str, help: str) -> bool:
        """One report, for the whole, if any of its parts has an `=` that cannot stand there."""
        if tree.Equation not in map(type, parts):
            return False
        self._fail(Mistake("syntax-error", message, node, help=help), node, parts)
        return True

    def _index(self, node: tree.Index) -> None:
        message, help = "this indicator is written as if it were an index", "is a `*` missing before it?"
        is_factor = isinstance(node.target, tree.Constant | tree.Indicator) or (
            isinstance(node.target, tree.Call) and node.target.function.name in leaves.FAMILIES
        )
        if not (is_factor and self._refuses_equations(node, [node.target, *node.indices], message, help)):
            self.apply(operators.index, node, [node.target, *node.indices])

    def _indicator(self, node: tree.Indicator) -> None:
        parts = node.value.operands if isinstance(node.value, tree.Logic) else []
        help = "multiply several, as in `[A = true] * [B = true]`; in a list of events, write `==`"
        if not self._refuses_equations(node, parts, "an indicator fixes one variable", help):
            self.apply(leaves.indicator, node, [node.variable, node.value])

    def _group(self, node: tree.Group) -> None:
        if len(node.items) == 1:
            self.value(node.items[0])
        elif self._in_event:
            for item in node.items:
                self.apply(logic.as_event, item, [item])
            self.emit((op.APPLY, logic.all_of, len(node.items), node))
        else:
            message = "a list is written in square brackets"
            self._fail(Mistake("syntax-error", message, node), node, node.items)

    def _addition(self, node: tree.Addition, operation: Operation = operators.add) -> None:
        for operand in node.operands:
            self._term(operand)
        self.emit((op.APPLY, operation, len(node.operands), node))

    def _multiplication(self, node: tree.Multiplication) -> None:
        kinds = set(map(type, node.operands))
        if tree.PlainLeaf not in kinds:
            self._factors(node.operands)
        elif len(kinds) > 1 or set(node.operators) != {"*"}:
            for kind, run in groupby(node.operands, type):
                (self._plain_leaves if kind is tree.PlainLeaf else self._factors)(list(run))
        elif self._plain_leaves(node.operands, node):
            return
        self.emit((op.APPLY, operators.multiply, len(node.operands), node))

    def _factors(self, factors: Iterable[Expression]) -> None:
        for factor in factors:
            if type(factor) is tree.ListDisplay:
                self.factor(factor)
            else:
                _EMITTERS[type(factor)](self, factor)

    def _plain_leaves(self, calls: list[Any], product: Syntax | None = None) -> bool:
        """Leave each on the stack, or only their `product` if they are one run. Return whether they were."""
        for alike, run in leaf_runs(calls):
            subjects = run.subjects() if run else []
            if not (run and all(map(self._is_declared, subjects))):
                for call in alike:
                    self._call(call)
            elif product and len(alike) == len(calls):
                self.apply(run.product, product, subjects)
                return True
            else:
                self.apply(run.each, alike[0], subjects)
                self.emit((op.SPREAD, len(alike), None, alike[0]))
        return False

    def _is_declared(self, name: tree.Name) -> bool:
        definition = self.names.definitions.get(name.name)
        return definition is not None and definition.kind == "var" and name.name not in self.scope


def _is_callable(definition: Definition) -> bool:
    return bool(definition.parameters) or definition.kind == "import"


_EMITTERS: dict[type, Callable[[Compiler, Any], object]] = {
    tree.Name: Compiler._name,
    tree.Constant: Compiler._constant,
    tree.Call: Compiler._call,
    tree.PlainLeaf: lambda c, node: c._plain_leaves([node]),
    tree.Member: Compiler._member,
    tree.Equation: lambda c, node: c._comparison(node, [node.left, node.right], ["=="]),
    tree.Group: Compiler._group,
    tree.ListDisplay: lambda c, node: c.apply(operators.make_list, node, node.items),
    tree.Addition: Compiler._addition,
    tree.Conditional: Compiler._conditional,
    tree.Logic: Compiler._logic,
    tree.Comparison: lambda c, node: c._comparison(node, node.operands, node.operators),
    tree.Comprehension: Compiler._comprehension,
    tree.Numbers: Compiler._numbers,
    tree.SetDisplay: lambda c, node: c.apply(operators.make_set, node, node.items),
    tree.MapDisplay: lambda c, node: c.apply(operators.make_map, node, node.items),
    tree.Pair: lambda c, node: c.apply(operators.make_list, node, [node.key, node.value]),
    tree.Index: Compiler._index,
    tree.Unary: lambda c, node: c.apply(operators.unary, node, [node.operand]),
    tree.Power: lambda c, node: c.apply(operators.power, node, [node.base, node.exponent]),
    tree.Multiplication: Compiler._multiplication,
    tree.Indicator: Compiler._indicator,
}
