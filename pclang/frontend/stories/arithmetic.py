"""Arithmetic on random values, and the sum, product, least or greatest of a list of them."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from pclang.frontend.semantics import builtins, operators
from pclang.frontend.semantics.numbers import calculate
from pclang.frontend.semantics.values import (
    QUANTITY,
    StoryValue,
)
from pclang.frontend.stories import reals
from pclang.frontend.stories.comparisons import compare
from pclang.frontend.stories.distributions import mix
from pclang.frontend.stories.logic import (
    all_hold,
    join,
    lift,
    loop_items,
    operand,
    presences,
    select,
    truth,
    unless_failed,
)
from pclang.frontend.stories.story import Story
from pclang.frontend.stories.values import (
    DISTRIBUTIONS,
    CaseTable,
    Formula,
    Maybe,
    cases_of,
    item_values,
)
from pclang.syntax import tree
from pclang.syntax.tree import Syntax


def combine(story: Story, place: Syntax, sign: str, left: Any, right: Any) -> Any:
    """`left sign right`, where either may be a constant, a variable, a random value or a distribution."""
    if isinstance(left, QUANTITY) and isinstance(right, QUANTITY):
        return calculate(sign, left, right)
    left, right = operand(story, left, place), operand(story, right, place)
    kinds = {type(left), type(right)}
    if CaseTable in kinds:
        if sign in ("%", "//"):
            left, right = (
                reals.finite(story, each, place, f"an operand of `{sign}`") for each in (left, right)
            )
        return lift(story, partial(combine, story, place, sign), [left, right], (sign, place.start), place)
    if not kinds.isdisjoint(DISTRIBUTIONS):
        return mix(story, place, sign, left, right)
    if Formula in kinds and sign == "//":
        return unless_failed(reals.floor(story, place, reals.step(story, place, "/", left, right)))
    if Formula in kinds and sign == "%":
        listed = [reals.finite(story, each, place, "an operand of `%`") for each in (left, right)]
        return combine(story, place, sign, *listed)
    if Formula in kinds or sign == "**":
        return reals.step(story, place, sign, left, right)
    chain: Any = tree.Chain(place.start, place.end, [place, place], [sign])  # type: ignore[list-item]
    return (operators.add if sign in ("+", "-") else operators.multiply)(story.work, chain, [left, right])


def folded_sum(story: Story, place: Syntax, values: Sequence[Any], signs: Sequence[int]) -> Any:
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


def total(story: Story, call: tree.Call, values: Any) -> Any:
    items = _items(story, call, values, 0)
    if (folded := folded_sum(story, call, items, [1] * len(items))) is not None:
        return folded
    add = partial(combine, story, call, "+")
    while len(items) > 2 and CaseTable not in map(type, items):  # In pairs, so that a formula stays shallow.
        items = [reduce(add, items[start : start + 2]) for start in range(0, len(items), 2)]
    return reduce(add, items, 0) if len(items) < 2 else reduce(add, items)


def product(story: Story, call: tree.Call, values: Any) -> Any:
    return reduce(partial(combine, story, call, "*"), _items(story, call, values, 1), 1)


def any_or_all(story: Story, call: tree.Call, values: Any) -> Any:
    is_any = call.function.name == "any"
    events = [truth(story, item, call) for item in _items(story, call, values, not is_any)]
    return join(story, events, is_any, call)


def extreme(story: Story, call: tree.Call, *arguments: Any) -> Any:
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
