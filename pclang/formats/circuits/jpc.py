"""Juice's `.jpc` files."""

import math
from collections.abc import Sequence

from pclang import limits
from pclang.circuit import Domain, Graph
from pclang.formats.circuits.numbered import NumberedNodes
from pclang.formats.circuits.writing import Misfit, cell_chances, translate
from pclang.formats.raw_graph import RawGraph
from pclang.formats.source import quoted

_FAMILIES = "Juice has only indicators, and categorical and binomial leaves"


def read(graph: RawGraph) -> None:
    source, nodes = graph.source, NumberedNodes(graph, "jpc")
    for words in nodes.rows():
        if words[0] == "P":
            node = graph.product(nodes.children(nodes.items(words, 1, "P id vtree count child ...")))
        elif words[0] == "S":
            items = nodes.items(words, 2, "S id vtree count child log-weight ...")
            node = graph.sum(nodes.children(items[0::2]), [source.number(w) for w in items[1::2]], logs=True)
        else:
            node = _leaf(graph, nodes, words)
        nodes.define(words[1], node)
    has_unused = words[0] == "P" and not graph.reaches(nodes.by_id.values())
    source.expect_count(nodes.promised, len(nodes.by_id), "nodes", has_unused=has_unused)


def _leaf(graph: RawGraph, nodes: NumberedNodes, words: list[str]) -> int:
    source = graph.source
    if words[0] == "L":
        return nodes.literal(words)
    if words[0] == "I":
        source.expect_length(words, 5, "I id vtree variable value")
        return graph.indicator(nodes.variable(words[3]), source.integer(words[4], "a value", -(2**53)))
    if words[0] == "C":
        source.expect_length(words, max(5, len(words)), "C id vtree variable log-probability ...")
        return graph.table(nodes.variable(words[3]), [source.number(word) for word in words[4:]], logs=True)
    if words[0] == "B":
        source.expect_length(words, 6, "B id vtree variable trials log-probability")
        trials = source.integer(words[4], "the number of trials", 0, limits.STATES - 1)
        return graph.binomial(nodes.variable(words[3]), trials, math.exp(nodes.log_probability(words[5])))
    if words[0] == "G":
        source.expect_length(words, 6, "G id vtree variable mean sd")
        mean, sd = map(source.number, words[4:])
        return graph.leaf("Normal", nodes.variable(words[3]), mean=mean, sd=sd)
    raise source.error(f"expected `L`, `I`, `C`, `B`, `G`, `P` or `S`, found {quoted(words[0])}")


def write(circuit: Graph) -> str:
    writer = _JpcWriter()
    translate(circuit, "a .jpc file", writer.leaf, writer.product, writer.sum)
    return "\n".join([f"jpc {len(writer.lines)}", *writer.lines, ""])


class _JpcWriter:
    """Each method adds lines and returns the id of the last. Logs of 0 are outside Juice's grammar."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def leaf(
        self, variable: int, domain: Domain, family: str, arguments: dict[str, float | list[float]]
    ) -> int:
        if "low" in arguments or "high" in arguments:
            raise Misfit("Juice has no truncated leaves" if family == "Binomial" else _FAMILIES)
        if family == "Binomial":
            n, p = arguments["n"], arguments["p"]
            assert isinstance(n, float) and isinstance(p, float)
            return (
                self._line("B", variable + 1, int(n), math.log(p))
                if p
                else self._indicator(variable, domain, 0)
            )
        chances = cell_chances(domain, family, arguments)
        if chances is None:
            raise Misfit(_FAMILIES)
        if min(chances) < 0:
            raise Misfit("Juice has no negative values")
        if len(chances) == len(domain.states) > 2 and list(chances) == list(range(len(chances))):
            return self._line("C", variable + 1, *map(math.log, chances.values()))
        indicators = [self._indicator(variable, domain, cell) for cell in chances]
        return indicators[0] if len(indicators) == 1 else self.sum(indicators, list(chances.values()))

    def product(self, children: Sequence[int]) -> int:
        return self._line("P", len(children), *children)

    def sum(self, children: Sequence[int], weights: Sequence[float]) -> int:
        terms = (f"{child} {math.log(weight)}" for child, weight in zip(children, weights, strict=True))
        return self._line("S", len(children), *terms)

    def _indicator(self, variable: int, domain: Domain, cell: int) -> int:
        if len(domain.states) == 2 and set(domain.cells) == {0, 1}:
            return self._line("L", variable + 1 if cell else -(variable + 1))
        return self._line("I", variable + 1, cell)

    def _line(self, kind: str, *items: object) -> int:
        self.lines.append(" ".join(map(str, [kind, len(self.lines), 0, *items])))
        return len(self.lines) - 1
