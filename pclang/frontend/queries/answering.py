"""What `P`, `E` and `Var` mean, and the verdict on an `assert`."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from pclang import knowledge
from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.diagnostics import Diagnostic, Mistake, Note
from pclang.errors import CircuitError, DataError, PclangError
from pclang.frontend.interpreter.evaluator import Answer, Evaluator, QueryContext
from pclang.frontend.semantics.leaves import not_a_value
from pclang.frontend.semantics.numbers import too_large
from pclang.frontend.semantics.underflow import LoggedFloat
from pclang.frontend.semantics.values import QUANTITY, Var, describe, show
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import failures, logic, moments, reals
from pclang.frontend.stories.lowering import FactorLowering, density_point
from pclang.frontend.stories.story import Risk
from pclang.frontend.stories.values import CaseTable, Failure, Formula, Pieces, cases_of
from pclang.knowledge import FactorGraph, Given, Impossible
from pclang.syntax import tree

_MOST_SHOWN = 8
"""How many values a failed `assert` lists."""


class Queries:
    """Evaluates expressions in the names of a file, or of a circuit, with their queries answered."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._story = evaluator, evaluator.work.story

    @classmethod
    def over(cls, circuit: Graph) -> "Queries":
        return cls(Evaluator.over(circuit))

    def ask(self, text: str) -> float:
        """The value of a query string: a number, or the truth of a comparison."""
        expression = self._evaluator.parse(text)
        value = self._evaluate(expression)
        if not isinstance(value, int | float):
            hint = "ask for `P(EVENT)`, `E(X)` or `Var(X)`"
            message = f"a query must give a number, but this is {describe(value)}"
            raise self._evaluator.as_error(Mistake("type-error", message, expression, help=hint))
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise self._evaluator.as_error(replace(too_large(), place=expression))
        return value

    def event(self, text: str) -> tuple[FactorGraph, Given]:
        """The circuit and the conditions in `text`, which is what may follow the bar of a query.

        Raises `CircuitError`, and `Impossible` if it is plain that they cannot hold.
        """
        items = self._evaluator.parse(text, "<event>", goal="conditions")
        try:
            lowering, _ = self._given(items.items, QueryContext(self._evaluator, self._answer, {}, 0))  # type: ignore[attr-defined]
        except Mistake as mistake:
            raise self._evaluator.as_error(self._evaluator.work.placed(mistake, items)) from None
        lowering.attach_root_node()
        return lowering.graph, lowering.given()

    # Asserts.

    def run(self, statement: tree.Assert) -> list[Diagnostic]:
        """Why the `assert` is false, or has no answer. Nothing if it holds."""
        source = self._evaluator.work.reporter.source
        try:
            failure = self._failure(statement)
        except CircuitError as error:
            return error.diagnostics
        except PclangError as error:
            rule = "assertion-failed" if isinstance(error, DataError) else "not-tractable"
            return [Diagnostic(rule, str(error), source.path, source.span(statement.condition))]
        return [failure] if failure else []

    def _failure(self, statement: tree.Assert) -> Diagnostic | None:
        holds = self._evaluate(statement.condition)
        if not isinstance(holds, bool):
            hint = "compare it with something, as in `assert P(X = 1) > 0.5`"
            if logic.is_event(holds):
                hint = "ask for its probability, as in `assert P(X = 1) == 1`"
            message = f"an `assert` needs a condition, but this is {describe(holds)}"
            raise self._evaluator.as_error(Mistake("type-error", message, statement.condition, help=hint))
        if holds:
            return None
        answers: dict[str, float] = {}

        def recorded(call: tree.Call, context: QueryContext) -> float:
            answers[_label(call, context)] = value = self._answer(call, context)
            return value

        part, values = self._false_part(statement.condition, recorded)
        notes = tuple(Note(f"{label} is {value}") for label, value in islice(answers.items(), _MOST_SHOWN))
        source = self._evaluator.work.reporter.source
        return Diagnostic(
            "assertion-failed", f"{values} is false", source.path, source.span(part), notes=notes
        )

    def _false_part(self, condition: tree.Expr, answer: Answer) -> tuple[tree.Syntax, str]:
        """The part of a false condition that makes it so, and that part with each side's value."""

        def with_values(node: tree.Expr) -> str:
            match node:
                case tree.Group(items=[item]):
                    return f"({with_values(item)})"
                case tree.Unary(operator="not"):
                    return f"not {with_values(node.operand)}"
                case tree.Equation():
                    return f"{with_values(node.left)} = {with_values(node.right)}"
                case tree.Logic() | tree.Comparison():
                    first, *rest = map(with_values, node.operands)
                    return " ".join([first, *map("{} {}".format, node.operators, rest)])
            try:
                return show(self._evaluator.evaluate(node, answer))
            except PclangError:  # The test was settled before it came to this side.
                return "…"

        while True:
            match condition:
                case tree.Group(items=[item]):
                    condition = item
                case tree.Logic(operators=["and", *_]):
                    condition = next(each for each in condition.operands if not self._evaluate(each))
                case _:
                    return condition, with_values(condition)

    def _evaluate(self, expression: tree.Expr) -> object:
        return self._evaluator.evaluate(expression, self._answer)

    # Queries.

    def _answer(self, call: tree.Call, context: QueryContext) -> float:
        name = call.function.name
        if name == "P" and not call.arguments:
            raise Mistake("type-error", "`P` needs an event", help="write one, as in `P(X = 1)`")
        if name != "P" and len(call.arguments) != 1:
            hint = f"write `{name}(X)` or `{name}(X | EVENT)`"
            raise Mistake("type-error", f"`{name}` takes one variable or random value", help=hint)
        lowering, conditions = self._given(call.after_bar, context)
        try:
            if name != "P":
                return self._moment(call, context, lowering, conditions)
            event = logic.all_hold(self._story, self._events(call.arguments, context, lowering), call)
            _, outcomes, states, logs = self._distribution(event, lowering, conditions, call)
            holds = np.array([outcomes[state] is True for state in states.tolist()])
            return LoggedFloat(0.0 if holds.all() else min(float(np.logaddexp.reduce(logs[holds])), 0.0))
        except Impossible:
            measure = "density" if lowering.points else "probability"
            raise DataError(f"in {_label(call, context)}, the condition has {measure} zero") from None

    def _given(self, items: Sequence[tree.Expr], context: QueryContext) -> tuple[FactorLowering, list[Any]]:
        """A lowering that holds these conditions and the root's, and their events."""
        story, conditions = self._story, [self._story.conditions]
        events = [_event(item, context) for item in items]
        for item, event in zip(items, events, strict=True):
            self._refuse_failures(event, item, conditions)
            conditions.append(event)
        lowering = FactorLowering(story)
        for event in conditions:
            lowering.hold(event)
        for item, event in zip(items, events, strict=True):
            _refuse_massless_point(item, event, lowering)
        if lowering.points and story.risks:  # A failure of probability 0 may be at just these points.
            for mistake in failures.reached(story, story.risks, lowering.fixed_points()):
                raise mistake
        return lowering, conditions

    def _events(
        self, items: Sequence[tree.Expr], context: QueryContext, lowering: FactorLowering
    ) -> list[Any]:
        events = [_event(item, context) for item in items]
        for item, event in zip(items, events, strict=True):
            _refuse_massless_point(item, event, lowering)
        return events

    def _refuse_failures(self, value: Any, place: tree.Syntax, conditions: Sequence[Any]) -> None:
        if type(value) is CaseTable and Failure in value.outcomes.kinds:
            for mistake in failures.reached(self._story, [Risk(value, place)], conditions):
                raise mistake

    def _distribution(
        self, value: Any, lowering: FactorLowering, conditions: Sequence[Any], place: tree.Syntax
    ) -> tuple[list[int], Sequence[Any], Ints, Floats]:
        """The choice that decides the value, the value in each state, the possible states, and their logs."""
        self._refuse_failures(value, place, conditions)
        choices, outcomes = lowering.states_of(value)
        rows, logs = knowledge.distribution(lowering.graph, choices, lowering.given())
        return choices, outcomes, rows.sum(axis=1)[logs > -np.inf], logs[logs > -np.inf]

    def _moment(
        self, call: tree.Call, context: QueryContext, lowering: FactorLowering, conditions: Sequence[Any]
    ) -> float:
        (argument,), is_mean = call.arguments, call.function.name == "E"
        value, degree = context.evaluate(argument, _as_quantity), 1 + is_mean
        if any(moments.polynomial(each, degree) is None for each in cases_of(value)):
            try:
                value = reals.finite(self._story, value, argument, "")
            except Mistake:
                form = (
                    "a sum of variables and of their products in pairs"
                    if is_mean
                    else "a weighted sum of them"
                )
                message = f"where variables have too many values to list, `{call.function.name}` needs {form}"
                raise Mistake("not-tractable", message, argument, help="estimate it from samples") from None
        choices, outcomes, states, logs = self._distribution(value, lowering, conditions, call)
        cases = [moments.polynomial(each, degree) or {} for each in outcomes]
        answer = moments.CaseMoments(lowering, choices).of(cases, states, logs)[not is_mean]
        if math.isnan(answer):
            name = next(each for each in outcomes if type(each) is Formula).variables[0].var.variable.name
            raise DataError(
                f"{_label(call, context)} does not exist: "
                f"a leaf of `{name}` has tails too heavy to have a {'mean' if is_mean else 'variance'}"
            )
        if math.isinf(answer):
            raise DataError(f"{_label(call, context)} is too large to work out: numbers reach 1.8e308")
        return answer


def _event(item: tree.Expr, context: QueryContext) -> Any:
    """`P(Die = 7)` would be 0, but is taken for a typing mistake."""
    event = context.evaluate(item, logic.as_event)
    if event is False and isinstance(item, tree.Equation) and isinstance(item.right, tree.Constant):
        tested = context.evaluate(item.left, lambda _work, _place, operands: operands[0])
        if type(tested) is Var and tested.variable.domain.cell(item.right.value) is None:
            raise not_a_value(tested.variable, item.right.value, item.right)
    return event


def _as_quantity(work: Workspace, place: tree.Syntax, operands: list[Any]) -> Any:
    value = logic.operand(work.story, operands[0], place)
    for case in cases_of(value):
        if isinstance(case, str):
            message = "a mean or a variance needs numbers, but the values of this are strings"
            raise Mistake("type-error", message, help="ask for `P` of a state")
        if not isinstance(case, (*QUANTITY, Formula, Failure)):
            raise Mistake("type-error", f"a mean or a variance needs a number, but this is {describe(case)}")
    return value


def _refuse_massless_point(item: tree.Expr, event: Any, lowering: FactorLowering) -> None:
    """`P(Temp = 15)` would be 0, but whoever asks that wants a density or an interval."""
    signs = item.operators if isinstance(item, tree.Comparison) else ["=="] * isinstance(item, tree.Equation)
    if (
        signs not in (["=="], ["!="], ["in"], ["not in"])
        or type(event) is not CaseTable
        or len(event.parents) > 1
    ):
        return
    if type(atom := event.parents[0]) is Pieces and atom.variable not in lowering.points:
        for point in (density_point(atom, state) for state in range(atom.size)):
            if point is not None:
                message = f"`{atom.variable.label}` is `real`, and has no point mass at {point:.15g}"
                help = "ask for an interval; only a condition can fix it to a point, by its density"
                raise Mistake("domain-mismatch", message, item, help=help)


def _label(call: tree.Call, context: QueryContext) -> str:
    """The query on one line, with the local names that it uses."""
    used = {node.name for node in tree.walk(call) if isinstance(node, tree.Name)}
    bindings = ", ".join(f"{name} = {show(value)}" for name, value in context.local.items() if name in used)
    spelling = context.evaluator.work.reporter.source_of(call).spelling(call)
    return f"`{' '.join(spelling.split())}`" + (f" (when {bindings})" if bindings else "")
