"""Writing a circuit in fewer nodes, without tying any two of its numbers together."""

from collections.abc import Sequence

from pclang.circuit import LEAF, PRODUCT, Builder, Graph
from pclang.circuit.families import BY_NAME, FAMILIES
from pclang.transforms.rewriting import finish_from

_SMALLEST_COMPLEMENT = 1e-4
"""Below this, `1 - p` has lost digits that matter, and a Bernoulli leaf is written as a Categorical."""


def merged(circuit: Graph) -> Graph:
    """The same distribution, with its present numbers in place of any `param`.

    Equal indicators, and products of the same factors, become one node. A node with one child becomes that
    child, and a sum over most of one variable's indicators becomes a leaf. Sums and other leaves that happen
    to be equal stay apart, since `fit` gives each node one set of numbers.
    """
    merger = _Merger(circuit)
    starts, children = circuit.child_starts.tolist(), circuit.children.tolist()
    weights, variables = circuit.weights.tolist(), circuit.leaf_variables.tolist()
    new: list[int] = []
    sources: list[int] = []
    for node, kind in enumerate(circuit.kinds.tolist()):
        if kind == LEAF:
            new.append(merger.leaf(node, variables[node]))
        else:
            edges = slice(starts[node], starts[node + 1])
            below = [new[child] for child in children[edges]]
            new.append(merger.product(below) if kind == PRODUCT else merger.sum(below, weights[edges]))
        if new[-1] == len(sources):
            sources.append(node)
    return finish_from(circuit, merger.builder, new[-1], sources)


class _Merger:
    """Each method returns the builder's node for one of the circuit's, and adds at most one."""

    def __init__(self, circuit: Graph) -> None:
        self.circuit = circuit
        self.builder = Builder()
        self.products: dict[tuple[int, ...], int] = {}
        self.indicators: dict[tuple[int, float], int] = {}
        self.indicated: dict[int, tuple[int, float]] = {}
        """The variable and the cell of each indicator."""

    def leaf(self, node: int, variable: int) -> int:
        family = FAMILIES[self.circuit.leaf_families[node]]
        numbers = self.circuit.parameters_of(node).tolist()
        if family.name != "Indicator":
            return self.builder.leaf(family, variable, numbers)
        key = variable, numbers[0]
        if key not in self.indicators:
            self.indicators[key] = self.builder.leaf(family, variable, numbers)
            self.indicated[self.indicators[key]] = key
        return self.indicators[key]

    def product(self, children: Sequence[int]) -> int:
        if len(children) == 1:
            return children[0]
        key = tuple(sorted(children))
        if key not in self.products:
            self.products[key] = self.builder.product(children)
        return self.products[key]

    def sum(self, children: Sequence[int], weights: Sequence[float]) -> int:
        terms: dict[int, float] = {}
        for child, weight in zip(children, weights, strict=True):
            terms[child] = terms.get(child, 0.0) + weight
        if len(terms) == 1:
            return children[0]
        if all(child in self.indicated for child in terms):
            variables = {self.indicated[child][0] for child in terms}
            domain = self.circuit.variables[min(variables)].domain
            if len(variables) == 1 and domain.is_finite and 2 * len(terms) >= len(domain.states):
                chances = {self.indicated[child][1]: weight for child, weight in terms.items()}
                return self._table(variables.pop(), [chances.get(c, 0.0) for c in domain.cells.tolist()])
        return self.builder.sum(list(terms), terms.values())

    def _table(self, variable: int, p: list[float]) -> int:
        if self.circuit.variables[variable].domain.kind == "bool":
            if p[0] == 1 - p[1]:
                return self.builder.leaf(BY_NAME["Bernoulli"], variable, [p[1]])
            if p[0] >= _SMALLEST_COMPLEMENT:
                return self.builder.leaf(BY_NAME["Bernoulli"], variable, [p[1] / sum(p)])
        return self.builder.leaf(BY_NAME["Categorical"], variable, p)
