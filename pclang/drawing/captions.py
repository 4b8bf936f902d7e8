"""Captions for a learned circuit's nodes, whose names say nothing."""

import re

import numpy as np

from pclang.analysis import Scopes
from pclang.circuit import LEAF, SUM, Graph
from pclang.drawing.labels import shorten
from pclang.drawing.view import View

_AUTOMATIC_NAME = re.compile(r"(sum|product|leaf)\d+")
"""What `save` calls a node that has no name."""
_MOST_WORK = 20_000_000  # Edges times captions. Each caption draws a sample from the whole circuit.
_LISTED = 3
_ALIKE = ["like the others"]


def node_captions(circuit: Graph, view: View) -> dict[int, list[str]]:
    """A sum's terms are told apart by their rows, and a product's factors by their variables."""
    names = circuit.origin.names if circuit.origin else None
    if names is not None and not any(map(_AUTOMATIC_NAME.fullmatch, names.values())):
        return {}
    scopes, captions, work = Scopes(circuit), {}, 0
    choices = {view.top: _choices_above(circuit, view.top)}
    for node, edges in view.edges.items():  # Each comes after a parent.
        children, is_sum = circuit.children[edges].tolist(), circuit.kinds[node] == SUM
        paths = [choices[node] | {node: edge} if is_sum else choices[node] for edge in edges]
        choices = dict(zip(children, paths, strict=True)) | choices
        wanted = [child for child in children if circuit.kinds[child] != LEAF and child not in captions]
        if not is_sum:
            for child in wanted:
                own = [shorten(circuit.variables[column].name) for column in scopes.variables(child)]
                captions[child] = own if len(own) <= _LISTED else [*own[:2], f"and {len(own) - 2:,} more"]
        elif wanted and len(edges) > 1 and (work := work + len(edges) * circuit.num_edges) <= _MOST_WORK:
            words = _term_captions(circuit, edges, paths, list(scopes.variables(node)))
            captions |= {child: words[children.index(child)] for child in wanted}
    return {
        node: lines
        for node, lines in captions.items()
        if _AUTOMATIC_NAME.fullmatch((names or {}).get(node, "sum0"))
    }


def repeated_terms(circuit: Graph, view: View) -> list[int]:
    """The terms to fold where the top sum mixes several runs of a learner: all but one of those runs."""
    terms = circuit.children[view.edges[view.top]].tolist()
    captions = node_captions(circuit, View(view.top, {view.top: view.edges[view.top]}))
    alike = [term for term in terms if captions.get(term) == _ALIKE]
    return [term for term in terms if term != alike[0]] if len(alike) > 1 else []


def _term_captions(
    circuit: Graph, edges: list[int], paths: list[dict[int, int]], columns: list[int]
) -> list[list[str]]:
    from pclang.drawing.contrasts import contrasts, rows_through  # It loads LLVM.

    samples, captions = [rows_through(circuit, path) for path in paths], []
    for term, rows in enumerate(samples):
        weights = np.where(np.arange(len(edges)) == term, 0, circuit.weights[edges] + 1e-300)
        sizes = np.ceil(weights / weights.sum() * len(rows)).astype(int)
        others = np.concatenate([sample[:size] for sample, size in zip(samples, sizes, strict=True)])
        found = contrasts(rows, others, circuit.variables, columns, 2)
        captions.append([each.words for each in found] or _ALIKE)
    return captions


def _choices_above(circuit: Graph, node: int) -> dict[int, int]:
    """The edges of the sums on one path from the root down to `node`."""
    choices = {}
    while node != circuit.root:
        edge = int((circuit.children == node).argmax())
        node = int(np.searchsorted(circuit.child_starts, edge, "right")) - 1
        if circuit.kinds[node] == SUM:
            choices[node] = edge
    return choices
