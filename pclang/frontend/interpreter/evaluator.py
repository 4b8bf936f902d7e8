"""Evaluating one more expression, such as an assert or a query, among a file's or a circuit's names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pclang import limits
from pclang.circuit import Graph
from pclang.diagnostics import Mistake
from pclang.errors import CircuitError
from pclang.frontend.interpreter.compiler import Compiler
from pclang.frontend.interpreter.definitions import Definition, Names
from pclang.frontend.interpreter.machine import Machine
from pclang.frontend.mistakes import Reporter
from pclang.frontend.semantics.declarations import by_name
from pclang.frontend.semantics.params import present
from pclang.frontend.semantics.values import Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories.story import Story
from pclang.syntax import Source, parse_expression, tree

Answer = Callable[[tree.Call, "QueryContext"], float]
"""Answers a `P`, `E` or `Var`, whose parts are not yet evaluated."""

_QUERY_OFFSET = 2**50  # Past the text of all files, so that a place tells which text it is in.


class Evaluator:
    """Evaluates expressions that may use `names`, which are a file's definitions or a circuit's variables."""

    def __init__(self, names: Names, work: Workspace) -> None:
        self.names = names
        self.work = work

    @classmethod
    def over(cls, circuit: Graph | None) -> "Evaluator":
        """For a circuit with no text. A variable called `Roll[3]` can also be written without backticks."""
        work = Workspace(Reporter(Source("")))
        work.variables = [Var(index, each) for index, each in enumerate(circuit.variables if circuit else ())]
        root = int(work.builder.include(circuit)[-1]) if circuit else None
        Story(work, lambda: root)
        names, nowhere = Names(), tree.Statement(0, 0)
        for name, value in by_name(work.variables).items():
            names.definitions[name] = Definition("var", tree.Name(0, 0, name), nowhere, results={(): value})
        return cls(names, work)

    def parse(self, text: str, path: str = "<query>", goal: str = "expression") -> tree.Expr:
        """An expression that is no part of a file. Its text is known until the next one is parsed."""
        source = Source(text, path, _QUERY_OFFSET)
        expression = parse_expression(source, goal)
        self.work.reporter.add_source(source)
        return expression

    def evaluate(self, expression: tree.Expr, answer: Answer) -> Any:
        """Raises `CircuitError`."""
        self.work.steps = 0
        try:
            return QueryContext(self, answer, {}, 0).evaluate(expression)
        except Mistake as mistake:
            raise self.as_error(mistake) from None

    def as_error(self, mistake: Mistake) -> CircuitError:
        """The error for a mistake that has its place."""
        reporter = self.work.reporter.fresh()
        reporter.report(mistake)
        return CircuitError(reporter.diagnostics, reporter.source.text)


@dataclass(frozen=True)
class QueryContext:
    """The place where a query stands, with the local names that it can see."""

    evaluator: Evaluator
    answer: Answer
    local: dict[str, Any]
    depth: int

    def evaluate(self, expression: tree.Expr, finish: Callable[..., Any] | None = None) -> Any:
        """With `finish`, it is a part of a query, and its value is that operation's. Raises `Mistake`."""
        work, reporter = self.evaluator.work, self.evaluator.work.reporter.fresh()
        compiler = Compiler(
            self.evaluator.names, reporter, parameters=self.local, in_event=finish is not None
        )
        if finish:
            compiler.apply(finish, expression, [expression])
        else:
            compiler.value(expression)
        if reporter.diagnostics:
            raise CircuitError(reporter.diagnostics, reporter.source.text)
        outer = work.is_strict, work.compares_values, work.variable_tests
        work.is_strict, work.compares_values = True, finish is not None
        try:
            value = Machine(work, self._ask).run(compiler.finish(expression), tuple(self.local.values()))
            return present(value) if work.builder.expressions.params else value
        finally:
            work.is_strict, work.compares_values, work.variable_tests = outer

    def _ask(self, call: tree.Call, local: dict[str, Any]) -> float:
        if self.depth >= limits.NESTED_QUERIES:
            raise Mistake("limit-exceeded", f"queries are nested more than {limits.NESTED_QUERIES} deep")
        return self.answer(call, QueryContext(self.evaluator, self.answer, local, self.depth + 1))
