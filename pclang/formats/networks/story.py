"""A network as `.pc` text: `~` statements, each with a `param` table."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pclang.circuit import Domain, Value, Variable
from pclang.circuit.arrays import Floats
from pclang.formats.networks.network import NetworkTable
from pclang.frontend.printing.source_writer import SourceWriter
from pclang.frontend.printing.spelling import spell, spell_domain
from pclang.syntax.literals import spell_name, spell_value


def write_bayesian(
    shown: int, variables: Sequence[Variable], tables: Sequence[NetworkTable], name: str
) -> str:
    """`tables` has each variable's table at its position. Those after the first `shown` are hidden."""
    story = _StoryWriter(
        variables, "# Each variable is drawn from the row of its table that its parents' states pick."
    )
    for variable, (scope, entries, _) in zip(variables, tables, strict=True):
        own = spell_name(variable.name)
        head = f"var {own}: {spell_domain(variable.domain)}" if scope[-1] < shown else f"let {own}"
        story.draw(head, variable.name, scope[:-1], entries.tolist())
    return story.finish(name, [], is_deterministic=shown == len(variables))


def write_markov(variables: Sequence[Variable], tables: Sequence[NetworkTable], name: str) -> str:
    story = _StoryWriter(
        variables,
        "# The variables are uniform, given that each factor draws its first outcome.\n"
        "# The chance of that outcome is the factor's potential, scaled by a power of ten.",
    )
    for variable, reference in zip(variables, story.references, strict=True):
        head = f"var {spell_name(variable.name)}: {spell_domain(variable.domain)}"
        story.writer.write(f"{head} ~ Choice(of=states({reference}))")
    story.writer.blank_line()
    conditions = []
    for number, (scope, entries, _) in enumerate(tables):
        if scope:
            factor, power = story.writer.fresh(f"factor{number}"), _power(entries)
            chances = entries / 10.0 ** (power // 2) / 10.0 ** (power - power // 2)
            rows = np.vectorize(lambda p: float(f"{p:.15g}"))(np.stack([chances, 1 - chances], axis=-1))
            story.draw(f"let {factor}", factor, scope, rows.tolist())
            conditions.append(f"{factor} = 0")
    return story.finish(name, conditions, is_deterministic=True)


def markov_log_scale(variables: Sequence[Variable], tables: Sequence[NetworkTable]) -> float:
    """The logarithm of what `write_markov` divides the product of the potentials by."""
    logs = [
        _power(entries) * math.log(10) if scope else math.log(entries.max()) for scope, entries, _ in tables
    ]
    return math.fsum([*logs, *(math.log(len(variable.domain.states)) for variable in variables)])


def _power(potentials: Floats) -> int:
    """The power of ten that brings the largest below 0.9."""
    return math.floor(math.log10(potentials.max()) + 1.05)


class _StoryWriter:
    def __init__(self, variables: Sequence[Variable], heading: str) -> None:
        names = [variable.name for variable in variables]
        self._domains = [variable.domain for variable in variables]
        self.writer = SourceWriter(names)
        self.writer.lines += [heading, ""]
        self.references = list(map(spell_name, names))
        # Each numbered variable has a statement of its own. A list of them lets `X[3]` be written as for an
        # array.
        is_numbered = names == [f"X[{position}]" for position in range(len(names))]
        self._list = f"let X = [{', '.join(self.references)}]" if is_numbered else ""
        self.references = names if is_numbered else self.references

    def draw(self, head: str, owner: str, parents: Sequence[int], entries: list[Any]) -> None:
        table = spell_name(self.writer.fresh("p_" + re.sub(r"\W+", "_", owner).strip("_")))
        row = table + "".join(f"[{self.references[parent]}]" for parent in parents)
        self.writer.write(f"{head} ~ Categorical(p={row})")
        self.writer.write(
            f"param {table} = {_spell_table(entries, [self._domains[parent] for parent in parents])}"
        )
        self.writer.blank_line()

    def finish(self, name: str, conditions: Sequence[str], *, is_deterministic: bool) -> str:
        if self._list:
            self.writer.write(self._list)
        given = f" | {', '.join(conditions)}" if conditions else ""
        self.writer.write(f"{'deterministic ' * is_deterministic}circuit {spell_name(name)}{given}")
        return "\n".join(self.writer.lines) + "\n"


def _spell_table(entries: list[Any], parents: Sequence[Domain]) -> str:
    """A map from each state of the first parent to the rest of the table. A row is a list."""
    if not parents:
        return spell(entries)
    states: Sequence[Value] = parents[0].states
    pairs = zip(states, entries, strict=True)
    items = (f"{spell_value(state)}: {_spell_table(rest, parents[1:])}" for state, rest in pairs)
    return "{" + ", ".join(items) + "}"
