"""A circuit as text that a person can read, and that loads back to the same nodes and bits.

The text depends only on the graph, not on how its nodes are numbered or where they came from.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import count, groupby
from typing import Any

import numpy as np

from pclang.circuit import LEAF, NO_EXPRESSION, PRODUCT, SUM, Graph
from pclang.circuit.joint_leaves import joint_leaves
from pclang.frontend.printing.leaf_text import LeafWriter
from pclang.frontend.printing.param_text import NumberWriter, as_written
from pclang.frontend.printing.source_writer import SourceWriter
from pclang.frontend.printing.spelling import Declarations, spell
from pclang.frontend.printing.transcripts import transcript
from pclang.garbage import without_collection
from pclang.syntax.formatter import wrap
from pclang.syntax.literals import spell_name

_KINDS = {LEAF: "leaf", PRODUCT: "product", SUM: "sum"}
_INLINE_TERMS = 4  # A sum of more terms always gets a name.
_RUN = 4  # So many like leaves in a row become a comprehension.
_LAYER = 8  # So many terms, if several sums have the same ones, become a comprehension.
_WIDE_SUM = 64  # So many terms always do.


def dumps(circuit: Graph) -> str:
    """The circuit as `.pc` text."""
    return transcript(circuit) or Printer(circuit).text()


def heading(circuit: Graph) -> str:
    """The `circuit` statement, up to its `=`."""
    claims = "".join(f"{claim} " for claim in sorted(circuit.claims))
    name = circuit.name.encode(errors="replace").decode()  # A file's name need not be Unicode.
    return f"{claims}circuit {spell_name(name)}"


class Printer:
    """Writes one circuit. It names the nodes that are shared or large, and puts the others inline."""

    def __init__(self, circuit: Graph) -> None:
        written = as_written(circuit)
        self.circuit = circuit = written.graph
        self._first_unnormalized = written.first_unnormalized
        self._declarations = Declarations(circuit.variables)
        params = circuit.bindings.expressions.params if circuit.bindings else {}
        self.writer = SourceWriter([*self._declarations.names, *params])
        self._numbers = NumberWriter(written, self.writer)
        self._leaves = LeafWriter(circuit, self._declarations, self.writer, self._numbers)
        self._kinds: list[int] = circuit.kinds.tolist()
        self._starts: list[int] = circuit.child_starts.tolist()
        self._edges: list[int] = circuit.children.tolist()
        self._weights: list[float] = circuit.weights.tolist()
        self._uses: list[int] = np.bincount(circuit.children, minlength=circuit.num_nodes).tolist()
        self._joints = joint_leaves(circuit)
        self._names: dict[int, str] = {}
        self._layers: dict[tuple[int, ...], str] = {}
        with without_collection():
            self._write_nodes()

    def text(self) -> str:
        sections = [
            list(map(wrap, each)) for each in (self._declarations.statements, self._numbers.statements)
        ]
        bindings = self.circuit.bindings
        if 0 in (self.circuit.weights[bindings.weights == NO_EXPRESSION] if bindings else self._weights):
            sections.insert(0, ["# pclang: ignore-file[zero-weight]"])
        return (
            "\n\n".join("\n".join(lines) for lines in [*sections, self.writer.lines] if lines).rstrip() + "\n"
        )

    def _children(self, node: int) -> list[int]:
        return self._edges[self._starts[node] : self._starts[node + 1]]

    def _weights_of(self, node: int) -> list[float]:
        return self._weights[self._starts[node] : self._starts[node + 1]]

    def _is_own_leaf(self, node: int) -> bool:
        return self._kinds[node] == LEAF and self._uses[node] == 1

    def _depth_first(self) -> Iterator[int]:
        """Children first, without the leaves that have one parent."""
        root = self.circuit.root
        seen, path = {root}, [(root, iter(self._children(root)))]
        while path:
            for child in path[-1][1]:
                if child not in seen and not self._is_own_leaf(child):
                    seen.add(child)
                    path.append((child, iter(self._children(child))))
                    break
            else:
                yield path.pop()[0]

    def _write_nodes(self) -> None:
        writer, order = self.writer, list(self._depth_first())
        sums = [node for node in order if self._kinds[node] == SUM]
        wide = Counter(tuple(terms) for node in sums if len(terms := self._children(node)) >= _LAYER)
        self._layers = {terms: "" for terms, uses in wide.items() if uses > 1 or len(terms) >= _WIDE_SUM}
        all_terms = {term for node in sums for term in self._children(node)}
        shares, numbers = self._shares(order), count(1)
        whole = "rows" if max(self._uses) <= 1 else "probability"  # Only a tree's terms are clusters.
        for node in order[:-1]:
            if self._is_inline(node, node in all_terms):
                continue
            name = writer.fresh(
                f"{_KINDS[LEAF if node in self._joints else self._kinds[node]]}{next(numbers)}"
            )
            with writer.paragraph():
                if node in all_terms and self._kinds[node] != LEAF and node < self._first_unnormalized:
                    writer.lines.append(f"# {_percent(shares[node])} of the {whole}")
                writer.write(f"let {name} = {self._expression(node, name)}")
            self._names[node] = name
        writer.blank_line()
        writer.write(f"{heading(self.circuit)} = {self._expression(order[-1], 'root')}")

    def _shares(self, order: list[int]) -> list[float]:
        """The chance that drawing a row passes through each node."""
        shares = [0.0] * self.circuit.num_nodes
        shares[order[-1]] = 1.0
        for node in reversed(order):
            for child, weight in zip(self._children(node), self._weights_of(node), strict=True):
                shares[child] += shares[node] * (weight if node < self._first_unnormalized else 1.0)
        return shares

    def _is_inline(self, node: int, is_term: bool) -> bool:
        children = self._children(node)
        if self._uses[node] > 1 or node in self._joints:
            return False
        if self._kinds[node] == SUM:  # Over one variable, it is just another leaf to a reader.
            return len(children) <= _INLINE_TERMS and all(self._kinds[child] == LEAF for child in children)
        is_branch = any(self._uses[child] > 1 or self._leaves.is_indicator(child) for child in children)
        return is_term and is_branch and len(children) < _RUN

    def _reference(self, node: int) -> str:
        if node in self._names:
            return self._names[node]
        text = self._expression(node, "")
        is_open = (
            self._kinds[node] == SUM and len(self._children(node)) > 1 and node < self._first_unnormalized
        )
        return f"({text})" if is_open else text

    def _expression(self, node: int, name: str) -> str:
        if self._kinds[node] == LEAF:
            return self._leaves.one(self._leaves.read(node))
        if node in self._joints:
            return self._leaves.joint(self._joints[node])
        if self._kinds[node] == PRODUCT:
            return self._product(node, name)
        return (
            self._sum(node, name)
            if node < self._first_unnormalized
            else f"unnormalized({self._sum(node, name)})"
        )

    def _sum(self, node: int, name: str) -> str:
        terms = tuple(self._children(node))
        weights: list[Any] = self._weights_of(node)
        if self.circuit.bindings:
            weights = self._numbers.spelled(self.circuit.weight_numbers(node))
        if terms not in self._layers:
            written = [
                f"{spell(w)} * {self._reference(term)}" for w, term in zip(weights, terms, strict=True)
            ]
            is_plain = len(terms) > 1 or node >= self._first_unnormalized
            return " + ".join(written) if is_plain else f"sum([{written[0]}])"
        if not self._layers[terms]:
            self._layers[terms] = self.writer.let(
                f"{name}_terms", f"[{', '.join(map(self._reference, terms))}]"
            )
        item = f"{self.writer.column(name, 'weights', weights)} * {self._layers[terms]}[{self.writer.i}]"
        return f"sum({item} for {self.writer.i} in range({len(terms)}))"

    def _product(self, node: int, name: str) -> str:
        """`prod` of joined lists, unlike `prod(…) * x`, is one node."""
        leaves, children = self._leaves, self._children(node)
        own = {child: leaves.read(child) for child in children if self._is_own_leaf(child)}
        lists: list[str] = []
        singles: list[str] = []
        for likeness, group in groupby(
            children, key=lambda child: child in own and leaves.likeness(own[child])
        ):
            run = list(group)
            if not likeness or len(run) < _RUN:
                singles += [leaves.one(own[child]) if likeness else self._reference(child) for child in run]
                continue
            lists += [f"[{', '.join(singles)}]"] if singles else []
            singles = []
            alike = [own[child] for child in run]
            if len(run) == len(children):
                return f"prod({leaves.generator(name, alike)})"
            lists.append(f"[{leaves.generator(name, alike)}]")
        if not lists and len(singles) > 1:
            return " * ".join(singles)
        lists += [f"[{', '.join(singles)}]"] if singles else []
        return f"prod({' + '.join(lists)})"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 1e-6 else "under 0.0001%"
