"""Formulas of variables with too many values to list, and the tests that cut them into pieces."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pclang import limits
from pclang.circuit import Expression, Number
from pclang.circuit.events import BOTTOM, TOP, Cut
from pclang.diagnostics import Mistake
from pclang.frontend.semantics import builtins
from pclang.frontend.semantics.numbers import COMPARISONS, calculate
from pclang.frontend.semantics.params import decided
from pclang.frontend.semantics.values import QUANTITY, describe
from pclang.frontend.stories import solving
from pclang.frontend.stories.story import Story, cells_within
from pclang.frontend.stories.values import CaseTable, Failure, Formula, LeafVariable, Pieces, first_names
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

FUNCTIONS = ("exp", "log", "sqrt")
_MOST_OPERATIONS = 1_000_000  # In one formula, counting a shared part each time that it occurs.
_MOST_SOLVED_OPERATIONS = 500
_MOST_FLOORS = 1_000


def step(story: Story, place: Syntax, name: str, *operands: Any) -> Any:
    """The formula that applies one operator or function to these numbers and formulas."""
    inner = [operand for operand in operands if type(operand) is Formula]
    if not inner and name in FUNCTIONS:
        call = tree.Call(place.start, place.end, tree.Name(place.start, place.end, name), [], [])
        return builtins.FUNCTIONS[name](story.work, call, list(operands))
    if not inner or not all(isinstance(operand, (Formula, *QUANTITY)) for operand in operands):
        return calculate(name, *operands)
    if name == "/" and operands[1] == 0:
        return calculate(name, 1, 0)
    size, depth = 1 + sum(each.size for each in inner), 1 + max(each.depth for each in inner)
    if size > _MOST_OPERATIONS or depth > limits.NESTING:
        message = f"this function of {first_names(inner[0].variables)} has too many steps"
        raise Mistake("not-tractable", message, help="add many terms with `sum(…)`, not one by one")
    variables = tuple(dict.fromkeys([variable for each in inner for variable in each.variables]))
    key = name, *map(story.tables.key_of, operands)
    return story.once(key, lambda: Formula(name, operands, variables, size, depth))


# Listing.


def finite(story: Story, value: Any, place: Syntax, use: str) -> Any:
    """The value with each formula replaced by a table of its values.

    `use` completes the message "… cannot be …", for a formula that has too many values to list.
    """
    if type(value) is Formula:
        return _listed(story, value, {}, place, use)
    if type(value) is not CaseTable or Formula not in value.outcomes.kinds:
        return value
    options = [
        _listed(story, each, _bounds(value, position), place, use) if type(each) is Formula else each
        for position, each in enumerate(value.values)
    ]
    return story.tables.choose(value, options, place)


def _bounds(table: CaseTable, position: int) -> dict[LeafVariable, tuple[float, float]]:
    """The cells that each variable lies between wherever the table has this value, as in `min(N, 5)`."""
    bounds = {}
    for atom, states in zip(table.parents, np.nonzero(table.outcomes.index == position), strict=True):
        if type(atom) is Pieces:
            cuts = (BOTTOM, *atom.cuts, TOP)
            low, high = cuts[states.min()], cuts[states.max() + 1]
            bounds[atom.variable] = (
                math.nextafter(low.cell, math.inf) if low.after else low.cell,
                high.cell if high.after else math.nextafter(high.cell, -math.inf),
            )
    return bounds


def _listed(
    story: Story, formula: Formula, bounds: dict[LeafVariable, tuple[float, float]], place: Syntax, use: str
) -> Any:
    values = {}
    for variable in formula.variables:
        cells = cells_within(variable, *bounds.get(variable, (-math.inf, math.inf)), limits.RANDOM_VALUES)
        if cells is None:
            raise _too_many_values(variable, use)
        values[variable] = story.listed(variable, cells) if len(cells) else 0
    return _substituted(story, formula, values, place)


def _substituted(story: Story, formula: Any, values: dict[LeafVariable, Any], place: Syntax) -> Any:
    """With these constants or tables in the place of some of its variables."""
    if type(formula) is not Formula:
        return formula
    if not formula.operator:
        return values.get(formula.variables[0], formula)
    operands = [_substituted(story, operand, values, place) for operand in formula.operands]
    function = partial(step, story, place, formula.operator)
    if CaseTable in map(type, operands):
        return story.tables.apply(function, operands, formula.operator, place)
    return story.tables.attempt(function, operands, place)


def _too_many_values(variable: LeafVariable, use: str) -> Mistake:
    name = variable.var.variable.name
    message = f"`{name}` has too many values to list, so it cannot be {use}"
    if variable.step == 1:
        help = f"bound it, with `high=` in its family or as in `min({name}, 100)`"
    else:
        help = f"cut `{name}` into ranges, as in `0.9 if {name} > 0.5 else 0.1`, or round it with `floor`"
    return Mistake("not-tractable", message, help=help)


def floor(story: Story, place: Syntax, formula: Formula) -> Any:
    """The whole number below a formula, if the support of its variable bounds it."""
    variable, *others = formula.variables
    if not others and not variable.step:
        fixed = _with_present_numbers(story, formula, place)
        least, most = solving.extent(fixed, variable.support[0][0], variable.support[-1][1])
        if most - least <= _MOST_FLOORS:
            result: Any = math.floor(least)
            for whole in range(result + 1, math.floor(most) + 1):
                result = story.tables.select(test(story, place, ">=", formula, whole), whole, result, place)
            return result
    listed = finite(story, formula, place, "rounded down")
    return (
        story.tables.apply(math.floor, [listed], "floor", place)
        if type(listed) is CaseTable
        else math.floor(listed)
    )


# Testing.


def test(story: Story, place: Syntax, sign: str, formula: Formula, target: Any) -> Any:
    """The event `formula sign target`, where the target is a number or another formula."""
    if type(target) is Formula:
        formula, target = step(story, place, "-", formula, target), 0
    if not isinstance(target, QUANTITY):
        raise not_a_number(formula, target)
    if len(formula.variables) > 1:
        return _test_several(story, place, sign, formula, target)
    bound = float(decided(story.work, target, "it is a bound in a test", place))
    fixed = _with_present_numbers(story, formula, place)
    if fixed.size > _MOST_SOLVED_OPERATIONS:
        raise Mistake(
            "not-tractable", f"this function of {first_names(fixed.variables)} has too many steps to solve"
        )
    cuts, outcomes = _CutFinder(story, place, fixed, bound, COMPARISONS[sign]).pieces()
    return _on_pieces(story, fixed.variables[0], cuts, outcomes)


def not_a_number(formula: Formula, value: Any) -> Mistake:
    message = f"what {formula.description} is compared with must be a number, but this is {describe(value)}"
    return Mistake("type-error", message)


def among(story: Story, variable: LeafVariable, cells: Iterable[float]) -> Any:
    """The event that the variable has one of these cells."""
    cuts = [Cut(cell, after) for cell in sorted(set(cells)) for after in (False, True)]
    return _on_pieces(story, variable, cuts, [bool(piece % 2) for piece in range(len(cuts) + 1)])


def _on_pieces(story: Story, variable: LeafVariable, cuts: list[Cut], outcomes: list[Any]) -> Any:
    """The table with an outcome for each piece, but for those that the variable is never in."""
    kept = [
        (low, outcome)
        for (low, high), outcome in zip(pairwise([BOTTOM, *cuts, TOP]), outcomes, strict=True)
        if _is_reached(variable, low, high)
    ]
    atom = story.tables.pieces(variable, tuple([low for low, _ in kept[1:]]))
    return story.tables.make([atom], np.arange(len(kept)), [outcome for _, outcome in kept])


def _is_reached(variable: LeafVariable, low: Cut, high: Cut) -> bool:
    if variable.step == 1 and low.after and not high.after and high.cell - low.cell <= 1:
        return False
    return any(low < Cut(last, True) and Cut(first) < high for first, last in variable.support)


def _test_several(story: Story, place: Syntax, sign: str, formula: Formula, target: Number) -> Any:
    """List all the variables but one, and test that one in each case."""
    cells = {
        each: cells_within(each, -math.inf, math.inf, limits.RANDOM_VALUES) for each in formula.variables
    }
    endless = [variable for variable, listed in cells.items() if listed is None]
    if len(endless) > 1:
        message = f"this tests {first_names(endless)} together, and each has too many values to list"
        help = "test each against numbers, or give all but one of them finitely many values"
        raise Mistake("not-tractable", message, help=help)
    values = {
        variable: story.listed(variable, listed) for variable, listed in cells.items() if listed is not None
    }
    cases = _substituted(story, formula, values, place)

    def test_case(case: Any) -> Any:
        if type(case) is Formula:
            return test(story, place, sign, case, target)
        return COMPARISONS[sign](*decided(story.work, (case, target), "it decides a condition", place))

    if type(cases) is not CaseTable:
        return story.tables.attempt(test_case, [cases], place)
    return story.tables.choose(
        cases, [story.tables.attempt(test_case, [each], place) for each in cases.values], place
    )


def _with_present_numbers(story: Story, formula: Any, place: Syntax) -> Any:
    """A `param` in a test decides where the variable is cut, so it cannot change later."""
    if type(formula) is Expression:
        return decided(story.work, formula, "it is part of a test", place)
    if type(formula) is not Formula or not formula.operator or not story.work.builder.expressions.params:
        return formula
    return step(
        story, place, formula.operator, *[_with_present_numbers(story, x, place) for x in formula.operands]
    )


class _CutFinder:
    """Finds where a test on a formula of one variable changes its outcome, and the outcome in each piece."""

    def __init__(
        self, story: Story, place: Syntax, formula: Formula, target: float, holds: Callable[[Any, Any], bool]
    ) -> None:
        self._story, self._place = story, place
        self._formula, self._target, self._holds = formula, target, holds
        (self._variable,) = formula.variables

    def pieces(self) -> tuple[list[Cut], list[Any]]:
        """Each critical point is a piece of its own, and so is each stretch between two."""
        variable, formula, target = self._variable, self._formula, self._target
        if formula.operator:
            roots, breaks = solving.critical_points(formula, target)
            exact = variable.point_masses
        else:
            roots, breaks, exact = {target} if math.isfinite(target) else set(), set(), frozenset()
        points = sorted(self._nearest_cells(roots | breaks) | exact)
        samples = [_inside(low, high) for low, high in pairwise([-math.inf, *points, math.inf])]
        sides = [solving.side(formula, target, sample) for sample in samples]
        outcomes = [self._between(samples[0], sides[0])]
        for position, point in enumerate(points):
            changes_side = {sides[position], sides[position + 1]} == {-1, 1}
            is_crossing = changes_side and point in roots - breaks - exact
            # A root that rounding keeps from being exact is still where the two sides are equal.
            outcomes.append(self._holds(0, 0) if is_crossing and not variable.step else self._at(point))
            outcomes.append(self._between(samples[position + 1], sides[position + 1]))
        return [Cut(point, after) for point in points for after in (False, True)], outcomes

    def _nearest_cells(self, points: set[float]) -> set[float]:
        if not (step := self._variable.step):
            return points
        near = np.array(sorted(points))[:, None] + step * np.arange(-1, 2)
        recording = self._variable.var.variable.domain.recording
        return set((recording.record(near) if recording else np.round(near)).ravel().tolist())

    def _between(self, sample: float, side: int | None) -> Any:
        return self._at(sample) if side is None else self._holds(side, 0)

    def _at(self, point: float) -> Any:
        """As the language works it out for that number."""
        number = int(point) if self._variable.step == 1 and point.is_integer() else point
        value = _substituted(self._story, self._formula, {self._variable: number}, self._place)
        if type(value) is not Failure:
            return bool(self._holds(value, self._target))
        overflows = value.mistake is not None and value.mistake.rule == "limit-exceeded"
        side = solving.side(self._formula, self._target, point) if overflows else None
        return value if side is None else self._holds(side, 0)


def _inside(low: float, high: float) -> float:
    if math.isinf(low) and math.isinf(high):
        return 1.0
    if math.isinf(low) or math.isinf(high):
        edge, direction = (high, -1) if math.isinf(low) else (low, 1)
        return edge + direction * max(1.0, abs(edge) / 1024)
    return low / 2 + high / 2
