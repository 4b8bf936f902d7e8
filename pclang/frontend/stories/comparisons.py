"""Comparisons in which a variable or a random value takes part."""

from functools import partial
from typing import Any

from pclang.circuit import Domain
from pclang.circuit.clocks import EXAMPLES
from pclang.diagnostics import Mistake
from pclang.frontend.semantics import operators
from pclang.frontend.semantics.declarations import clock_number
from pclang.frontend.semantics.leaves import not_a_value
from pclang.frontend.semantics.params import decided
from pclang.frontend.semantics.values import NUMBER, SCALAR, LooseSet, Var, members
from pclang.frontend.stories import reals
from pclang.frontend.stories.logic import all_hold, enumerated, join, lift, operand, select, unless_failed
from pclang.frontend.stories.story import Story
from pclang.frontend.stories.values import DISTRIBUTIONS, CaseTable, Filtered, Formula, Maybe, item_values
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_ORDERS = ("<", "<=", ">", ">=")


def compare_written(
    story: Story, place: Syntax, sign: str, sides: tuple[Syntax, Syntax], left: Any, right: Any
) -> Any:
    """As `compare`, for a test in the text. `sides` is where its two operands are written."""
    if isinstance(left, SCALAR) and isinstance(right, SCALAR):
        return operators.compare(story.work, place, sign, left, right)
    if _asks_which_variable(story, sign, left, right):
        return operators.compare(story.work, place, sign, left, right)
    if type(left) is Var:
        right = _constant_for(left, sign, right, sides[1])
    elif type(right) is Var and sign in _MIRRORED:
        left = _constant_for(right, sign, left, sides[0])
    return compare(story, place, sign, left, right)


def _asks_which_variable(story: Story, sign: str, left: Any, right: Any) -> bool:
    if sign in _ORDERS or story.random_kinds(left) != {Var}:
        return False
    if type(right) is dict and "in" in sign:
        return type(next(iter(right), left)) is Var
    if right == () and "in" in sign:
        return True
    is_alike = "in" in sign or (type(left) is Var) == (type(right) is Var)
    return is_alike and story.random_kinds(right) == {Var} and not story.work.tests_variables()


def _constant_for(var: Var, sign: str, value: Any, written: Syntax) -> Any:
    """The constant that a variable is tested against. A state that is spelt out must be one of its own."""
    domain = var.variable.domain
    if domain.clock and isinstance(value, str):
        return clock_number(domain.clock, value, written)
    if domain.clock in ("date", "datetime", "time") and type(value) is int:  # 2024-12-25 would be 1987.
        help = f'write it in quotes, as in "{EXAMPLES[domain.clock]}"'
        message = f"`{var.variable.name}` is a {domain.clock}, but this is the number {value}"
        raise Mistake("type-error", message, written, help=help)
    if domain.clock and "in" in sign and isinstance(value, tuple | Domain):
        return tuple([_constant_for(var, "==", item, written) for item in members(value)])
    if "in" in sign and isinstance(written, tree.ListDisplay | tree.SetDisplay | tree.Numbers):
        if isinstance(value, tuple | Domain | LooseSet):
            items = members(value)
            places = written.items if not isinstance(written, tree.Numbers) else [written] * len(items)
            return tuple([_constant_for(var, "==", *each) for each in zip(items, places, strict=True)])
    elif "in" not in sign and isinstance(value, SCALAR):
        if domain.kind == "labels" and sign in _ORDERS:
            message = f"the states of `{var.variable.name}` are strings, which have no order"
            raise Mistake("type-error", message, written, help="list the states after `in`")
        if isinstance(value, str) and sign in _ORDERS:
            raise Mistake("type-error", f"a bound on `{var.variable.name}` must be a number", written)
        is_state = domain.kind == "labels" or isinstance(value, str)
        if is_state and isinstance(written, tree.Constant | tree.Numbers) and domain.cell(value) is None:
            raise not_a_value(var.variable, value, written)
    return value


def compare(story: Story, place: Syntax, sign: str, left: Any, right: Any) -> Any:
    """True, False or an event."""
    if isinstance(left, DISTRIBUTIONS) or isinstance(right, DISTRIBUTIONS):
        help = "name a value that is drawn from it first, as in `let x ~ …`"
        raise Mistake("type-error", "a draw has no value to compare", help=help)
    if not (story.is_random(left) or story.is_random(right)):
        return operators.compare(story.work, place, sign, left, right)
    if "in" in sign:
        event = _contains(story, place, right, left)
        return event if sign == "in" else select(story, event, False, True, place)
    left, right = (operand(story, side, place) for side in story.read_all([left, right]))
    if CaseTable in (type(left), type(right)):
        return lift(story, partial(compare, story, place, sign), [left, right], sign, place)
    if type(left) is Formula:
        return unless_failed(reals.test(story, place, sign, left, right))
    if type(right) is Formula:
        return unless_failed(reals.test(story, place, _MIRRORED[sign], right, left))
    kinds = {type(left), type(right)}
    if sign in _ORDERS or not (LooseSet in kinds or kinds in ({tuple}, {dict})):
        return operators.compare(story.work, place, sign, left, right)
    if kinds != {tuple}:
        return compare(
            story, place, sign, *[enumerated(story, side, place, "compared") for side in (left, right)]
        )
    if len(left) != len(right):
        return sign == "!="
    story.require_draws(left + right)
    pairs = [compare(story, place, sign, *pair) for pair in zip(left, right, strict=True)]
    return join(story, pairs, sign == "!=", place)


def _contains(story: Story, place: Syntax, collection: Any, item: Any) -> Any:
    item, collection = operand(story, item, place), story.read(collection)
    if type(collection) is Filtered or (
        type(collection) in (tuple, LooseSet) and story.is_random(collection)
    ):
        items = collection.items if type(collection) is Filtered else members(collection)
        story.require_draws(item_values(items))
        return join(story, [_is_item(story, place, each, item) for each in items], True, place)
    if CaseTable in (type(item), type(collection)):
        return lift(story, partial(_contains, story, place), [collection, item], "in", place)
    if type(item) is Formula:
        return _contains_formula(story, place, collection, item)
    if story.is_random(item):
        return _contains(story, place, collection, enumerated(story, item, place, "looked for in a list"))
    return operators.compare(story.work, place, "in", item, collection)


def _is_item(story: Story, place: Syntax, candidate: Any, item: Any) -> Any:
    if type(candidate) is not Maybe:
        return compare(story, place, "==", item, candidate)
    equal = story.tables.attempt(partial(compare, story, place, "=="), [item, candidate.value], place)
    return select(story, all_hold(story, candidate.events, place), equal, False, place)


def _contains_formula(story: Story, place: Syntax, collection: Any, formula: Formula) -> Any:
    variable = formula.variables[0]
    if isinstance(collection, Domain) and collection.kind == "real":
        return True
    states = collection.states if isinstance(collection, Domain) else None
    if isinstance(states, range) and states.step == 1 and not formula.operator and variable.step == 1:
        bounds = [(">=", states.start), ("<", states.stop)]
        return all_hold(
            story, [reals.test(story, place, sign, formula, bound) for sign, bound in bounds], place
        )
    numbers = decided(story.work, tuple(members(collection)), "it decides a condition", place)
    story.work.spend(len(numbers))
    for number in numbers:
        if not isinstance(number, NUMBER):
            raise reals.not_a_number(formula, number)
    if formula.operator:
        return join(
            story,
            [unless_failed(reals.test(story, place, "==", formula, each)) for each in numbers],
            True,
            place,
        )
    cells = map(variable.var.variable.domain.cell, numbers)
    return reals.among(story, variable, [cell for cell in cells if cell is not None])
