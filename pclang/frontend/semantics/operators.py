"""What each operator and bracket does. Each gets the workspace, its expression and its operands."""

from collections.abc import Sequence
from typing import Any

from pclang.circuit import BOOL, Domain, Expression, operations
from pclang.diagnostics import Mistake
from pclang.frontend.semantics import nodes
from pclang.frontend.semantics.numbers import COMPARISONS, calculate
from pclang.frontend.semantics.params import decided
from pclang.frontend.semantics.values import (
    FAULT,
    NUMBER,
    QUANTITY,
    SCALAR,
    LooseSet,
    Node,
    StoryValue,
    Terms,
    Var,
    as_list,
    describe,
    members,
    show,
)
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_SUMMANDS = {Node, Terms}
_DECIDES_A_CONDITION, _IS_KEY = "it decides a condition", "it is a key or a member of a set"


def index(work: Workspace, place: tree.Index, operands: list[Any]) -> Any:
    target = operands[0]
    for position in range(1, len(operands)):
        key = operands[position]
        if type(target) is tuple and type(key) is int and 0 <= key < len(target):
            target = target[key]
        elif target is FAULT or key is FAULT:
            return FAULT
        else:
            at = place.indices[position - 1]
            target = _look_up(target, decided(work, key, "it is an index", at), at)
    return target


def _look_up(target: Any, key: Any, place: Syntax) -> Any:
    if isinstance(target, dict):
        if isinstance(key, (*SCALAR, Var)) and key in target:
            return target[key]
        mistake = Mistake("invalid-index", f"this map has no key {show(key)}", place)
        mistake.help = f"it is {show(target)}"
        if isinstance(key, str):
            mistake.misspelt = key, (each for each in target if isinstance(each, str))
        raise mistake
    if not (isinstance(target, tuple) or (isinstance(target, Domain) and target.is_finite)):
        help = "is a `*` missing before the bracket?" if isinstance(target, (*QUANTITY, Node)) else None
        raise Mistake("type-error", f"{describe(target)} cannot be indexed", help=help)
    if not isinstance(key, int):
        help = "`//` divides to a whole number" if isinstance(key, float) else None
        if isinstance(key, str):
            help = f"a state is never its position: write a map, as in `{{{show(key)}: …}}`"
        raise Mistake(
            "type-error", f"an index must be an integer, but this is {describe(key)}", place, help=help
        )
    items = members(target)
    if not 0 <= key < len(items):
        help = f"its indices are 0 to {len(items) - 1}" if items else "it is empty"
        help += ", and none counts from the end" * (key < 0)
        raise Mistake(
            "invalid-index", f"the index {show(key)} is outside {describe(target)}", place, help=help
        )
    return items[key]


def is_true(work: Workspace, place: Syntax, value: Any) -> bool:
    if type(value) is Expression:
        return not _test(work, place, "==", value, 0)
    if isinstance(value, Node):
        help = "nodes are combined with `*` and `+`, not with `and`, `or`, `not` or `if`"
        raise Mistake("type-error", "a condition cannot be a node", help=help)
    if isinstance(value, Var | StoryValue):
        help = "name a value that is drawn from it first, as in `let x ~ …`"
        raise Mistake("type-error", f"a condition cannot be {describe(value)}", help=help)
    return bool(value.states) or not value.is_finite if isinstance(value, Domain) else bool(value)


def unary(work: Workspace, place: tree.Unary, operands: list[Any]) -> Any:
    (value,) = operands
    if value is FAULT:
        return FAULT
    if place.operator == "not":
        return not is_true(work, place, value)
    if not isinstance(value, (*QUANTITY, Node)):
        raise Mistake("type-error", f"`{place.operator}` cannot be put before {describe(value)}")
    return _negate(value) if place.operator == "-" else value


def _negate(value: Any) -> Any:
    if isinstance(value, Node):
        return Node(value.number, -value.weight)
    if isinstance(value, Terms):
        value.weights = [-weight for weight in value.weights]
    if type(value) is Expression:
        return calculate("-", 0, value)
    return -value if isinstance(value, NUMBER) else value


def power(work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    return FAULT if FAULT in operands else calculate("**", *operands)


def add_open(work: Workspace, place: tree.Addition, operands: list[Any]) -> Any:
    """A sum of nodes is left open, for the `+`, `sum` or `normalize` around it."""
    if len(operands) == 2 and type(operands[0]) is type(operands[1]) is int:
        return calculate(place.operators[0], *operands)  # The usual index.
    if not _SUMMANDS.isdisjoint(map(type, operands)):
        if "-" in place.operators:
            if isinstance(operands[0], QUANTITY) and operands[0]:
                help = "a node has no complement: write the other case out, as in `[X = false]`"
                raise Mistake("type-error", "a node cannot be subtracted from a number", help=help)
            signed = zip(["+", *place.operators], operands, strict=True)
            operands = [_negate(operand) if sign == "-" else operand for sign, operand in signed]
        return nodes.gather(work, place, operands, place.operands)
    if FAULT in operands:
        return FAULT
    total = operands[0]
    if isinstance(total, tuple | str) and "-" not in place.operators and len(set(map(type, operands))) == 1:
        work.reserve(sum(map(len, operands)))
        return (
            "".join(operands) if isinstance(total, str) else tuple(item for each in operands for item in each)
        )
    for sign, operand in zip(place.operators, operands[1:], strict=True):
        total = calculate(sign, total, operand)
    return total


def add(work: Workspace, place: tree.Addition, operands: list[Any]) -> Any:
    total = add_open(work, place, operands)
    return nodes.complete(work, total) if type(total) is Terms else total


def multiply(work: Workspace, place: tree.Multiplication, operands: list[Any]) -> Any:
    first, second = operands[0], operands[1]
    if (
        type(first) in (float, Expression)
        and type(second) is Node
        and second.weight == 1
        and place.operators == ["*"]
    ):
        return Node(second.number, first)  # The usual term.
    if len(operands) == 2 and type(first) in NUMBER and type(second) in NUMBER:
        return calculate(place.operators[0], first, second)
    kinds = set(map(type, operands))
    if kinds == {Node} and set(place.operators) == {"*"}:
        return nodes.product(work, place, operands, place.operands)
    if Node not in kinds:
        return FAULT if FAULT in operands else _multiply_values(work, place, operands)
    weight: Any = 1
    factors: list[Any] = []
    places = []
    for sign, operand, at in zip(["*", *place.operators], operands, place.operands, strict=True):
        if isinstance(operand, QUANTITY) and (sign in ("*", "/") or not factors):
            weight = calculate(sign, weight, operand)
        elif sign == "*" or operand is FAULT:
            factors.append(operand)
            places.append(at)
        else:
            help = "nodes can be multiplied, added, and divided by a number"
            raise Mistake("type-error", f"`{sign}` cannot be used on a node in this way", help=help)
    node = factors[0] if len(factors) == 1 else nodes.product(work, place, factors, places)
    return node if node is FAULT or weight == 1 else Node(node.number, calculate("*", weight, node.weight))


def _multiply_values(work: Workspace, place: tree.Multiplication, operands: list[Any]) -> Any:
    total = operands[0]
    for sign, operand in zip(place.operators, operands[1:], strict=True):
        items, times = (operand, total) if isinstance(total, QUANTITY) else (total, operand)
        if isinstance(items, tuple | str):
            times = decided(work, times, "it is the length of a list", place)
        if sign == "*" and isinstance(items, tuple | str) and isinstance(times, int):
            work.reserve(len(items) * max(times, 0))
            total = items * max(times, 0) if items else items
        else:
            total = calculate(sign, total, operand)
    return total


def _test(work: Workspace, place: Syntax, sign: str, left: Any, right: Any) -> bool:
    """Compare numbers that depend on a `param`. They may change later, as long as the outcome stays."""
    operands = (right, left) if sign in (">", "<=") else (left, right)
    outcome = work.builder.expressions.apply(
        operations.EQUAL if sign in ("==", "!=") else operations.LESS, *operands
    )
    return bool(decided(work, outcome, _DECIDES_A_CONDITION, place)) == (sign in ("==", "<", ">"))


def compare(work: Workspace, place: Syntax, sign: str, left: Any, right: Any) -> Any:
    if work.builder.expressions.params:
        if "in" not in sign and isinstance(left, QUANTITY) and isinstance(right, QUANTITY):
            if Expression in (type(left), type(right)):
                return _test(work, place, sign, left, right)
        else:
            left = decided(work, left, _DECIDES_A_CONDITION, place)
            right = (
                right
                if "in" in sign and isinstance(right, dict)
                else decided(work, right, _DECIDES_A_CONDITION, place)
            )
    if sign in ("in", "not in"):
        return _contains(work, right, left) == (sign == "in")
    if isinstance(left, str):
        work.spend(len(left) // 64)
    if sign in ("==", "!="):
        return (work.identities.key(left) == work.identities.key(right)) == (sign == "==")
    if not any(isinstance(left, kind) and isinstance(right, kind) for kind in (NUMBER, str)):
        raise Mistake("type-error", f"`{sign}` cannot order {describe(left)} and {describe(right)}")
    return COMPARISONS[sign](left, right)


def _contains(work: Workspace, collection: Any, item: Any) -> bool:
    if isinstance(collection, tuple):
        work.spend(len(collection))
        return work.identities.key(item) in map(work.identities.key, collection)
    if isinstance(collection, str) and isinstance(item, str):
        work.spend(len(collection))
        return item in collection
    if isinstance(collection, dict | LooseSet):
        return isinstance(item, (*SCALAR, Var)) and item in collection
    if not isinstance(collection, Domain):
        raise Mistake("type-error", f"`in` needs a list, a map or a set, but this is {describe(collection)}")
    if isinstance(collection.states, range):
        return isinstance(item, NUMBER) and item % 1 == 0 and int(item) in collection.states
    return (collection.position(item) if collection.is_finite else collection.cell(item)) is not None


def unpack(work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    """One of the items of a list that a `for` gives several names to."""
    value, (position, count) = operands
    if value is FAULT:
        return FAULT
    if not isinstance(items := as_list(value), tuple) or len(items) != count:
        found = f"a list of {len(items):,}" if isinstance(items, tuple) else describe(value)
        help = "`zip(a, b)` and `enumerate(items)` make pairs; a loop over a map gives its keys"
        raise Mistake(
            "type-error", f"these {count} names need a list of {count} items, but get {found}", help=help
        )
    return items[position]


def make_list(work: Workspace, place: Syntax, items: Sequence[Any]) -> Any:
    return FAULT if FAULT in items else tuple(items)


def make_operands(work: Workspace, place: Syntax, items: Sequence[Any]) -> Any:
    """The list written inside `sum(…)` or `prod(…)`, which check the items around a faulty one."""
    return tuple(items)


def make_set(work: Workspace, place: Syntax, items: Sequence[Any]) -> Any:
    if FAULT in items:
        return FAULT
    items = decided(work, tuple(items), _IS_KEY, place)
    _check_keys(items, place.items if isinstance(place, tree.SetDisplay) else None)
    order = tuple(dict.fromkeys(items))
    kinds = set(map(type, order))
    if kinds <= {int} or kinds == {str}:
        return Domain("labels" if kinds == {str} else "integers", order)
    if kinds == {bool} and order == BOOL.states:
        return BOOL
    loose = LooseSet(order)
    loose.order = order
    return loose


def make_map(work: Workspace, place: Syntax, pairs: Sequence[Any]) -> Any:
    if FAULT in pairs:
        return FAULT
    places = [pair.key for pair in place.items] if isinstance(place, tree.MapDisplay) else None
    keys = decided(work, tuple([key for key, _ in pairs]), _IS_KEY, place)
    _check_keys(keys, places)
    return dict(zip(keys, [value for _, value in pairs], strict=True))


def _check_keys(keys: Sequence[Any], places: Sequence[Syntax] | None) -> None:
    """A comprehension, which has no `places`, may repeat a key as in Python."""
    first: dict[Any, int] = {}
    for position, key in enumerate(keys):
        place = places[position] if places else None
        if not isinstance(key, (*SCALAR, Var)):
            message = f"a key or a member must be a number, a string or a variable, not {describe(key)}"
            raise Mistake("type-error", message, place)
        if first.setdefault(key, position) != position and places:
            notes = [("first listed here", places[first[key]])]
            raise Mistake("invalid-value", f"{show(key)} is listed twice", place, notes=notes)
