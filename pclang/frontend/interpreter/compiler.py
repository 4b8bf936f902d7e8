"""From an expression to the machine's instructions."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

from pclang.diagnostics import Mistake
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter import lookup
from pclang.frontend.interpreter.call_compiler import CallCompiler
from pclang.frontend.interpreter.plain_leaves import leaf_runs
from pclang.frontend.semantics import builtins, declarations, leaves, operators, underflow
from pclang.frontend.semantics.workspace import Operator
from pclang.frontend.stories import lifting, logic
from pclang.syntax import tree
from pclang.syntax.tree import Expr, Syntax

_MAY_UNDERFLOW = re.compile(r"[eE]-0*[1-9][0-9]{2}")


class Compiler(CallCompiler):
    """Adds literals, brackets and operators to what its base classes compile."""

    def value(self, node: Expr) -> None:
        _EMITTERS[type(node)](self, node)

    def apply(self, operation: Operator, place: Syntax, operands: Sequence[Expr]) -> None:
        for operand in operands:
            _EMITTERS[type(operand)](self, operand)
        self.emit((op.APPLY, operation, len(operands), place))

    def domain(self, node: Expr) -> None:
        """Here `count` is the domain, even if it is also a variable's name."""
        definition = self.names.definitions.get(node.name) if isinstance(node, tree.Name) else None
        if definition and definition.kind == "var" and definition.name.name in builtins.CONSTANTS:
            self.emit((op.CONSTANT, builtins.CONSTANTS[definition.name.name], None, node))
        elif mistake := lookup.unquoted_states(node, self.names) or lookup.after_domain(node, self.names):
            self._fail(mistake, node)
        else:
            self.value(node)
        self.emit((op.APPLY, declarations.check_domain, 1, node))

    def factor(self, node: Expr) -> None:
        """A value that is meant to be a node, or its weight."""
        match node:
            case tree.ListDisplay(items=[tree.Comparison(operators=["=="]) as only]):
                self.apply(lifting.equal_in_brackets, only, only.operands)
            case _:
                _EMITTERS[type(node)](self, node)

    def _term(self, node: Expr) -> None:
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

    def _refuses_equations(self, node: Expr, parts: list[Expr], message: str, help: str) -> bool:
        """One report, for the whole, if any of its parts has an `=` that cannot stand there."""
        if tree.Equation not in map(type, parts):
            return False
        self._fail(Mistake("syntax-error", message, node, help=help), node, parts)
        return True

    def _index(self, node: tree.Index) -> None:
        message, help = "this indicator is written as if it were an index", "is a `*` missing before it?"
        is_factor = isinstance(node.target, tree.Constant | tree.IndicatorDisplay) or (
            isinstance(node.target, tree.Call) and node.target.function.name in leaves.FAMILIES
        )
        if not (is_factor and self._refuses_equations(node, [node.target, *node.indices], message, help)):
            self.apply(operators.index, node, [node.target, *node.indices])

    def _indicator(self, node: tree.IndicatorDisplay) -> None:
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

    def _addition(self, node: tree.Addition, operation: Operator = operators.add) -> None:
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

    def _factors(self, factors: Iterable[Expr]) -> None:
        for factor in factors:
            if type(factor) is tree.ListDisplay:
                self.factor(factor)
            else:
                _EMITTERS[type(factor)](self, factor)

    def _plain_leaves(self, calls: list[Any], product: Syntax | None = None) -> bool:
        """Leave each on the stack, or only their `product` if they are one run. Return whether they were."""
        for alike, run in leaf_runs(calls):
            mentions = run.mentions() if run else []
            if not (run and all(map(self._is_declared, mentions))):
                for call in alike:
                    self._call(call)
            elif product and len(alike) == len(calls):
                self.apply(run.product, product, mentions)
                return True
            else:
                self.apply(run.each, alike[0], mentions)
                self.emit((op.SPREAD, len(alike), None, alike[0]))
        return False

    def _is_declared(self, name: tree.Name) -> bool:
        definition = self.names.definitions.get(name.name)
        return definition is not None and definition.kind == "var" and name.name not in self.scope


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
    tree.IndicatorDisplay: Compiler._indicator,
}
