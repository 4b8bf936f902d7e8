"""Bayesian networks in the Bayesian Interchange Format, as bnlearn, pgmpy, pyAgrum and JavaBayes write it."""

import math
import re
from collections.abc import Iterator
from itertools import groupby, product

import numpy as np

from pclang import limits
from pclang.formats.networks.network import Network
from pclang.formats.parsing import INTERVAL, Block, blocks_of, go_to, parse, tokens_of
from pclang.formats.source import ModelOptions, ModelSource, quoted

_QUOTED = r'"[^"\n]*"'
_COMMENT = r"(?<!:)\/\/[^\n]*+|\/\*(?>[\s\S]*?\*\/)"
# Nearly anything is a name: real networks have states such as `<5`, `Asy/Patch`, `low(<5)` and `(0, 5]`.
# So the grammar takes a list of names as one piece of text, which `_words` divides.
_PIECE = rf'(?>{_QUOTED}|{_COMMENT}|{INTERVAL}|[^;{{}}"])'
# Most of a large file is rows with no comment, quote or inner bracket. A run of them is one terminal.
_PLAIN_ROW = r'\([^;{}"\/()]*+\)[-+\d.,eE\s]*+;'
# A property is free text up to `;`. The quote of `5"` opens nothing, and it never takes in the next row.
_PROPERTY = rf"property\b(?>(?<!\w){_QUOTED}|(?!\n\s*\([^()\n]*\)\s*[\d.])[^;])*;"
_GRAMMAR = rf"""
start: (network | variable | probability)*
network: "network" NAMES? "{{" _PROPERTY* "}}"
variable: "variable" NAMES "{{" _PROPERTY* "type" "discrete" "[" SIZE "]" "{{" NAMES "}}" ";"? _PROPERTY* "}}"
probability: "probability" NAMES_IN_BRACKETS "{{" (_PROPERTY | rows | row | table | default)* "}}"
rows: PLAIN_ROWS
row: NAMES_IN_BRACKETS NUMBERS+ ";"
table: "table" NUMBERS+ ";"
default: "default" NUMBERS+ ";"

NAMES: /(?=\S){_PIECE}+/
PLAIN_ROWS.1: /(?:{_PLAIN_ROW}\s*+)++/
NAMES_IN_BRACKETS: /\({_PIECE}*\)/
NUMBERS: /[^\s;{{}}()\/][^;{{}}()\/]*/
SIZE: /[^\s\]]+/
_PROPERTY: /{_PROPERTY}/
COMMENT.1: /{_COMMENT}/
%ignore COMMENT
%ignore /\s+/
"""
_PLAIN_NAME = re.compile(r'[^\s,|"]+')
_WORD = re.compile(
    rf'{_COMMENT}|(?P<word>{_QUOTED}|[,|]|(?:{INTERVAL}|(?!{_COMMENT})[^\s,|"])++)',
)


def read(source: ModelSource, options: ModelOptions) -> Network:
    network, blocks = Network(source, normalize=options.normalize), parse(source, _GRAMMAR)
    for block in blocks:
        if block.data == "variable":
            (name, states), (size,) = tokens_of(block, "NAMES"), tokens_of(block, "SIZE")
            count = source.integer(go_to(source, size), "the number of states", 1, limits.STATES)
            labels = _names(source, go_to(source, states), count)
            network.declare(_names(source, go_to(source, name), 1)[0], labels)
    for block in blocks:
        if block.data == "probability":
            _add_table(network, block)
    return network.finish()


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word]


def _phrases(words: list[str], dividers: str) -> list[str]:
    """The runs of words between dividing signs, each as one name."""
    runs = groupby(words, key=lambda word: word in dividers)
    return [" ".join(word.strip('"') for word in run) for is_divider, run in runs if not is_divider]


def _names(source: ModelSource, text: str, count: int) -> list[str]:
    """`count` names, divided by spaces or commas. They may hold spaces where commas divide them."""
    words = _words(text)
    names = [word.strip('"') for word in words if word not in ",|"]
    if len(names) != count:
        names = _phrases(words, ",|")
    if len(names) != count or not all(names):
        raise source.error(f"expected {count} {'name' if count == 1 else 'names'}, found {quoted(text)}")
    return names


def _scope(network: Network, text: str) -> tuple[int, ...]:
    """`child | parent, parent`, or the older `child parent parent`. The child goes last."""
    words = _words(text)
    names = _phrases(words, ",|")
    if not all(name in network.positions for name in names):
        single = [word.strip('"') for word in words if word not in ",|"]
        names = single if "," not in words and single and single[0] in network.positions else names
    if not names:
        raise network.source.error("expected a variable, found `)`")
    child, *parents = map(network.find, names)
    return (*parents, child)


def _entries(source: ModelSource, block: Block) -> Iterator[tuple[str, str, str]]:
    """Each entry's kind, the text of its parents' states, and that of its numbers. The source follows."""
    for entry in blocks_of(block):
        first = go_to(source, entry)
        if entry.data != "rows":
            yield entry.data, first[1:-1], " ".join(tokens_of(entry, "NUMBERS"))
            continue
        place = source.place
        for row in first.split(";")[:-1]:
            opening, closing = row.index("("), row.index(")")
            source.place = place + opening
            yield "row", row[opening + 1 : closing], row[closing + 1 :]
            place += len(row) + 1


def _usual_spellings(network: Network, parents: tuple[int, ...]) -> dict[str, int]:
    """The number of each row, by its parents' states as most writers list them."""
    states = [tuple(map(str, network.variables[parent].domain.states)) for parent in parents]
    if not all(_PLAIN_NAME.fullmatch(state) for each in states for state in each):
        return {}
    return {", ".join(row): number for number, row in enumerate(product(*states))}


def _add_table(network: Network, block: Block) -> None:
    source = network.source
    scope = _scope(network, go_to(source, block)[1:-1])
    start, (*sizes, width) = source.place, network.shape(scope)
    table = np.zeros((math.prod(sizes), width))
    places = np.full(len(table), -1)  # Where each row was given.
    is_long = sum(
        len(tokens_of(rows, "PLAIN_ROWS")[0]) for rows in blocks_of(block) if rows.data == "rows"
    ) > len(table)
    known, default = _usual_spellings(network, scope[:-1]) if is_long else {}, None
    for kind, labels, text in _entries(source, block):
        numbers = source.numbers(text.replace(",", " "))
        if len(numbers) != (count := table.size if kind == "table" else width):
            raise source.error(f"expected {count} probabilities, found {len(numbers)}")
        if kind == "default":
            is_repeated, default = default is not None, (numbers, source.place)
        elif kind == "table":  # The child's state changes slowest.
            is_repeated = places.max() >= 0
            table[:], places[:] = np.reshape(numbers, (width, -1)).T, source.place
        else:
            if (row := known.get(labels)) is None:
                row = 0
                for parent, size, label in zip(
                    scope, sizes, _names(source, labels, len(sizes)), strict=False
                ):
                    row = row * size + network.find_state(parent, label)
            is_repeated = places[row] >= 0
            table[row], places[row] = numbers, source.place
        if is_repeated:
            raise source.error("these probabilities are given twice", "duplicate-name")
    source.place = start
    if (absent := places < 0).any():
        if default is None:
            given = network.describe_row(scope, np.argwhere(absent.reshape(sizes))[0].tolist())
            raise source.error(f"{network.name_of(scope[-1])} has no probabilities{given}")
        table[absent], places[absent] = default
    network.add_table(scope, table, places.reshape(sizes))
