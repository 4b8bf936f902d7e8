"""Distributions as values: a family with its parameters, a `Choice`, and mixtures of those."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import Expression, Number
from pclang.circuit.arrays import Ints, select_segments, starts_of
from pclang.circuit.expressions import NO_EXPRESSION
from pclang.diagnostics import Mistake
from pclang.frontend.semantics import nodes
from pclang.frontend.semantics.leaves import LeafMaker
from pclang.frontend.semantics.numbers import calculate
from pclang.frontend.semantics.params import present
from pclang.frontend.semantics.underflow import log_of
from pclang.frontend.semantics.values import FAULT, QUANTITY, Terms, describe, members
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories.logic import choose, enumerated, lift, operand, unless_failed
from pclang.frontend.stories.story import RANDOM, Story
from pclang.frontend.stories.values import (
    DISTRIBUTIONS,
    CaseTable,
    Drawn,
    EvenDraw,
    FamilyDraw,
    Mixture,
    cases_of,
)
from pclang.knowledge import Entries
from pclang.syntax import tree
from pclang.syntax.tree import Syntax


def family_draw(
    maker: LeafMaker, call: tree.Call, work: Workspace, place: Syntax, operands: list[Any]
) -> Any:
    """`Normal(mean=…, sd=…)`. `call` has the parameters after its bar, as a leaf would."""
    if FAULT in operands:
        return FAULT
    story = work.story
    story.require_draws(operands)
    arguments = []
    for value, equation, parameter in zip(operands, call.after_bar, maker.parameters, strict=True):
        given = equation.right  # type: ignore[attr-defined]
        try:
            arguments.append(
                enumerated(story, value, given, f"the `{parameter.name}` of `{maker.family.name}`")
            )
        except Mistake as mistake:
            if mistake.rule != "not-tractable" or (maker.family.name, parameter.name) != ("Normal", "mean"):
                raise work.placed(mistake, given) from None
            arguments.append(story.read(value))  # It keeps its formulas, for `linear`.

    def make(*known: Any) -> FamilyDraw:
        return story.once(
            (id(call), *map(story.tables.key_of, known)), lambda: FamilyDraw(maker, call, known)
        )

    return lift(story, make, arguments, id(call), place)


def even_draw(work: Workspace, call: tree.Call, operands: list[Any]) -> Any:
    """`Choice(of=…)`"""
    if operands[0] is FAULT:
        return FAULT
    story = work.story

    def make(collection: Any) -> EvenDraw:
        if not members(collection):
            raise Mistake("invalid-parameter", "`Choice` needs at least one item, but `of` is empty")
        key = id(call), story.tables.key_of(collection)
        return story.once(key, lambda: EvenDraw(members(collection), call))

    return lift(story, make, [operand(story, operands[0], call)], id(call), call)


def mix(story: Story, place: Syntax, sign: str, left: Any, right: Any) -> Mixture:
    """A weight times a draw, or the sum of two such."""
    if sign in ("*", "+") and not isinstance(left, DISTRIBUTIONS):
        left, right = right, left
    weights: list[Any] = []
    draws: list[Any] = []
    for each in (left, right):
        if isinstance(each, DISTRIBUTIONS):
            weights += each.weights if type(each) is Mixture else [1]
            draws += each.draws if type(each) is Mixture else [each]
    if sign in ("*", "/") and isinstance(right, QUANTITY):
        weights = [calculate(sign, weight, right) for weight in weights]
    elif sign != "+" or not (isinstance(right, DISTRIBUTIONS) or right == 0):
        message = f"`{sign}` cannot combine {describe(left)} with {describe(right)}"
        help = "draws are mixed as in `0.3 * a + 0.7 * b`; to use a draw's value, name it first: `let x ~ …`"
        raise Mistake("type-error", message, help=help)
    return mixture_of(story, place, weights, draws)


def mixture_of(story: Story, place: Syntax, weights: Sequence[Any], draws: Sequence[Any]) -> Mixture:
    story.work.spend(len(draws))
    return story.once((Mixture, place.start, *weights, *draws), lambda: Mixture(weights, draws, place))


def _top_options(work: Workspace, draw: EvenDraw | Mixture) -> tuple[Sequence[Number], Sequence[Any]]:
    """The probabilities of a `Choice` or a mixture, and the value or distribution that each picks."""
    if type(draw) is EvenDraw:
        work.spend(len(draw.items))
        return [1 / len(draw.items)] * len(draw.items), draw.items
    assert type(draw) is Mixture
    terms = Terms(draw.place, [], list(draw.weights), [draw.place] * len(draw.weights))
    if mistake := nodes.weights_mistake(terms, present(tuple(draw.weights))):
        raise mistake
    return work.builder.expressions.shares(draw.weights), draw.draws


def options_of(draw: Any) -> Iterator[Any]:
    """The families and values that a distribution picks among, through any nested mixtures."""
    waiting = [draw]
    for each in waiting:
        if isinstance(each, EvenDraw | Mixture):
            waiting += each.items if isinstance(each, EvenDraw) else each.draws
        else:
            yield each


def weighted_options(work: Workspace, draw: Any) -> Iterator[tuple[Number, Any]]:
    """As `options_of`, with the probability of each."""
    waiting: list[tuple[Number, Any]] = [(1.0, draw)]
    for weight, each in waiting:
        if isinstance(each, EvenDraw | Mixture):
            shares, items = _top_options(work, each)
            waiting += [
                (calculate("*", weight, share), item) for share, item in zip(shares, items, strict=True)
            ]
        elif weight:
            yield weight, each


def resolved(story: Story, value: Any, place: Syntax) -> Any:
    """The value as a constant or a table, in which no `Choice` or mixture picks among random values."""
    value = operand(story, value, place)
    cases = cases_of(value)

    def picks_random(case: Any) -> bool:
        return isinstance(case, EvenDraw | Mixture) and story.once(
            (picks_random.__name__, case), lambda: not RANDOM.isdisjoint(map(type, options_of(case)))
        )

    if not any(map(picks_random, cases)):
        return value

    def picked(case: EvenDraw | Mixture) -> Any:
        """`Choice(of=[A, B])` draws a position, and then reads the item there."""
        shares, items = _top_options(story.work, case)
        listing = listing_of([list(enumerate(shares))], np.array(0))
        position = story.value_of(Drawn(story.tables.label(place), (), listing.entries, listing.values, None))
        if type(position) is not CaseTable:
            return resolved(story, items[position], place)
        return resolved(
            story, choose(story, position, [items[each] for each in position.values], place), place
        )

    options = [story.tables.attempt(picked, [case], place) if picks_random(case) else case for case in cases]
    return unless_failed(choose(story, value, options, place) if type(value) is CaseTable else options[0])


class Listing(NamedTuple):
    """A table of probabilities for the knowledge compiler, and the value that each state stands for."""

    entries: Entries
    values: tuple[Any, ...]


def listing_of(rows: Sequence[Sequence[tuple[Any, Number]]], index: Ints, key_of: Any = int) -> Listing:
    """The table in which a cell of `index` has the distribution `rows[cell]`."""
    states: dict[Any, int] = {}
    values: list[Any] = []
    sizes: list[int] = []
    listed: list[int] = []
    numbers: list[Number] = []
    for row in rows:
        merged: dict[int, Number] = {}
        for value, p in row:
            if p:
                state = states.setdefault(key_of(value), len(values))
                values += [value] * (state == len(values))
                merged[state] = merged[state] + p if state in merged else p
        sizes.append(len(merged))
        listed += merged
        numbers += merged.values()
    starts = starts_of(np.array(sizes))
    expressions = np.array([each.number if type(each) is Expression else NO_EXPRESSION for each in numbers])
    chances: list[Any] = [each.value if type(each) is Expression else each for each in numbers]
    totals = np.add.reduceat(np.array(chances, dtype=np.float64), starts[:-1])  # 1, but for rounding.
    every_log = np.array(list(map(log_of, chances))) - np.repeat(np.log(totals), sizes)
    by_cell, picked = select_segments(starts, index.ravel())
    cells = np.repeat(np.argwhere(np.ones(index.shape)), np.diff(by_cell), axis=0)
    has_expressions = bool((expressions != NO_EXPRESSION).any())
    logs = every_log[picked] if has_expressions or len(listed) > len(rows) else None
    entries = Entries(
        np.column_stack([cells, np.array(listed)[picked]]),
        logs,
        expressions[picked] if has_expressions else None,
    )
    return Listing(entries, tuple(values))
