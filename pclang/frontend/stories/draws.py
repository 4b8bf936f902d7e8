"""What `~` does: a table of distributions becomes a new atom, or a leaf for each of its cases."""

import math
from collections.abc import Collection, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from pclang.circuit import BOOL, COUNT, INTEGER, REAL, Domain, Expression, Number, Variable, operations
from pclang.circuit.arrays import Ints
from pclang.circuit.families import BY_NAME, Family
from pclang.circuit.families.counting import Counting
from pclang.circuit.families.numbers import pack_numbers
from pclang.diagnostics import Mistake
from pclang.frontend.semantics import leaves, nodes
from pclang.frontend.semantics.numbers import calculate
from pclang.frontend.semantics.params import decided
from pclang.frontend.semantics.values import FAULT, QUANTITY, Node, Terms, Var, as_list
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import reals
from pclang.frontend.stories.distributions import listing_of, options_of, resolved, weighted_options
from pclang.frontend.stories.logic import unless_failed
from pclang.frontend.stories.moments import polynomial
from pclang.frontend.stories.story import Risk, Story, value_in
from pclang.frontend.stories.values import (
    DISTRIBUTIONS,
    CaseTable,
    Drawn,
    Failure,
    FamilyDraw,
    Formula,
    LeafVariable,
    LinearNormal,
    cases_of,
)
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_FINITE_FAMILIES = (BY_NAME["Bernoulli"], BY_NAME["Categorical"])
_MIXTURE_HELP = (
    "for a mixture, draw the component first, as in `let part ~ Bernoulli(p=0.1)`, and pick by that"
)
FIXED_ZERO = "a probability of 0 in a draw leaves its case out of the circuit"


def draw_variable(work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    """The operands are the draw, the variable or its array, and its indices."""
    if FAULT in operands:
        return FAULT
    story, (value, var, *indices) = work.story, operands
    for index in indices:
        var = var[index]
    value = resolved(story, value, place)
    try:
        value = unless_failed(reals.finite(story, value, place, f"the value of `{var.variable.name}`"))
    except Mistake as mistake:
        if mistake.rule == "not-tractable":
            mistake.help = f"draw `{var.variable.name}` from a family, and name functions of it with `let`"
        raise
    drawing = _Drawing(story, value, place)
    is_listed = var.variable.domain.step is None and set(drawing.kinds) <= {None, Failure}
    story.drawn[var], failures = drawing.as_atom(var) if is_listed else drawing.as_leaves(var)
    if any(failures):
        story.risks.append(Risk(drawing.instead([each or False for each in failures]), place))
    return True


def draw_hidden(summed_out: Collection[str], work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    """A hidden draw's value. Those that are `summed_out` of an imported circuit have none."""
    if operands[0] is FAULT:
        return FAULT
    if summed_out and str(work.invocation) in summed_out:
        message = (
            f"`{work.invocation}` is summed out of the imported circuit, so it cannot be read from outside"
        )
        raise Mistake("not-tractable", message, help="declare it with `var` in its own file")
    story = work.story
    drawing = _Drawing(story, resolved(story, operands[0], place), place)
    options = list(drawing.cases)
    # Reals, counts and listed values cannot share a variable, so each kind among the cases gets its own.
    kinds = [
        REAL if kind is None and REAL in drawing.kinds and _is_numeric(case) else kind
        for kind, case in zip(drawing.kinds, options, strict=True)
    ]
    kinds = [Failure if type(case) is Formula else kind for kind, case in zip(kinds, options, strict=True)]
    for kind in dict.fromkeys(kinds):
        chosen = [each == kind for each in kinds]
        if kind is Failure or not any(isinstance(each, DISTRIBUTIONS) for each in compress(options, chosen)):
            continue
        part = drawing.only(chosen)
        made, failures = part.as_atom(None) if kind is None else part.as_leaves(_hidden_variable(work, kind))
        value = story.value_of(made)
        options = [
            (failure or value) if is_chosen else option
            for option, is_chosen, failure in zip(options, chosen, failures, strict=True)
        ]
    return drawing.instead(options)


def _is_numeric(case: Any) -> bool:
    return all(isinstance(each, QUANTITY) for each in options_of(case))


def _hidden_variable(work: Workspace, domain: Any) -> Var:
    work.variables.append(Var(len(work.variables), Variable(str(work.invocation), domain)))
    return work.variables[-1]


def _domain_needed(case: Any) -> Any:
    """The domain that a case's leaves need. None if it has finitely many values; `Failure` for one."""
    if type(case) is Failure:
        return Failure
    families = {each.maker.family for each in options_of(case) if type(each) is FamilyDraw}.difference(
        _FINITE_FAMILIES
    )
    if not all(isinstance(each, Counting) for each in families):
        return REAL
    is_signed = any(type(each) is int and each < 0 for each in options_of(case))
    return None if not families else INTEGER if is_signed else COUNT


class _Drawing:
    """One draw, from the distribution or value that each case of a table has."""

    def __init__(self, story: Story, value: Any, place: Syntax) -> None:
        self._story, self._work, self._value, self._place = story, story.work, value, place
        is_table = type(value) is CaseTable
        self.cases = cases_of(value)
        self._parents = value.parents if is_table else ()
        self._index: Ints = value.outcomes.index if is_table else np.array(0)
        self._key = value.outcomes if is_table else story.tables.key_of(value)
        self.kinds: list[Any] = story.once(
            (_domain_needed, self._key), lambda: list(map(_domain_needed, self.cases))
        )
        self._chosen = [kind is not Failure for kind in self.kinds]
        if any(isinstance(case, Node) for case in self.cases):
            help = "write the family with no variable and no bar, as in `Normal(mean=0, sd=1)`"
            raise Mistake("type-error", "a draw cannot be a node", help=help)

    def only(self, chosen: list[bool]) -> "_Drawing":
        """From now on the other cases do not matter."""
        self._chosen = chosen
        return self

    def instead(self, options: Sequence[Any]) -> Any:
        """The random value that has these options in the place of the cases."""
        is_table = type(self._value) is CaseTable
        return unless_failed(
            self._story.tables.choose(self._value, options, self._place) if is_table else options[0]
        )

    def _each(self, resolve: Any) -> tuple[list[Any], list[Failure | None]]:
        """Each case's result and failure. One that fails or does not matter borrows another's result."""
        attempt = self._story.tables.attempt
        results = [
            attempt(resolve, [case], self._place) if is_chosen or type(case) is Failure else None
            for case, is_chosen in zip(self.cases, self._chosen, strict=True)
        ]
        failures = [result if type(result) is Failure else None for result in results]
        valid = next((each for each in results if each is not None and type(each) is not Failure), None)
        if valid is None:
            unless_failed(self.instead([failure or False for failure in failures]))
        return [valid if each is None or type(each) is Failure else each for each in results], failures

    def as_atom(self, var: Var | None) -> tuple[Drawn, list[Failure | None]]:
        """Draw `var`, or a hidden value, from a table of probabilities. Also gives each case's failure."""
        key = Drawn, self._key, var and id(var.variable.domain), *self._chosen
        listing = self._story.made.get(key)
        failures: list[Failure | None] = [None] * len(self.cases)
        if listing is None:
            rows, failures = self._each(partial(self._probabilities, var))
            fallback = [(_any_value(var), 1.0)]
            listing = listing_of([row or fallback for row in rows], self._index, self._story.tables.key_of)
            if not any(failures):
                self._story.made[key] = listing
        label = self._story.tables.label(self._place)
        return Drawn(label, self._parents, listing.entries, listing.values, var), failures

    def _probabilities(self, var: Var | None, case: Any) -> list[tuple[Any, Number]]:
        """Each value that a case may give, with its probability. A value may come more than once."""
        if type(case) is FamilyDraw:
            return self._of_family(var, case)
        pairs = []
        for weight, each in weighted_options(self._work, case):
            if type(each) is FamilyDraw:
                pairs += [(value, calculate("*", weight, p)) for value, p in self._of_family(var, each)]
            else:
                pairs.append((each if var is None else self._in_domain(var.variable, each), weight))
        return pairs

    def _in_domain(self, variable: Variable, value: Any) -> Any:
        value = decided(self._work, value, "it is the value of a variable", self._place)
        if (cell := variable.domain.cell(value)) is None:
            raise leaves.not_a_value(variable, value, self._place)
        return value_in(variable.domain, cell)

    def _of_family(self, var: Var | None, draw: FamilyDraw) -> list[tuple[Any, Number]]:
        """For `Bernoulli` and `Categorical`."""
        work, (p,) = self._work, draw.arguments
        values: Sequence[Any] = (var.variable.domain if var else BOOL).states
        is_coin = draw.maker.family is _FINITE_FAMILIES[0]
        if var is None and isinstance(p, dict) and not is_coin:
            values, p = tuple(p), tuple(p.values())
        elif var is None and not is_coin:
            values = range(len(items) if isinstance(items := as_list(p), tuple) else 0)
        checked_var = var or Var(
            -1, Variable(str(work.invocation), BOOL if is_coin else Domain("integers", range(len(values))))
        )
        (p,) = draw.maker.arguments(work, draw.call, checked_var, [p]).values()  # type: ignore[union-attr]
        weights = [1 - p, p] if is_coin else self._with_fixed_zeros(p)
        return list(zip(values, work.builder.expressions.shares(weights), strict=True))

    def _with_fixed_zeros(self, p: list[Number]) -> list[Number]:
        """A 0 that is written in a `param` stays 0, and so does a 1 that is left alone in its row."""
        table = self._work.builder.expressions
        if not table.params or all(map(float, p)):
            return p
        is_written = [
            type(each) is Expression and table.operation_of(each.number) is operations.ENTRY for each in p
        ]
        zeros = [written and not float(each) for each, written in zip(p, is_written, strict=True)]
        is_certain = sum(zeros) == len(p) - 1
        return [
            float(decided(self._work, each, FIXED_ZERO, self._place)) if is_zero or is_certain else each
            for each, is_zero in zip(p, zeros, strict=True)
        ]

    def as_leaves(self, var: Var) -> tuple[LeafVariable, list[Failure | None]]:
        """Draw `var` from a leaf, or a sum of leaves, in each case. Also gives each case's failure."""
        self._leaves: list[tuple[Family, list[Number]]] = []
        self._normals: dict[int, LinearNormal] = {}
        """By node, those of the leaves that another Normal's mean may be linear in."""
        made, failures = self._each(partial(self._node, var))
        made = made if made[0] else [self._indicator(var, _any_value(var))] * len(made)
        picked = np.array([node.number for node in made])[self._index]
        variable = self._story.over_leaves(var, self._story.tables.label(self._place), self._leaves)
        variable.parents, variable.nodes, variable.normals = self._parents, picked, self._normals
        if variable.sources and not self._normals.keys() >= set(picked.flat):
            message = (
                f"a draw of `{var.variable.name}` is linear in another draw, so all must be plain Normals"
            )
            raise Mistake("not-tractable", message, help=_MIXTURE_HELP)
        return variable, failures

    def _node(self, var: Var, case: Any) -> Node:
        terms = Terms(self._place, [], [], [])
        is_hidden = var.draw is None
        for weight, each in weighted_options(self._work, case):
            if type(each) is not FamilyDraw:
                made = [(weight, self._indicator(var, each))]
            elif is_hidden and each.maker.family in _FINITE_FAMILIES:
                made = [(weight * p, self._indicator(var, x)) for x, p in self._of_family(None, each) if p]
            elif any(type(argument) in (Formula, CaseTable) for argument in each.arguments):
                made = [(weight, self._linear_leaf(var, each))]
            else:
                made = [(weight, self._leaf(var, each))]
            for share, node in made:
                terms.nodes.append(node.number)
                terms.weights.append(share)
                terms.places.append(self._place)
        return Node(terms.nodes[0]) if len(terms.nodes) == 1 else nodes.complete(self._work, terms)

    def _leaf(self, var: Var, draw: FamilyDraw) -> Node:
        work, family = self._work, draw.maker.family
        arguments = draw.maker.arguments(work, draw.call, var, draw.arguments)
        assert arguments is not None  # In a case that is attempted, a mistake is raised.
        self._leaves.append((family, numbers := pack_numbers(work.builder.expressions, family, arguments)))
        node = work.record(work.builder.leaf(family, var.index, numbers), draw.call)
        if (
            family.name == "Normal"
            and numbers[2:] == [-math.inf, math.inf]
            and var.variable.domain.kind == "real"
        ):
            self._normals[node.number] = LinearNormal(numbers[0], {}, numbers[1])
        return node

    def _linear_leaf(self, var: Var, draw: FamilyDraw) -> Node:
        """For a `Normal` whose mean is a `Formula`: a leaf with only the constant part of that mean."""
        position, mean = next(each for each in enumerate(draw.arguments) if type(each[1]) is Formula)
        place, terms = draw.call.after_bar[position], polynomial(mean, 1)
        other = next((each for each in mean.variables if not each.is_normal), None)
        if terms is None or other:
            name = (other or mean.variables[0]).var.variable.name
            cause = (
                f"reads `{name}`, which is not a plain Normal draw" if other else f"is not linear in `{name}`"
            )
            help = f"cut `{name}` into ranges, as in `1 if {name} > 0 else -1`"
            raise Mistake("not-tractable", f"the mean of this `Normal` {cause}", place, help=help)
        arguments = [*draw.arguments[:position], terms.pop((), 0.0), *draw.arguments[position + 1 :]]
        node = self._leaf(var, FamilyDraw(draw.maker, draw.call, arguments))
        if node.number not in self._normals:
            message = "a `Normal` whose mean reads another draw must be `real`, with no `low` or `high`"
            raise Mistake("not-tractable", message, place)
        slopes = {source: slope for (source,), slope in terms.items()}
        self._normals[node.number] = self._normals[node.number]._replace(slopes=slopes)
        return node

    def _indicator(self, var: Var, value: Any) -> Node:
        place: Any = self._place
        value = self._in_domain(var.variable, value)
        self._leaves.append((BY_NAME["Indicator"], [var.variable.domain.cell(value) or 0.0]))
        node = leaves.indicator(
            self._work, tree.IndicatorDisplay(place.start, place.end, place, place), [var, value]
        )
        if var.draw is None and var.variable.domain == REAL:  # A hidden draw may start from a known value.
            self._normals[node.number] = LinearNormal(float(value), {}, 0.0)
        return node


def _any_value(var: Var | None) -> Any:
    """For a variable whose every case fails, so that the values that lead there can still be found."""
    domain = var.variable.domain if var else COUNT
    return domain.states[0] if domain.is_finite else value_in(domain, 0.0)
