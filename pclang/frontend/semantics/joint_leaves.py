"""Making a `MultivariateNormal` leaf from the values of its variables and parameters."""

from collections.abc import Sequence
from typing import Any

from pclang.circuit import Number
from pclang.circuit.families.multivariate import COORDINATE, NAME, joint_problems_of
from pclang.diagnostics import Mistake
from pclang.frontend.mistakes import Exhausted
from pclang.frontend.semantics.leaves import as_number
from pclang.frontend.semantics.nodes import stand_in
from pclang.frontend.semantics.params import present
from pclang.frontend.semantics.values import FAULT, Node, Var, as_list, describe, show
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax.tree import Syntax


def multivariate_normal(work: Workspace, call: Any, operands: list[Any]) -> Node:
    """The operands are the list of variables, and then `mean` and `cov` in their written order."""
    if FAULT in operands:
        return stand_in(work, call)
    given = {
        each.left.name: (value, each.right) for each, value in zip(call.after_bar, operands[1:], strict=True)
    }
    try:
        variables = _variables(operands[0], call.arguments[0])
        mean = _numbers(work, "`mean`", *given["mean"])
        rows, place = given["cov"]
        cov = [_numbers(work, "each row of `cov`", row, place) for row in _items("`cov`", rows, place)]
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


def _items(role: str, value: Any, place: Syntax) -> tuple[Any, ...]:
    if not isinstance(items := as_list(value), tuple):
        raise Mistake("type-error", f"{role} must be a list, but it is {describe(value)}", place)
    return items


def _numbers(work: Workspace, role: str, value: Any, place: Syntax) -> tuple[Number, ...]:
    items = _items(role, value, place)
    work.spend(len(items))
    if set(map(type, items)) == {float}:
        return items
    return tuple(as_number(item, f"each item of {role}", place) for item in items)


def _variables(value: Any, place: Syntax) -> Sequence[Var]:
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
