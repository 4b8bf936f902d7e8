"""What the passes share: finishing a graph that was made from another's nodes."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pclang.circuit import Builder, Graph
from pclang.circuit.arrays import Bools, owners, starts_of


def builder_for(graph: Graph) -> Builder:
    """An empty builder in which the graph's parameter expressions keep their meaning."""
    return Builder(graph.bindings.expressions if graph.bindings else None)


def finish_from(graph: Graph, builder: Builder, root: int, sources: ArrayLike) -> Graph:
    """The builder's graph under `root`, with the name, variables and claims of `graph`.

    `sources` has, for each of the builder's nodes, the node of `graph` that messages should point at.
    """
    kept = builder.reachable(root)
    result = builder.graph_of(kept, graph.name, graph.variables, graph.claims)
    origin = graph.origin and graph.origin.of_nodes(np.asarray(sources, dtype=np.int64)[kept])
    return replace(result, origin=origin, log_mass=graph.log_mass)


def subgraph(graph: Graph, root: int) -> Graph:
    """The nodes that `root` reaches, over all the graph's variables."""
    builder = builder_for(graph)
    return finish_from(graph, builder, root, builder.include(graph))


def with_edges(graph: Graph, kept: Bools) -> Graph:
    """The graph with only these edges, and only the nodes that its root then reaches. No weight changes."""
    thinned = replace(
        graph,
        child_starts=starts_of(np.bincount(owners(graph.child_starts)[kept], minlength=graph.num_nodes)),
        children=graph.children[kept],
        weights=graph.weights[kept],
        bindings=graph.bindings and replace(graph.bindings, weights=graph.bindings.weights[kept]),
    )
    return subgraph(thinned, graph.root)
