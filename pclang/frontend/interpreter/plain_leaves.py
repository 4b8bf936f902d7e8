"""Making a run of `tree.PlainLeaf`s with one instruction, from their words and without their subtrees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

from pclang.circuit.families import multivariate
from pclang.diagnostics import Mistake
from pclang.frontend.interpreter.signatures import leaf_maker
from pclang.frontend.semantics import operators
from pclang.frontend.semantics.leaves import FAMILIES, LeafMaker
from pclang.frontend.semantics.nodes import plain_product
from pclang.frontend.semantics.values import FAULT, Node, Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import tree
from pclang.syntax.tree import Syntax


@dataclass(slots=True, eq=False)
class LeafRun:
    """Leaves of one family, with the same parameters in the same order."""

    maker: LeafMaker
    leaves: list[Any]
    names: Sequence[str]
    """Of each leaf's variable, or of its array."""
    indices: Sequence[str]
    columns: list[list[float]]
    """The numbers of each parameter."""

    def mentions(self) -> list[tree.Name]:
        """The first mention of each of `names`. Their values are the operands of `each` and `product`."""
        mentions, position = [], 0
        for name in dict.fromkeys(self.names):
            position = self.names.index(name, position)
            start = self.leaves[position].start + len(self.maker.family.name) + 1
            mentions.append(tree.Name(start, start + len(name), name))
        return mentions

    def each(self, work: Workspace, place: Syntax, operands: list[Any]) -> list[Node]:
        return list(map(Node, self._make(work, operands)))

    def product(self, work: Workspace, place: Syntax, operands: list[Any]) -> Node:
        return plain_product(work, place, self._make(work, operands), self.leaves)

    def _make(self, work: Workspace, operands: list[Any]) -> Sequence[int]:
        values = dict(zip(dict.fromkeys(self.names), operands, strict=True))
        try:
            variables = [
                values[name][int(index)] if index else values[name]
                for name, index in zip(self.names, self.indices, strict=True)
            ]
        except (LookupError, TypeError):
            variables = [_look_up(work, leaf, values) for leaf in self.leaves]
        are_variables = set(map(type, variables)) == {Var}
        if are_variables and (made := self.maker.many(work, variables, self.columns, self.leaves)):
            return made
        rows = zip(self.leaves, variables, *self.columns, strict=True)
        return [self.maker(work, leaf, row).number for leaf, *row in rows]


def leaf_runs(leaves: list[Any]) -> Iterator[tuple[list[Any], LeafRun | None]]:
    """The leaves in groups of one family. A group whose parameters differ or are misnamed is no run."""
    families, names, indices, given = zip(*[leaf.words for leaf in leaves], strict=True)
    stop = 0
    for family, group in groupby(families):
        own = slice(stop, stop := stop + len(list(group)))
        alike, width = leaves[own], given[own.start].count("=")
        words = ", ".join(given[own]).replace(", ", "=").split("=")
        parameters = words[: 2 * width : 2]
        is_even = width == 1 or {each.count("=") for each in given[own]} == {width}
        if is_even and words[::2] == parameters * len(alike) and (maker := _maker(family, *parameters)):
            columns = [list(map(float, words[2 * at + 1 :: 2 * width])) for at in range(width)]
            yield alike, LeafRun(maker, alike, names[own], indices[own], columns)
        else:
            yield alike, None


def _look_up(work: Workspace, leaf: tree.PlainLeaf, values: dict[str, Any]) -> Any:
    variable, value = leaf.arguments[0], values[leaf.words[1]]
    if not isinstance(variable, tree.Index):
        return value
    try:
        return operators.index(work, variable, [value, int(leaf.words[2])])
    except Mistake as mistake:
        work.report(work.placed(mistake, variable))
        return FAULT


@cache
def _maker(name: str, *parameters: str) -> LeafMaker | None:
    if name not in FAMILIES or name == multivariate.NAME or len(set(parameters)) < len(parameters):
        return None
    known = FAMILIES[name].parameters
    required = {each.name for each in known if each.default is None}
    is_valid = required <= set(parameters) <= {each.name for each in known if not each.is_list}
    return leaf_maker(name, parameters) if is_valid else None
