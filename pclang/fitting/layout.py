"""How each fitted leaf is estimated: from counts of bins, from moments, or by its gradient."""

from copy import copy
from typing import Literal, NamedTuple

import numpy as np

from pclang.circuit import LEAF, Domain, Graph
from pclang.circuit.arrays import Bools, Floats, Ints, owners, select_segments
from pclang.circuit.families import FAMILIES, Family, Leaves, groups
from pclang.circuit.families.estimation import Bins
from pclang.circuit.families.multivariate import COORDINATE
from pclang.codegen.params.space import ParamSpace
from pclang.fitting.joints import has_closed_form, joint_slots
from pclang.fitting.ties import Ties, pooled, roles_of, untied

Estimation = Literal["bins", "trials", "closed", "scores"]
"""What a batch of leaves is estimated from.

- "bins": the expected count of each state or bin.
- "trials": the expected successes and failures of a chance.
- "closed": a formula of the cells' moments.
- "scores": the gradient of the log density, where there is no formula.
"""


class LeafBatch(NamedTuple):
    """Leaves of one family and domain that are estimated in one way."""

    method: Estimation
    family: Family
    domain: Domain
    nodes: Ints
    variables: Ints
    starts: Ints
    slots: Ints
    """Leaf i's parameters are at `slots[starts[i]:starts[i + 1]]`."""
    bins: tuple[Bins, ...] = ()
    fitted: tuple[int, ...] = ()
    """The parameters that need scores."""

    @property
    def table(self) -> Ints:
        """Parameters × leaves of slots, where no parameter is a list."""
        return self.slots.reshape(len(self.nodes), -1).T

    def leaves(self, numbers: Floats) -> Leaves:
        return Leaves(self.domain, self.starts, numbers[self.slots])


class NoClosedForm(Exception):
    """EM has no formula for some leaf, or for some use of a `param`."""


class FitLayout:
    """What stays the same through a fit. It is plain data, so it can be sent to where the rows are."""

    def __init__(
        self,
        circuit: Graph,
        ties: Ties,
        *,
        by_gradient: bool,
        is_unnormalized: bool = False,
        space: ParamSpace | None = None,
    ) -> None:
        """Raises `NoClosedForm` unless it is `by_gradient`. With a `space`, all fitted slots are derived."""
        self.circuit, self.ties, self.space = circuit, ties, space
        self.by_gradient, self.is_unnormalized = by_gradient, is_unnormalized
        self.is_sketching = False
        """Whether the rows give sketches in place of scores."""
        self.batches: list[LeafBatch] = []
        self.chances = np.flatnonzero(roles_of(circuit) == "chance") if by_gradient else np.zeros(0, np.int64)
        self._sources = ties.unknowns.copy()
        """For each slot, a number that it shares with the slots that are tied to it; -1 if it is fixed."""
        if ties.derived:
            self._sources[ties.derived.slots] = len(ties.start) + ties.derived.positions
        self.joints = [
            joint
            for joint in joint_slots(circuit)
            if max(self._sources[joint.mean].max(), self._sources[joint.cov].max()) >= 0
        ]
        if self.joints and not by_gradient and not has_closed_form(self.joints, ties.unknowns):
            raise NoClosedForm
        uses = np.zeros(len(ties.start), dtype=np.int64)
        for family, nodes, leaves in groups(circuit):
            if family is COORDINATE:
                continue
            everyone = self._batch(family, leaves.domain, nodes)
            if not len(fitted := np.unique(owners(everyone.starts)[self._sources[everyone.slots] >= 0])):
                continue
            batch, leaves = self._batch(family, leaves.domain, nodes[fitted]), leaves.select(fitted)
            if "shares" in family.roles:
                batch = batch._replace(method="bins", bins=tuple(family.bins(leaves)))
            elif by_gradient:
                positions = np.flatnonzero((self._sources[batch.table] >= 0).any(axis=1))
                batch = batch._replace(method="scores", fitted=tuple(positions.tolist()))
            elif "chance" in family.roles:
                batch = batch._replace(method="trials")
            else:
                for unknowns in ties.unknowns[batch.table]:
                    uses[np.unique(unknowns[unknowns >= 0])] += 1
                # A closed form needs every use of an unknown to be one parameter of one family.
                if (uses > 1).any() or not family.has_closed_form(
                    leaves.columns(len(family.parameters))
                ).all():
                    raise NoClosedForm
            self.batches.append(batch)

    @classmethod
    def untied(cls, circuit: Graph) -> "FitLayout":
        """For fitting all weights and leaves."""
        try:
            return cls(circuit, untied(circuit), by_gradient=False)
        except NoClosedForm:
            return cls(circuit, untied(circuit, by_gradient=True), by_gradient=True)

    def fixed_leaves(self) -> Bools:
        """Which nodes are leaves with no fitted number. A `MultivariateNormal`'s coordinates never count."""
        circuit = self.circuit
        is_fixed = (circuit.kinds == LEAF) & (circuit.leaf_families != FAMILIES.index(COORDINATE))
        for batch in self.batches:
            is_fixed[batch.nodes] = False
        return np.asarray(is_fixed)

    def numbers(self, values: Floats) -> Floats:
        return self.ties.numbers(self.circuit, values)

    def sketching(self) -> "FitLayout":
        layout = copy(self)
        layout.is_sketching = True
        return layout

    def _batch(self, family: Family, domain: Domain, nodes: Ints) -> LeafBatch:
        circuit = self.circuit
        starts, positions = select_segments(circuit.parameter_starts, nodes)
        variables = circuit.leaf_variables[nodes]
        return LeafBatch("closed", family, domain, nodes, variables, starts, circuit.num_edges + positions)

    def ranges(self) -> tuple[Floats, Floats]:
        """The least and the greatest value of each lone unknown, as far as its direct uses tell."""
        least, most = np.full(len(self.ties.start), -np.inf), np.full(len(self.ties.start), np.inf)
        if self.space and (derived := self.ties.derived):
            least[derived.unknowns] = self.space.least[: len(derived.unknowns), 0]
            most[derived.unknowns] = self.space.most[: len(derived.unknowns), 0]
            return least, most
        for batch in self.batches:
            for position in batch.fitted:
                unknowns = self.ties.unknowns[batch.table[position]]
                least[unknowns], most[unknowns], _ = batch.family.parameters[position].allowed
        return least, most

    def direct_unknowns(self) -> Ints:
        """For each slot, the unknown that it holds as it stands; or -1."""
        ties, unknowns = self.ties, self.ties.unknowns.copy()
        if ties.derived:
            is_entry = ties.derived.positions < len(ties.derived.unknowns)
            unknowns[ties.derived.slots[is_entry]] = ties.derived.unknowns[ties.derived.positions[is_entry]]
        return unknowns

    def own_unknowns(self) -> Ints:
        """For each slot, the lone unknown that it holds and no other slot does; or -1."""
        ties, unknowns = self.ties, self.direct_unknowns()
        uses = pooled(unknowns, np.ones(len(unknowns)), len(ties.start))
        return np.where(np.append((uses == 1) & (ties.simplexes < 0), False)[unknowns], unknowns, -1)

    def is_chance(self, owners: Ints, size: int) -> Bools:
        """Which of `size` things is a leaf's chance, given the thing that each slot holds."""
        return pooled(owners[self.chances], np.ones(len(self.chances)), size) > 0

    def shared_floors(self, floors: Floats) -> dict[int, Floats]:
        """From each variable's floor, those of the leaves of each batch of densities, by its number.

        Leaves that share a parameter get the least of theirs: one column that resolves a width is enough.
        """
        batches = {
            n: b for n, b in enumerate(self.batches) if b.method == "scores" and b.domain.kind == "real"
        }
        least = np.full(self._sources.max() + 2, np.inf)
        for batch in batches.values():
            np.minimum.at(
                least, self._sources[batch.table], np.broadcast_to(floors[batch.variables], batch.table.shape)
            )
        least[-1] = np.inf
        return {number: least[self._sources[batch.table]].min(axis=0) for number, batch in batches.items()}
