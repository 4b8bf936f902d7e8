"""The functions and constants that every file has. Their names are not reserved."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from random import Random
from typing import Any

from pclang import limits
from pclang.circuit import NAMED_DOMAINS, Domain, Expression, Number, operations
from pclang.circuit.clocks import EXAMPLES
from pclang.circuit.operations import Operation
from pclang.diagnostics import Mistake
from pclang.frontend.semantics import nodes, underflow
from pclang.frontend.semantics.arrays import load, load_nodes
from pclang.frontend.semantics.declarations import clock_number
from pclang.frontend.semantics.numbers import calculate, too_large
from pclang.frontend.semantics.operators import is_true
from pclang.frontend.semantics.params import decided, present
from pclang.frontend.semantics.values import (
    FAULT,
    NUMBER,
    QUANTITY,
    Node,
    Terms,
    Var,
    as_list,
    describe,
    members,
    show,
)
from pclang.frontend.semantics.workspace import Workspace, check_length
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

CONSTANTS: dict[str, Any] = {**NAMED_DOMAINS, "inf": math.inf}


@dataclass(frozen=True, eq=False)
class Function:
    usage: str
    apply: Callable[..., Any]
    """Gets the workspace, the call, and then the arguments."""
    least: int = 1
    most: float = 1

    def __call__(self, work: Workspace, call: Syntax, arguments: list[Any]) -> Any:
        return FAULT if FAULT in arguments else self.apply(work, call, *arguments)


def _wrong(call: tree.Call, wanted: str, found: Any, help: str | None = None) -> Mistake:
    message = f"`{call.function.name}` needs {wanted}, but it got {describe(found)}"
    return Mistake("type-error", message, help=help)


def _range(work: Workspace, call: tree.Call, *bounds: Any) -> Domain:
    bounds = decided(work, bounds, "it is passed to `range`", call)
    for bound in bounds:
        if not isinstance(bound, int):
            help = "`//` divides to a whole number" if isinstance(bound, float) else None
            raise _wrong(call, "integers", bound, help)
    if bounds[2:] == (0,):
        raise Mistake("invalid-value", "the step of a range cannot be 0")
    states = range(*bounds)
    check_length(-((states.start - states.stop) // states.step))
    return Domain("integers", states)


def _missing(work: Workspace, call: tree.Call, name: Any) -> Domain:
    if not isinstance(name, str):
        raise _wrong(call, "a column's name, in quotes", name)
    return Domain("bool", (False, True), gap_of=name)


def _states(work: Workspace, call: tree.Call, var: Any) -> Domain:
    if not (isinstance(var, Var) and var.variable.domain.is_finite):
        raise _wrong(call, "a variable with a finite domain", var)
    return var.variable.domain


def _len(work: Workspace, call: tree.Call, value: Any) -> int:
    return len(value if isinstance(value, str | dict) else members(value))


def _extreme(choose: Callable[..., Any], operation: Operation) -> Callable[..., Any]:
    def apply(work: Workspace, call: tree.Call, *arguments: Any) -> Any:
        items = members(arguments[0]) if len(arguments) == 1 else arguments
        work.spend(len(items))
        if not items:
            raise Mistake("invalid-value", f"`{call.function.name}` needs at least one item")
        for item in items:
            if not isinstance(item, str if isinstance(items[0], str) else QUANTITY):
                raise _wrong(call, "only numbers, or only strings", item)
        if Expression not in map(type, items):
            return choose(items)
        table = work.builder.expressions
        return reduce(lambda a, b: table.apply(operation, a, b, value=choose(present((a, b)))), items)

    return apply


def _numeric(function: Callable[[Any], Any], operation: Operation) -> Callable[..., Any]:
    def apply(work: Workspace, call: tree.Call, number: Any) -> Any:
        if type(number) is Expression:
            return number.table.apply(operation, number, value=apply(work, call, number.value))
        if not isinstance(number, NUMBER):
            raise _wrong(call, "a number", number)
        try:
            return function(number)
        except ValueError:
            raise Mistake(
                "invalid-value", f"`{call.function.name}` is not defined at {show(number)}"
            ) from None

    return apply


def _item_places(call: tree.Call, count: int) -> list[Syntax]:
    (argument,) = call.arguments
    if isinstance(argument, tree.ListDisplay) and len(argument.items) == count:
        return list(argument.items)
    return [argument.item if isinstance(argument, tree.Comprehension) else argument] * count


def _open_sum(work: Workspace, call: tree.Call, values: Any) -> Any:
    items = members(values)
    if len(items) == 1 and type(items[0]) is Terms:
        items[0].place = call
        return items[0]
    work.spend(len(items))
    if not {Node, Terms}.isdisjoint(map(type, items)):
        return nodes.gather(work, call, items, _item_places(call, len(items)))
    if FAULT in items:
        return FAULT
    total: Number = 0
    for item in items:
        total = calculate("+", total, item)
    return total


def _sum(work: Workspace, call: tree.Call, values: Any) -> Any:
    total = _open_sum(work, call, values)
    return nodes.complete(work, total) if isinstance(total, Terms) else total


def _prod(work: Workspace, call: tree.Call, values: Any) -> Any:
    items = members(values)
    work.spend(len(items))
    return nodes.product(work, call, items, _item_places(call, len(items)))


def _normalize(work: Workspace, call: tree.Call, value: Any) -> Any:
    if isinstance(value, Node):
        if value.weight == 1:
            return value
        value = nodes.gather(work, call.arguments[0], [value], call.arguments)
    if isinstance(value, Terms):
        return nodes.normalize_terms(work, value)
    if not isinstance(value := as_list(value), tuple | dict):
        raise _wrong(call, "a sum, a list or a map", value)
    work.spend(4 * len(value))
    if isinstance(value, dict):
        return dict(zip(value, nodes.scaled(work, list(value.values())), strict=True))
    return tuple(nodes.scaled(work, value))


def _unnormalized(work: Workspace, call: tree.Call, value: Any) -> Node:
    if isinstance(value, Node):
        value = nodes.gather(work, call.arguments[0], [value], call.arguments)
    if not isinstance(value, Terms):
        raise _wrong(call, "a sum of nodes", value)
    work.is_unnormalized = True
    return nodes.complete(work, value, any_total=True)


def _any_or_all(work: Workspace, call: tree.Call, values: Any) -> bool:
    items = members(values)
    work.spend(len(items))
    return (any if call.function.name == "any" else all)([is_true(work, call, item) for item in items])


def _zip(work: Workspace, call: tree.Call, *lists: Any) -> tuple[Any, ...]:
    columns = list(map(members, lists))
    if len(lengths := list(dict.fromkeys(map(len, columns)))) > 1:
        raise Mistake(
            "invalid-value",
            f"`zip` needs lists of one length, but gets {lengths[0]:,} and {lengths[1]:,} items",
        )
    work.spend(4 * len(columns) * lengths[0])
    return tuple(zip(*columns, strict=True))


def _enumerate(work: Workspace, call: tree.Call, values: Any) -> tuple[Any, ...]:
    work.spend(8 * len(members(values)))
    return tuple(enumerate(members(values)))


def _whole_numbers(work: Workspace, call: tree.Call, *numbers: Any) -> tuple[int, ...]:
    numbers = decided(work, numbers, f"it is passed to `{call.function.name}`", call)
    for number in numbers:
        if not isinstance(number, int):
            raise _wrong(call, "integers", number)
        if number < 0:
            raise Mistake("invalid-value", f"`{call.function.name}` is not defined at {show(number)}")
    return tuple(numbers)


def _comb(work: Workspace, call: tree.Call, *numbers: Any) -> Number:
    n, k = _whole_numbers(work, call, *numbers)
    fewer = min(k, n - k)
    fewest_digits = fewer * (math.log10(n) - math.log10(fewer)) if fewer > 0 else 0
    if fewest_digits > limits.DIGITS:
        raise too_large()
    work.spend(max(fewer, 0))
    return calculate("*", math.comb(n, k), 1)


def _floor(work: Workspace, call: tree.Call, number: Any) -> int:
    number = decided(work, number, "it is passed to `floor`", call)
    if not isinstance(number, NUMBER):
        raise _wrong(call, "a number", number)
    if abs(number) == math.inf:
        raise Mistake("invalid-value", f"`floor` is not defined at {show(number)}")
    return math.floor(number)


def _random(work: Workspace, call: tree.Call, *numbers: Any) -> tuple[float, ...]:
    """Python promises the same numbers for a seed in every version."""
    count, seed = _whole_numbers(work, call, *numbers)
    work.reserve(count)
    generator = Random(seed)
    return tuple([generator.random() for _ in range(count)])


def _load(work: Workspace, call: tree.Call, *names: Any) -> Any:
    for name in names:
        if not isinstance(name, str):
            raise _wrong(call, "two strings", name)
    return load(work, work.reporter.source_of(call).load_from, *names)


def _load_nodes(work: Workspace, call: tree.Call, name: Any, variables: Any) -> Node:
    if not isinstance(name, str):
        raise _wrong(call, "a file's name, in quotes", name)
    for item in variables if isinstance(variables, tuple) else [None]:
        if type(item) is not Var:
            raise _wrong(call, "a list of variables", variables if item is None else item)
    return load_nodes(work, call, name, variables)


def _clock_number(work: Workspace, call: Any, text: Any) -> float:
    return clock_number(call.function.name, text, call.arguments[0])


FUNCTIONS = {
    "range": Function("range(start, stop, step)", _range, 1, 3),
    "missing": Function('missing("column")', _missing),
    "states": Function("states(variable)", _states),
    "len": Function("len(items)", _len),
    "abs": Function("abs(number)", _numeric(abs, operations.ABS)),
    "min": Function("min(items)", _extreme(min, operations.MIN), 1, math.inf),
    "max": Function("max(items)", _extreme(max, operations.MAX), 1, math.inf),
    "sum": Function("sum(items)", _sum),
    "prod": Function("prod(items)", _prod),
    "any": Function("any(conditions)", _any_or_all),
    "all": Function("all(conditions)", _any_or_all),
    "zip": Function("zip(items, others)", _zip, 1, math.inf),
    "enumerate": Function("enumerate(items)", _enumerate),
    "comb": Function("comb(n, k)", _comb, 2, 2),
    "floor": Function("floor(number)", _floor),
    "random": Function("random(count, seed=1)", _random, 2, 2),
    "exp": Function("exp(number)", _numeric(underflow.exp, operations.EXP)),
    "log": Function("log(number)", _numeric(underflow.log, operations.LOG)),
    "sqrt": Function("sqrt(number)", _numeric(underflow.sqrt, operations.SQRT)),
    "normalize": Function("normalize(weights)", _normalize),
    "unnormalized": Function("unnormalized(terms)", _unnormalized),
    "load": Function('load("file.npz", "key")', _load, 2, 2),
    "load_nodes": Function('load_nodes("file.npz", variables)', _load_nodes, 2, 2),
    **{clock: Function(f'{clock}("{example}")', _clock_number) for clock, example in EXAMPLES.items()},
}
OPEN_SUM = replace(FUNCTIONS["sum"], apply=_open_sum)
"""`sum`, where what is around it adds more terms or normalizes them."""
