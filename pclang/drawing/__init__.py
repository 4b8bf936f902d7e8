"""Pictures of circuits, laid out by Graphviz."""

import shutil
import subprocess
from collections.abc import Sequence

import numpy as np

from pclang.analysis import Fault
from pclang.circuit import Graph
from pclang.circuit.arrays import owners, reachable_along
from pclang.drawing.captions import repeated_terms
from pclang.drawing.dot import Picture, faulty_edges, faulty_nodes
from pclang.drawing.variables import variables_dot
from pclang.drawing.view import find_node, summary, to_depth
from pclang.errors import PclangError

__all__ = ["laid_out", "notebook_svg", "to_dot", "to_svg", "variables_dot"]

_LAYOUT_SECONDS = 120


def to_dot(
    circuit: Graph, *, depth: int | None = None, node: str | int | None = None, faults: Sequence[Fault] = ()
) -> str:
    """The picture as DOT text, from `node` (a name or a number) down `depth` levels, with `faults` in red.

    With no `depth` a large circuit is summarised, from its first fault if that would be out of sight.
    """
    top = circuit.root if node is None else find_node(circuit, node)
    above_faults = _at_or_above(circuit, faulty_nodes(faults))
    if depth is not None:
        view = to_depth(circuit, top, depth)
    else:
        marked = above_faults | {int(circuit.children[edge]) for edge in faulty_edges(circuit, faults)}
        view = summary(circuit, top, marked)
        if not faults and (folded := repeated_terms(circuit, view)):
            view = summary(circuit, top, marked, folded)
        if faults and node is None and not view.edges.get(faults[0].node):
            view = summary(circuit, faults[0].node, marked)
    return Picture(circuit, view, faults, above_faults).dot()


def to_svg(
    circuit: Graph, *, depth: int | None = None, node: str | int | None = None, faults: Sequence[Fault] = ()
) -> str:
    """As `to_dot`, laid out by Graphviz's `dot` program."""
    return laid_out(to_dot(circuit, depth=depth, node=node, faults=faults))


def laid_out(source: str) -> str:
    """DOT text as SVG."""
    program = shutil.which("dot")
    if program is None:
        raise PclangError(
            "drawing SVG needs Graphviz, and its `dot` program is not on the PATH; install it "
            "(`apt install graphviz`, `brew install graphviz`), or write a `.dot` file, which needs nothing"
        )
    try:
        run = subprocess.run(
            [program, "-Tsvg"], input=source.encode(), capture_output=True, timeout=_LAYOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise PclangError(
            f"Graphviz found no layout in {_LAYOUT_SECONDS} s; choose a smaller depth"
        ) from None
    if run.returncode:
        raise PclangError(f"Graphviz failed: {run.stderr.decode(errors='replace').strip()}")
    svg = run.stdout.decode()
    return svg[svg.index("<svg") :]


def notebook_svg(circuit: Graph) -> str | None:
    """None without Graphviz, so that a notebook falls back on the circuit's `repr`."""
    return to_svg(circuit) if shutil.which("dot") else None


def _at_or_above(circuit: Graph, nodes: set[int]) -> set[int]:
    if not nodes:
        return set()
    is_above = reachable_along(circuit.children, owners(circuit.child_starts), nodes, circuit.num_nodes)
    return set(np.flatnonzero(is_above).tolist())
