"""What operators and functions do with random values and draws.

The plain operators know only constants, and refuse anything else. `retry` then gives them a second chance.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from pclang.diagnostics import Mistake, Repair
from pclang.frontend.mistakes import Exhausted
from pclang.frontend.semantics import builtins, nodes, operators
from pclang.frontend.semantics.numbers import calculate
from pclang.frontend.semantics.values import (
    FAULT,
    QUANTITY,
    SCALAR,
    LooseSet,
    StoryValue,
    Var,
    describe,
    members,
)
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import reals
from pclang.frontend.stories.comparisons import compare, compare_written
from pclang.frontend.stories.logic import (
    all_hold,
    join,
    lift,
    operand,
    presences,
    select,
    set_of_values,
    settled,
    truth,
    whole,
)
from pclang.frontend.stories.story import RANDOM, Story
from pclang.frontend.stories.values import (
    DISTRIBUTIONS,
    CaseTable,
    Failure,
    Filtered,
    Formula,
    Maybe,
    Mixture,
    cases_of,
    item_values,
)
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

Operation = Callable[[Workspace, Any, list[Any]], Any]


class _Unliftable(Exception):
    """The operator's own refusal stands."""


def retry(operation: Operation, work: Workspace, place: Syntax, operands: list[Any], refusal: Mistake) -> Any:
    """The value of an operation that refused these operands. If they are at fault, `refusal` is raised."""
    handler = _HANDLERS.get(operation)
    if handler and not isinstance(refusal, Exhausted) and any(map(work.story.random_kinds, operands)):
        try:
            return handler(work.story, place, *operands)
        except _Unliftable:
            pass
    raise refusal


def _apply(operation: Operation, story: Story, place: Syntax, *operands: Any) -> Any:
    try:
        return operation(story.work, place, list(operands))
    except Mistake as refusal:
        return retry(operation, story.work, place, list(operands), refusal)


def _need_random(*operands: Any) -> None:
    if not any(isinstance(each, Var | StoryValue) for each in operands):
        raise _Unliftable


# Arithmetic.


def _arithmetic(story: Story, place: Syntax, sign: str, left: Any, right: Any) -> Any:
    if isinstance(left, QUANTITY) and isinstance(right, QUANTITY):
        return calculate(sign, left, right)
    left, right = operand(story, left, place), operand(story, right, place)
    kinds = {type(left), type(right)}
    if CaseTable in kinds:
        if sign in ("%", "//"):
            left, right = (
                reals.finite(story, each, place, f"an operand of `{sign}`") for each in (left, right)
            )
        return lift(
            story, partial(_arithmetic, story, place, sign), [left, right], (sign, place.start), place
        )
    if not kinds.isdisjoint(DISTRIBUTIONS):
        return _mix(story, place, sign, left, right)
    if Formula in kinds and sign == "//":
        return _floor(story, place, reals.step(story, place, "/", left, right))
    if Formula in kinds and sign == "%":
        listed = [reals.finite(story, each, place, "an operand of `%`") for each in (left, right)]
        return _arithmetic(story, place, sign, *listed)
    if Formula in kinds or sign == "**":
        return reals.step(story, place, sign, left, right)
    chain: Any = tree.Chain(place.start, place.end, [place, place], [sign])  # type: ignore[list-item]
    return (operators.add if sign in ("+", "-") else operators.multiply)(story.work, chain, [left, right])


def _chain(story: Story, place: tree.Chain, *operands: Any) -> Any:
    _need_random(*operands)
    values = story.read_all(operands)
    if isinstance(place, tree.Addition) and len(values) > 2:
        signs = [1, *[1 if sign == "+" else -1 for sign in place.operators]]
        if (total := _folded_sum(story, place, values, signs)) is not None:
            return total
    total = values[0]
    for sign, value in zip(place.operators, values[1:], strict=True):
        total = _arithmetic(story, place, sign, total, value)
    return total


def _folded_sum(story: Story, place: Syntax, values: Sequence[Any], signs: Sequence[int]) -> Any:
    """A sum of whole numbers, grouped as the knowledge compiler sees fit. None for any other."""
    terms, constant = [], 0
    for sign, value in zip(signs, values, strict=True):
        if type(value) is CaseTable and value.outcomes.whole_numbers is not None:
            terms.append((value, sign * value.outcomes.whole_numbers))
        elif isinstance(value, int):
            constant += sign * value
        else:
            return None
    if len({table.parents for table, _ in terms}) <= 2:
        return None
    atom = story.tables.fold("sum", terms, place)
    totals = [constant + each for each in atom.results.tolist()]
    return story.tables.of_states(atom, totals, ("sum", constant, atom.results.tobytes()))


def _unary(story: Story, place: tree.Unary, value: Any) -> Any:
    _need_random(value)
    if place.operator == "not":
        return select(story, truth(story, value, place), False, True, place)
    if not isinstance(value := operand(story, value, place), StoryValue):
        return operators.unary(story.work, place, [value])
    if type(value) is CaseTable:
        return lift(story, partial(_apply, operators.unary, story, place), [value], place.operator, place)
    return _arithmetic(story, place, "*", 1 if place.operator == "+" else -1, value)


def _power(story: Story, place: Syntax, base: Any, exponent: Any) -> Any:
    _need_random(base, exponent)
    return _arithmetic(story, place, "**", base, exponent)


def _mix(story: Story, place: Syntax, sign: str, left: Any, right: Any) -> Mixture:
    """A weight times a draw, or the sum of two such."""
    if sign in ("*", "+") and not isinstance(left, DISTRIBUTIONS):
        left, right = right, left
    weights: list[Any] = []
    draws: list[Any] = []
    for each in (left, right):
        if isinstance(each, DISTRIBUTIONS):
            weights += each.weights if type(each) is Mixture else [1]
            draws += each.draws if type(each) is Mixture else [each]
    if sign in ("*", "/") and isinstance(right, QUANTITY):
        weights = [calculate(sign, weight, right) for weight in weights]
    elif sign != "+" or not (isinstance(right, DISTRIBUTIONS) or right == 0):
        message = f"`{sign}` cannot combine {describe(left)} with {describe(right)}"
        help = "draws are mixed as in `0.3 * a + 0.7 * b`; to use a draw's value, name it first: `let x ~ …`"
        raise Mistake("type-error", message, help=help)
    return _mixture(story, place, weights, draws)


def _mixture(story: Story, place: Syntax, weights: Sequence[Any], draws: Sequence[Any]) -> Mixture:
    story.work.spend(len(draws))
    return story.once((Mixture, place.start, *weights, *draws), lambda: Mixture(weights, draws, place))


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


# Functions of a list.


def _items(story: Story, place: Syntax, values: Any, absent: Any) -> list[Any]:
    """The values of a list's items. One that a random filter leaves out counts as `absent`."""
    items = loop_items(story, values, place)
    story.work.spend(len(items))
    read = story.read_all(item_values(items))
    return [
        select(story, all_hold(story, item.events, place), value, absent, place)
        if type(item) is Maybe
        else value
        for item, value in zip(items, read, strict=True)
    ]


def loop_items(story: Story, values: Any, place: Syntax) -> Sequence[Any]:
    """What a loop over the value gives. An item that a random list may lack is a `Maybe`."""
    if type(values) is Filtered:
        return values.items
    if type(values) is not CaseTable:
        return members(values)
    lists = lift(story, lambda each: tuple(members(each)), [values], "members", place)
    if type(lists) is not CaseTable:
        return members(lists)
    items = []
    for position in range(max([len(each) for each in lists.values if type(each) is tuple], default=1) or 1):
        story.work.spend(len(lists.values))
        has_it = [each if type(each) is Failure else position < len(each) for each in lists.values]
        present = [
            each[position] for each in lists.values if type(each) is tuple and position < len(each)
        ] or [0]
        options = [
            each[position] if is_there is True else present[0]
            for each, is_there in zip(lists.values, has_it, strict=True)
        ]
        is_same = all(
            option is options[0] for option in options
        )  # Then a variable is passed on, and not read.
        item = options[0] if is_same else story.tables.choose(lists, story.read_all(options), place)
        event = story.tables.choose(lists, has_it, place)
        items += [item] if event is True else [] if event is False else [Maybe((event,), item)]
    return items


def _sum(story: Story, call: tree.Call, values: Any) -> Any:
    items = _items(story, call, values, 0)
    if (total := _folded_sum(story, call, items, [1] * len(items))) is not None:
        return total
    add = partial(_arithmetic, story, call, "+")
    while len(items) > 2 and CaseTable not in map(type, items):  # In pairs, so that a formula stays shallow.
        items = [reduce(add, items[start : start + 2]) for start in range(0, len(items), 2)]
    return reduce(add, items, 0) if len(items) < 2 else reduce(add, items)


def _prod(story: Story, call: tree.Call, values: Any) -> Any:
    return reduce(partial(_arithmetic, story, call, "*"), _items(story, call, values, 1), 1)


def _any_or_all(story: Story, call: tree.Call, values: Any) -> Any:
    is_any = call.function.name == "any"
    events = [truth(story, item, call) for item in _items(story, call, values, not is_any)]
    return join(story, events, is_any, call)


def _len(story: Story, call: tree.Call, value: Any) -> Any:
    if type(value) is Filtered:
        return _sum(
            story,
            call,
            Filtered([Maybe(item.events, 1) if type(item) is Maybe else 1 for item in value.items]),
        )
    if type(value) is not CaseTable:
        raise _Unliftable
    return lift(story, lambda each: builtins.FUNCTIONS["len"](story.work, call, [each]), [value], "len", call)


def _extreme(story: Story, call: tree.Call, *arguments: Any) -> Any:
    name, plain = call.function.name, builtins.FUNCTIONS[call.function.name]
    items = loop_items(story, arguments[0], call) if len(arguments) == 1 else arguments
    if Maybe in map(type, items):
        return _extreme_of_some(story, call, items)
    values = story.read_all(items)
    if not any(isinstance(value, StoryValue) for value in values):
        return plain(story.work, call, [tuple(values)])
    every = [each for value in values for each in cases_of(value)]
    kinds = set(map(type, every))
    if len(values) <= 2 or not (kinds <= {bool, int, float} or kinds == {str}):
        return reduce(partial(_extreme_of_two, story, call), values)
    ordered = sorted(set(every))
    ranks = {value: rank for rank, value in enumerate(ordered)}
    terms = [(each, np.array([ranks[x] for x in each.values])) for each in values if type(each) is CaseTable]
    atom = story.tables.fold("min" if name == "min" else "max", terms, call)
    result = story.tables.make([atom], atom.results, ordered)
    return reduce(
        partial(_extreme_of_two, story, call),
        [each for each in values if type(each) is not CaseTable],
        result,
    )


def _extreme_of_two(story: Story, call: tree.Call, left: Any, right: Any) -> Any:
    if CaseTable in (type(left), type(right)):
        return lift(story, partial(_extreme_of_two, story, call), [left, right], call.function.name, call)
    if Formula not in (type(left), type(right)):
        return builtins.FUNCTIONS[call.function.name](story.work, call, [left, right])
    replaces = compare(story, call, "<" if call.function.name == "min" else ">", right, left)
    return select(story, replaces, right, left, call)


def _extreme_of_some(story: Story, call: tree.Call, items: Sequence[Any]) -> Any:
    """The best so far is held in a list of one item, or of none."""

    def better(best: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
        return (_extreme_of_two(story, call, best[0], value) if best else value,)

    best: Any = ()
    for value, is_present in zip(item_values(items), presences(story, items, call), strict=True):
        value = reals.finite(story, story.read(value), call, "filtered")
        improved = lift(story, better, [best, value], ("better", call.function.name), call)
        best = select(story, is_present, improved, best, call)
    plain = builtins.FUNCTIONS[call.function.name]
    return lift(story, lambda each: plain(story.work, call, [each]), [best], "best", call)


def _normalize(story: Story, call: tree.Call, value: Any) -> Any:
    if isinstance(value, DISTRIBUTIONS):
        mixture = _mix(story, call, "*", value, 1)
        return _mixture(story, call, nodes.scaled(story.work, mixture.weights), mixture.draws)
    if not story.is_random(value):
        raise _Unliftable
    function = partial(_apply, builtins.FUNCTIONS["normalize"], story, call)
    return lift(story, function, [whole(story, value, call, "normalized")], ("normalize", call.start), call)


# Functions of a number.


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
    return _floor(story, call, value) if name == "floor" else reals.step(story, call, name, value)


def _floor(story: Story, place: Syntax, formula: Formula) -> Any:
    return settled(reals.floor(story, place, formula))


def _for_each_case(operation: Operation, use: str) -> Callable[..., Any]:
    """For an operation that needs constant operands. The items of a list are passed on as they are."""

    def handler(story: Story, place: Syntax, *operands: Any) -> Any:
        if RANDOM.isdisjoint(map(type, operands)):
            raise _Unliftable
        cases = [reals.finite(story, operand(story, each, place), place, use) for each in operands]
        key: Hashable = operation, place.start
        return lift(story, lambda *values: operation(story.work, place, list(values)), cases, key, place)

    return handler


def _set(story: Story, place: Syntax, *items: Any) -> Any:
    if not story.is_random(items):
        raise _Unliftable
    return set_of_values(story, place, *items)


def _map(story: Story, place: Syntax, *pairs: Any) -> Any:
    """Only the keys need to be known. A variable as a key stands for itself."""
    keys = [key if isinstance(key, (*SCALAR, Var)) else whole(story, key, place, "a key") for key, _ in pairs]
    values = tuple([value for _, value in pairs])

    def make(values: tuple[Any, ...], *known: Any) -> Any:
        return operators.make_map(story.work, place, list(zip(known, values, strict=True)))

    return lift(story, make, [values, *keys], (dict, place.start), place)


def collect(story: Story, place: Syntax, collector: Operation, items: list[Any]) -> Any:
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


_HANDLERS: dict[Operation, Callable[..., Any]] = {
    operators.add: _chain,
    operators.add_open: _chain,
    operators.multiply: _chain,
    operators.unary: _unary,
    operators.power: _power,
    operators.index: _index,
    operators.make_map: _map,
    operators.make_set: _set,
    operators.unpack: _for_each_case(operators.unpack, "unpacked"),
    builtins.OPEN_SUM: _sum,
    **{
        builtins.FUNCTIONS[name]: handler
        for names, handler in [
            ("sum", _sum),
            ("prod", _prod),
            ("any all", _any_or_all),
            ("len", _len),
            ("min max", _extreme),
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
