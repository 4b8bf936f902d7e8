"""Formulas in d-DNNF. c2d and Dsharp write one `.nnf` format, and d4 another."""

from typing import NamedTuple

from pclang import limits
from pclang.formats.formulas.gates import FALSE, TRUE, Gates
from pclang.formats.imported import Imported
from pclang.formats.source import ModelOptions, ModelSource, quoted


def read_c2d(source: ModelSource, options: ModelOptions) -> Imported:
    """After `nnf nodes edges variables` comes a node on each line. Nodes are known by position."""
    rows = source.rows()
    header = next(rows, [])
    source.expect_length(header, 4, "nnf nodes edges variables")
    promised = source.integer(header[1], "the number of nodes", 1)
    gates = Gates(source, source.integer(header[3], "the number of variables", 1, limits.VARIABLES))
    nodes: list[int] = []
    unused: set[int] = set()
    for words in rows:
        if words[0] == "L":
            source.expect_length(words, 2, "L literal")
            nodes.append(gates.literal(words[1]))
        elif words[0] in ("A", "O"):
            first, layout = (2, "A count child ...") if words[0] == "A" else (3, "O variable count child ...")
            count = source.integer(words[first - 1], "the number of children") if len(words) >= first else 0
            source.expect_length(words, first + count, layout)
            positions = [source.integer(word, "an earlier node", 0, len(nodes) - 1) for word in words[first:]]
            unused.difference_update(positions)
            join = gates.conjunction if words[0] == "A" else gates.disjunction
            nodes.append(join([nodes[position] for position in positions]))
        else:
            raise source.error(f"expected `L`, `A` or `O`, found {quoted(words[0])}")
        unused.add(len(nodes) - 1)
    source.expect_count(promised, len(nodes), "nodes", has_unused=len(unused) > 1)
    return gates.finish(nodes[-1])


class _D4Node(NamedTuple):
    kind: str
    place: int
    arcs: list[tuple[int, list[int]]]
    """For each child, its number and the gates of the literals that hold on the way to it."""


def read_d4(source: ModelSource, options: ModelOptions) -> Imported:
    """A line declares a node, as `o 1 0`, or is an arc: `parent child literal ... 0`. Node 1 is the root."""
    gates = Gates(source)
    nodes: dict[int, _D4Node] = {}

    def declared(word: str) -> int:
        if (number := source.integer(word, "a node")) not in nodes:
            raise source.error(f"no earlier line declares node {quoted(word)}", "undefined-name")
        return number

    for words in source.rows():
        if words[-1] != "0" or len(words) < 3:
            raise source.error("expected a node or an arc, with `0` at the end of its line")
        if words[0] in ("o", "a", "t", "f"):
            source.expect_length(words, 3, f"{words[0]} id 0")
            node = _D4Node(words[0], source.place, [])
            if nodes.setdefault(source.integer(words[1], "an id", 1), node) is not node:
                raise source.error(f"node {words[1]} is declared twice", "duplicate-name")
        else:
            parent = nodes[declared(words[0])]
            if parent.kind in "tf":
                raise source.error("this arc starts at a constant")
            parent.arcs.append((declared(words[1]), [gates.literal(word) for word in words[2:-1]]))
    if 1 not in nodes or (nodes[1].kind in "oa" and not nodes[1].arcs):
        raise source.cut_short("the arcs of its root, node 1")

    below = {number: [child for child, _ in node.arcs] for number, node in nodes.items()}
    made: dict[int, int] = {}
    for number in source.children_first(below, {number: node.place for number, node in nodes.items()}):
        kind, source.place, arcs = nodes[number]
        parts = [gates.conjunction([*literals, made[child]]) for child, literals in arcs]
        if kind in "tf":
            made[number] = TRUE if kind == "t" else FALSE
        else:
            made[number] = gates.disjunction(parts) if kind == "o" else gates.conjunction(parts)
    source.place = nodes[1].place
    return gates.finish(made[1])
