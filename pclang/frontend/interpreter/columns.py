"""Array values, with which the machine runs a simple loop, as learned files have, once for all its items.

The compiler emits that loop's body a second time, with each operation `broadcast`. One that meets anything
unusual or wrong gives UNUSUAL, having changed nothing, and the machine then runs the loop item by item.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, repeat
from operator import getitem
from typing import Any

from pclang.circuit import Expression
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter.definitions import Definition
from pclang.frontend.interpreter.instructions import Instruction
from pclang.frontend.semantics import operators
from pclang.frontend.semantics.leaves import LeafMaker
from pclang.frontend.semantics.numbers import OPERATORS
from pclang.frontend.semantics.values import Node, Terms, Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

FEWEST_ITEMS = 4
UNUSUAL: Any = object()
_LARGEST_TOTAL = 2**62


@dataclass(slots=True, eq=False)
class Column:
    """A value for each item of the loop. Any other value is the same for them all."""

    items: Sequence[Any]


class _GiveUp(Exception):
    pass


def broadcast(body: Sequence[Instruction], term: Syntax | None) -> list[Instruction] | None:
    """The code for all items at once. None if it has jumps, or makes leaves other than as its last act.

    `term` is the body's expression, if its values are only added up.
    """
    code: list[Instruction] = []
    for position, (operation, a, b, place) in enumerate(body, 1):
        if operation in (op.CONSTANT, op.LOCAL):
            code.append((operation, a, b, place))
            continue
        if operation == op.CALL:
            kernel: Any = partial(_known_value, a)
        elif operation == op.APPLY and isinstance(a, LeafMaker) and position == len(body):
            kernel = partial(_leaves, a)
        elif operation == op.APPLY and a in _KERNELS:
            kernel = _terms if a is operators.multiply and place is term else _KERNELS[a]
        else:
            return None
        code.append((op.APPLY, partial(_attempt, kernel), b, place))
    return code


def _attempt(kernel: Callable[..., Any], work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    try:
        return UNUSUAL if UNUSUAL in operands else kernel(work, place, operands)
    except (_GiveUp, LookupError, OverflowError):
        return UNUSUAL


def _kinds(value: Any) -> set[type]:
    if type(value) is not Column:
        return {type(value)}
    return {int} if type(value.items) is range else set(map(type, value.items))


def _per_item(value: Any, *kinds: type) -> Iterable[Any]:
    """The value for each item of the loop. Gives up unless all are of these types."""
    if not _kinds(value).issubset(kinds):
        raise _GiveUp
    return value.items if type(value) is Column else repeat(value)


def _map(function: Callable[..., Any], *operands: Iterable[Any]) -> Any:
    results = map(function, *operands)
    return next(results) if set(map(type, operands)) == {repeat} else Column(list(results))


def _count(operands: list[Any]) -> int:
    """The number of items. A node that is the same for all must be made once for each."""
    for operand in operands:
        if type(operand) is Column:
            return len(operand.items)
    raise _GiveUp


def _known_value(definition: Definition, work: Workspace, place: Syntax, arguments: list[Any]) -> Any:
    """A definition's value, if it has been worked out before."""
    if Column in map(type, arguments):
        keys = zip(*[_per_item(argument, int, str) for argument in arguments], strict=False)
        values = Column(list(map(definition.results.__getitem__, keys)))
    else:
        values = definition.results[
            tuple([next(iter(_per_item(argument, int, str))) for argument in arguments])
        ]
    if object in _kinds(values):  # Faulty, or in progress.
        raise _GiveUp
    return values


def _index(work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    target, *keys = operands
    for key in keys:
        positions = _per_item(key, int)
        if (
            type(target) is tuple
            and type(positions) is range
            and 0 <= positions.start < positions.stop <= len(target)
        ):
            target = Column(target[positions.start : positions.stop : positions.step])
        elif (min(positions) if type(key) is Column else key) < 0:
            raise _GiveUp
        else:
            target = _map(getitem, _per_item(target, tuple), positions)
    return target


def _add(work: Workspace, place: tree.Addition, operands: list[Any]) -> Any:
    if len(operands) != 2:
        raise _GiveUp
    totals = _map(OPERATORS[place.operators[0]], *[_per_item(operand, int) for operand in operands])
    numbers = totals.items if type(totals) is Column else [totals]
    if max(-min(numbers), max(numbers)) > _LARGEST_TOTAL:
        raise _GiveUp
    return totals


def _weights_and_nodes(place: tree.Multiplication, operands: list[Any]) -> tuple[list[Any], list[Node]]:
    if place.operators != ["*"]:
        raise _GiveUp
    count = _count(operands)
    weights, nodes = (
        list(islice(_per_item(operands[0], float, int, Expression), count)),
        list(islice(_per_item(operands[1], Node), count)),
    )
    if {node.weight for node in nodes} != {1}:
        raise _GiveUp
    return weights, nodes


def _weigh(work: Workspace, place: tree.Multiplication, operands: list[Any]) -> Column:
    weights, nodes = _weights_and_nodes(place, operands)
    return Column(list(map(Node, [node.number for node in nodes], weights)))


def _terms(work: Workspace, place: tree.Multiplication, operands: list[Any]) -> Column:
    """`weight * node` for each item, as the terms of one sum."""
    weights, nodes = _weights_and_nodes(place, operands)
    return Column([Terms(place, [node.number for node in nodes], weights, [place] * len(nodes))])


_KERNELS: dict[object, Callable[[Workspace, Any, list[Any]], Any]] = {
    operators.index: _index,
    operators.add: _add,
    operators.multiply: _weigh,
}


def _leaves(maker: LeafMaker, work: Workspace, call: Syntax, operands: list[Any]) -> Column:
    count = _count(operands)
    variables, *columns = (each if type(each) is Column else Column([each] * count) for each in operands)
    _per_item(variables, Var)
    floats: list[list[Any]] = []
    for parameter, column in zip(maker.parameters, columns, strict=True):
        if parameter.is_list:
            work.spend(sum(map(len, _per_item(column, tuple))))
            _per_item(Column(list(chain.from_iterable(column.items))), float, int)
            floats.append([list(map(float, items)) for items in column.items])
        else:
            floats.append(list(map(float, _per_item(column, float, int))))
    if (leaves := maker.many(work, variables.items, floats, [call] * count)) is None:
        raise _GiveUp
    work.blocks.append(leaves)
    return Column(list(map(Node, leaves)))
