"""Giving all the terms of each sum the same variables."""

from collections.abc import Callable

import numpy as np

from pclang import limits
from pclang.analysis import Scopes
from pclang.analysis.sets import EMPTY, single
from pclang.circuit import PRODUCT, SUM, Builder, Graph
from pclang.circuit.families import BY_NAME
from pclang.circuit.joint_leaves import joint_leaves
from pclang.transforms.rewriting import builder_for, finish_from

Filler = Callable[[Builder, int], int]
"""Adds the node that stands for a variable in a term that lacks it."""


class CannotSmooth(Exception):
    """Why not, and at which of the graph's nodes."""

    def __init__(self, node: int, rule: str, message: str) -> None:
        super().__init__(message)
        self.node, self.rule = node, rule


def smoothed(graph: Graph, filler: Filler | None = None, *, complete: bool = False) -> Graph:
    """The graph with each term multiplied by a `filler` for each variable of its sum that it lacks.

    By default a filler is 1 at each of a finite variable's states, so the function stays the same and the
    result is unnormalised. With `complete`, the root is filled up to all the declared variables.
    """
    scopes = Scopes(graph)
    sets, ids = scopes.sets, scopes.ids
    uneven = {node for node in scopes.suspects if graph.kinds[node] == SUM}
    everything = sets.union(map(single, range(len(graph.variables)))) if complete else ids[graph.root]
    if not uneven and ids[graph.root] == everything:
        return graph

    builder, sources = builder_for(graph), list[int]()
    uses, joints = np.bincount(graph.children, minlength=graph.num_nodes), joint_leaves(graph)
    new: list[int] = []
    fillers: dict[int, int] = {}
    """By the set of variables, so that terms with the same gap share one."""

    def fill(gap: int, node: int) -> int:
        if gap not in fillers:
            members = list(sets.members(gap))
            if len(members) > 1:
                fillers[gap] = builder.product([fill(single(member), node) for member in members])
            else:
                fillers[gap] = (
                    filler(builder, members[0]) if filler else _ones(graph, builder, members[0], node)
                )
            if len(builder.children) > graph.num_edges + limits.IMPORT_EDGES:
                message = f"making the circuit smooth takes more than {limits.IMPORT_EDGES:,} edges"
                raise CannotSmooth(node, "limit-exceeded", message)
        return fillers[gap]

    def widened(term: int, scope: int, node: int) -> int:
        gap = sets.difference(scope, ids[term])
        if gap == EMPTY:
            return new[term]
        if graph.kinds[term] != PRODUCT or uses[term] > 1 or term in joints:
            return builder.product([new[term], fill(gap, node)])
        factors = [new[factor] for factor in scopes.children(term)]
        wider = builder.product([*factors, fill(gap, node)], [*graph.weight_numbers(term), 1.0])
        sources.extend([node] * (wider - len(sources)) + [term])
        return wider

    for node in range(graph.num_nodes):
        if node in uneven:
            terms = [widened(term, ids[node], node) for term in scopes.children(node)]
            new.append(builder.sum(terms, graph.weight_numbers(node)))
        else:
            new.append(builder.copy(graph, node, new))
        sources.extend([node] * (len(builder.kinds) - len(sources)))
    root = widened(graph.root, everything, graph.root)
    sources.extend([graph.root] * (len(builder.kinds) - len(sources)))
    return finish_from(graph, builder, root, sources)


def _ones(graph: Graph, builder: Builder, variable: int, node: int) -> int:
    name, domain = graph.variables[variable].name, graph.variables[variable].domain
    if not domain.is_finite:
        raise CannotSmooth(node, "not-smooth", f"a term of this sum lacks `{name}`, so its mass is infinite")
    indicators = builder.leaves(BY_NAME["Indicator"], variable, domain.cells[:, None])
    return builder.sum(indicators.tolist(), np.ones(len(indicators)).tolist())
