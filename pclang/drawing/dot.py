"""A view of a circuit in Graphviz's DOT language: sums are ⊕, products ⊗, and leaves are boxes."""

import html
import textwrap
from collections.abc import Iterator, Sequence

from pclang.analysis import Fault, Scopes
from pclang.analysis.decomposability import NotDecomposable
from pclang.analysis.overlaps import Overlap
from pclang.analysis.smoothness import NotSmooth
from pclang.analysis.structure import NotStructured
from pclang.circuit import LEAF, PRODUCT, SUM, Graph
from pclang.circuit.joint_leaves import is_coordinate, is_written_leaf
from pclang.diagnostics import plural
from pclang.drawing.captions import node_captions
from pclang.drawing.labels import leaf_lines, number, shorten, visible
from pclang.drawing.view import View

INK, FAINT, _RED, _PINK = "#24292f", "#57606a", "#cf222e", "#ffdcdc"
_FILLS = {SUM: "#d3ebd5", PRODUCT: "#d5e5fa", LEAF: "#fff4d6"}
FONT = "Arial,Helvetica,sans-serif"
_SIGNS = {SUM: "+", PRODUCT: "×"}
_EXPLAINED_FAULTS = 5

_HEADER = f"""digraph circuit {{
  graph [bgcolor="white", pad=0.2, nodesep=0.15, ranksep=0.4, fontname="{FONT}", fontsize=11];
  node [fontname="{FONT}", fontsize=12, fontcolor="{INK}", color="{INK}", style=filled, penwidth=1.2];
  edge [fontname="{FONT}", fontsize=11, fontcolor="{INK}", color="{FAINT}", dir=back, arrowsize=0.6];"""


def faulty_nodes(faults: Sequence[Fault]) -> set[int]:
    others = {fault.other for fault in faults if isinstance(fault, NotStructured)}
    return others | {fault.node for fault in faults}


def faulty_edges(circuit: Graph, faults: Sequence[Fault]) -> set[int]:
    """The edges to the terms and factors that the faults name."""
    edges = set()
    for fault in faults:
        positions: Sequence[int] = ()
        if isinstance(fault, NotSmooth):
            positions = [gap.term for gap in fault.gaps]
        elif isinstance(fault, NotDecomposable):
            positions = fault.factors
        elif isinstance(fault, Overlap):
            positions = fault.terms
        edges |= {int(circuit.child_starts[fault.node]) + position for position in positions}
    return edges


class Picture:
    def __init__(self, circuit: Graph, view: View, faults: Sequence[Fault], above_faults: set[int]) -> None:
        """`troubled` are the nodes at or above a fault."""
        self.circuit, self.view, self.faults, self.above_faults = circuit, view, faults, above_faults
        self.red_nodes, self.red_edges = faulty_nodes(faults), faulty_edges(circuit, faults)
        self.names = {circuit.root: circuit.name, **(circuit.origin.names if circuit.origin else {})}
        self.scopes, self.is_leaf = Scopes(circuit), is_written_leaf(circuit)
        self.captions = {} if faults else node_captions(circuit, view)

    def dot(self) -> str:
        statements = [line for node in self.view.edges for line in (self._node(node), *self._edges(node))]
        if self.view.num_edges < len(self.view.edges):
            statements.append("ordering=out")  # A tree can keep its written order with no crossing.
        if caption := "".join(self._caption()):
            statements.append(f"label=<<br/>{caption}>")
        return "\n".join([_HEADER, *(f"  {statement};" for statement in statements), "}\n"])

    def _node(self, node: int) -> str:
        kind = LEAF if self.is_leaf[node] else self.circuit.kinds[node]
        name = shorten(self.names.get(node, ""))
        if kind == LEAF:
            heading, *details = leaf_lines(self.circuit, node)
            shape = _box([font(name, style="i")] * bool(name) + [font(heading)], details, "rounded,filled")
        elif node in self.captions:
            first, *others = (
                font(part) for line in self.captions[node] for part in textwrap.wrap(line, 32) or [""]
            )
            size = f"#{node}, {plural(self.scopes.size(node), 'variable')}"
            style = "rounded,filled" if self.view.edges[node] else "rounded,filled,dashed"
            shape = _box([font(_SIGNS[kind] + " ") + first, *others], [size], style)
        elif self.view.edges[node]:
            shape = f"shape=circle, fixedsize=shape, width=0.4, label=<{font(_SIGNS[kind], size=20)}>"
        else:
            heading = f"{font(_SIGNS[kind] + ' ')}{font(name or f'#{node}', style='i')}"
            shape = _box([heading], [plural(self.scopes.size(node), "variable")], "rounded,filled,dashed")
        hides_fault = node in self.above_faults and not self.view.edges[node]
        outline = f', color="{_RED}", penwidth=2.2' if node in self.red_nodes or hides_fault else ""
        return f'n{node} [{shape}, fillcolor="{_PINK if node in self.red_nodes else _FILLS[kind]}"{outline}]'

    def _edges(self, node: int) -> Iterator[str]:
        circuit, shown = self.circuit, self.view.edges[node]
        is_sum = circuit.kinds[node] == SUM
        if shown and self.names.get(node) and node not in self.captions:
            # Graphviz keeps room beside a node for a loop's label, while an `xlabel` lands on the edges.
            name = font(shorten(self.names[node]), style="i")
            yield f"n{node}:e -> n{node}:e [color=transparent, dir=none, label=<{name}>]"
        for edge in shown:
            looks = [f'label=" {number(float(circuit.weights[edge]))} "'] if is_sum else []
            looks += [f'color="{_RED}", penwidth=2'] if edge in self.red_edges else []
            yield f"n{node} -> n{circuit.children[edge]}" + (f" [{', '.join(looks)}]" if looks else "")
        weights = circuit.weights[circuit.edges(node)]
        if shown and (hidden := len(weights) - len(shown)):
            words = font(f"{hidden:,} more {'terms' if is_sum else 'factors'}", size=10, colour=FAINT)
            rest = float(weights.sum() - circuit.weights[shown].sum())
            yield f'more{node} [shape=plaintext, style="", margin=0, label=<{words}>]'
            yield f'n{node} -> more{node} [style=dashed, label="{f" {number(rest)} " if is_sum else ""}"]'

    def _caption(self) -> Iterator[str]:
        circuit = self.circuit
        for fault in self.faults[:_EXPLAINED_FAULTS]:
            words = textwrap.shorten(visible(f"{fault.rule}: {fault.explain(circuit)}"), 400, placeholder="…")
            for line in textwrap.wrap(words, 90):
                yield f'{font(line, colour=_RED)}<br align="left"/>'
        if (unexplained := len(self.faults) - _EXPLAINED_FAULTS) > 0:
            yield f'{font("and " + plural(unexplained, "more fault"), colour=_RED)}<br align="left"/>'
        if self.view.num_edges < circuit.num_edges - is_coordinate(circuit).sum():
            words = f"{shorten(circuit.name)}: {len(self.view.edges):,} of {circuit.num_nodes:,} nodes shown"
            if self.view.top != circuit.root:
                words += f", from {shorten(self.names.get(self.view.top, f'#{self.view.top}'))} down"
            yield f"{font(words, colour=FAINT)}<br/>"


def _box(headings: list[str], details: list[str], style: str) -> str:
    lines = headings + [font(detail, size=10, colour=FAINT) for detail in details]
    return f'shape=box, style="{style}", margin="0.1,0.06", height=0.4, label=<{"<br/>".join(lines)}>'


def font(text: str, *, size: int | None = None, colour: str | None = None, style: str | None = None) -> str:
    """The only way that text gets into a label. Graphviz reads `\\N` and the like even in its markup."""
    markup = html.escape(visible(text)).replace("\\", "\\\\")
    markup = markup.replace("]", "&#93;")  # Its XML parser holds back a `]` that ends a run of text.
    if style and markup:
        markup = f"<{style}>{markup}</{style}>"
    attributes = (f' point-size="{size}"' if size else "") + (f' color="{colour}"' if colour else "")
    return f"<font{attributes}>{markup}</font>" if attributes else markup
