"""Which of a circuit's numbers are fitted, and which of them move together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pclang.circuit import SUM, Graph
from pclang.circuit.arrays import Floats, Ints, owners
from pclang.circuit.evaluation import Evaluation
from pclang.circuit.families import groups
from pclang.fitting.joints import joint_slots


def numbers_of(circuit: Graph) -> Floats:
    """All weights, and then all leaf parameters. A *slot* is a position in this array."""
    return np.concatenate([circuit.weights, circuit.parameters])


def roles_of(circuit: Graph) -> "np.ndarray[Any, Any]":
    """For each slot, how its family fits it. It is "" for a weight, and for a leaf's structure."""
    roles = np.full(circuit.num_edges + len(circuit.parameters), "", dtype=object)
    for family, nodes, leaves in groups(circuit):
        firsts = circuit.num_edges + circuit.parameter_starts[nodes]
        for position, role in enumerate(family.roles):
            if role == "shares":
                for bins in family.bins(leaves):
                    roles[firsts[bins.chosen, None] + bins.positions] = role
            elif role:
                roles[firsts + position] = role
    for joint in joint_slots(circuit):
        roles[joint.mean] = roles[joint.cov] = "joint"
    return roles


def pooled(unknowns: Ints, amounts: Floats, size: int) -> Floats:
    """The total amount for each unknown. What belongs to -1 is dropped."""
    return np.bincount(unknowns + 1, amounts, size + 1)[1:].astype(np.float64)


@dataclass(eq=False)
class DerivedSlots:
    """Slots that hold expressions. Each expression that those start from is a multiple of one unknown."""

    evaluation: Evaluation
    unknowns: Ints
    factors: Floats
    slots: Ints
    positions: Ints
    """For each of `slots`, its expression's position in the evaluation."""
    _latest: tuple[bytes, Floats, dict[int, Any]] | None = None
    """A fit asks about one point many times, and the mass of a piece of a leaf is slow to work out."""

    def evaluate(self, values: Floats) -> Floats:
        return self._at(values)[0]

    def _at(self, values: Floats) -> tuple[Floats, dict[int, Any]]:
        if (latest := self._latest) is None or latest[0] != values.tobytes():
            found = self.evaluation.forward((self.factors * values[self.unknowns])[:, None])
            self._latest = latest = values.tobytes(), found, {}
        return latest[1:]

    def to_unknowns(self, values: Floats, slopes: Floats) -> Floats:
        """The derivatives by the unknowns, from the direct ones by all that `evaluate` gives."""
        found, known = self._at(values)
        given = self.evaluation.backward(found, slopes[:, None], known)[:, 0]
        return pooled(self.unknowns, self.factors * given, len(values))

    def pull_back(self, values: Floats, slopes: Floats) -> Floats:
        """The same, from the derivatives by the slots."""
        return self.to_unknowns(
            values, pooled(self.positions, slopes[self.slots], len(self.evaluation.expressions))
        )


@dataclass(frozen=True, eq=False)
class Ties:
    """Each fitted slot holds a multiple of one *unknown*, or is `derived` from several.

    An unknown is either an item of one *simplex*, whose items share a fixed mass, or a lone leaf parameter.
    """

    unknowns: Ints
    """For each slot; -1 if it is fixed."""
    factors: Floats
    """For each slot."""
    opposites: Ints
    """For the slot of a chance p, the unknown that is 1 - p; otherwise -1."""
    start: Floats
    """Each unknown's value as written."""
    simplexes: Ints
    """For each unknown; -1 if it is in none."""
    repeats: Floats
    """For each unknown, how many times it counts towards its simplex's mass."""
    masses: Floats
    """For each simplex."""
    derived: DerivedSlots | None = None

    @property
    def freedom(self) -> int:
        """In how many directions the unknowns can move."""
        is_free = (self.simplexes < 0) | (self.start > 0)
        return int(is_free.sum()) - len(np.unique(self.simplexes[is_free & (self.simplexes >= 0)]))

    def numbers(self, circuit: Graph, values: Floats) -> Floats:
        """What each slot holds when the unknowns have these values."""
        numbers, slots = numbers_of(circuit), np.flatnonzero(self.unknowns >= 0)
        numbers[slots] = self.factors[slots] * values[self.unknowns[slots]]
        if self.derived:
            numbers[self.derived.slots] = self.derived.evaluate(values)[self.derived.positions, 0]
        return numbers

    def apply(self, circuit: Graph, values: Floats) -> Graph:
        weights, parameters = np.split(self.numbers(circuit, values), [circuit.num_edges])
        return replace(circuit, weights=weights, parameters=parameters, bindings=None)

    def pull_back(self, values: Floats, slopes: Floats) -> Floats:
        """The derivatives by the unknowns, from those by the slots."""
        direct = pooled(self.unknowns, self.factors * slopes, len(values))
        return direct + self.derived.pull_back(values, slopes) if self.derived else direct

    def shared_out(self, counts: Floats, otherwise: Floats) -> Floats:
        """Each simplex's mass in proportion to `counts`. Other unknowns, and a simplex with none, stay."""
        items = np.flatnonzero(self.simplexes >= 0)
        totals = np.bincount(self.simplexes[items], counts[items], len(self.masses))
        items = items[totals[self.simplexes[items]] > 0]
        simplexes, values = self.simplexes[items], otherwise.copy()
        values[items] = counts[items] / totals[simplexes] * self.masses[simplexes] / self.repeats[items]
        return values


def untied(circuit: Graph, by_gradient: bool = False) -> Ties:
    """Every weight, and every leaf parameter that is not structure, on its own.

    For EM, a chance is in a simplex with its opposite.
    """
    numbers, roles, joints = numbers_of(circuit), roles_of(circuit), joint_slots(circuit)
    nodes = np.concatenate([owners(circuit.child_starts), owners(circuit.parameter_starts)])
    is_chance = (roles == "chance") & (not by_gradient)
    in_simplex = (circuit.kinds[nodes] == SUM) | (roles == "shares") | is_chance
    is_fitted = in_simplex | (roles != "")
    for joint in joints:
        is_fitted[joint.cov[np.tril_indices(len(joint.mean), -1)]] = False
    slots, chances = np.flatnonzero(is_fitted), np.flatnonzero(is_chance)
    unknowns, opposites = np.full((2, len(numbers)), -1)
    unknowns[slots], opposites[chances] = np.arange(len(slots)), len(slots) + np.arange(len(chances))
    for joint in joints:  # A covariance stays symmetric.
        unknowns[joint.cov] = np.maximum(unknowns[joint.cov], unknowns[joint.cov.T])
    start = np.concatenate([numbers[slots], 1 - numbers[chances]])
    simplexes = np.concatenate(
        [np.where(in_simplex, nodes, -1)[slots], nodes[chances]]
    )  # Numbered as their nodes.
    ones = np.ones(len(numbers)), np.ones(len(start)), np.ones(circuit.num_nodes)
    return Ties(unknowns, ones[0], opposites, start, simplexes, ones[1], ones[2])
