"""Events, and the choices that they make: `if`, `and`, `or`, and the lists that a random filter leaves."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from pclang.diagnostics import Mistake
from pclang.frontend.semantics import operators
from pclang.frontend.semantics.values import FAULT, LooseSet, Var, describe, members
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import reals
from pclang.frontend.stories.story import Story
from pclang.frontend.stories.values import CaseTable, Failure, Filtered, Formula, Maybe, item_values
from pclang.syntax.tree import Syntax

_UNSETTLED = frozenset({Var, CaseTable, Filtered})
_CONTAINERS = frozenset({tuple, dict})


def unless_failed(value: Any) -> Any:
    """The value, unless it fails whatever the variables are: then its mistake is raised.

    That includes a table with a type error in every case.
    """
    if type(value) is CaseTable and value.outcomes.kinds == {Failure}:
        is_typing = all(each.mistake and each.mistake.rule == "type-error" for each in value.values)
        value = value.values[0] if is_typing else value
    if type(value) is not Failure:
        return value
    while value.cause:
        value = next(each for each in value.cause.values if type(each) is Failure)
    raise value.mistake


def lift(
    story: Story, function: Callable[..., Any], operands: Sequence[Any], key: Hashable, place: Syntax
) -> Any:
    """`function` of operands that are constants or tables. Its results may be random in turn."""
    if CaseTable not in map(type, operands):
        return unless_failed(story.tables.attempt(function, operands, place))
    result = story.tables.apply(function, operands, key, place)
    if type(result) is CaseTable and not result.outcomes.kinds.isdisjoint(_UNSETTLED):
        result = choose(story, result, result.values, place)
    return unless_failed(result)


def operand(story: Story, value: Any, place: Syntax) -> Any:
    """The value in the form that operators take: a variable is read, and a filtered list becomes a table."""
    if type(value) is not Filtered:
        return story.read(value)
    events, items = presences(story, value.items, place), tuple(item_values(value.items))

    def kept(items: tuple[Any, ...], *flags: bool) -> Any:
        chosen = tuple([item for item, flag in zip(items, flags, strict=True) if flag])
        return next((item for item in chosen if type(item) is Failure), chosen)

    return lift(story, kept, [items, *events], "filtered", place)


def presences(story: Story, items: Sequence[Any], place: Syntax) -> list[Any]:
    """For each item of a filtered list, the event that the list has it."""
    return [all_hold(story, item.events, place) if type(item) is Maybe else True for item in items]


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
        # If it is the same in every case, a variable is passed on, and not read.
        is_same = all(option is options[0] for option in options)
        item = options[0] if is_same else story.tables.choose(lists, story.read_all(options), place)
        event = story.tables.choose(lists, has_it, place)
        items += [item] if event is True else [] if event is False else [Maybe((event,), item)]
    return items


def choose(story: Story, selector: CaseTable, options: Sequence[Any], place: Syntax) -> Any:
    """`options[k]` where the selector has its value number k."""
    return story.tables.choose(
        selector, [operand(story, each, place) for each in story.read_all(options)], place
    )


def select(story: Story, event: Any, then: Any, otherwise: Any, place: Syntax) -> Any:
    """`then if event else otherwise`"""
    if type(event) is not CaseTable:
        return unless_failed(then if event else otherwise)
    then, otherwise = (operand(story, side, place) for side in story.read_all([then, otherwise]))
    return unless_failed(story.tables.select(event, then, otherwise, place))


def enumerated(story: Story, value: Any, place: Syntax, use: str) -> Any:
    """A constant, or a table of constants, for a value with random ones at any depth inside it.

    `use` is as in `reals.finite`.
    """
    if not story.is_random(value):
        return value
    if type(value) is dict:
        keys, values = tuple(value), enumerated(story, tuple(value.values()), place, use)
        return lift(story, lambda *both: dict(zip(*both, strict=True)), [keys, values], dict, place)
    if type(value) is LooseSet:
        return set_of_values(story, place, *value.order)
    if type(value) is tuple:
        items = [enumerated(story, item, place, use) for item in story.read_all(value)]
        return lift(story, lambda *case: case, items, tuple, place)
    value = reals.finite(story, operand(story, value, place), place, use)
    if type(value) is not CaseTable:
        return enumerated(story, unless_failed(value), place, use)
    if value.outcomes.kinds.isdisjoint(_CONTAINERS) or not story.is_random(value.values):
        return value
    return choose(story, value, [enumerated(story, each, place, use) for each in value.values], place)


def set_of_values(story: Story, place: Syntax, *items: Any) -> Any:
    """The set of the items' values. Two that are equal in some cases are one member there."""
    cases = [enumerated(story, item, place, "a member of a set") for item in story.read_all(items)]
    unlisted = Syntax(place.start, place.end)  # In a set display, an equal member would be "listed twice".
    return lift(story, lambda *case: operators.make_set(story.work, unlisted, case), cases, set, place)


def without_tables(story: Story, value: Any, place: Syntax) -> Any:
    """As `enumerated`, but variables and formulas are passed on as they are, unread."""
    if type(value) is tuple and CaseTable in story.random_kinds(value):
        items = [without_tables(story, item, place) for item in value]
        return lift(story, lambda *case: case, items, tuple, place)
    return (
        enumerated(story, value, place, "an argument of a draw")
        if CaseTable in story.random_kinds(value)
        else value
    )


def truth(story: Story, value: Any, place: Syntax) -> Any:
    """True, False, or the event that the value counts as true."""
    if type(value) is Filtered:
        return join(story, presences(story, value.items, place), True, place)
    if type(value := story.read(value)) is Formula:
        return unless_failed(reals.test(story, place, "!=", value, 0))
    if type(value) is not CaseTable:
        return operators.is_true(story.work, place, value)
    return (
        value
        if is_event(value)
        else lift(story, lambda each: truth(story, each, place), [value], bool, place)
    )


def as_event(work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    """For a condition, or what `P` is asked about. It must be true or false, and not merely count as such."""
    value = work.story.read(operands[0])
    if value is not FAULT and not is_event(value):
        help = "an event is true or false, as `X = 1`, `X in {…}` and `a <= X < b` are"
        raise Mistake("type-error", f"this is not an event, but {describe(operands[0])}", help=help)
    return value


def all_of(work: Workspace, place: Syntax, events: list[Any]) -> Any:
    return FAULT if FAULT in events else all_hold(work.story, events, place)


def is_event(value: Any) -> bool:
    return type(value) is bool or (type(value) is CaseTable and value.outcomes.kinds <= {bool, Failure})


def may_be(event: CaseTable, outcome: bool) -> bool:
    return any(value is outcome for value in event.values)


def all_hold(story: Story, events: Sequence[Any], place: Syntax) -> Any:
    return join(story, events, False, place)


def join(story: Story, values: Sequence[Any], is_or: bool, place: Syntax) -> Any:
    """`a or b or …`, or the same with `and`. As in Python, the result is the operand that decides."""
    values = story.read_all(values)
    if all(
        type(each) is bool or (type(each) is CaseTable and each.outcomes.kinds == {bool}) for each in values
    ):
        if any(each is is_or for each in values):
            return is_or
        values = [each for each in values if type(each) is CaseTable] or [not is_or]
        if len(values) > 2 and _depend_on_many(values):
            terms = [(event, event.outcomes.whole_numbers) for event in values]
            atom = story.tables.fold("max" if is_or else "min", terms, place)
            return story.tables.of_states(atom, atom.results.astype(np.bool_).tolist(), (bool, *atom.results))
    result = values[-1]
    for value in reversed(values[:-1]):
        event, deciding = truth(story, value, place), is_or if is_event(value) else value
        sides = [operand(story, side, place) for side in (result, deciding)]
        result = story.tables.select(event, sides[is_or], sides[not is_or], place)
    return unless_failed(result)


def _depend_on_many(events: Sequence[CaseTable]) -> bool:
    sources = {atom.source for event in events for atom in event.parents}
    return len(sources) > 2


def narrowed(story: Story, value: Any, event: CaseTable, outcome: bool, place: Syntax) -> Any:
    """The value without the cases that occur only where the event has the other outcome.

    It stays as it is unless that is quick to see.
    """
    if type(value) is not CaseTable:
        return value
    failure = story.once(
        "unreached", lambda: Failure(Mistake("invalid-value", "this cannot be reached", place))
    )
    sources = {atom.source for atom in value.parents}
    if not all(
        atom.source in sources or (atom.parents and sources >= {*atom.parents}) for atom in event.parents
    ):
        return value
    return story.tables.choose(event, [value if each is outcome else failure for each in event.values], place)
