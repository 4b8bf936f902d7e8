"""From an unnormalised graph to the circuit of the same distribution.

A node's *mass* is its total over all values of its variables. Dividing each node by its mass moves that
mass into the weights of the sums above it, and what arrives at the root is the total of the whole graph.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pclang.circuit.arrays import Bools, Floats, owners, select_segments
from pclang.circuit.builder import Builder
from pclang.circuit.graph import LEAF, SUM, Graph
from pclang.circuit.stretches import stretches

_NODES_IN_CHUNK = 2**16

NESTED_WEIGHT, LEAST_WEIGHT, LEAST_NESTED_WEIGHT = -500.0, -700.0, -100_000.0
"""Logarithms of weights. A term below `LEAST_WEIGHT` is too light for a double, so it is put under a *ladder*
of nested sums, whose weights multiply to its own. Below `LEAST_NESTED_WEIGHT` it gets the weight 0.
"""


def normalized(graph: Graph, *, is_checked: bool = False) -> Graph:
    """The circuit that is `graph` divided by its mass. Its `log_mass` is -inf if there is nothing to divide.

    Nodes with no variable are dropped. A ladder may repeat a term with a negligible weight, which no search
    would call deterministic. Then that claim goes, and stays as a proof if the graph `is_checked`.
    """
    normalization = Normalization(graph)
    repeats_terms, circuit = normalization.add_ladders(), normalization.circuit
    if not repeats_terms or "deterministic" not in circuit.claims:
        return circuit
    proof = circuit.children if is_checked else None
    return replace(circuit, claims=circuit.claims - {"deterministic"}, proved_children=proof)


class Normalization:
    """The normalised `circuit`, and where its nodes come from. Only `add_ladders` depends on the numbers."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.light: dict[int, float] = {}
        """For each edge of the graph whose share is too small for a double, its logarithm."""
        self.shares, log_mass, has_variable = _shares(graph, self.light)
        """For each edge of the graph, its part of its sum's mass; 1 under a product."""
        self.nodes, self.edges = np.flatnonzero(has_variable), np.flatnonzero(has_variable[graph.children])
        """For each node and edge of the circuit, its source in the graph; -1 for a ladder's own edge."""
        children = (has_variable.cumsum() - 1)[graph.children[self.edges]]
        self.circuit = replace(
            graph,
            kinds=graph.kinds[self.nodes],
            child_starts=np.append(self.edges.searchsorted(graph.child_starts[self.nodes]), len(self.edges)),
            children=children,
            weights=self.shares[self.edges],
            leaf_variables=graph.leaf_variables[self.nodes],
            leaf_families=graph.leaf_families[self.nodes],
            parameter_starts=np.append(graph.parameter_starts[self.nodes], len(graph.parameters)),
            origin=graph.origin and graph.origin.of_nodes(self.nodes),
            bindings=None,
            log_mass=graph.log_mass + log_mass,
            unnormalized=graph if graph.bindings else None,
        )

    def add_ladders(self) -> bool:
        """Keep the `light` terms from having a weight of 0. It returns whether a term had to be repeated."""
        if not self.light:
            return False
        circuit, ladders = self.circuit, _Ladders(self.edges.tolist())
        builder, sources = ladders.builder, list(range(circuit.num_nodes))
        versions = builder.include(circuit)
        for node in np.flatnonzero(circuit.kinds != LEAF).tolist():
            own = circuit.edges(node)
            children, edges = versions[circuit.children[own]].tolist(), self.edges[own].tolist()
            if self.light.keys().isdisjoint(edges) and max(children) < circuit.num_nodes:
                continue
            terms = list(zip(circuit.weights[own].tolist(), children, edges, strict=True))
            light = sorted((self.light[edge], child, edge) for _, child, edge in terms if edge in self.light)
            terms = [term for term in terms if term[2] not in self.light]
            terms += [ladders.climb(light, max(terms)[1])] if light else []
            versions[node] = ladders.add(terms, is_sum=circuit.kinds[node] == SUM)
            sources += [node] * (len(builder.kinds) - len(sources))
        kept = builder.reachable(int(versions[-1]))
        stems = np.array(sources)[kept]
        self.nodes = self.nodes[stems]
        self.edges = np.array(ladders.edges)[select_segments(np.asarray(builder.child_starts), kept)[1]]
        self.circuit = replace(
            builder.graph_of(kept, circuit.name, circuit.variables, circuit.claims),
            origin=circuit.origin and circuit.origin.of_nodes(stems),
            log_mass=circuit.log_mass,
            unnormalized=circuit.unnormalized,
        )
        return ladders.repeats_terms


_LadderTerm = tuple[float, int, int]
"""A weight or its logarithm, a node of the builder, and the edge of the graph that it stems from."""


class _Ladders:
    def __init__(self, edges: list[int]) -> None:
        self.builder, self.edges, self.repeats_terms = Builder(), edges, False

    def add(self, terms: list[_LadderTerm], is_sum: bool = True) -> int:
        weights, children, edges = zip(*terms, strict=True)
        self.edges += edges
        return self.builder.sum(children, weights) if is_sum else self.builder.product(children)

    def climb(self, light: list[_LadderTerm], heaviest: int) -> _LadderTerm:
        """One term with a weight that a double holds, for these terms with rising logarithms.

        A gap too wide for one weight is bridged by the sum's `heaviest` term, which gains under e^-100.
        """
        rung = light[:1]
        for log, node, edge in [*light[1:], (0.0, -1, -1)]:
            if node < 0 or log - rung[0][0] > -LEAST_WEIGHT:
                total = float(np.logaddexp.reduce([term[0] for term in rung]))
                top = self.add([(math.exp(each - total), child, own) for each, child, own in rung])
                while log - total > -LEAST_WEIGHT:
                    top = self.add([(1.0, heaviest, -1), (math.exp(NESTED_WEIGHT), top, -1)])
                    total, self.repeats_terms = total - NESTED_WEIGHT, True
                rung = [(total, top, -1)]
            rung.append((log, node, edge))
        return math.exp(rung[0][0]), rung[0][1], -1


@np.errstate(all="ignore")
def _shares(graph: Graph, light: dict[int, float]) -> tuple[Floats, float, Bools]:
    numbers = np.log(graph.weights)  # They become the shares, a few nodes at a time, to spare memory.
    masses, has_variable = _masses(graph, numbers, np.zeros(graph.num_nodes))
    for first in range(0, graph.num_nodes, _NODES_IN_CHUNK):
        starts = graph.child_starts[first : first + _NODES_IN_CHUNK + 1]
        edges, own = slice(starts[0], starts[-1]), owners(starts)
        totals, written = masses[first + own], graph.weights[edges]
        shares = np.exp(logs := numbers[edges] + (masses[graph.children[edges]] - totals))
        at = np.flatnonzero((logs < LEAST_WEIGHT) & (logs > LEAST_NESTED_WEIGHT))
        at = at[(graph.kinds[first + own[at]] == SUM) & has_variable[first + own[at]]]
        light.update(zip((starts[0] + at).tolist(), logs[at].tolist(), strict=True))
        # A sum of no mass gets the weight 0 from above, so any weights will do in it.
        shares = np.where(totals == -np.inf, 1 / np.diff(starts)[own], shares)
        shares = np.where(graph.kinds[first + own] == SUM, shares, 1.0)
        # Logarithms leave noise in the last digits. A weight that differs only by that stays as written.
        numbers[edges] = np.where(np.abs(shares - written) <= 1e-15 * shares, written, shares)
    return numbers, float(masses[-1]), has_variable


@np.errstate(all="ignore")
def log_values(graph: Graph, leaf_logs: Floats) -> Floats:
    """The logarithm of every node, where each leaf has its item of `leaf_logs`."""
    return _masses(graph, np.log(graph.weights), leaf_logs.copy())[0]


def _masses(graph: Graph, log_weights: Floats, masses: Floats) -> tuple[Floats, Bools]:
    """Fill in each node's log mass from its leaves'. The second array says whether a node has a leaf."""
    has_variable = graph.kinds == LEAF
    inner = np.flatnonzero(np.diff(graph.child_starts))
    starts, is_sum = np.append(graph.child_starts[inner], graph.num_edges), graph.kinds[inner] == SUM
    # Views, through which Python reads and writes single items of the same arrays quickly.
    mass_of: Any = masses.data
    has_variable_of = has_variable.data
    child_of, log_weight_of = np.ascontiguousarray(graph.children).data, log_weights.data
    node_of, start_of, is_sum_of = inner.data, starts.data, is_sum.data
    for stretch in stretches(graph):
        first, stop = inner.searchsorted(stretch[:2]).tolist()
        if stretch.is_wide:
            edges, own = slice(starts[first], starts[stop]), starts[first : stop + 1] - starts[first]
            terms = log_weights[edges] + masses[graph.children[edges]]
            largest = np.nan_to_num(np.maximum.reduceat(terms, own[:-1]), neginf=0.0)
            totals = np.add.reduceat(np.exp(terms - np.repeat(largest, np.diff(own))), own[:-1])
            products = np.add.reduceat(terms, own[:-1])
            masses[inner[first:stop]] = np.where(is_sum[first:stop], largest + np.log(totals), products)
            has_variable[inner[first:stop]] = np.logical_or.reduceat(
                has_variable[graph.children[edges]], own[:-1]
            )
            continue
        for at in range(first, stop):
            some = range(start_of[at], start_of[at + 1])
            logs = [log_weight_of[edge] + mass_of[child_of[edge]] for edge in some]
            if not is_sum_of[at]:
                mass = sum(logs)
            elif (mass := max(logs)) > -math.inf:
                mass += math.log(sum([math.exp(log - mass) for log in logs]))
            mass_of[node_of[at]] = mass
            has_variable_of[node_of[at]] = any(has_variable_of[child_of[edge]] for edge in some)
    return masses, has_variable
