"""The syntax tree.

Every node was written at `text[start:end]`. Places do not count in `==`, so two trees are equal when
their files differ only in layout, comments, trailing commas and the spelling of literals.
Chains such as `a + b + c` are flat, and the parser refuses a tree deeper than `limits.NESTING`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from pclang.diagnostics import Diagnostic
from pclang.records import Record, record
from pclang.syntax.source import Source

QUERIES = ("P", "E", "Var")


@record
class Syntax(Record):
    start: int
    end: int

    def _parts(self) -> list[object]:
        return Record._parts(self)[2:]


class Expr(Syntax):
    __slots__ = ()


class Statement(Syntax):
    __slots__ = ()


@record
class Name(Expr):
    name: str
    """Without backticks or escapes."""


@record
class Member(Name):
    """`part.name`, a definition of an imported file. Its `name` is the whole, with the dots."""

    path: list[Name]


@record
class Constant(Expr):
    """A number without its sign, a string, `true` or `false`."""

    value: bool | int | float | str


@record
class Numbers(Expr):
    """A list of two or more plain numbers with no comment in it, read in one step."""

    values: tuple[int | float, ...]

    def places(self, text: str) -> list[Syntax]:
        """Where each number is, with its sign."""
        found = re.compile(r"[^\s,]+").finditer(text, self.start + 1, self.end - 1)
        return [Syntax(*number.span()) for number in found]


@record
class Group(Expr):
    """Round brackets. Only in an event, or after `for`, may they hold several items."""

    items: list[Expr]


@record
class ListDisplay(Expr):
    items: list[Expr]


@record
class SetDisplay(Expr):
    items: list[Expr]


@record
class Pair(Expr):
    key: Expr
    value: Expr


@record
class MapDisplay(Expr):
    items: list[Pair]


@record
class For(Syntax):
    target: Expr
    """A name, or a `Group` of targets, among which each item is unpacked."""
    values: Expr


@record
class If(Syntax):
    condition: Expr


@record
class Comprehension(Expr):
    """A generator is a call's only argument, and has no brackets of its own. A map's item is a `Pair`."""

    kind: Literal["generator", "list", "set", "map"]
    item: Expr
    clauses: list[For | If]


@record
class Index(Expr):
    """`target[a][b]`"""

    target: Expr
    indices: list[Expr]


@record
class Unary(Expr):
    operator: str
    """`-`, `+` or `not`."""
    operand: Expr


@record
class Power(Expr):
    base: Expr
    exponent: Expr


@record
class Chain(Expr):
    """`operators[i]` stands between `operands[i]` and `operands[i + 1]`."""

    operands: list[Expr]
    operators: list[str]


class Addition(Chain):
    """`+` and `-`."""

    __slots__ = ()


class Multiplication(Chain):
    """`*`, `/`, `//` and `%`."""

    __slots__ = ()


class Comparison(Chain):
    """`==`, `!=`, `<`, `<=`, `>`, `>=`, `in` and `not in`."""

    __slots__ = ()


class Logic(Chain):
    """All `and`, or all `or`."""

    __slots__ = ()


@record
class Conditional(Expr):
    then: Expr
    condition: Expr
    otherwise: Expr


@record
class Equation(Expr):
    """A leaf's parameter `sd=3`, or the event `X = 3`."""

    left: Expr
    right: Expr


@record
class IndicatorDisplay(Expr):
    """`[variable = value]`"""

    variable: Expr
    value: Expr


@record
class Call(Expr):
    """`f(a, b)`, the leaf `Normal(X | mean=0, sd=1)`, or the query `P(A = 1, B = 2 | X < 0)`."""

    function: Name
    arguments: list[Expr]
    after_bar: list[Expr]


class PlainLeaf(Call):
    """A call as programs write thousands of, such as `Normal(X[3] | mean=-1.5, sd=2)`.

    The nodes inside it are parsed when they are first asked for.
    """

    __slots__ = ("parse", "words")

    def __init__(self, start: int, end: int, words: tuple[str, ...], parse: Callable[[Syntax], Call]) -> None:
        self.start, self.end, self.parse = start, end, parse
        self.words = words
        """`("Normal", "X", "3", "mean=-1.5, sd=2")`. The index may be empty."""

    def __getattr__(self, name: str) -> object:
        if name not in ("function", "arguments", "after_bar"):
            raise AttributeError(name)
        call = self.parse(self)
        self.function, self.arguments, self.after_bar = call.function, call.arguments, call.after_bar
        return getattr(call, name)


@record
class Declared(Syntax):
    """One variable or array in a `var` statement."""

    name: Name
    sizes: list[Expr | For]
    """One for each index. A `For` also names the index, as in `X[i in range(N)]`."""


@record
class VarStatement(Statement):
    declared: list[Declared]
    domain: Expr
    draw: Expr | None = None


@record
class Let(Statement):
    name: Name
    parameters: list[Name]
    value: Expr
    is_draw: bool = False
    """Whether it is written with `~`."""


@record
class ParamStatement(Statement):
    name: Name
    value: Expr


@record
class Root(Statement):
    """The `circuit` statement."""

    claims: list[Name]
    name: Name
    value: Expr | None
    conditions: list[Expr]


@record
class Import(Statement):
    name: Name
    path: Constant


@record
class Assert(Statement):
    condition: Expr


@record
class Broken(Statement):
    """Text that did not parse."""

    names: frozenset[str]
    """Every name in it. It may have been meant to define or to use any of them."""


@dataclass(frozen=True)
class Module:
    source: Source = field(compare=False)
    statements: list[Statement]
    comments: list[Syntax] = field(compare=False)
    """From each `#` to the end of its line."""
    diagnostics: list[Diagnostic] = field(compare=False)


def as_named(argument: Expr) -> Expr:
    """Let a leading `=` take all that follows it: `(p = a) if c else b` becomes `p = (a if c else b)`."""
    rest: Expr
    if isinstance(argument, Conditional) and isinstance(first := as_named(argument.then), Equation):
        rest = replace(argument, start=first.right.start, then=first.right)
    elif isinstance(argument, Logic) and isinstance(first := as_named(argument.operands[0]), Equation):
        rest = replace(argument, start=first.right.start, operands=[first.right, *argument.operands[1:]])
    else:
        return argument
    return Equation(first.start, argument.end, first.left, rest)


def bound_names(target: Expr) -> list[Name]:
    """The names that the target of a `for` binds."""
    return [node for node in walk(target) if isinstance(node, Name)]


def children(node: Syntax) -> Iterator[Syntax]:
    """The nodes directly inside this one, in written order."""
    for name in node.__dataclass_fields__:
        value = getattr(node, name)
        yield from (item for item in (value if type(value) is list else [value]) if isinstance(item, Syntax))


def walk(node: Syntax) -> Iterator[Syntax]:
    """This node and all inside it, in written order."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting.extend(reversed(list(children(node))))
