"""Choosing the part of a circuit that a picture shows."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import count

import numpy as np

from pclang import limits
from pclang.circuit import Graph
from pclang.circuit.joint_leaves import is_written_leaf
from pclang.diagnostics import nearest
from pclang.errors import PclangError

_WHOLE_EDGES = 60
_SUMMARY_EDGES = 30
_SUMMARY_CHILDREN = 6


@dataclass(frozen=True)
class View:
    top: int
    edges: dict[int, list[int]]
    """For each node shown, the edges shown below it. A sum or product with none is folded."""

    @property
    def num_edges(self) -> int:
        return sum(map(len, self.edges.values()))


def find_node(circuit: Graph, wanted: str | int) -> int:
    """The node with this name, or failing that this number, as in `wet`, `rest(3, 0)` or `#12`."""
    names = circuit.origin.names if circuit.origin else {}
    nodes = {circuit.name: circuit.root} | {name: node for node, name in names.items()}
    for spelling in (nodes, {name.replace(", ", ",").strip("`"): node for name, node in nodes.items()}):
        if isinstance(wanted, str) and wanted in spelling:
            return spelling[wanted]
    digits = str(wanted).removeprefix("#")
    if digits.isdecimal() and len(digits) < 20 and int(digits) < circuit.num_nodes:
        return int(digits)
    close = nearest(str(wanted), list(nodes)[:2000])
    hint = f"did you mean `{close}`?" if close else f"give a name, or a number from 0 to {circuit.root}"
    raise PclangError(f"`{circuit.name}` has no node `{wanted}`; {hint}")


def to_depth(circuit: Graph, top: int, depth: int) -> View:
    """Everything within `depth` edges of `top`."""
    view = _unfold(circuit, top, depth, limits.DRAWN_EDGES)
    if view is None:
        raise PclangError(
            f"a picture of depth {depth} would have more than {limits.DRAWN_EDGES:,} edges; "
            "choose a smaller depth or a lower node, or leave the depth out for a summary"
        )
    return view


def summary(circuit: Graph, top: int, marked: Collection[int], folded: Collection[int] = ()) -> View:
    """All of a small circuit, or as many levels of a large one as a page can hold.

    A wide node shows its `marked` children first, then its heaviest, and leaves last. Nothing is shown
    below the `folded` nodes.
    """
    if whole := _unfold(circuit, top, circuit.num_nodes, _WHOLE_EDGES):
        return whole
    view = View(top, {top: []})
    for depth in count(1):
        deeper = _unfold(circuit, top, depth, _SUMMARY_EDGES, marked, folded)
        if deeper is None or deeper == view:
            break
        view = deeper
    return view


def _unfold(
    circuit: Graph,
    top: int,
    depth: int,
    room: int,
    favoured: Collection[int] | None = None,
    folded: Collection[int] = (),
) -> View | None:
    """None if it has more than `room` edges. With `favoured`, wide nodes are cut short."""
    shown: dict[int, list[int]] = {top: []}
    is_leaf = is_written_leaf(circuit)
    level = [] if is_leaf[top] else [top]
    while level and depth:
        below = []
        for node in level:
            edges = np.arange(circuit.child_starts[node], circuit.child_starts[node + 1])
            if favoured is not None and len(edges) > _SUMMARY_CHILDREN:
                children = circuit.children[edges]
                plain = np.array([child not in favoured for child in children.tolist()])
                ranking = np.lexsort((is_leaf[children], -circuit.weights[edges], plain))
                edges = np.sort(edges[ranking[: _SUMMARY_CHILDREN - 1]])
            room -= len(edges)
            if room < 0:
                return None
            shown[node] = edges.tolist()
            for child in circuit.children[edges].tolist():
                if child not in shown:
                    shown[child] = []
                    below += [child] if not is_leaf[child] and child not in folded else []
        level, depth = below, depth - 1
    return View(top, shown)
