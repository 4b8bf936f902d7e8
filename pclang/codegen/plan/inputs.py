"""A circuit whose weights and leaves arrive with the rows, as *inputs*, in place of its `param`s."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from pclang.circuit import BOOL, LEAF, NO_EXPRESSION, PRODUCT, Builder, Graph, Number, Variable
from pclang.circuit.arrays import Floats, Ints, owners
from pclang.circuit.families import BY_NAME, FAMILIES
from pclang.circuit.families.flat import edges_and_p
from pclang.circuit.joint_leaves import joint_leaves
from pclang.circuit.normalization import Normalization

_LISTED = ("Bernoulli", "Categorical", "Histogram")
_SPARE_BITS, _MOST_BITS = 60, 800


def _no_numbers() -> Ints:
    return np.zeros(0, dtype=np.int64)


@dataclass(frozen=True, eq=False, repr=False)
class InputGraph(Graph):
    """It may be unnormalised. Its inputs are the `weight_expressions`, then `input_leaves`."""

    edge_inputs: Ints = field(default_factory=_no_numbers)
    """For each edge, the input that is its weight, or -1."""
    weight_expressions: Ints = field(default_factory=_no_numbers)
    input_leaves: Ints = field(default_factory=_no_numbers)
    """The leaves that have a `param` in a formula. The caller works out their values."""
    headroom: int = 0
    """The root is divided by 2 to this power. See `_headroom`."""

    @cached_property
    def convex_weights(self) -> Floats:
        return self.weights

    @property
    def input_count(self) -> int:
        return len(self.weight_expressions) + len(self.input_leaves)

    @property
    def may_overflow(self) -> bool:
        """Whether plain doubles must not be tried."""
        return self.headroom > _MOST_BITS

    @property
    def log_divisor(self) -> float:
        return 0.0 if self.may_overflow else self.headroom * math.log(2)


def with_inputs(circuit: Graph) -> tuple[InputGraph, InputGraph]:
    """For a circuit with `param`s: its graph, and that of its mass, whose rows have one unread cell."""
    graph = circuit.parametric
    assert graph and graph.bindings
    headroom = 0 if graph is circuit else _headroom(graph)
    graph = replace(graph, weights=graph.convex_weights) if graph is circuit else graph
    mass = replace(
        graph,
        variables=(Variable("", BOOL),),
        kinds=np.where(graph.kinds == LEAF, PRODUCT, graph.kinds),  # Each leaf is the number 1.
        leaf_variables=np.full(graph.num_nodes, -1),
        leaf_families=np.full(graph.num_nodes, -1),
    )
    return _lifted(graph, headroom), replace(_lifted(mass, headroom), input_leaves=_no_numbers())


def _lifted(graph: Graph, headroom: int) -> InputGraph:
    assert graph.bindings
    builder = Builder(graph.bindings.expressions)
    root = _copy_with_sums(graph, builder)
    if 0 < headroom <= _MOST_BITS:
        root = builder.product([root], [2.0**-headroom])
    return as_input_graph(builder.finish(root, graph.name, graph.variables), headroom)


def as_input_graph(lifted: Graph, headroom: int = 0) -> InputGraph:
    """Each distinct expression among its weights becomes an input, and so does each leaf that has one."""
    assert lifted.bindings
    expressions, is_bound = lifted.bindings.weights, lifted.bindings.weights != NO_EXPRESSION
    distinct = np.unique(expressions[is_bound])
    is_input = np.zeros(lifted.num_nodes, dtype=np.bool_)
    is_input[owners(lifted.parameter_starts)[lifted.bindings.parameters != NO_EXPRESSION]] = True
    for coordinates in joint_leaves(lifted).values():  # The first gets the whole leaf's value.
        is_input[coordinates] = is_input[coordinates].any()
    copied: dict[str, Any] = {each.name: getattr(lifted, each.name) for each in fields(lifted)}
    copied["weights"] = np.where(is_bound, 1.0, lifted.weights)
    return InputGraph(
        **copied,
        edge_inputs=np.where(is_bound, distinct.searchsorted(expressions), -1),
        weight_expressions=distinct,
        input_leaves=np.flatnonzero(is_input),
        headroom=headroom,
    )


def _headroom(graph: Graph) -> int:
    """Keeps the proof that a root above 2**-900 has lost nothing to underflow, where sums are not convex.

    A row with an input above 1 is given up. So no node, and no derivative of the root, is greater than the
    root is with every input at 1. The root is divided by that bound, less the bits that the proof can spare.
    """
    assert graph.bindings
    weights = np.where(graph.bindings.weights == NO_EXPRESSION, np.maximum(graph.weights, 1.0), 1.0)
    bound = Normalization(replace(graph, weights=weights, log_mass=0.0)).circuit.log_mass
    return max(0, math.ceil(min(bound / math.log(2), 2.0**20)) - _SPARE_BITS)


def _copy_with_sums(graph: Graph, builder: Builder) -> int:
    """Copy the graph. A leaf that lists probabilities with a `param` becomes a sum, with those as weights."""
    assert graph.bindings
    is_listed = np.zeros(graph.num_nodes, dtype=np.bool_)
    is_listed[owners(graph.parameter_starts)[graph.bindings.parameters != NO_EXPRESSION]] = True
    is_listed &= np.isin(graph.leaf_families, [FAMILIES.index(BY_NAME[name]) for name in _LISTED])
    if not is_listed.any():
        return int(builder.include(graph)[-1])
    copies: list[int] = []
    indicators: dict[tuple[int, float], int] = {}
    for node, variable in enumerate(graph.leaf_variables.tolist()):
        if not is_listed[node]:
            copies.append(builder.copy(graph, node, copies))
            continue
        family, numbers = FAMILIES[graph.leaf_families[node]], graph.parameter_numbers(node)
        if family.name == "Histogram":
            copies.append(_bins(builder, variable, numbers))
        else:
            keys = [(variable, cell) for cell in graph.variables[variable].domain.cells.tolist()]
            for key in keys:
                if key not in indicators:
                    indicators[key] = builder.leaf(BY_NAME["Indicator"], variable, key[1:])
            p = (
                [1 - numbers[0], numbers[0]]
                if family.name == "Bernoulli"
                else builder.expressions.shares(numbers)
            )
            copies.append(builder.sum([indicators[key] for key in keys], p))
    return copies[-1]


def _bins(builder: Builder, variable: int, numbers: list[Number]) -> int:
    edges, p = edges_and_p(numbers)
    edges = np.array(edges, dtype=np.float64)
    kept = np.clip(edges, float(numbers[-2]), float(numbers[-1]))
    bins, parts = np.flatnonzero(np.diff(kept)).tolist(), (np.diff(kept) / np.diff(edges)).tolist()
    weights = builder.expressions.shares([p[at] * parts[at] for at in bins], scale=True)
    return builder.sum(
        [builder.leaf(BY_NAME["Uniform"], variable, kept[at : at + 2].tolist()) for at in bins], weights
    )
