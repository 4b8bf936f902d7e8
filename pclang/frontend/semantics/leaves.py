"""Making leaves from the values of their parameters."""

from collections.abc import Iterable, Sequence
from typing import Any

from pclang.circuit import Expression, Number, Variable
from pclang.circuit.families import BY_NAME, Family
from pclang.circuit.families.multivariate import COORDINATE, NAME, joint_problems_of
from pclang.circuit.families.numbers import pack_numbers, present_arguments
from pclang.circuit.families.parameters import Parameter
from pclang.diagnostics import Mistake
from pclang.frontend.mistakes import Exhausted, wrap_in_normalize
from pclang.frontend.semantics.nodes import stand_in
from pclang.frontend.semantics.params import decided, present
from pclang.frontend.semantics.underflow import is_tiny
from pclang.frontend.semantics.values import (
    FAULT,
    NODE_HELP,
    NUMBER,
    Node,
    StoryValue,
    Var,
    as_list,
    describe,
    show,
)
from pclang.frontend.semantics.workspace import STEPS_PER_NODE, Workspace
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

FAMILIES = {name: family for name, family in BY_NAME.items() if name != "Indicator"} | {
    COORDINATE.name: COORDINATE
}
"""The families that a file can call by name."""


def indicator(work: Workspace, place: tree.IndicatorDisplay, operands: list[Any]) -> Node:
    var, value = operands
    if not _is_variable(work, var, place.variable) or value is FAULT:
        return stand_in(work, place, var)
    value = decided(work, value, "it is the value of an indicator", place.value)
    cell = var.variable.domain.cell(value)
    if cell is None:
        work.report(not_a_value(var.variable, value, place.value))
        return stand_in(work, place, var)
    if interval := var.variable.domain.interval(cell):  # All the numbers that are recorded as this one.
        return work.record(work.builder.leaf(BY_NAME["Uniform"], var.index, interval), place)
    return work.record(work.builder.leaf(BY_NAME["Indicator"], var.index, [cell]), place)


def not_a_value(variable: Variable, value: Any, place: Syntax) -> Mistake:
    rule = "domain-mismatch" if isinstance(value, (*NUMBER, str)) else "type-error"
    mistake = Mistake(rule, f"{describe(value)} is not a value of `{variable.name}`", place)
    mistake.help = f"its domain is `{show(variable.domain)}`"
    if variable.domain.kind == "labels" and isinstance(value, str):
        mistake.misspelt = value, map(str, variable.domain.states)
    elif variable.domain.kind == "bool":
        mistake.help = "its values are `false` and `true`" + ", without quotes" * isinstance(value, str)
    elif variable.domain.kind == "labels":
        mistake.help += ": a state is written as its value, never as its position"
    return mistake


def _is_variable(work: Workspace, value: Any, place: Syntax) -> bool:
    if value is not FAULT and not isinstance(value, Var):
        mistake = Mistake("type-error", f"a leaf is over one variable, but this is {describe(value)}", place)
        if isinstance(value, tuple):
            mistake.help = "pick one with an index, or make a leaf for each with `prod(… for x in …)`"
        elif isinstance(value, (*NUMBER, str)):
            mistake.help = "the variable comes first, as in `[X = 1]` or `Normal(X | …)`"
        work.report(mistake)
    return isinstance(value, Var)


def faulty_leaf(work: Workspace, place: Syntax, operands: list[Any]) -> Node:
    return stand_in(work, place, operands[0] if operands else None)


class LeafMaker:
    """Makes the leaves of one family whose parameters are written in one order."""

    def __init__(self, family: Family, names: Iterable[str]) -> None:
        self.family = family
        by_name = {parameter.name: parameter for parameter in family.parameters}
        self.parameters = [by_name[name] for name in names]
        self._names = [parameter.name for parameter in self.parameters]
        self._is_simple = type(family).joint_problems is Family.joint_problems and not any(
            each.is_list or each.allowed.whole or each.default is not None for each in family.parameters
        )

    def __call__(self, work: Workspace, call: Any, operands: list[Any]) -> Node:
        var, family = operands[0], self.family
        if type(var) is not Var and not _is_variable(work, var, call.arguments[0]):
            return stand_in(work, call)
        if (arguments := self.arguments(work, call, var, operands[1:])) is None:
            fits = var.variable.domain.kind in family.domain_kinds
            return stand_in(work, call, var if fits else None)  # It may be the variable that is wrong.
        table = work.builder.expressions
        numbers = pack_numbers(table, family, arguments) if table.params else family.pack(arguments)
        return work.record(work.builder.leaf(family, var.index, numbers), call)

    def arguments(self, work: Workspace, call: Any, var: Var, values: Sequence[Any]) -> dict[str, Any] | None:
        """The parameters by name, as numbers. None if they make no distribution, which is reported."""
        domain, family = var.variable.domain, self.family
        if domain.kind not in family.domain_kinds:
            work.report(self._mismatch(var, call))
            return None
        arguments = {}
        for position, parameter in enumerate(self.parameters):
            value = values[position]
            if type(value) is not float or parameter.is_list:
                value = self._convert(work, var, parameter, value, call.after_bar[position].right)
            if value is not FAULT:
                arguments[parameter.name] = value
        if len(arguments) < len(self.parameters):
            return None
        has_params = work.builder.expressions.params
        problems = family.problems(domain, present_arguments(arguments) if has_params else arguments)
        places = {given.left.name: given.right for given in call.after_bar} if problems else {}
        for mistake in problems:
            mistake.place = places.get(mistake.parameter, call)
            if mistake.rule == "weights-not-normalized" and mistake.help and mistake.parameter in places:
                mistake.repair = wrap_in_normalize(mistake.place)
            work.report(mistake)
        return None if problems else arguments

    def many(
        self,
        work: Workspace,
        variables: Sequence[Var],
        columns: Sequence[list[Any]],
        places: list[Syntax],
    ) -> range | None:
        """A leaf for each variable, from a column of floats for each parameter. None if any is wrong."""
        family = self.family
        work.foresee(work.steps + STEPS_PER_NODE * len(variables))
        if self._is_simple and len(columns) == 1:  # Then only the extremes need checking.
            (numbers,), allowed = columns, self.parameters[0].allowed
            if not (allowed.holds(min(numbers)) and allowed.holds(max(numbers))):
                return None
            if not {var.variable.domain.kind for var in set(variables)}.issubset(family.domain_kinds):
                return None
            sizes = [1] * len(numbers)
        else:
            numbers, sizes = [], []
            for var, row in zip(variables, zip(*columns, strict=True), strict=True):
                arguments = dict(zip(self._names, row, strict=True))
                if family.problems(var.variable.domain, arguments):
                    return None
                numbers += (packed := family.pack(arguments))
                sizes.append(len(packed))
        made = work.builder.listed_leaves(family, [var.index for var in variables], numbers, sizes)
        return work.record_all(made, places)

    def _mismatch(self, var: Var, call: tree.Call) -> Mistake:
        name, domain = var.variable.name, var.variable.domain
        fitting = [
            f"`{family.name}`"
            for family in FAMILIES.values()
            if domain.kind in family.domain_kinds and family is not COORDINATE
        ]
        message = f"`{self.family.name}` needs {self.family.domain_words}, but `{name}` is `{show(domain)}`"
        return Mistake("domain-mismatch", message, call, help=f"for `{name}` there is {', '.join(fitting)}")

    def _convert(self, work: Workspace, var: Var, parameter: Parameter, value: Any, place: Syntax) -> Any:
        """The parameter as floats and expressions, or FAULT."""
        try:
            if value is FAULT:
                return FAULT
            if parameter.allowed.whole or parameter.name == "edges":
                value = decided(work, value, f"it is the `{parameter.name}` of a leaf", place)
            if not parameter.is_list:
                return _as_number(value, f"`{parameter.name}`", place)
            if isinstance(value, dict) and var.variable.domain.is_finite:
                value = _in_domain_order(var.variable, value, place)
            return list(_as_numbers(work, f"`{parameter.name}`", value, place))
        except Exhausted:
            raise
        except Mistake as mistake:
            work.report(mistake)
            return FAULT


def _as_number(value: Any, role: str, place: Syntax) -> Number:
    if type(value) is Expression or is_tiny(value):  # A draw keeps the logarithm of a tiny probability.
        return value  # type: ignore[no-any-return]
    if not isinstance(value, NUMBER):
        message = f"{role} must be a number, but it is {describe(value)}"
        raise Mistake(
            "type-error", message, place, help=NODE_HELP if isinstance(value, Var | StoryValue) else None
        )
    try:
        return float(value)
    except OverflowError:
        raise Mistake("invalid-parameter", f"{role} is too large", place) from None


def _in_domain_order(variable: Variable, given: dict[Any, Any], place: Syntax) -> tuple[Any, ...]:
    for position, state in enumerate(given):
        if variable.domain.position(state) is None:
            at = place.items[position].key if isinstance(place, tree.MapDisplay) else place
            raise not_a_value(variable, state, at)
    return tuple(given.get(state, 0.0) for state in variable.domain.states)


# `MultivariateNormal`.


def multivariate_normal(work: Workspace, call: Any, operands: list[Any]) -> Node:
    """The operands are the list of variables, and then `mean` and `cov` in their written order."""
    if FAULT in operands:
        return stand_in(work, call)
    given = {
        each.left.name: (value, each.right) for each, value in zip(call.after_bar, operands[1:], strict=True)
    }
    try:
        variables = _joint_variables(operands[0], call.arguments[0])
        mean = _as_numbers(work, "`mean`", *given["mean"])
        rows, place = given["cov"]
        cov = [_as_numbers(work, "each row of `cov`", row, place) for row in _as_items("`cov`", rows, place)]
        numbers = present((mean, tuple(cov))) if work.builder.expressions.params else (mean, cov)
        for problem in joint_problems_of(len(variables), *numbers):
            raise work.placed(problem, given[problem.parameter][1] if problem.parameter else call)
    except Exhausted:
        raise
    except Mistake as mistake:
        work.report(mistake)
        return stand_in(work, call)
    first, size = len(work.builder.kinds), len(variables)
    node = work.builder.multivariate_normal([var.index for var in variables], mean, cov)
    if size > 1:
        work.edge_places += [call.arguments[0]] * size
        work.record_all(range(first, node), [call] * size)
    return work.record(node, call)


def _as_items(role: str, value: Any, place: Syntax) -> tuple[Any, ...]:
    if not isinstance(items := as_list(value), tuple):
        raise Mistake("type-error", f"{role} must be a list, but it is {describe(value)}", place)
    return items


def _as_numbers(work: Workspace, role: str, value: Any, place: Syntax) -> tuple[Number, ...]:
    items = _as_items(role, value, place)
    work.spend(len(items))
    item_role = f"each item of {role}"
    return tuple([item if type(item) is float else _as_number(item, item_role, place) for item in items])


def _joint_variables(value: Any, place: Syntax) -> Sequence[Var]:
    if not isinstance(value, tuple) or not all(type(each) is Var for each in value):
        message = f"`{NAME}` is over a list of variables, but this is {describe(value)}"
        raise Mistake("type-error", message, place, help=f"write `{NAME}([A, B] | mean=[…], cov=[[…], […]])`")
    seen: set[Var] = set()
    for var in value:
        name, domain = var.variable.name, var.variable.domain
        if domain.kind not in COORDINATE.domain_kinds:
            message = f"`{NAME}` needs {COORDINATE.domain_words}, but `{name}` is `{show(domain)}`"
            raise Mistake("domain-mismatch", message, place)
        if var in seen:
            raise Mistake("not-decomposable", f"`{name}` is listed twice", place)
        seen.add(var)
    return value
