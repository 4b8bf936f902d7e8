"""How a query values the leaves: by a table of each state, or by a formula."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang import limits
from pclang.circuit import LEAF, Graph
from pclang.circuit.arrays import Bools, Floats, Ints, starts_of
from pclang.circuit.families import BY_NAME, FAMILIES, Family, Leaves, groups, host, point_masses
from pclang.circuit.families.multivariate import COORDINATE
from pclang.circuit.families.shortcuts import ShortcutForm
from pclang.circuit.finite_mixtures import check_table_size, mixture_tables, positions_in, single_variables
from pclang.circuit.joint_leaves import joint_leaves, joint_normal
from pclang.codegen.plan.inputs import InputGraph
from pclang.codegen.plan.maxima import Maxima
from pclang.errors import NotTractable

LeafReading = Literal["summed", "maximized", "between"]
"""What value a leaf of variable v takes from a row.

- "summed": its density at the cell, or 1 if the cell is missing.
- "maximized": its density at the cell, or its peak if the cell is missing.
- "between": its mass between the bounds in columns 2v and 2v + 1.
"""

TABLED_STATES = 512
_TABULATED_COUNTS, _TABULATED_IN_ALL = 512, 2**18
_LEAST_TABLED_LOG = -175.0  # Four such entries, folded into one table, cannot underflow.
_UNBOUNDED = 1e300  # A log density that beats any other, yet gives no NaN when added to -inf.


class LeafFormula(NamedTuple):
    """The code that values some leaves. Each formula becomes one instruction."""

    use: Literal["density", "mass", "off-mass", "coordinate"]
    family: Family | None = None
    shortcut: ShortcutForm | None = None
    is_tabulated: bool = False
    """Whether small counts are looked up: constant -2 is how many, and constant -3 - x is the one for x."""


class FamilyGroup(NamedTuple):
    family: Family
    nodes: Ints
    leaves: Leaves


def _counts_to_tabulate(family: Family, leaves: Leaves) -> int:
    """How many counts from 0 up to look up: enough for nearly all that these leaves expect, or else none."""
    if leaves.domain.kind != "count" or family.is_cheap:
        return 0
    usual = float(np.quantile(family.peak(leaves)[0], 0.9))
    size = int(min(3 * usual + 48, _TABULATED_COUNTS, max(32, _TABULATED_IN_ALL / leaves.size)))
    return size if size > usual else 0


class LeafPlan:
    """Each leaf's table, or its formula and constants.

    The arrays are indexed by the circuit's node numbers. After those comes an extra *off-mass* leaf for each
    variable with point masses: it is 0 at the masses and 1 elsewhere, and multiplies its densities.
    """

    def __init__(
        self,
        circuit: Graph,
        reading: LeafReading,
        collapse: bool = False,
        *,
        maxima: Maxima | None = None,
        tabulated_counts: dict[int, int] | None = None,
    ) -> None:
        """With `collapse`, a sub-circuit over one finite variable counts as a leaf.

        With `maxima`, only its variables are "maximized", and the others are summed out.
        """
        self.tabulated_counts = dict(tabulated_counts or {})
        """By a group's first leaf, how many counts it looks up. A plan for other numbers can keep these."""
        self.circuit, self.reading, self.maxima = circuit, reading, maxima
        self.apart: Sequence[int] = ()
        """The columns whose leaves each get a node of their own, and are not joined in products."""
        self.is_maximized = (
            maxima.is_maximized if maxima else np.full(len(circuit.variables), reading == "maximized")
        )
        self.reads_variables = reading in ("summed", "maximized")
        self.groups = [FamilyGroup(*group) for group in groups(circuit)]
        self.joints: list[tuple[int, ...]] = []
        """The coordinates of each `MultivariateNormal`, by column. They are in no group."""
        self._set_joints_aside()
        self.joint_of = {leaf: joint for joint in self.joints for leaf in joint}
        masses = point_masses(circuit) if self.reads_variables else {}
        count = circuit.num_nodes + len(masses)
        self.columns = circuit.leaf_variables
        if masses or collapse or reading == "between":  # Only these write to it.
            self.columns = np.concatenate([self.columns, np.array(list(masses), dtype=np.int64)])
        if reading == "between":
            self.columns[circuit.kinds == LEAF] *= 2

        self.starts = np.zeros(count, dtype=np.int64)
        """Where a leaf's table is in `tables`, or its constants in `constants`."""
        self.formula_of: NDArray[Any] = np.full(count, -1, dtype=np.int16)
        """A position in `formulas`, or -1 for a table."""
        self.formulas: list[LeafFormula] = []
        self.is_mass = np.zeros(count, dtype=np.bool_)
        self.off_mass = np.broadcast_to(-1, count)
        """For a density, the off-mass leaf that multiplies it, or -1."""
        self.has_unbounded = False
        self.mixtures: dict[int, Floats] = {}
        self.scales = self._scales()
        """For each variable, the log of a number that its leaves are divided by to keep them below 1."""
        self._tables: list[Floats] = []
        self._constants: list[Floats] = []
        self._table_size = self._constant_size = 0

        for group in self.groups:
            self._add_group(group)
        if self.joints:
            self.formula_of[list(self.joint_of)] = len(self.formulas)
            self.formulas.append(LeafFormula("coordinate"))
        if collapse and not isinstance(circuit, InputGraph):
            self._add_mixtures()
        self._add_masses(masses)
        if maxima:  # A point mass beats a density only where the two are compared.
            self.is_mass &= maxima.is_maximized[self.columns]
        self.tables = np.concatenate([[], *self._tables])
        """`[log p(cell) for each cell in rising order, log p(missing)]` for each leaf."""
        self.constants = np.concatenate([[], *self._constants])
        """`[log p(missing), constant, constant, …]` for each leaf. `starts` points at the first constant."""
        del self._tables, self._constants

    def _set_joints_aside(self) -> None:
        circuit, coordinates = self.circuit, [group for group in self.groups if group.family is COORDINATE]
        self.groups = [group for group in self.groups if group.family is not COORDINATE]
        if self.reading == "between":  # No row bounds two variables of one such leaf.
            self.groups += [
                FamilyGroup(BY_NAME["Normal"], nodes, COORDINATE.marginals(leaves))
                for _, nodes, leaves in coordinates
            ]
            return
        for node, leaves in joint_leaves(circuit).items():
            columns = circuit.leaf_variables[leaves]
            self.joints.append(tuple(leaves[np.argsort(columns)].tolist()))
            if len(set(self.is_maximized[columns].tolist())) > 1:
                raise NotTractable(
                    f"`over` must name all the variables of a `{COORDINATE.name}` or none, "
                    f"but it names some of those of {circuit.describe(node)}"
                )

    def _is_tabled(self, group: FamilyGroup) -> bool:
        domain = group.leaves.domain
        is_small = domain.is_finite and len(domain.states) <= TABLED_STATES
        return self.reads_variables and (is_small or group.family is BY_NAME["Categorical"])

    def _scales(self) -> Floats:
        scales = np.full(len(self.circuit.variables), -np.inf)
        for family, nodes, leaves in self.groups:
            if self.reading == "summed" and leaves.domain.kind == "real":
                peaks = family.peak(leaves)[1].copy()
                if len(unbounded := np.flatnonzero(peaks == np.inf)):
                    # A high value will do: rows that go beyond it take the safe path.
                    spiked = leaves.select(unbounded)
                    extremes = host.draw(family, spiked, [0.001, 0.999])
                    peaks[unbounded] = host.log_density(family, spiked, extremes).max(axis=0)
                np.maximum.at(scales, self.columns[nodes], peaks)
        for coordinates in self.joints if self.reading == "summed" else ():
            joint = joint_normal(self.circuit, coordinates)
            np.maximum.at(scales, joint.variables, joint.log_peaks)
        return np.where(np.isfinite(scales), scales, 0.0)

    def _add_group(self, group: FamilyGroup) -> None:
        family, nodes, leaves = group
        if self._is_tabled(group):
            self._add_tables(nodes, host.log_density(family, leaves, np.sort(leaves.domain.cells)).T)
        else:
            if self.reading == "maximized":
                peaks = np.minimum(family.peak(leaves)[1], _UNBOUNDED)
                missing = np.where(self.is_maximized[self.columns[nodes]], peaks, 0.0)
                self.has_unbounded |= bool((missing == _UNBOUNDED).any())
            else:
                missing = self.scales[self.circuit.leaf_variables[nodes]]
            self.is_mass[nodes] = leaves.domain.kind == "real" and family is BY_NAME["Indicator"]
            rest = np.arange(len(nodes))
            if self.reads_variables and (shortcut := family.shortcut(leaves)) and shortcut.serves.any():
                serves, form, columns = shortcut
                _, starts, constants = Leaves.of_columns(leaves.domain, *(each[serves] for each in columns))
                formula = LeafFormula("density", shortcut=form)
                self._add_formula(formula, nodes[serves], starts, constants, missing[serves, None])
                rest = np.flatnonzero(~serves)
            if len(rest):
                self._add_general(FamilyGroup(family, nodes[rest], leaves.select(rest)), missing[rest])

    def _add_general(self, group: FamilyGroup, missing: Floats) -> None:
        family, nodes, leaves = group
        formula = LeafFormula("density" if self.reads_variables else "mass", family.specialized(leaves))
        _, starts, constants = family.prepare(leaves)
        prefixes = missing[:, None]
        if self.reads_variables and (first := int(nodes[0])) not in self.tabulated_counts:
            self.tabulated_counts[first] = _counts_to_tabulate(family, leaves)
        if size := self.tabulated_counts.get(int(nodes[0])):
            formula = formula._replace(is_tabulated=True)
            logs = host.log_density(family, leaves, np.arange(size)[::-1]).T
            prefixes = np.column_stack([logs, np.full(len(nodes), size), missing])
        self._add_formula(formula, nodes, starts, constants, prefixes)

    def _add_tables(self, nodes: Ints, logs: Floats) -> None:
        missing = np.where(self.is_maximized[self.columns[nodes]], logs.max(axis=1), 0.0)
        tables = np.column_stack([logs, missing])
        self.starts[nodes] = self._table_size + np.arange(len(nodes)) * tables.shape[1]
        self._tables.append(tables.ravel())
        self._table_size += tables.size

    def _add_formula(
        self,
        formula: LeafFormula,
        nodes: Ints,
        starts: Ints,
        constants: Floats | list[float],
        prefixes: Floats,
    ) -> None:
        """Each leaf's row of `prefixes` goes before its constants."""
        width = prefixes.shape[1]
        if formula not in self.formulas:
            self.formulas.append(formula)
        self.formula_of[nodes] = self.formulas.index(formula)
        self.starts[nodes] = self._constant_size + starts[:-1] + np.arange(1, len(nodes) + 1) * width
        self._constants.append(np.insert(constants, np.repeat(starts[:-1], width), prefixes.ravel()))
        self._constant_size += len(self._constants[-1])

    def _add_mixtures(self) -> None:
        # Only maximizing needs large ones merged; elsewhere it is for speed.
        most_states = limits.STATES if self.reading == "maximized" else TABLED_STATES
        variables = single_variables(self.circuit, most_states)
        by_variable: dict[int, list[int]] = {}
        for node, logs in mixture_tables(self.circuit, variables):
            self.mixtures[node] = logs
            by_variable.setdefault(int(variables[node]), []).append(node)
        for variable, nodes in by_variable.items():
            rising = np.argsort(self.circuit.variables[variable].domain.cells)
            self.columns[nodes] = variable
            self._add_tables(np.array(nodes), np.array([self.mixtures[node] for node in nodes])[:, rising])

    def _add_masses(self, masses: dict[int, Floats]) -> None:
        if masses:
            extras = np.arange(self.circuit.num_nodes, len(self.columns))
            constants = [np.append(len(points), points) for points in masses.values()]
            starts = starts_of([len(points) for points in constants])
            self._add_formula(
                LeafFormula("off-mass"), extras, starts, np.concatenate(constants), np.zeros((len(extras), 1))
            )
            extra_of = np.full(len(self.circuit.variables) + 1, -1)
            extra_of[list(masses)] = extras
            self.off_mass = np.where(self.is_mass, -1, extra_of[self.columns])
            self.off_mass[extras] = -1

    @cached_property
    def tables_fit_doubles(self) -> bool:
        """Whether no entry of a table underflows as a plain double."""
        return bool(self.tables[self.tables > -np.inf].min(initial=0) > _LEAST_TABLED_LOG)

    @property
    def is_leaf(self) -> Bools:
        return np.asarray(self.columns[: self.circuit.num_nodes] >= 0)

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        """Each leaf's group, and its position there."""
        group_of, positions = np.full((2, self.circuit.num_nodes), -1)
        for number, group in enumerate(self.groups):
            group_of[group.nodes], positions[group.nodes] = number, np.arange(len(group.nodes))
        return group_of, positions

    def by_family(self, nodes: Ints) -> Iterator[tuple[Family, Ints, Leaves]]:
        """For each family among these leaves: the positions of its own in `nodes`, and their parameters."""
        group_of, positions = (array[nodes] for array in self._places)
        for number in np.unique(group_of):
            family, _, leaves = self.groups[number]
            chosen = np.flatnonzero(group_of == number)
            yield family, chosen, leaves.select(positions[chosen])

    def apply(self, nodes: Ints, height: int, compute: Callable[[Family, Leaves], Floats]) -> Floats:
        """`height` × nodes. `compute` gives the columns of one family's leaves."""
        results = np.empty((height, len(nodes)))
        for family, chosen, leaves in self.by_family(nodes):
            results[:, chosen] = compute(family, leaves)
        return results

    def probabilities(self, nodes: Ints, cells: Floats) -> "SparseProbabilities":
        """For leaves of one discrete variable. `cells` has all its states, or at least every indicator's."""
        circuit = self.circuit
        is_single = circuit.leaf_families[nodes] == FAMILIES.index(BY_NAME["Indicator"])
        singles, spread = np.flatnonzero(is_single), np.flatnonzero(~is_single)
        values, nodes = circuit.parameters[circuit.parameter_starts[nodes[singles]]], nodes[spread]
        if len(nodes):
            name = circuit.variables[self.columns[nodes[0]]].name
            check_table_size(len(nodes) * len(cells), f"the distribution of `{name}`")
        logs = np.empty((len(cells), len(nodes)))
        tabled = self.formula_of[nodes] < 0
        logs[:, tabled] = self.tables[self.starts[nodes[tabled]] + np.argsort(np.argsort(cells))[:, None]]
        logs[:, ~tabled] = self.apply(
            nodes[~tabled], len(cells), lambda family, leaves: host.log_density(family, leaves, cells)
        )
        chances = np.exp(logs)
        at, of = np.nonzero(chances)
        return SparseProbabilities(
            np.concatenate([at, positions_in(cells, values)]),
            np.concatenate([spread[of], singles]),
            np.concatenate([chances[at, of], np.ones(len(singles))]),
        )


class SparseProbabilities(NamedTuple):
    """The entries that are not 0 in a table of cells × leaves."""

    cells: Ints
    leaves: Ints
    numbers: Floats

    def dense(self, cells: int, leaves: int) -> Floats:
        table = np.zeros((cells, leaves))
        table[self.cells, self.leaves] = self.numbers
        return table
