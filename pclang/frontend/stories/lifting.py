"""What operators and functions do with random values and draws.

The plain operators know only constants, and refuse anything else. `retry` then gives them a second chance.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from pclang.diagnostics import Mistake, Repair
from pclang.frontend.mistakes import Exhausted
from pclang.frontend.semantics import builtins, nodes, operators
from pclang.frontend.semantics.values import (
    FAULT,
    SCALAR,
    LooseSet,
    StoryValue,
    Var,
)
from pclang.frontend.semantics.workspace import Operator, Workspace
from pclang.frontend.stories import arithmetic, reals
from pclang.frontend.stories.comparisons import compare_written
from pclang.frontend.stories.distributions import mix, mixture_of
from pclang.frontend.stories.logic import (
    enumerated,
    lift,
    operand,
    select,
    set_of_values,
    truth,
    unless_failed,
)
from pclang.frontend.stories.story import RANDOM, Story
from pclang.frontend.stories.values import (
    DISTRIBUTIONS,
    CaseTable,
    Filtered,
    Formula,
    Maybe,
    cases_of,
    item_values,
)
from pclang.syntax import tree
from pclang.syntax.tree import Syntax


class _Unliftable(Exception):
    """The operator's own refusal stands."""


def retry(operation: Operator, work: Workspace, place: Syntax, operands: list[Any], refusal: Mistake) -> Any:
    """The value of an operation that refused these operands. If they are at fault, `refusal` is raised."""
    handler = _HANDLERS.get(operation)
    if handler and not isinstance(refusal, Exhausted) and any(map(work.story.random_kinds, operands)):
        try:
            return handler(work.story, place, *operands)
        except _Unliftable:
            pass
    raise refusal


def _apply(operation: Operator, story: Story, place: Syntax, *operands: Any) -> Any:
    try:
        return operation(story.work, place, list(operands))
    except Mistake as refusal:
        return retry(operation, story.work, place, list(operands), refusal)


def _need_random(*operands: Any) -> None:
    if not any(isinstance(each, Var | StoryValue) for each in operands):
        raise _Unliftable


# Operators.


def _chain(story: Story, place: tree.Chain, *operands: Any) -> Any:
    _need_random(*operands)
    values = story.read_all(operands)
    if isinstance(place, tree.Addition) and len(values) > 2:
        signs = [1, *[1 if sign == "+" else -1 for sign in place.operators]]
        if (total := arithmetic.folded_sum(story, place, values, signs)) is not None:
            return total
    total = values[0]
    for sign, value in zip(place.operators, values[1:], strict=True):
        total = arithmetic.combine(story, place, sign, total, value)
    return total


def _unary(story: Story, place: tree.Unary, value: Any) -> Any:
    _need_random(value)
    if place.operator == "not":
        return select(story, truth(story, value, place), False, True, place)
    if not isinstance(value := operand(story, value, place), StoryValue):
        return operators.unary(story.work, place, [value])
    if type(value) is CaseTable:
        return lift(story, partial(_apply, operators.unary, story, place), [value], place.operator, place)
    return arithmetic.combine(story, place, "*", 1 if place.operator == "+" else -1, value)


def _power(story: Story, place: Syntax, base: Any, exponent: Any) -> Any:
    _need_random(base, exponent)
    return arithmetic.combine(story, place, "**", base, exponent)


# Indexing.


def _index(story: Story, place: tree.Index, target: Any, *keys: Any) -> Any:
    if RANDOM.isdisjoint(map(type, keys)) and type(target) not in (CaseTable, Filtered):
        raise _Unliftable
    for key, at in zip(keys, place.indices, strict=True):
        target = _item(story, tree.Index(place.start, at.end + 1, place.target, [at]), target, key)
    return target


def _item(story: Story, place: tree.Index, target: Any, key: Any) -> Any:
    (at,) = place.indices
    if type(target) is Filtered:
        target = operand(story, target, place)
    if type(key) is not Var or not _has_variable_keys(target):
        key = reals.finite(story, operand(story, key, at), at, "an index")
    if CaseTable not in (type(target), type(key)):
        return operators.index(story.work, place, [target, key])
    return lift(
        story, lambda *pair: operators.index(story.work, place, list(pair)), [target, key], "[]", place
    )


def _has_variable_keys(target: Any) -> bool:
    first = cases_of(target)[0]
    return type(first) is dict and type(next(iter(first), None)) is Var


# Functions.


def _len(story: Story, call: tree.Call, value: Any) -> Any:
    if type(value) is Filtered:
        ones = [Maybe(item.events, 1) if type(item) is Maybe else 1 for item in value.items]
        return arithmetic.total(story, call, Filtered(ones))
    if type(value) is not CaseTable:
        raise _Unliftable
    return lift(story, lambda each: builtins.FUNCTIONS["len"](story.work, call, [each]), [value], "len", call)


def _normalize(story: Story, call: tree.Call, value: Any) -> Any:
    if isinstance(value, DISTRIBUTIONS):
        mixture = mix(story, call, "*", value, 1)
        return mixture_of(story, call, nodes.scaled(story.work, mixture.weights), mixture.draws)
    if not story.is_random(value):
        raise _Unliftable
    function = partial(_apply, builtins.FUNCTIONS["normalize"], story, call)
    return lift(
        story, function, [enumerated(story, value, call, "normalized")], ("normalize", call.start), call
    )


def _numeric(story: Story, call: tree.Call, value: Any) -> Any:
    _need_random(value)
    name, value = call.function.name, operand(story, value, call)
    if type(value) is CaseTable:
        return lift(story, partial(_apply, builtins.FUNCTIONS[name], story, call), [value], name, call)
    if type(value) is not Formula:
        return builtins.FUNCTIONS[name](story.work, call, [value])
    if name == "abs":
        negated = reals.step(story, call, "*", -1, value)
        return select(story, reals.test(story, call, "<", value, 0), negated, value, call)
    return (
        unless_failed(reals.floor(story, call, value))
        if name == "floor"
        else reals.step(story, call, name, value)
    )


def _for_each_case(operation: Operator, use: str) -> Callable[..., Any]:
    """For an operation that needs constant operands. The items of a list are passed on as they are."""

    def handler(story: Story, place: Syntax, *operands: Any) -> Any:
        if RANDOM.isdisjoint(map(type, operands)):
            raise _Unliftable
        cases = [reals.finite(story, operand(story, each, place), place, use) for each in operands]
        key: Hashable = operation, place.start
        return lift(story, lambda *values: operation(story.work, place, list(values)), cases, key, place)

    return handler


# Sets, maps and comprehensions.


def _set(story: Story, place: Syntax, *items: Any) -> Any:
    if not story.is_random(items):
        raise _Unliftable
    return set_of_values(story, place, *items)


def _map(story: Story, place: Syntax, *pairs: Any) -> Any:
    """Only the keys need to be known. A variable as a key stands for itself."""
    keys = [
        key if isinstance(key, (*SCALAR, Var)) else enumerated(story, key, place, "a key") for key, _ in pairs
    ]
    values = tuple([value for _, value in pairs])

    def make(values: tuple[Any, ...], *known: Any) -> Any:
        return operators.make_map(story.work, place, list(zip(known, values, strict=True)))

    return lift(story, make, [values, *keys], (dict, place.start), place)


def collect(story: Story, place: Syntax, collector: Operator, items: list[Any]) -> Any:
    """The result of a comprehension."""
    if Maybe not in map(type, items):
        return (
            tuple(items) if collector is operators.make_operands else _apply(collector, story, place, *items)
        )
    if FAULT in item_values(items):
        return FAULT
    filtered = Filtered(items)
    if collector in (operators.make_list, operators.make_operands):
        return filtered
    cases = operand(story, filtered, place)
    return lift(
        story, lambda case: _apply(collector, story, place, *case), [cases], (collector, place.start), place
    )


def equal_in_brackets(work: Workspace, place: tree.Comparison, operands: list[Any]) -> Any:
    """`[a == b]` as a factor. It is a list, but is meant as an indicator if `a` is a variable."""
    if FAULT in operands:
        return FAULT
    left, right = operands
    if type(left) is not Var or not isinstance(right, SCALAR):
        return (compare_written(work.story, place, "==", (place, place), left, right),)
    sign = Syntax(place.operands[0].end, place.operands[1].start)
    message = f"`==` compares, and only `=` makes an indicator: write `[{left.variable.name} = …]`"
    work.report(Mistake("type-error", message, place, repair=Repair("write `=`", [(sign, " = ")])))
    return nodes.stand_in(work, place, left)


def set_size(work: Workspace, call: tree.Call, operands: list[Any]) -> Any:
    """`len`. Among random values, a set of variables has as many members as they have different values."""
    (value,) = operands
    if type(value) is LooseSet and work.story.is_random(value) and work.tests_variables():
        value = set_of_values(work.story, call, *value.order)
    return _apply(builtins.FUNCTIONS["len"], work.story, call, value)


_HANDLERS: dict[Operator, Callable[..., Any]] = {
    operators.add: _chain,
    operators.add_open: _chain,
    operators.multiply: _chain,
    operators.unary: _unary,
    operators.power: _power,
    operators.index: _index,
    operators.make_map: _map,
    operators.make_set: _set,
    operators.unpack: _for_each_case(operators.unpack, "unpacked"),
    builtins.OPEN_SUM: arithmetic.total,
    **{
        builtins.FUNCTIONS[name]: handler
        for names, handler in [
            ("sum", arithmetic.total),
            ("prod", arithmetic.product),
            ("any all", arithmetic.any_or_all),
            ("len", _len),
            ("min max", arithmetic.extreme),
            ("normalize", _normalize),
            ("abs exp log sqrt floor", _numeric),
        ]
        for name in names.split()
    },
    **{
        builtins.FUNCTIONS[name]: _for_each_case(builtins.FUNCTIONS[name], f"passed to `{name}`")
        for name in ("range", "comb", "zip", "enumerate", "random", "load")
    },
}
