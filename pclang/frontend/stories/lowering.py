"""From atoms and events to the knowledge compiler's input. Only what is asked for is handed over."""

from collections.abc import Container, Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from pclang import knowledge
from pclang.circuit import REAL
from pclang.circuit.arrays import Bools, reachable_objects
from pclang.circuit.events import BOTTOM, TOP, CellSet, Cut, cell_set
from pclang.diagnostics import Mistake
from pclang.frontend.stories import linear, reals
from pclang.frontend.stories.story import Story
from pclang.frontend.stories.values import Atom, CaseTable, Defined, Drawn, Folded, LeafVariable, Pieces
from pclang.knowledge import FactorGraph, Given, Impossible


def ancestors(atoms: Iterable[Atom], known: Container[Atom] = ()) -> list[Atom]:
    """These atoms and all that they depend on, parents first, but for the `known` ones."""
    found = reachable_objects(atoms, lambda atom: () if atom in known else atom.parents)
    return sorted([atom for atom in found if atom not in known], key=attrgetter("serial"))


class FactorLowering:
    """Builds a `FactorGraph` for one question, with a choice for each atom that the question needs."""

    def __init__(self, story: Story) -> None:
        self._story = story
        self.graph = FactorGraph(story.work.builder, [var.variable for var in story.work.variables])
        self.choices: dict[Atom, int] = {}
        self.variables: dict[LeafVariable, None] = {}
        """Those that are attached or read."""
        self.points: dict[LeafVariable, float] = {}
        """The reals that are fixed to a point, at which they count by their density."""
        self.is_impossible = False
        self._held: dict[Atom, Bools] = {}
        self._implied: set[Atom] = set()
        self._has_root_node = False
        self._linked = 0
        """How many of `variables` there were when the Normal draws among them were last joined."""

    def choice(self, atom: Atom) -> int:
        self.add([atom])
        return self.choices[atom]

    def add(self, atoms: Iterable[Atom]) -> None:
        graph, once = self.graph, self._story.once
        for atom in ancestors(atoms, self.choices):
            parents = [self.choices[parent] for parent in atom.parents]
            if type(atom) is Drawn:
                choice = graph.draw(atom.label, parents, atom.entries, atom.size)
            elif type(atom) is Defined:
                index = atom.outcomes.index
                entries = once((Defined, atom.outcomes), lambda: knowledge.function(index))  # noqa: B023
                choice = graph.draw(atom.label, parents, entries, atom.size)
            elif type(atom) is Folded:
                choice, _ = graph.fold(atom.label, atom.operation, parents, atom.amounts)
            else:
                assert type(atom) is Pieces
                self.attach(atom.variable)
                choice = graph.read(atom.label, atom.variable.var.index, _cell_sets(atom))
            self.choices[atom] = choice

    def attach(self, variable: LeafVariable) -> None:
        if variable in self.variables:
            return
        self.variables[variable] = None
        if variable.nodes is not None:
            self.add(variable.parents)
            parents, rows = (
                [self.choices[each] for each in variable.parents],
                np.argwhere(variable.nodes >= 0),
            )
            self.graph.attach(variable.label, parents, rows, variable.nodes.ravel())
        elif self._story.is_in_root_node(variable.var):
            self.attach_root_node()
        else:
            raise Mistake(
                "incomplete-scope", f"the circuit says nothing about `{variable.var.variable.name}`"
            )

    def _link_normals(self) -> None:
        """Put one leaf in the place of the separate ones of the draws that are linear in each other."""
        while self._linked < len(self.variables):  # A leaf's parents may read further variables.
            self._linked = len(self.variables)
            for group in list(linear.linked_groups(self.variables)):
                kept = [each for each in group if each in self.variables]
                parents = list({atom: None for each in group for atom in each.parents})
                for atom in ancestors(parents):
                    if type(atom) is Pieces and atom.variable in group:
                        message = f"a test on `{atom.label}` picks among Normals that are also linear in it"
                        help = "then they are not jointly Normal: let the mean read only the test"
                        raise Mistake("not-tractable", message, kept[-1].label.place, help=help)
                rows, nodes = linear.joint_leaves(self._story.work, group, kept, parents)
                self.graph.detach([each.var.index for each in kept])
                self.graph.attach(kept[-1].label, list(map(self.choice, parents)), rows, nodes)

    def attach_root_node(self) -> None:
        if not self._has_root_node and (node := self._story.find_root_node()) is not None:
            self.graph.attach("the circuit's node", [], [[]], [node])
            self._has_root_node = True

    def show(self, atom: Drawn) -> None:
        """Give a declared variable its column."""
        assert atom.var is not None
        domain, values = atom.var.variable.domain, atom.values
        cells = self._story.once((id(domain), id(values)), lambda: np.array(list(map(domain.cell, values))))
        self.graph.show(self.choice(atom), atom.var.index, cells)

    def states_of(self, value: Any) -> tuple[list[int], Sequence[Any]]:
        """A choice that decides the value, and the value in each of its states. A constant needs none."""
        if type(value) is not CaseTable:
            return [], [value]
        if len(value.parents) == 1:
            return [self.choice(value.parents[0])], [
                value.values[each] for each in value.outcomes.index.tolist()
            ]
        return [self.choice(self._story.tables.atom_of(value, value.parents[0].label.place))], value.values

    # Conditions.

    def hold(self, event: Any, *, by_density: bool = True) -> None:
        """Demand that the event is true. A real that it fixes to a point counts `by_density`, or as 0."""
        if type(event) is not CaseTable:
            self.is_impossible |= event is not True
            return
        atom: Atom = self._story.tables.atom_of(event, event.parents[0].label.place)
        waiting: list[tuple[Atom, Bools]] = [(atom, np.array([value is True for value in event.values]))]
        while waiting:
            atom, allowed = waiting.pop()
            before = self._held.get(atom, np.ones(atom.size, dtype=np.bool_))
            if (allowed | ~before).all():
                continue
            self._held[atom] = allowed = allowed & before
            self.is_impossible |= not allowed.any()
            consequences, is_implied = _consequences(atom, allowed)
            waiting += consequences
            is_implied |= by_density and type(atom) is Pieces and self._fixes_point(atom, allowed)
            (self._implied.add if is_implied else self._implied.discard)(atom)

    def _fixes_point(self, atom: Pieces, allowed: Bools) -> bool:
        if allowed.sum() != 1 or (point := density_point(atom, int(allowed.argmax()))) is None:
            return False
        self.is_impossible |= self.points.setdefault(atom.variable, point) != point
        return True

    def fixed_points(self) -> list[Any]:
        """The events that fix each of `points`."""
        return [reals.among(self._story, variable, [point]) for variable, point in self.points.items()]

    def given(self) -> Given:
        """Raises `Impossible` if that is plain already."""
        if self.is_impossible:
            raise Impossible
        held = {atom: allowed for atom, allowed in self._held.items() if atom not in self._implied}
        self.add(held)
        for variable in self.points:
            self.attach(variable)
        self._link_normals()
        states = {self.choices[atom]: np.flatnonzero(allowed).tolist() for atom, allowed in held.items()}
        return Given(states, {variable.var.index: point for variable, point in self.points.items()})

    def example(self, atoms: Sequence[Atom]) -> dict[Atom, int] | None:
        """States that these atoms can have together under the conditions, if the conditions can hold."""
        if self.is_impossible:
            return None
        self.add(atoms)
        given = self.given()
        states = knowledge.example(self.graph, [self.choices[atom] for atom in atoms], given)
        return None if states is None else dict(zip(atoms, states, strict=True))


def _consequences(atom: Atom, allowed: Bools) -> tuple[list[tuple[Atom, Bools]], bool]:
    """The states that its parents must have, and whether those ensure that it has an allowed one."""
    if type(atom) is Defined:
        cells, axes = allowed[atom.outcomes.index], range(len(atom.parents))
        each = [np.asarray(cells.any(axis=tuple(set(axes) - {axis}))) for axis in axes]
        return list(zip(atom.parents, each, strict=True)), cells.sum() == np.prod(
            [mask.sum() for mask in each]
        )
    if type(atom) is Folded and atom.operation != "sum" and allowed.any():
        direction = 1 if atom.operation == "min" else -1
        bound = (direction * atom.results[allowed]).min()
        terms = [
            (parent, direction * amounts >= bound)
            for parent, amounts in zip(atom.parents, atom.amounts, strict=True)
        ]
        return terms, bool((allowed == (direction * atom.results >= bound)).all())
    return [], False


def bounds_of(atom: Pieces, state: int) -> tuple[Cut, Cut]:
    return atom.cuts[state - 1] if state else BOTTOM, atom.cuts[state] if state < len(atom.cuts) else TOP


def density_point(atom: Pieces, state: int) -> float | None:
    """The piece's only cell, if it has but one, and that has no probability of its own."""
    variable, (low, high) = atom.variable, bounds_of(atom, state)
    domain = variable.var.variable.domain
    if state == 0 and not variable.step:  # The piece below the support was joined to this one.
        low = Cut(variable.support[0][0])
    is_point = low.cell == high.cell and not variable.step and low.cell not in variable.point_masses
    return low.cell if is_point and cell_set(domain, [(low, high)]) == (low, high) else None


def _cell_sets(atom: Pieces) -> list[CellSet]:
    domain, pieces = atom.variable.var.variable.domain, list(pairwise([BOTTOM, *atom.cuts, TOP]))
    is_snapped = (domain.is_finite and not any(cut.after for cut in atom.cuts)) or domain == REAL
    return list(pieces) if is_snapped else [cell_set(domain, [piece]) for piece in pieces]
