"""Fitting a file that has no `param`, so that its text is kept and only its numbers change.

Each number that is written as a weight or as a leaf's parameter becomes an entry of a made-up `param`.
"""

from bisect import bisect
from collections.abc import Iterator

import numpy as np

from pclang import formats
from pclang.circuit import NO_EXPRESSION, Graph, operations
from pclang.circuit.arrays import Floats
from pclang.circuit.evaluation import Evaluation
from pclang.fitting.document import FittedFile, is_story
from pclang.fitting.ties import roles_of
from pclang.frontend.assembly import HANDWRITTEN
from pclang.syntax import parse, tree
from pclang.syntax.tree import Syntax

NAME = "numbers to fit"


class WrittenNumbers:
    def __init__(self, document: FittedFile) -> None:
        self._document, self._repeats = _without_repeats(document)
        document, module = self._document, parse(self._document.text, document.path)
        self.is_story = any(is_story(statement) for statement in module.statements)
        self._places = [
            place
            for statement in module.statements
            if not isinstance(statement, tree.Assert | tree.Import)
            for place in _numbers(
                statement.draw if isinstance(statement, tree.VarStatement) else statement, document.text
            )
        ]
        self.circuit = self._load()
        """The file's circuit with the made-up `param`. None if it has no number to fit."""
        if self.circuit:
            self._places = [self._places[at] for at in _fitted_entries(self.circuit)]
            self.circuit = self._load()

    def _load(self) -> Graph | None:
        if not self._places:
            return None
        written = ", ".join(self._document.text[place.start : place.end] for place in self._places)
        tagged = self._document.edited([(place, f"`{NAME}`[{at}]") for at, place in enumerate(self._places)])
        with tagged.unpacked() as path:
            return formats.analyze(
                f"{tagged.text}\nparam `{NAME}` = [{written}]\n", tagged.path, load_from=path
            ).circuit

    def with_numbers(self, numbers: Floats) -> FittedFile:
        graph = self.circuit and self.circuit.parametric
        assert graph and graph.bindings
        table = graph.bindings.expressions
        changed = np.flatnonzero(numbers != table.values_of(table.params[NAME].entries)).tolist()
        edits = [(self._places[at], repr(float(numbers[at]))) for at in changed]
        starts = sorted(place.start for place, _ in edits)
        edits += [
            (place, written)
            for place, written in self._repeats
            if bisect(starts, place.start) == bisect(starts, place.end)  # None of its numbers has changed.
        ]
        return self._document.edited(edits)


def _without_repeats(document: FittedFile) -> tuple[FittedFile, list[tuple[Syntax, str]]]:
    """With each list such as `[1/6] * 6` written out, so that its items are not tied.

    Also the place of each in the new text, and how it was written.
    """
    text, edits, repeats, growth = document.text, list[tuple[Syntax, str]](), [], 0
    for statement in parse(text, document.path).statements:
        for node in tree.walk(statement):
            is_inside_last = bool(edits) and node.start < edits[-1][0].end
            if isinstance(node, tree.Multiplication) and not is_inside_last and (items := _items(node, text)):
                edits.append((node, spelled := f"[{', '.join(items)}]"))
                start = node.start + growth
                repeats.append((Syntax(start, start + len(spelled)), text[node.start : node.end]))
                growth += len(spelled) - (node.end - node.start)
    return document.edited(edits), repeats


def _items(node: Syntax, text: str) -> list[str] | None:
    """The text of each item, if this is a list, or one that is repeated, of numbers or of such lists."""
    match node:
        case tree.Numbers():
            return [text[place.start : place.end] for place in node.places(text)]
        case tree.ListDisplay() if not any(isinstance(each, tree.Name) for each in tree.walk(node)):
            return [
                f"[{', '.join(inner)}]" if (inner := _items(item, text)) else text[item.start : item.end]
                for item in node.items
            ]
        case tree.Multiplication(operators=["*"], operands=[repeated, tree.Constant(value=int(times))]):
            if (items := _items(repeated, text)) and times * sum(map(len, items)) <= HANDWRITTEN:
                return items * times
    return None


def _is_number(node: Syntax) -> bool:
    return isinstance(node, tree.Constant) and type(node.value) in (int, float)


def _numbers(root: Syntax | None, text: str) -> Iterator[Syntax]:
    """Where each number is written, with its sign. `1/6` counts as one."""
    waiting = [root] if root else []
    while waiting:
        node = waiting.pop()
        if isinstance(node, tree.Numbers):
            yield from node.places(text)
        elif _is_number(node) or (
            isinstance(node, tree.Unary) and node.operator == "-" and _is_number(node.operand)
        ):
            yield node
        elif (
            isinstance(node, tree.Multiplication)
            and node.operators[0] == "/"
            and all(map(_is_number, node.operands[:2]))
        ):
            yield Syntax(node.start, node.operands[1].end)
            waiting += node.operands[2:]
        elif isinstance(node, tree.Index):
            waiting.append(node.target)
        elif not isinstance(node, tree.IndicatorDisplay | tree.Comparison | tree.Power):
            waiting += tree.children(node)


def _fitted_entries(circuit: Graph) -> list[int]:
    """The made-up `param`'s entries that are a probability or a leaf's parameter, and decide no structure."""
    graph = circuit.parametric
    assert graph and graph.bindings
    table = graph.bindings.expressions
    entries = table.params[NAME].entries
    bound = np.concatenate([graph.bindings.weights, graph.bindings.parameters])
    is_structure = (
        (roles_of(graph) == "") & (np.arange(len(bound)) >= graph.num_edges) & (bound != NO_EXPRESSION)
    )
    evaluation, direct = Evaluation(table, entries, bound[bound != NO_EXPRESSION]), [bound]
    for operation, _, operands in evaluation.stages:
        if operation in (operations.TOTAL, operations.UNIT_TOTAL):
            direct.append(evaluation.expressions[operands].ravel())
    structure = Evaluation(
        table, entries[:0], np.append(bound[is_structure], list(table.decisions)).astype(np.int64)
    )
    is_fitted = np.isin(entries, np.concatenate(direct)) & ~np.isin(entries, structure.expressions)
    return list(np.flatnonzero(is_fitted).tolist())
