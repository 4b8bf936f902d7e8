"""Domains, such as `real(step=0.1)` or `date(min=…)`, and declaring variables over them."""

import math
from collections.abc import Iterable
from itertools import product
from typing import Any

from pclang import limits
from pclang.circuit import Domain, Variable, clocks
from pclang.circuit.variables import RECORDING_ARGUMENTS, clock_domain, recorded_real
from pclang.diagnostics import Mistake
from pclang.frontend.interpreter.definitions import Definition, Invocation
from pclang.frontend.printing.spelling import array_element
from pclang.frontend.semantics.params import decided
from pclang.frontend.semantics.values import FAULT, NUMBER, LooseSet, Var, describe, show
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_LARGEST_EXACT = 2**53
_STEPS_PER_STATE = 8


# Domains.


def domain_argument_mistake(call: tree.Call) -> Mistake | None:
    """What is wrong with the names of the arguments, before any value is known."""
    seen = set()
    for item in call.arguments + call.after_bar:
        name = (
            item.left.name if isinstance(item, tree.Equation) and isinstance(item.left, tree.Name) else None
        )
        if name not in RECORDING_ARGUMENTS or name in seen or call.after_bar:
            message = f"`{call.function.name}` takes `step`, `min` and `max`, each by name and at most once"
            return Mistake("type-error", message, item, help="write `real(step=0.01, min=0)`")
        seen.add(name)
    return None


def make_domain(work: Workspace, call: Any, operands: list[Any]) -> Any:
    """`real(step=…, min=…, max=…)`, and the same for dates, times and durations."""
    if FAULT in operands:
        return FAULT
    name, given = call.function.name, {}
    for item, value in zip(call.arguments, operands, strict=True):
        if name != "real" and item.left.name != "step" and isinstance(value, str):
            value = clock_number(name, value, item.right)
        given[item.left.name] = value
        if not isinstance(value, NUMBER):
            message = f"`{item.left.name}` must be a number, but it is {describe(value)}"
            raise Mistake("type-error", message, item.right)
    try:
        return recorded_real(**given) if name == "real" else clock_domain(name, **given)
    except (ValueError, OverflowError) as error:
        raise Mistake("invalid-value", str(error)) from None


def clock_number(clock: clocks.Clock, text: Any, place: tree.Syntax) -> float:
    """The days or seconds that `text` spells."""
    cell = clocks.cell_of(clock, text)
    if cell is None:
        help = f'write it as in "{clocks.EXAMPLES[clock]}"'
        raise Mistake("invalid-value", f"{show(text)} is not a {clock}", place, help=help)
    return cell


def names_a_domain(call: tree.Call) -> bool:
    """`date(min="2024-06-01")` is a domain, and `date("2024-06-01")` a number."""
    name = call.function.name
    return name == "real" or (name in clocks.CLOCKS and tree.Equation in map(type, call.arguments))


def check_domain(work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    (domain,) = operands
    if domain is FAULT:
        return FAULT
    if not isinstance(domain, Domain):
        help = (
            'a domain is `bool`, `count`, `real`, a `range`, or a set of strings or of integers: `{"a", "b"}`'
        )
        if isinstance(domain, int) and domain > 1:
            help = f"did you mean `range({show(domain)})`?"
        found = f"{describe(domain)}, `{show(domain)}`" if isinstance(domain, LooseSet) else describe(domain)
        raise Mistake("type-error", f"expected a domain, found {found}", help=help)
    if domain.is_finite and not domain.states:
        raise Mistake("invalid-value", "this domain has no states")
    if len(domain.states) > limits.STATES:
        message = f"this domain has {len(domain.states):,} states, and the limit is {limits.STATES:,}"
        raise Mistake("limit-exceeded", message)
    work.spend(0 if isinstance(domain.states, range) else len(domain.states))
    if domain in work.domains:
        return work.domains[domain]
    work.spend(_STEPS_PER_STATE * len(domain.states))
    if domain.kind == "integers" and max(map(abs, domain.states)) > _LARGEST_EXACT:  # type: ignore[arg-type]
        raise Mistake("limit-exceeded", "a state past 2 ** 53 cannot be told from its neighbours in a row")
    return work.domains.setdefault(domain, domain)


# Variables.


def declare(
    draw: Definition | None, is_own: bool, work: Workspace, place: tree.Declared, operands: list[Any]
) -> Any:
    """A variable, or with sizes an array of them. One that an imported file has too is the same variable."""
    if FAULT in operands:
        return FAULT
    domain, sizes = operands[0], [_size(work, *each) for each in zip(operands[1:], place.sizes, strict=True)]
    if max([len(work.variables) + math.prod(sizes), math.prod(filter(None, sizes))]) > limits.VARIABLES:
        raise Mistake("limit-exceeded", f"this makes more than {limits.VARIABLES:,} variables")
    name = place.name.name
    work.spend(math.prod(sizes) * (_STEPS_PER_STATE + len(name) // 8))
    declared: list[Any] = []
    for indices in product(*map(range, sizes)):
        variable = Variable(name + "".join([f"[{index}]" for index in indices]), domain)
        if variable.name in work.imported:
            var = _shared(work, variable, place)
        else:
            work.variables.append(var := Var(len(work.variables), variable))
        if draw and is_own:
            var.draw = Invocation(draw, indices, place.name)
        declared.append(var)
    for axis in reversed(range(len(sizes))):
        size = sizes[axis]
        declared = [tuple(declared[row * size : (row + 1) * size]) for row in range(math.prod(sizes[:axis]))]
    return declared[0]


def _size(work: Workspace, size: Any, place: Syntax) -> int:
    if isinstance(place, tree.For):
        if not (
            isinstance(size, Domain)
            and isinstance(size.states, range)
            and size.states == range(len(size.states))
        ):
            message = f"an array's indices are a `range(N)`, but this is {describe(size)}"
            raise Mistake("type-error", message, place.values, help="they always start at 0")
        return len(size.states)
    size = decided(work, size, "it is the size of an array", place)
    if type(size) is not int or size < 0:
        rule = "invalid-value" if type(size) is int else "type-error"
        raise Mistake(rule, f"a size must be a whole number from 0, but this is {describe(size)}", place)
    return size


def share(work: Workspace, variable: Variable, place: tree.Import, owner: tree.Import) -> Var:
    """The one variable of this name that all imported files have. `owner` is where its column would go."""
    if variable.name not in work.imported:
        work.variables.append(Var(len(work.variables), variable))
        work.imported[variable.name] = work.variables[-1], owner
    return _shared(work, variable, place.path)


def _shared(work: Workspace, variable: Variable, place: Syntax) -> Var:
    var, owner = work.imported[variable.name]
    if not agree(var.variable.domain, variable.domain):
        ours, theirs = show(variable.domain), show(var.variable.domain)
        message = f"`{variable.name}` is `{ours}` here, but `{theirs}` in `{owner.name.name}`"
        help = "a name that two files declare is one variable, so it must have one domain"
        work.report(
            Mistake("domain-mismatch", message, place, notes=[("imported here", owner.path)], help=help)
        )
    return var


def agree(a: Domain, b: Domain) -> bool:
    """Whether they have the same values in the same order, however those are written."""
    return a == b or (a.is_finite and a.kind == b.kind and tuple(a.states) == tuple(b.states))


def flattened(array: Any) -> list[Any]:
    """The items of an array with any number of indices, in the order of their columns."""
    items = [array]
    while items and isinstance(items[0], tuple | dict) and len(set(map(type, items)) - {tuple, dict}) == 0:
        items = [item for row in items for item in (row.values() if isinstance(row, dict) else row)]
    return items


def by_name(variables: Iterable[Var]) -> dict[str, Any]:
    """Each variable under its column's name, and those such as `X[0]` under their array's name too.

    An array that lacks some of its variables is a map from the indices that it has.
    """
    named: dict[str, Any] = {var.variable.name: var for var in variables}
    newest = named
    while newest:
        arrays: dict[str, dict[int, Any]] = {}
        for name, value in newest.items():
            if (element := array_element(name)) and element[0] not in named:
                arrays.setdefault(element[0], {})[element[1]] = value
        newest = {
            name: tuple([array[index] for index in range(len(array))])
            if max(array) == len(array) - 1
            else array
            for name, array in arrays.items()
        }
        named = named | newest
    return named
