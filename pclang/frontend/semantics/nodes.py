"""Making sums and products."""

import math
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any

from pclang.circuit import Expression, Number
from pclang.circuit.families import BY_NAME
from pclang.circuit.families.parameters import adds_up
from pclang.diagnostics import Mistake
from pclang.frontend.mistakes import wrap_in_normalize
from pclang.frontend.semantics.numbers import calculate, too_large
from pclang.frontend.semantics.params import present
from pclang.frontend.semantics.underflow import SMALLEST, is_tiny
from pclang.frontend.semantics.values import (
    FAULT,
    NUMBER,
    QUANTITY,
    Node,
    Terms,
    Var,
    describe,
    leaf_advice,
    show,
)
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax.tree import Syntax

_NOTED_TERMS = 6
_STEPS_PER_FACTOR = 100
_HUGE = 1e290  # Any number of smaller weights has a total that is a float.


def stand_in(work: Workspace, place: Syntax, variable: Any = None) -> Node:
    """A leaf in the place of a faulty one. With no variable, it silences the checks on scope above it."""
    index = variable.index if isinstance(variable, Var) else -1
    node = work.record(work.builder.leaf(BY_NAME["Bernoulli"], index, [0.5]), place)
    work.stand_ins.add(node.number)
    return node


def not_a_node(value: Any, demand: str, place: Syntax | None) -> Mistake:
    help = leaf_advice(value)
    if help is None and isinstance(value, tuple):
        help = "`prod(…)` and `sum(…)` combine the items of a list"
    return Mistake("type-error", f"{demand}, but this is {describe(value)}", place, help=help)


def plain_product(work: Workspace, place: Syntax, children: Sequence[int], places: Sequence[Syntax]) -> Node:
    work.edge_places += places
    return work.record(work.builder.product(children), place)


def product(work: Workspace, place: Syntax, factors: Sequence[Any], places: Sequence[Syntax]) -> Any:
    """One product node for the factors that are nodes, weighted by those that are numbers."""
    children = [factor.number for factor in factors if type(factor) is Node and factor.weight == 1]
    if len(children) == len(factors) > 0:  # The usual product.
        return plain_product(work, place, children, places)
    if not children and Node not in map(type, factors):
        return FAULT if FAULT in factors else reduce(partial(calculate, "*"), [1, *factors])
    children, child_places = [], []
    weight: Number = 1
    has_fault = False
    for factor, at in zip(factors, places, strict=True):
        if type(factor) is Node:
            children.append(factor.number)
            child_places.append(at)
            if factor.weight != 1:
                weight = calculate("*", weight, factor.weight)
        elif isinstance(factor, QUANTITY):
            weight = calculate("*", weight, factor)
        else:
            has_fault = True
            if factor is not FAULT:
                work.report(not_a_node(factor, "a factor must be a number or a node", at))
    node = plain_product(work, place, children, child_places)
    node.weight = weight
    return FAULT if has_fault else node


def gather(work: Workspace, place: Syntax, operands: Iterable[Any], places: Iterable[Syntax]) -> Terms:
    """The operands as the terms of one sum."""
    terms = Terms(place, [], [], [])
    for operand, at in zip(operands, places, strict=False):
        if type(operand) is Node:
            terms.nodes.append(operand.number)
            terms.weights.append(operand.weight)
            terms.places.append(at)
        elif type(operand) is Terms:
            terms.nodes += operand.nodes
            terms.weights += operand.weights
            terms.places += operand.places
            terms.has_fault |= operand.has_fault
        elif not (isinstance(operand, QUANTITY) and operand == 0):  # An empty `sum` is 0, and adds nothing.
            terms.has_fault = True
            if operand is not FAULT:
                work.report(not_a_node(operand, "only a node can be added to a node", at))
    return terms


def complete(work: Workspace, terms: Terms, *, any_total: bool = False) -> Node:
    """Make the sum's node, and check its weights."""
    table = work.builder.expressions
    weights: list[Any] = terms.weights
    if table.params:
        weights = [each.value if type(each) is Expression else each for each in weights]
    if mistake := weights_mistake(terms, weights, any_total):
        work.report(mistake)
        terms.weights = [max(-_HUGE, min(weight, _HUGE)) for weight in weights]
    elif table.params and not any_total and not terms.has_fault:
        terms.weights = table.shares(terms.weights)
    elif any_total and not terms.has_fault and is_tiny(largest := max(weights)):
        return _with_tiny_weights(work, terms, largest)
    if terms.has_fault:
        terms.nodes.append(stand_in(work, terms.place).number)
        terms.weights.append(1)
        terms.places.append(terms.place)
    work.edge_places += terms.places
    return work.record(work.builder.sum(terms.nodes, terms.weights), terms.place)


def _with_tiny_weights(work: Workspace, terms: Terms, largest: Any) -> Node:
    """An unnormalised sum's weights keep their ratios, and sums of one term above it supply their size."""
    if Expression in map(type, terms.weights):
        raise _too_small_for_a_param(terms.place)
    count = math.ceil(-largest.log / math.log(_HUGE))
    work.spend(_STEPS_PER_FACTOR * count)
    terms.weights = [calculate("/", weight, largest) for weight in terms.weights]
    node = complete(work, terms, any_total=True)
    for _ in range(count):
        work.edge_places.append(terms.place)
        node = work.record(work.builder.sum([node.number], [math.exp(largest.log / count)]), terms.place)
    return node


def _too_small_for_a_param(place: Syntax | None) -> Mistake:
    message = "these weights are too small for a `param` to be part of them"
    help = "subtract a constant in each exponent, so that the largest is near 0"
    return Mistake("invalid-value", message, place, help=help)


def weights_mistake(terms: Terms, weights: Sequence[float], any_total: bool = False) -> Mistake | None:
    """Why these are not the weights of a mixture, if they are not."""
    if min(weights) < 0:
        position = next(position for position, weight in enumerate(weights) if weight < 0)
        return Mistake(
            "negative-weight",
            f"term {position + 1} of this sum has the negative weight {show(weights[position])}",
            terms.place,
            notes=[(f"weight {show(weights[position])}", terms.places[position])],
            help="a sum is a mixture: its weights are probabilities",
        )
    total = math.fsum(weights) if max(weights) < _HUGE else math.inf
    if any_total:
        return too_large(terms.place) if total == math.inf else None
    if adds_up(total) or (terms.has_fault and total < 1):
        return None
    mistake = Mistake("weights-not-normalized", "", terms.place)
    mistake.message = f"the weights of this sum add up to {total:.9g}{' or more' * terms.has_fault}, not 1"
    if len(weights) <= _NOTED_TERMS and len({at.start for at in terms.places}) == len(weights) > 1:
        mistake.notes = [(f"weight {show(w)}", at) for w, at in zip(weights, terms.places, strict=True)]
    if 0 < max(weights) < math.inf:
        mistake.help = "change the weights, or wrap the sum in `normalize(…)` to scale them"
        mistake.repair = wrap_in_normalize(terms.place)
    return mistake


def scaled(work: Workspace, given: Sequence[Any]) -> list[Number]:
    """The same ratios, adding up to 1."""
    weights: list[Any] = [each.value if type(each) is Expression else each for each in given]
    for weight in weights:
        if not isinstance(weight, NUMBER):
            message = f"`normalize` takes a sum or numbers, but one item here is {describe(weight)}"
            raise Mistake("type-error", message)
        if weight < 0:
            raise Mistake("negative-weight", f"cannot normalize the negative weight {show(weight)}")
    largest = max(weights, default=0)
    if not 0 < largest < math.inf:
        message = f"cannot normalize weights that add up to {show(largest)}"
        raise Mistake("weights-not-normalized", message)
    if any(map(is_tiny, weights)) and Expression not in map(type, given):
        total = sum(weight / largest for weight in weights)
        return [weight / largest / total for weight in weights]
    if largest < SMALLEST and Expression in map(type, given):
        raise _too_small_for_a_param(None)
    if largest > _HUGE:
        given = [weight / largest for weight in given]
    return work.builder.expressions.shares(given, scale=True)


def normalize_terms(work: Workspace, terms: Terms) -> Node:
    if min(present(tuple(terms.weights))) >= 0:
        try:
            terms.weights = scaled(work, [1] * len(terms.weights) if terms.has_fault else terms.weights)
        except Mistake as mistake:
            mistake.place = terms.place
            work.report(mistake)
            terms.weights, terms.has_fault = [0] * len(terms.weights), True
    return complete(work, terms)


def as_root(work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    """A weight that is left over at the root makes a sum of one term."""
    (root,) = operands
    if root is not FAULT and not isinstance(root, Node):
        raise not_a_node(root, "the circuit must be a node", place)
    return root if root is FAULT or root.weight == 1 else complete(work, gather(work, place, [root], [place]))
