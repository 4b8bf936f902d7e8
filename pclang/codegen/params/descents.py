"""The graph on which MAP and sampling run with inputs.

A descent picks among a sum's terms by the values of their nodes, and walks only nodes that have a variable.
So each weight that is an input moves into a product above its term, and each part of the graph that has no
variable becomes such a weight. Its logarithm is an expression of the logarithms of the usual inputs.

A leaf with a `param` in its formula cannot give its mode or a draw in the kernel. Its column gets a second,
*token* column, in which the i-th such leaf is uniform on [i, i + 1) and any other leaf on [-1, 0). So a token
says which leaf was picked, and its fraction is a random number to draw with.
"""

import math
from typing import NamedTuple

import numpy as np

from pclang.circuit import LEAF, PRODUCT, Builder, Expressions, Number, Variable
from pclang.circuit.evaluation import Evaluation
from pclang.circuit.families import BY_NAME, FAMILIES
from pclang.circuit.operations import Operation
from pclang.circuit.variables import REAL
from pclang.codegen.plan.inputs import InputGraph, as_input_graph
from pclang.transforms.single_leaf import SingleLeaf

_LOG_SUM = Operation("log sum", lambda *logs: np.logaddexp.reduce(logs), lambda *unused: ())
_NO_VARIABLE, _SEVERAL = -1, -2
_PLAIN_LOG = 600


class DescentGraph(NamedTuple):
    graph: InputGraph
    """Its input leaves are those of the original, and its token columns follow the original's columns."""
    weights: Evaluation
    """From the logarithms of the original's weights to those of this graph's."""
    formula_columns: list[int]
    """The column that each token column is for."""


class _MixedFormulas(Exception):
    """A mixture over one finite variable has a leaf that is an input, so it has no table."""


def descent_graph(graph: InputGraph, merges_mixtures: bool) -> DescentGraph | None:
    """With `merges_mixtures`, a part over one finite variable becomes a choice among its states."""
    try:
        return _Rewriter(graph, merges_mixtures).run()
    except _MixedFormulas:
        return None


class _Rewriter:
    def __init__(self, graph: InputGraph, merges_mixtures: bool) -> None:
        self._graph, self._logs = graph, Expressions()
        self._entries = self._logs.declare("inputs", np.zeros(len(graph.weight_expressions)))
        self._builder = Builder(self._logs)
        self._is_merged = [merges_mixtures and variable.domain.is_finite for variable in graph.variables]
        self._tokens = {leaf: token for token, leaf in enumerate(graph.input_leaves.tolist())}
        self._columns = np.unique(graph.leaf_variables[graph.input_leaves]).tolist()
        self._scopes: list[int] = graph.leaf_variables.tolist()
        self._scalars: dict[int, Number] = {}
        """The logarithm of each node with no variable."""
        self._tables: dict[int, dict[float, Number]] = {}
        """For the nodes over one merged variable, the logarithm at each cell."""
        self._copies: dict[int, int] = {}
        self._indicators: dict[tuple[int, float], int] = {}

    def run(self) -> DescentGraph:
        graph = self._graph
        for node, kind in enumerate(graph.kinds.tolist()):
            if kind == LEAF:
                self._copy_leaf(node)
            else:
                self._add_inner(node, kind == PRODUCT)
        variables = (*graph.variables, *(Variable(f"token {column}", REAL) for column in self._columns))
        result = as_input_graph(self._builder.finish(self._copy(graph.root), graph.name, variables))
        return DescentGraph(
            result, Evaluation(self._logs, self._entries, result.weight_expressions), self._columns
        )

    def _copy_leaf(self, node: int) -> None:
        graph, builder, column = self._graph, self._builder, self._scopes[node]
        numbers: list[Number] = graph.parameters_of(node).tolist()
        if node in self._tokens:  # Any expression marks it as an input.
            numbers[0] = self._logs[self._logs.number_of(numbers[0])]
        leaf = builder.leaf(FAMILIES[graph.leaf_families[node]], column, numbers)
        if column in self._columns:
            token, own = self._tokens.get(node, -1), len(graph.variables) + self._columns.index(column)
            leaf = builder.product([leaf, builder.leaf(BY_NAME["Uniform"], own, [token, token + 1])])
        self._copies[node] = leaf

    def _add_inner(self, node: int, is_product: bool) -> None:
        graph, edges = self._graph, self._graph.edges(node)
        children, inputs = graph.children[edges].tolist(), graph.edge_inputs[edges].tolist()
        logs: list[Number] = [
            self._logs[self._entries[at]] if at >= 0 else math.log(weight) if weight else -math.inf
            for at, weight in zip(inputs, graph.weights[edges].tolist(), strict=True)
        ]
        if is_product:
            logs = [sum(logs) + sum(self._scalars.get(child, 0.0) for child in children)]
            if not (children := [child for child in children if child not in self._scalars]):
                self._scalars[node] = logs[0]
                return
        self._scopes[node] = scope = _SEVERAL if len(children) > len(logs) else self._scopes[children[0]]
        if scope == _NO_VARIABLE:
            self._scalars[node] = self._total(
                [log + self._scalars[child] for log, child in zip(logs, children, strict=True)]
            )
        elif scope >= 0 and self._is_merged[scope]:
            terms: dict[float, list[Number]] = {}
            for log, child in zip(logs, children, strict=True):
                for cell, own in self._table(child).items():
                    terms.setdefault(cell, []).append(log + own)
            self._tables[node] = {cell: self._total(terms[cell]) for cell in sorted(terms)}
        elif is_product:
            copies = list(map(self._copy, children))
            self._copies[node] = self._sum([self._builder.product(copies) if copies[1:] else copies[0]], logs)
        else:
            self._copies[node] = self._sum(list(map(self._copy, children)), logs)

    def _total(self, logs: list[Number]) -> Number:
        return self._logs.apply(_LOG_SUM, *logs) if logs[1:] else logs[0]

    def _table(self, node: int) -> dict[float, Number]:
        if node in self._tokens:
            raise _MixedFormulas
        if node not in self._tables:
            leaf = SingleLeaf.at(self._graph, node)
            cells = leaf.numbers if leaf.name == "Indicator" else leaf.domain.cells.tolist()
            self._tables[node] = dict(zip(cells, leaf.log_density(cells).tolist(), strict=True))
        return self._tables[node]

    def _copy(self, node: int) -> int:
        if node not in self._copies:
            column, table = self._scopes[node], self._tables[node]
            if column in self._columns:
                raise _MixedFormulas
            for cell in table:
                if (column, cell) not in self._indicators:
                    self._indicators[column, cell] = self._builder.leaf(BY_NAME["Indicator"], column, [cell])
            self._copies[node] = self._sum(
                [self._indicators[column, cell] for cell in table], list(table.values())
            )
        return self._copies[node]

    def _sum(self, nodes: list[int], logs: list[Number]) -> int:
        terms, weights = [], []
        for node, log in zip(nodes, logs, strict=True):
            if isinstance(log, float) and (abs(log) < _PLAIN_LOG or log == -math.inf):
                terms.append(node)
                weights.append(math.exp(log))
            else:
                terms.append(self._builder.product([node], [self._logs[self._logs.number_of(log)]]))
                weights.append(1.0)
        return terms[0] if weights == [1.0] else self._builder.sum(terms, weights)
