"""Assembling a circuit, node by node or from arrays. Nothing is checked here: `analysis.verify` does that."""

import math
from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pclang.circuit.arrays import Ints, extend, reachable, select_segments
from pclang.circuit.expressions import NO_EXPRESSION, Bindings, Expression, Expressions, Number
from pclang.circuit.families import BY_NAME, FAMILIES, Family
from pclang.circuit.families.multivariate import COORDINATE
from pclang.circuit.graph import LEAF, PRODUCT, SUM, Graph
from pclang.circuit.variables import Variable

_ONE = array("d", [1.0])
_LARGEST_LOG = 700


class _NumberList:
    """Appends to a growing array of numbers, and records which of them are the values of expressions."""

    def __init__(self, values: "array[float]", table: Expressions) -> None:
        self._values, self._table = values, table
        self._positions, self._expressions = array("q"), array("q")

    def append(self, numbers: Iterable[Number]) -> None:
        if self._table.params:
            numbers = list(numbers)
            for position, number in enumerate(numbers, len(self._values)):
                if type(number) is Expression:
                    self._positions.append(position)
                    self._expressions.append(number.number)
        self._values.extend(numbers)  # type: ignore[arg-type]  # An expression converts to its value.

    def append_all(self, values: ArrayLike, expressions: ArrayLike | None, shape: tuple[int, ...]) -> None:
        values = np.broadcast_to(values, shape)
        if expressions is not None:
            expressions = np.broadcast_to(expressions, shape).ravel()
            bound = np.flatnonzero(expressions != NO_EXPRESSION)
            extend(self._positions, bound + len(self._values))
            extend(self._expressions, expressions[bound])
            values = values.astype(np.float64).ravel()
            values[bound] = self._table.values_of(expressions[bound])
        extend(self._values, values)

    def expressions(self) -> Ints:
        """Each number's expression, or `NO_EXPRESSION`."""
        expressions = np.full(len(self._values), NO_EXPRESSION)
        expressions[np.asarray(self._positions)] = self._expressions
        return expressions


class Builder:
    """`leaf`, `product` and `sum` add a node and return its number. Their plurals do so for arrays.

    A plural takes either a table with a row for each new node, or a flat array and each node's size. Where
    its `expressions` has an expression's number, that takes the place of the plain weight or parameter.
    """

    def __init__(self, expressions: Expressions | None = None) -> None:
        self.expressions = Expressions() if expressions is None else expressions
        self.kinds = array("q")
        self.child_starts = array("q", [0])
        self.children = array("q")
        self.weights = array("d")
        self.leaf_variables = array("q")
        self.leaf_families = array("q")
        self.parameter_starts = array("q", [0])
        self.parameters = array("d")
        self._weight_list = _NumberList(self.weights, self.expressions)
        self._parameter_list = _NumberList(self.parameters, self.expressions)

    def leaf(self, family: Family, variable: int, parameters: Iterable[Number]) -> int:
        """`parameters` come from `family.pack`."""
        self._parameter_list.append(parameters)
        return self._close(LEAF, variable, FAMILIES.index(family))

    def multivariate_normal(self, variables: Sequence[int], mean: Any, cov: Any) -> int:
        """`mean` and `cov` are arrays, or lists that may hold expressions. One variable gets a `Normal`."""
        if isinstance(cov, np.ndarray):
            mean, cov = np.asarray(mean).tolist(), cov.tolist()
        if len(variables) == 1:
            return self.leaf(
                BY_NAME["Normal"], variables[0], [mean[0], cov[0][0] ** 0.5, -math.inf, math.inf]
            )
        rows = enumerate(zip(variables, mean, cov, strict=True))
        return self.product(
            [self.leaf(COORDINATE, variable, [at, centre, *row]) for at, (variable, centre, row) in rows]
        )

    def product(self, children: Sequence[int], weights: Iterable[Number] | None = None) -> int:
        """Only in an unnormalised graph may a product have `weights`, or no children."""
        self.children.fromlist(list(children))
        if weights is None:
            self.weights += _ONE * len(children)
        else:
            self._weight_list.append(weights)
        return self._close(PRODUCT)

    def sum(self, children: Sequence[int], weights: Iterable[Number]) -> int:
        self.children.extend(children)
        self._weight_list.append(weights)
        return self._close(SUM)

    def copy(self, graph: Graph, node: int, copies: Sequence[int] | Ints) -> int:
        """Add one node of a graph. `copies` has this builder's node for each of the graph's earlier ones."""
        if graph.kinds[node] == LEAF:
            family = FAMILIES[graph.leaf_families[node]]
            return self.leaf(family, int(graph.leaf_variables[node]), graph.parameter_numbers(node))
        add = self.sum if graph.kinds[node] == SUM else self.product
        children = graph.children[graph.edges(node)].tolist()
        return add([copies[child] for child in children], graph.weight_numbers(node))

    def constant(self, log_value: float) -> int:
        """A node with no variable, for an unnormalised graph. Its value need not fit in a double."""
        halvings = max(0, math.frexp(log_value / _LARGEST_LOG)[1])
        node = self.product([self.product([])], [math.exp(math.ldexp(log_value, -halvings))])
        for _ in range(halvings):
            node = self.product([node, node])
        return node

    def _close(self, kind: int, variable: int = -1, family: int = -1) -> int:
        self.kinds.append(kind)
        self.leaf_variables.append(variable)
        self.leaf_families.append(family)
        self.child_starts.append(len(self.children))
        self.parameter_starts.append(len(self.parameters))
        return len(self.kinds) - 1

    def leaves(
        self,
        family: Family,
        variables: ArrayLike,
        parameters: ArrayLike,
        sizes: ArrayLike | None = None,
        expressions: ArrayLike | None = None,
    ) -> Ints:
        """`variables` has one for each leaf, or is the one that all of them are over."""
        parameters = np.asarray(parameters, dtype=np.float64)
        self._parameter_list.append_all(parameters, expressions, parameters.shape)
        sizes = _sizes(parameters.shape, sizes)
        return self._close_all(LEAF, variables, FAMILIES.index(family), np.zeros_like(sizes), sizes)

    def listed_leaves(
        self, family: Family, variables: list[int], parameters: list[float], sizes: list[int]
    ) -> range:
        """As `leaves`, for lists. A short one takes a tenth of the time, since it never becomes an array."""
        first, count = len(self.kinds), len(variables)
        self.kinds += array("q", [LEAF]) * count
        self.leaf_variables.fromlist(variables)
        self.leaf_families += array("q", [FAMILIES.index(family)]) * count
        self.child_starts += self.child_starts[-1:] * count
        self.parameter_starts.fromlist(list(accumulate(sizes, initial=self.parameter_starts.pop())))
        self.parameters.fromlist(parameters)
        return range(first, first + count)

    def products(
        self,
        children: ArrayLike,
        weights: ArrayLike = 1.0,
        sizes: ArrayLike | None = None,
        expressions: ArrayLike | None = None,
    ) -> Ints:
        return self.inner_nodes(PRODUCT, children, weights, sizes, expressions)

    def sums(
        self,
        children: ArrayLike,
        weights: ArrayLike = 1.0,
        sizes: ArrayLike | None = None,
        expressions: ArrayLike | None = None,
    ) -> Ints:
        """One row of `children` with a table of weights makes a layer, which runs as a matrix product."""
        return self.inner_nodes(SUM, children, weights, sizes, expressions)

    def inner_nodes(
        self,
        kinds: ArrayLike,
        children: ArrayLike,
        weights: ArrayLike,
        sizes: ArrayLike | None,
        expressions: ArrayLike | None,
    ) -> Ints:
        """Sums and products together. A node's children may be among the new nodes before it."""
        shape = np.broadcast_shapes(*(np.shape(a) for a in (children, weights, expressions) if a is not None))
        extend(self.children, np.broadcast_to(children, shape))
        self._weight_list.append_all(weights, expressions, shape)
        sizes = _sizes(shape, sizes)
        return self._close_all(kinds, -1, -1, sizes, np.zeros_like(sizes))

    def include(self, graph: Graph, variables: ArrayLike | None = None) -> Ints:
        """Copy a graph's nodes, and return their new numbers. `variables` renumbers its variables.

        Its expressions are kept if they are in this builder's table, and otherwise become their values.
        """
        bound = graph.bindings if graph.bindings and graph.bindings.expressions is self.expressions else None
        extend(self.children, graph.children + len(self.kinds))
        self._weight_list.append_all(graph.weights, bound.weights if bound else None, graph.weights.shape)
        self._parameter_list.append_all(
            graph.parameters, bound.parameters if bound else None, graph.parameters.shape
        )
        over = graph.leaf_variables if variables is None else np.append(variables, -1)[graph.leaf_variables]
        sizes = np.diff(graph.child_starts), np.diff(graph.parameter_starts)
        return self._close_all(graph.kinds, over, graph.leaf_families, *sizes)

    def _close_all(
        self, kinds: ArrayLike, variables: ArrayLike, families: ArrayLike, children: Ints, parameters: Ints
    ) -> Ints:
        """`children` and `parameters` say how many each new node has."""
        first = len(self.kinds)
        for target, items in (
            (self.kinds, kinds),
            (self.leaf_variables, variables),
            (self.leaf_families, families),
        ):
            extend(target, np.full(len(children), items))
        extend(self.child_starts, self.child_starts[-1] + children.cumsum())
        extend(self.parameter_starts, self.parameter_starts[-1] + parameters.cumsum())
        return np.arange(first, len(self.kinds))

    def reachable(self, root: int) -> Ints:
        """The nodes that `finish` keeps, in their order there."""
        starts, children = self.child_starts, self.children
        parents = np.bincount(np.asarray(children)[: starts[root + 1]], minlength=root)
        if parents[:root].all():  # Then every path upwards ends at the root.
            return np.arange(root + 1)
        return reachable(starts, children, [root])

    def finish(
        self, root: int, name: str, variables: Iterable[Variable], claims: Iterable[str] = ()
    ) -> Graph:
        """The graph of the nodes that `root` reaches."""
        return self.graph_of(self.reachable(root), name, variables, claims)

    def graph_of(
        self, kept: Ints, name: str, variables: Iterable[Variable], claims: Iterable[str] = ()
    ) -> Graph:
        """The graph of these nodes, which are in rising order and include their own children."""
        edges: Ints | slice
        parameters: Ints | slice
        if len(kept) == len(self.kinds):  # A huge circuit is spared the lists of positions.
            child_starts, children, edges = np.array(self.child_starts), np.array(self.children), slice(None)
            weights = np.array(self.weights)
            parameter_starts, parameters = np.array(self.parameter_starts), slice(None)
        else:
            numbers = np.zeros(len(self.kinds), dtype=np.int64)
            numbers[kept] = np.arange(len(kept))
            child_starts, edges = select_segments(np.asarray(self.child_starts), kept)
            children, weights = numbers[np.asarray(self.children)[edges]], np.asarray(self.weights)[edges]
            parameter_starts, parameters = select_segments(np.asarray(self.parameter_starts), kept)
        bindings = None
        if self.expressions.params:
            bound = self._weight_list.expressions()[edges], self._parameter_list.expressions()[parameters]
            bindings = Bindings(self.expressions, *bound)
        return Graph(
            name=name,
            variables=tuple(variables),
            kinds=np.asarray(self.kinds)[kept],
            child_starts=child_starts,
            children=children,
            weights=weights,
            leaf_variables=np.asarray(self.leaf_variables)[kept],
            leaf_families=np.asarray(self.leaf_families)[kept],
            parameter_starts=parameter_starts,
            parameters=np.array(np.asarray(self.parameters)[parameters]),
            claims=frozenset(claims),
            bindings=bindings,
        )


def _sizes(shape: tuple[int, ...], sizes: ArrayLike | None) -> Ints:
    """How many items each new node takes. Without `sizes`, that is the length of the table's rows."""
    return np.full(shape[:-1], shape[-1]).ravel() if sizes is None else np.asarray(sizes, dtype=np.int64)
