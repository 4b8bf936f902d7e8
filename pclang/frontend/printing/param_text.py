"""Writing a circuit's `param`s, the expressions over them, and the mass of its condition."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pclang import limits
from pclang.circuit import (
    LEAF,
    NO_EXPRESSION,
    SUM,
    Builder,
    Expression,
    Expressions,
    Graph,
    Number,
    operations,
)
from pclang.circuit.evaluation import Evaluation
from pclang.circuit.families import FAMILIES
from pclang.frontend.printing.source_writer import SourceWriter
from pclang.frontend.printing.spelling import Spelled, spell
from pclang.syntax.literals import spell_name

_MOST_NUMBERS = 20 * limits.NUMBERS_IN_TEXT
_LONGEST_INLINE = 40
_LEAST_FACTOR, _LOG_STEP, _MOST_STEPS = 1e-250, 690.0, 10_000


class PrintableGraph(NamedTuple):
    """A circuit in the form that text can say: no node lacks a variable, and no product has weights."""

    graph: Graph
    first_unnormalized: int
    """Sums from this node on may have any total."""


def as_written(circuit: Graph) -> PrintableGraph:
    """With the circuit's `param`s, unless text cannot say all that depends on them."""
    graph = circuit.parametric
    if graph is not None and _can_spell(graph):
        if graph is circuit:
            return _with_mass(PrintableGraph(graph, graph.num_nodes))
        if (folded := _without_scalars(graph)) is not None:
            return _with_mass(PrintableGraph(folded, 0))
    return _with_mass(PrintableGraph(replace(circuit, bindings=None), circuit.num_nodes))


def _can_spell(graph: Graph) -> bool:
    assert graph.bindings
    table, bound = (
        graph.bindings.expressions,
        np.concatenate([graph.bindings.weights, graph.bindings.parameters]),
    )
    if table.decisions or len(bound) > _MOST_NUMBERS or bound.max() == NO_EXPRESSION:
        return False
    evaluation = Evaluation(table, np.zeros(0, dtype=np.int64), bound[bound != NO_EXPRESSION])
    is_taken = any(variable.name.partition("[")[0] in table.params for variable in graph.variables)
    return not is_taken and all(operations.is_built_in(stage.operation) for stage in evaluation.stages)


def _without_scalars(graph: Graph) -> Graph | None:
    """Nodes with no variable become weights. None if one is too small for that."""
    assert graph.bindings
    builder = Builder(graph.bindings.expressions)
    nodes: list[int] = []
    scalars: dict[int, Number] = {}
    for node, kind in enumerate(graph.kinds.tolist()):
        children, weights = graph.children[graph.edges(node)].tolist(), graph.weight_numbers(node)
        factors = [weight * scalars.get(child, 1.0) for child, weight in zip(children, weights, strict=True)]
        kept = [nodes[child] for child in children if child not in scalars]
        number: Number = 1.0 if kind == SUM and kept else sum(factors) if kind == SUM else math.prod(factors)
        if not _LEAST_FACTOR < float(number) < 1 / _LEAST_FACTOR and all(map(float, factors)):
            return None
        if kind == LEAF:
            family = FAMILIES[graph.leaf_families[node]]
            nodes.append(builder.leaf(family, int(graph.leaf_variables[node]), graph.parameter_numbers(node)))
        elif not kept:
            nodes.append(-1)
            scalars[node] = number
        elif kind == SUM:
            nodes.append(builder.sum(kept, factors))
        else:
            product = builder.product(kept) if len(kept) > 1 else kept[0]
            nodes.append(product if number == 1 else builder.sum([product], [number]))
    return replace(
        builder.finish(nodes[-1], graph.name, graph.variables, graph.claims), log_mass=graph.log_mass
    )


def mass_factors(graph: Graph) -> list[float]:
    """Numbers that each fit in a double, and multiply to the graph's mass."""
    steps = math.ceil(abs(graph.log_mass) / _LOG_STEP)
    if abs(graph.log_mass) < 1e-12 or steps > _MOST_STEPS:
        return []
    return [math.exp(graph.log_mass / steps)] * steps


def _with_mass(written: PrintableGraph) -> PrintableGraph:
    """The root times its mass."""
    graph = written.graph
    if not (factors := mass_factors(graph)):
        return written
    builder = Builder(graph.bindings.expressions if graph.bindings else None)
    root = int(builder.include(graph)[-1])
    for factor in factors:
        root = builder.sum([root], [factor])
    return written._replace(graph=builder.finish(root, graph.name, graph.variables, graph.claims))


class NumberWriter:
    """Spells expressions, and gives the long ones names in `statements`."""

    def __init__(self, written: PrintableGraph, writer: SourceWriter) -> None:
        graph, self._writer = written.graph, writer
        self._table = table = graph.bindings.expressions if graph.bindings else Expressions()
        self._is_checked = written.first_unnormalized > 0
        """Whether each list of probabilities is that of a sum or a leaf, which loading then checks."""
        self.statements = [
            f"param {spell_name(name)} = {spell(table.values_of(param.entries).tolist())}"
            for name, param in table.params.items()
        ]
        self._texts: dict[int, str] = {}
        for name, param in table.params.items():
            for number, at in enumerate(np.ndindex(param.shape), param.first):
                self._texts[number] = spell_name(name) + "".join(f"[{index}]" for index in at)
        self._places: dict[int, dict[int, int]] = {}
        if graph.bindings:
            bound = np.concatenate([graph.bindings.weights, graph.bindings.parameters])
            needed = Evaluation(table, np.zeros(0, dtype=np.int64), bound[bound != NO_EXPRESSION]).expressions
            for number in np.sort(needed).tolist():
                self._texts[number] = self._texts.get(number) or self._spell(number)

    def spelled(self, numbers: list[Number]) -> list[float | Spelled]:
        return [
            Spelled(self._texts[each.number]) if type(each) is Expression else float(each) for each in numbers
        ]

    def _spell(self, number: int) -> str:
        """As text that can stand as an operand."""
        table = self._table
        operation, operands = table.operation_of(number), table.operands_of(number)
        parts = [self._texts[operand] for operand in operands]
        if operation is operations.CONSTANT:
            return (
                f"({spell(table.values[number])})"
                if table.values[number] < 0
                else spell(table.values[number])
            )
        if operation in (operations.TOTAL, operations.UNIT_TOTAL):
            if operation is operations.UNIT_TOTAL and self._is_checked:
                return ""
            self._places[number] = {operand: place for place, operand in enumerate(operands)}
            return self._named("shares", f"normalize([{', '.join(parts)}])")
        if operation is operations.SHARE:
            return f"{parts[1]}[{self._places[operands[1]][operands[0]]}]" if parts[1] else parts[0]
        is_sign = operation.name in operations.ARITHMETIC
        text = f" {operation.name} ".join(parts) if is_sign else f"{operation.name}({', '.join(parts)})"
        return (
            self._named("number", text) if len(text) > _LONGEST_INLINE else f"({text})" if is_sign else text
        )

    def _named(self, label: str, text: str) -> str:
        self.statements.append(f"let {(name := self._writer.fresh(label))} = {text}")
        return name
