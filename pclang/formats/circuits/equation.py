"""SPFlow's equations, as `spn_to_str_equation` writes and `str_to_spn` reads them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pclang import limits
from pclang.circuit import Domain, Graph
from pclang.errors import PclangError
from pclang.formats.circuits import spflow
from pclang.formats.circuits.writing import translate
from pclang.formats.raw_graph import RawGraph
from pclang.formats.source import quoted
from pclang.formats.tokens import Tokens

_LEAF = re.compile(r"(\w++)\(([^|\n]*+)\|((?:[^()]++|\([^()]*+\))*+)\)")
_TOKEN = re.compile(rf"(?P<token>[-+]?[\d.]++(?:[eE][-+]?\d+)?|{_LEAF.pattern}|\w+|\S)")
_NUMBERED = re.compile(r"V(0|[1-9][0-9]{0,8})")


@dataclass
class _Bracket:
    place: int
    children: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


def read(graph: RawGraph) -> None:
    source, tokens = graph.source, Tokens(graph.source, _TOKEN)
    variables: dict[str, int] = {}
    brackets: list[_Bracket] = []

    def weight() -> None:
        brackets[-1].weights.append(source.number(tokens.take("a weight")))
        tokens.expect("*")

    while True:
        while tokens.accept("("):
            brackets.append(_Bracket(source.place))
            if (tokens.peek() or "(")[0] in "0123456789.-":
                weight()
        node = _leaf(graph, tokens.take("a node"), variables)
        while brackets:
            bracket = brackets[-1]
            bracket.children.append(node)
            if bracket.weights and (tokens.peek() or "").startswith("+"):
                tokens.accept("+")  # With no space after it, the sign is part of the weight.
                weight()
                break
            if tokens.expect("+" if bracket.weights else "*", ")") == "*":
                break
            source.place = brackets.pop().place
            node = (
                graph.sum(bracket.children, bracket.weights)
                if bracket.weights
                else graph.product(bracket.children)
            )
        else:
            break
    tokens.expect_end()
    graph.column_order = _column_order(variables)


def _leaf(graph: RawGraph, token: str, variables: dict[str, int]) -> int:
    source = graph.source
    leaf = _LEAF.fullmatch(token)
    if leaf is None:
        raise source.error(
            f"expected `(` or a leaf such as `Gaussian(V0|mean=0;stdev=1)`, found {quoted(token)}"
        )
    kind, name, items = leaf[1], leaf[2].strip(), leaf[3].split(";")
    expected = spflow.parameter_names(source, kind)
    if kind == "Histogram":  # A third list, of a point in each bin, plays no part in the density.
        written = list(zip(expected, items[:2] if len(items) <= 3 else [], strict=False))
    else:
        written = [(key.strip(), text) for key, _, text in (item.partition("=") for item in items)]
    if not name or sorted(key for key, _ in written) != sorted(expected):
        raise source.error(f"{kind} takes a variable, then {' and '.join(f'`{key}`' for key in expected)}")
    variable = variables.setdefault(name, len(variables))
    graph.names[variable] = name
    return spflow.add_leaf(
        graph, kind, variable, {key: spflow.parse_numbers(source, text) for key, text in written}
    )


def _column_order(variables: dict[str, int]) -> dict[int, int]:
    """`V0`, `V1`, ... are column numbers. Other names stay in the order of their first use."""
    if all(_NUMBERED.fullmatch(name) for name in variables):
        return {variable: int(name[1:]) for name, variable in variables.items()}
    return {}


def write(circuit: Graph) -> str:
    writer = _EquationWriter([variable.name for variable in circuit.variables])
    root = translate(circuit, "an SPFlow equation", writer.leaf, writer.product, writer.sum)
    if writer.lengths[root] > limits.FILE_SIZE:
        raise PclangError(
            "the circuit does not fit an SPFlow equation: that is a tree, and writing shared nodes out again "
            f"takes more than {limits.FILE_SIZE:,} bytes. A .jpc file keeps them shared"
        )
    text, pending = [], list[int | str](["\n", root])
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            text.append(piece)
        else:
            pending += reversed(writer.pieces[piece])
    return "".join(text)


class _EquationWriter:
    """A node is a list of text and earlier nodes, so that its length is known before it is spelled."""

    def __init__(self, names: list[str]) -> None:
        numbers = [int(name[1:]) for name in names if _NUMBERED.fullmatch(name)]
        are_columns = len(numbers) == len(names) and numbers == sorted(numbers)
        self.names = names if are_columns else [f"V{position}" for position in range(len(names))]
        self.pieces: list[list[int | str]] = []
        self.lengths: list[int] = []

    def leaf(self, variable: int, domain: Domain, family: str, arguments: dict[str, Any]) -> int:
        return self._add([spflow.spell_leaf(self.names[variable], domain, family, arguments)])

    def product(self, children: Sequence[int]) -> int:
        return self._bracket(children, ["(", *[" * "] * (len(children) - 1)])

    def sum(self, children: Sequence[int], weights: Sequence[float]) -> int:
        return self._bracket(
            children, [f"{' + ' if i else '('}{weight}*" for i, weight in enumerate(weights)]
        )

    def _bracket(self, children: Sequence[int], openings: list[str]) -> int:
        pieces: list[int | str] = []
        for opening, child in zip(openings, children, strict=True):
            pieces += [opening, child]
        return self._add([*pieces, ")"])

    def _add(self, pieces: list[int | str]) -> int:
        length = sum(len(piece) if isinstance(piece, str) else self.lengths[piece] for piece in pieces)
        self.pieces.append(pieces)
        self.lengths.append(min(length, limits.FILE_SIZE + 1))
        return len(self.pieces) - 1
