"""The values that an expression can have.

Numbers and strings are Python's, a list is a tuple, a map is a dict, and a set or a range is a `Domain`.
A number that depends on a `param` is an `Expression`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from pclang.circuit import Domain, Expression, Number, Variable
from pclang.diagnostics import Mistake
from pclang.syntax.literals import spell_value
from pclang.syntax.tree import Syntax

if TYPE_CHECKING:
    from pclang.frontend.interpreter.definitions import Invocation

NUMBER = (int, float)
QUANTITY = (int, float, Expression)
"""Numbers, and those that depend on a `param`."""
SCALAR = (int, float, str)
NODE_HELP = "write the model with `~`, or add a term for each value, as in `0.3 * [A = true] * … + …`"
FAULT: Any = object()
"""The value of what has been reported as wrong. Using it gives it again, and no further report."""


@dataclass(slots=True, eq=False)
class Var:
    """A random variable."""

    index: int
    variable: Variable
    draw: "Invocation | None" = None
    """What draws it, if it has a `~`."""
    value: Any = None
    """Its random value, once `Story.read` has worked that out."""


class StoryValue:
    """A random value or a draw: see `stories.values`."""

    __slots__ = ()
    description = "a random value"


@dataclass(slots=True, eq=False)
class Node:
    """A node of the circuit, with the numbers that it has been multiplied by so far."""

    number: int
    weight: Number = 1


@dataclass(slots=True, eq=False)
class Terms:
    """A sum that can still take terms. It exists only as an operand of `+`, `sum` or `normalize`."""

    place: Syntax
    nodes: list[int]
    weights: list[Number]
    places: list[Syntax]
    has_fault: bool = False


class LooseSet(frozenset[Any]):
    """A set that cannot be a domain, such as `{0.5, 1.5}`."""

    order: tuple[Any, ...]


def members(value: Any) -> Sequence[Any]:
    """The items that a loop over the value visits."""
    if isinstance(value, tuple):
        return value
    if isinstance(value, Domain) and value.is_finite:
        return value.states
    if isinstance(value, dict):
        return tuple(value)
    if isinstance(value, LooseSet):
        return value.order
    help = None
    if isinstance(value, Var):
        help = f"its values are `states({value.variable.name})`"
    elif isinstance(value, int):
        help = f"did you mean `range({show(value)})`?"
    raise Mistake("type-error", f"expected a list, a map or a finite set, found {describe(value)}", help=help)


def as_list(value: Any) -> Any:
    """A range stands for the list of its numbers. Any other value stays as it is."""
    return tuple(value.states) if isinstance(value, Domain) and isinstance(value.states, range) else value


def describe(value: Any) -> str:
    """Such as "the number 3", or "a list"."""
    if type(value) is Expression:
        value = value.value
    if isinstance(value, bool):
        return f"`{show(value)}`"
    if isinstance(value, SCALAR):
        return f"the {'string' if isinstance(value, str) else 'number'} {show(value)}"
    if isinstance(value, Var):
        return f"the variable `{show(value)}`"
    if isinstance(value, StoryValue):
        return value.description
    if isinstance(value, Domain):
        return f"the domain `{show(value)}`"
    if isinstance(value, tuple):
        return "an array of variables" if value and isinstance(value[0], Var) else "a list"
    return "a map" if isinstance(value, dict) else "a set" if isinstance(value, LooseSet) else "a node"


def leaf_advice(*values: Any) -> str | None:
    """Advice for a variable, a random value or a draw that stands where a node should."""
    for value in values:
        item = value[0] if isinstance(value, tuple) and value else value
        if isinstance(item, Var) and (item is value or len(value) == 1):
            name = item.variable.name
            if item.variable.domain.kind == "bool":
                return f"write `[{name} = true]` for an indicator, or `Bernoulli({name} | p=…)`"
            return (
                f"a variable enters a circuit through a leaf, such as `[{name} = …]` or `Family({name} | …)`"
            )
        if isinstance(item, StoryValue) and item.description == "a draw":
            return "a leaf names its variable, as in `Normal(X | mean=0, sd=1)`; a draw belongs after a `~`"
        if isinstance(item, StoryValue) and item is not value:
            return "an indicator fixes one variable to one value: add or multiply several such as `[A = 1]`"
        if isinstance(item, StoryValue):
            return NODE_HELP
    return None


def show(value: Any, depth: int = 2) -> str:
    """The value as a file would spell it, cut short."""
    if type(value) is int and abs(value) < 2**64:  # The arguments in most names of nodes.
        return str(value)
    if type(value) is Expression:
        value = value.value
    if isinstance(value, str):
        return spell_value(value if len(value) <= 40 else value[:40] + "…")
    if isinstance(value, NUMBER):
        text = spell_value(value)
        return text if len(text) <= 30 else f"{text[:20]}… ({len(text)} digits)"
    if isinstance(value, Var):
        return value.variable.name
    if isinstance(value, Domain) and (not value.is_finite or value.kind == "bool"):
        return str(value)
    if isinstance(value, Domain) and isinstance(value.states, range) and value.states.step == 1:
        return str(value)
    if not isinstance(value, tuple | dict | Domain | LooseSet):
        return f"<{value.description}>" if isinstance(value, StoryValue) else "<node>"
    items = value if isinstance(value, dict) else members(value)
    shown = [
        show(item, depth - 1) + (f": {show(value[item], depth - 1)}" if isinstance(value, dict) else "")
        for item in islice(items, 6 if depth else 0)
    ]
    text = ", ".join(shown + ["…"] * (len(items) > len(shown)))
    return f"[{text}]" if isinstance(value, tuple) else f"{{{text}}}"
