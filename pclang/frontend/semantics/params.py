"""A `param`'s numbers are `Expression`s, so that the circuit knows where each of them ends up."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pclang.circuit import Expression
from pclang.circuit.arrays import reachable_objects
from pclang.diagnostics import Mistake
from pclang.frontend.interpreter.definitions import Definition
from pclang.frontend.semantics.values import FAULT, NUMBER, as_list, describe
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_SLOWDOWN = 8  # Expressions take none of the evaluator's shortcuts for plain numbers.


def declare_param(work: Workspace, statement: tree.ParamStatement, operands: list[Any]) -> Any:
    """The same lists and maps, with an expression in the place of each number."""
    if operands[0] is FAULT:
        return FAULT
    table, numbers = work.builder.expressions, []
    if not table.params:
        work.budget *= _SLOWDOWN

    def entry(number: Any) -> Expression:
        if not isinstance(number, NUMBER):
            found = "a number of another `param`" if type(number) is Expression else describe(number)
            message = f"a `param` holds constant numbers, in lists and maps, but this one holds {found}"
            raise Mistake("type-error", message, statement.value, help="define it with `let`")
        work.spend(_SLOWDOWN)
        numbers.append(number)
        return Expression(table, len(table) + len(numbers) - 1, number)

    entries = replaced(operands[0], entry, ranges=True)
    shape = _shape(entries)
    table.declare(statement.name.name, np.reshape(np.array(numbers, float), -1 if shape is None else shape))
    return entries


def _shape(value: Any) -> tuple[int, ...] | None:
    """None if the lists differ in length. A map counts as the list of its values."""
    if type(value) is Expression:
        return ()
    items = value.values() if isinstance(value, dict) else value
    inner, *others = set(map(_shape, items)) or [()]
    return None if others or inner is None else (len(items), *inner)


def replaced(value: Any, change: Callable[[Any], Any], *, ranges: bool = False) -> Any:
    """The same lists and maps, with each other value changed. With `ranges`, a range counts as a list."""
    if isinstance(value, dict):
        return {key: replaced(item, change, ranges=ranges) for key, item in value.items()}
    if isinstance(items := as_list(value) if ranges else value, tuple):
        return tuple([replaced(item, change, ranges=ranges) for item in items])
    return change(value)


def present(value: Any) -> Any:
    """The value with each expression replaced by the number that it is now."""
    return replaced(value, lambda item: item.value if type(item) is Expression else item)


def decided(work: Workspace, value: Any, cause: str, place: Syntax) -> Any:
    """As `present`, for a value that shapes the circuit, whose `param`s must then never change it.

    `cause` completes the message "it cannot change, because …".
    """
    if not work.builder.expressions.params:
        return value

    def decide(item: Any) -> Any:
        work.spend(1)
        if type(item) is not Expression:
            return item
        if work.invocation:
            work.decisions.setdefault((work.invocation.definition, item), (cause, place))
        return item.value

    return replaced(value, decide)


def record_decisions(work: Workspace, definitions: Sequence[Definition]) -> None:
    """Freeze the expressions that `decided` noted for a variable or the root, but not for an `assert`."""
    if not work.decisions:
        return
    mentions: dict[int, list[int]] = {}  # Statements are known by their addresses.
    for definition in definitions:
        for use in definition.uses:
            mentions.setdefault(id(use.statement), []).append(id(definition.statement))
    roots = [id(each.statement) for each in definitions if each.kind in ("var", "circuit", "conditions")]
    needed = set(reachable_objects(roots, lambda statement: mentions.get(statement, ())))
    for (definition, expression), (cause, place) in work.decisions.items():
        is_own = work.reporter.source_of(place) is work.reporter.source
        if id(definition.statement) in needed or not is_own:
            expression.decide(cause, work.reporter.source.span(place) if is_own else None)
