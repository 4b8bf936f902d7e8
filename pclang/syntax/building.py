"""A builder for each rule of the grammar. It gets the rule's place, then its parts without punctuation."""

from collections.abc import Callable
from typing import Any

from pclang.syntax import tree
from pclang.syntax.literals import read_number, unquote
from pclang.syntax.tree import Expr, Name

Clauses = list[tree.For | tree.If]


def _collect(start: int, end: int, item: object) -> list[object]:
    return [item]


def _append(start: int, end: int, items: list[object], item: object) -> list[object]:
    items.append(item)
    return items


def _chain(kind: type[tree.Chain]) -> Callable[..., tree.Chain]:
    def extend(start: int, end: int, left: Expr, operator: str, right: Expr) -> tree.Chain:
        if isinstance(left, kind) and (kind is not tree.Logic or left.operators[0] == operator):
            left.operands.append(right)
            left.operators.append(operator)
            left.end = end
            return left
        return kind(start, end, [left, right], [operator])

    return extend


_compare = _chain(tree.Comparison)


def _leaves(start: int, end: int, leaves: list[Expr]) -> Expr:
    return (
        leaves[0] if len(leaves) == 1 else tree.Multiplication(start, end, leaves, ["*"] * (len(leaves) - 1))
    )


def _multiply_by_leaves(
    start: int, end: int, left: Expr, _star: str, leaves: list[Expr]
) -> tree.Multiplication:
    product = left if isinstance(left, tree.Multiplication) else tree.Multiplication(start, end, [left], [])
    product.operands += leaves
    product.operators += ["*"] * len(leaves)
    product.end = end
    return product


def _term(start: int, end: int, text: str) -> tree.Multiplication:
    """`0.5 * name` or `0.5 * name(1, 2)`, with exactly these spaces."""
    weight, _, factor = text.partition(" * ")
    name, _, numbers = factor.partition("(")
    first = end - len(factor)
    function = Name(first, first + len(name), name)
    node: Expr = function
    if numbers:
        arguments: list[Expr] = []
        at = node.end + 1
        for number in numbers[:-1].split(", "):
            arguments.append(tree.Constant(at, at + len(number), int(number)))
            at += len(number) + 2
        node = tree.Call(first, end, function, arguments, [])
    return tree.Multiplication(start, end, [tree.Constant(start, first - 3, float(weight)), node], ["*"])


def _index(start: int, end: int, target: Expr, index: Expr) -> tree.Index:
    if not isinstance(target, tree.Index):
        return tree.Index(start, end, target, [index])
    target.indices.append(index)
    target.end = end
    return target


def _square(start: int, end: int, items: list[Expr] | None = None) -> Expr:
    if items and len(items) == 1 and isinstance(equation := tree.as_named(items[0]), tree.Equation):
        return tree.IndicatorDisplay(start, end, equation.left, equation.right)
    return tree.ListDisplay(start, end, items or [])


def _call_with_bar(start: int, end: int, function: Name, before: list[Expr], after: list[Expr]) -> tree.Call:
    if function.name not in tree.QUERIES:
        after = [item if type(item) is tree.Equation else tree.as_named(item) for item in after]
    return tree.Call(start, end, function, before, after)


def _curly_comprehension(start: int, end: int, item: Expr, clauses: Clauses) -> tree.Comprehension:
    return tree.Comprehension(start, end, "map" if isinstance(item, tree.Pair) else "set", item, clauses)


def _size(start: int, end: int, size: Expr) -> Expr | tree.For:
    match size:
        case tree.Comparison(operators=["in"], operands=[Name() as index, values]) if type(index) is Name:
            return tree.For(size.start, size.end, index, values)
    return size


def _root(start: int, end: int, heading: tuple[list[Name], Name], value: Expr | None = None) -> tree.Root:
    return tree.Root(start, end, *heading, value, [])


def _root_with_conditions(start: int, end: int, *parts: Any) -> tree.Root:
    root = _root(start, parts[-1][-1].end, *parts[:-1])  # A trailing comma is left out of its place.
    root.conditions = parts[-1]
    return root


def _member(start: int, end: int, part: Name, name: Name) -> tree.Member:
    path = part.path if isinstance(part, tree.Member) else [part]
    return tree.Member(start, end, f"{part.name}.{name.name}", [*path, name])


def _for_clause(start: int, end: int, targets: list[Expr], _in: str, values: Expr) -> tree.For:
    target = targets[0] if len(targets) == 1 else tree.Group(targets[0].start, targets[-1].end, targets)
    return tree.For(start, end, target, values)


BUILDERS: dict[str, Callable[..., Any]] = {
    "pass_through": lambda start, end, item: item,
    "collect": _collect,
    "append": _append,
    "start": lambda start, end, statements=(): statements,
    "var": tree.VarStatement,
    "declared": lambda start, end, name, sizes=None: tree.Declared(start, end, name, sizes or []),
    "size": _size,
    "parameters": lambda start, end, names: names,
    "let": lambda start, end, name, value: tree.Let(start, end, name, [], value),
    "let_with_parameters": tree.Let,
    "draw": lambda start, end, name, value: tree.Let(start, end, name, [], value, is_draw=True),
    "draw_with_parameters": lambda start, end, name, names, value: tree.Let(
        start, end, name, names, value, True
    ),
    "param": tree.ParamStatement,
    "heading": lambda start, end, *parts: (parts[0] if len(parts) == 2 else [], parts[-1]),
    "root": _root,
    "root_with_conditions": _root_with_conditions,
    "import_part": tree.Import,
    "conditions": tree.Group,
    "claim": Name,
    "assertion": tree.Assert,
    "conditional": tree.Conditional,
    "logic": _chain(tree.Logic),
    "unary": tree.Unary,
    "equation": tree.Equation,
    "compare": _compare,
    "compare_not_in": lambda start, end, left, _not, _in, right: _compare(start, end, left, "not in", right),
    "add": _chain(tree.Addition),
    "multiply": _chain(tree.Multiplication),
    "leaves": _leaves,
    "multiply_by_leaves": _multiply_by_leaves,
    "term": _term,
    "power": tree.Power,
    "number": lambda start, end, text: tree.Constant(start, end, read_number(text)),
    "numbers": tree.Numbers,
    "string": lambda start, end, text: tree.Constant(start, end, unquote(text)),
    "boolean": lambda start, end, text: tree.Constant(start, end, text == "true"),
    "index": _index,
    "group": lambda start, end, item: tree.Group(start, end, [item]),
    "comma_group": lambda start, end, first, others=(): tree.Group(start, end, [first, *others]),
    "square": _square,
    "set_display": tree.SetDisplay,
    "map_display": lambda start, end, pairs=None: tree.MapDisplay(start, end, pairs or []),
    "list_comprehension": lambda start, end, *parts: tree.Comprehension(start, end, "list", *parts),
    "curly_comprehension": _curly_comprehension,
    "generator": lambda start, end, *parts: tree.Comprehension(start, end, "generator", *parts),
    "call": lambda start, end, function, arguments=None: tree.Call(start, end, function, arguments or [], []),
    "call_on_generator": lambda start, end, function, items: tree.Call(start, end, function, [items], []),
    "call_with_bar": _call_with_bar,
    "pair": tree.Pair,
    "for_clause": _for_clause,
    "targets": lambda start, end, items: items[0] if len(items) == 1 else tree.Group(start, end, items),
    "member": _member,
    "if_clause": tree.If,
    "plain_name": Name,
    "quoted_name": lambda start, end, text: Name(start, end, unquote(text)),
}
