"""Which variables and hidden draws each draw reads, for pictures."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from pclang.circuit import Variable
from pclang.circuit.arrays import reachable_objects
from pclang.frontend.stories.story import Story
from pclang.frontend.stories.values import Atom, CaseTable, Drawn, LeafVariable, Pieces

Draw = Drawn | LeafVariable


class Dependent(NamedTuple):
    """One variable or hidden draw, or all those of an array or a function."""

    name: str
    size: int
    is_hidden: bool
    is_drawn: bool
    parents: set[str]


class Dependencies(NamedTuple):
    variables: list[Dependent]
    conditions: set[str]
    """What the root's conditions read."""


def dependencies(story: Story, columns: Sequence[Variable], most: int) -> Dependencies:
    """Past `most` variables and hidden draws, each array and each function counts as one."""
    given = story.conditions.parents if type(story.conditions) is CaseTable else ()
    declared = dict.fromkeys(story.drawn.values())
    reached = sorted(reachable_objects([*declared, *given], _read_by), key=attrgetter("serial"))
    sources = [each for each in reached if isinstance(each, Draw)]
    hidden = {each: None for each in sources if each not in declared and each.label.invocation}
    is_grouped = len(columns) + len(hidden) > most

    def group(name: str, is_hidden: bool) -> str:
        head, bracket, _ = name.partition("(" if is_hidden else "[")
        return f"{head}{'(…)' if is_hidden else '[…]'}" if is_grouped and bracket else name

    names: dict[Atom | LeafVariable, str] = {each: group(str(each.label), each in hidden) for each in sources}
    behind: dict[Atom, set[str]] = {}
    for atom in reached:
        if isinstance(atom, Drawn | Pieces):
            behind[atom] = {names[atom.source]}
        elif isinstance(atom, Atom):
            behind[atom] = set().union(*map(behind.__getitem__, atom.parents))
    parents: dict[str, set[str]] = {}
    for each in (*declared, *hidden):
        read = parents.setdefault(names[each], set())
        read.update(*map(behind.__getitem__, each.parents), map(names.__getitem__, _in_mean(each)))
    shown = Counter(group(each.name, False) for each in columns)
    variables = [
        Dependent(name, size, name not in shown, name in parents, parents.get(name, set()))
        for name, size in (shown | Counter(map(names.__getitem__, hidden))).items()
    ]
    return Dependencies(variables, set().union(*map(behind.__getitem__, given)))


def _read_by(reader: Atom | LeafVariable) -> list[Atom | LeafVariable]:
    return [reader.variable] if isinstance(reader, Pieces) else [*reader.parents, *_in_mean(reader)]


def _in_mean(draw: Atom | LeafVariable) -> Sequence[LeafVariable]:
    """The draws that a Normal's mean is linear in."""
    return draw.sources if isinstance(draw, LeafVariable) else ()
