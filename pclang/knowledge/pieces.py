"""Cutting a circuit's leaves into pieces, each with its mass."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import Graph, families, operations
from pclang.circuit.arrays import Floats, Ints, owners, select_segments, starts_of
from pclang.circuit.events import BOTTOM, TOP, CellSet
from pclang.circuit.expressions import NO_EXPRESSION
from pclang.circuit.families import Family, Leaves, host
from pclang.circuit.families.finite import Listed
from pclang.circuit.families.slopes import log_density_operation, mass_operation
from pclang.circuit.operations import Operation
from pclang.errors import NotTractable
from pclang.knowledge import rows
from pclang.knowledge.nodes import TOO_FAR, UNIT, Nodes, Truncations
from pclang.knowledge.potentials import Potential

NODE, PIECE = 2**40, 2**40 + 1
"""Choices that no graph has: which of some nodes a row speaks of, and which piece of a leaf."""
NO_PIECE = -1
_LEAST_MASS = -575.0  # The logarithm of the least mass that an expression, a plain double, may have.
FAR = -1e3
"""A logarithm below this would cost the others that it is added to their last digits."""


class Partition(NamedTuple):
    """A column's cells, cut into intervals that follow each other."""

    choice: int
    cuts: Floats
    """One more than there are intervals. A density has no mass at a cut, so it may ignore the side."""
    bounds: Floats
    """The same, but exact: an interval includes its first bound and not its second."""
    pieces: Ints
    """For each interval, a state of `choice` or NO_PIECE."""

    def pieces_at(self, cells: Any) -> Any:
        return self.pieces[self.bounds.searchsorted(np.atleast_1d(cells), "right") - 1]


_ENDS = np.array([-np.inf, np.inf])
UNCUT = Partition(PIECE, _ENDS, _ENDS, np.zeros(1, dtype=np.int64))


def common_partition(choice: int, readings: Sequence[Sequence[CellSet]]) -> tuple[Partition, Ints]:
    """The coarsest partition that refines all the readings, and each one's state for each piece."""
    cuts = sorted({BOTTOM, TOP}.union(*(cells for pieces in readings for cells in pieces)))
    places = {cut: place for place, cut in enumerate(cuts)}
    states = np.zeros((len(readings), len(cuts) - 1), dtype=np.int64)
    for line, pieces in zip(states, readings, strict=True):
        for state, cells in enumerate(pieces):
            for low, high in zip(cells[::2], cells[1::2], strict=True):
                line[places[low] : places[high]] = state
    found = states[0]
    if len(readings) > 1:
        found, _, states = rows.group(states, tuple(range(len(states))))
    cells, are_after = np.array(cuts, dtype=np.float64).T
    return Partition(choice, cells, np.where(are_after, np.nextafter(cells, np.inf), cells), found), states


class ExactLog(Fraction):
    """A huge logarithm, which keeps every digit of the floats that are added to it."""

    __slots__ = ()

    def __add__(self, other: Any) -> "ExactLog":  # type: ignore[override]
        return ExactLog(Fraction.__add__(self, Fraction(other)))

    def __sub__(self, other: Any) -> "ExactLog":  # type: ignore[override]
        return self + -Fraction(other)

    def __rsub__(self, other: Any) -> "ExactLog":  # type: ignore[override]
        return ExactLog(-(self - other))

    __radd__ = __add__  # type: ignore[assignment]


class _Parts(NamedTuple):
    """Parts of leaves. A piece of a leaf is the sum of its parts."""

    leaves: Ints
    pieces: Ints
    logs: Floats
    expressions: Ints
    nodes: Ints


class LeafCutter:
    """Cuts the leaves of the columns that have a partition. Those in `points` are fixed to one cell."""

    def __init__(
        self,
        circuit: Graph,
        originals: Ints,
        partitions: Mapping[int, Partition],
        points: Mapping[int, float],
        nodes: Nodes,
    ) -> None:
        """`originals` has each node's number in the builder."""
        self._originals = originals
        self._circuit, self._partitions, self._nodes = circuit, partitions, nodes
        self._bound = circuit.bindings if nodes.keeps_params else None
        self._points = np.full(len(circuit.variables), np.nan)
        self._points[list(points)] = list(points.values())
        masses = families.point_masses(circuit) if points else {}
        self._on_mass = [column for column, cell in points.items() if cell in masses.get(column, ())]

    def table(self, is_exact: bool, leaf_logs: Floats) -> tuple[Potential, list[float]]:
        """The parts, over (NODE, PIECE), and the logarithms that were taken out of them.

        Each column's greatest is taken out, so that the huge logarithm of a far-off value swamps no other.
        `leaf_logs` is empty, or has the logarithm of a factor for each of the builder's nodes.
        """
        parts = _Parts(*map(np.concatenate, zip(_NO_PARTS, *self._all_parts(), strict=True)))
        if len(leaf_logs):
            parts = parts._replace(logs=parts.logs + leaf_logs[self._originals[parts.leaves]])
            parts = _Parts._make(each[parts.logs > -np.inf] for each in parts)
        columns = self._circuit.leaf_variables[parts.leaves]
        greatest = np.full(len(self._points), -np.inf)
        np.maximum.at(greatest, columns, parts.logs)
        if (is_too_far := parts.nodes == TOO_FAR).any():
            for column in columns[is_too_far & (parts.logs - greatest[columns] > FAR)].tolist():
                raise NotTractable(
                    f"`{self._circuit.variables[column].name}` is held so far out in a tail that no leaf can "
                    "stand for what is left; `P`, `E` and `Var` can still be asked given that event"
                )
            parts, columns = _Parts(*(each[~is_too_far] for each in parts)), columns[~is_too_far]
        logs: Any = parts.logs - greatest[columns]
        if is_exact:
            far, logs = np.flatnonzero(logs < FAR), logs.astype(object)
            logs[far] = [ExactLog(parts.logs[at]) - greatest[columns[at]] for at in far]
        table = Potential((NODE, PIECE), np.array([parts.leaves, parts.pieces]), logs)
        table.factors = parts.nodes[None] if (parts.nodes != UNIT).any() else None
        table.expressions = parts.expressions if (parts.expressions != NO_EXPRESSION).any() else None
        return table, greatest[greatest > -np.inf].tolist()

    def _all_parts(self) -> Iterator[_Parts]:
        is_cut = np.zeros(len(self._points), dtype=np.bool_)
        is_cut[list(self._partitions)] = True
        for family, nodes, leaves in families.groups(self._circuit):
            columns = self._circuit.leaf_variables[nodes]
            is_point = ~np.isnan(self._points[columns])
            if len(chosen := np.flatnonzero(is_point)):
                yield self._at_points(family, nodes[chosen], leaves.select(chosen))
            if len(chosen := np.flatnonzero(is_cut[columns] & ~is_point)):
                is_listed = isinstance(family, Listed) or family.name == "Indicator"
                yield (self._by_cell if is_listed else self._by_interval)(
                    family, nodes[chosen], leaves.select(chosen)
                )

    def _at_points(self, family: Family, nodes: Ints, leaves: Leaves) -> _Parts:
        columns = self._circuit.leaf_variables[nodes]
        logs = host.log_density(family, leaves, self._points[columns][None])[0]
        if family.name != "Indicator":  # A point mass outweighs any density.
            logs[np.isin(columns, self._on_mass)] = -np.inf
        changes = (
            self._densities(family, nodes, leaves, logs)
            if self._bound
            else np.full(len(nodes), NO_EXPRESSION)
        )
        kept = np.flatnonzero(logs > -np.inf)
        indicators = self._indicators(columns[kept], self._points[columns[kept]])
        return _Parts(nodes[kept], 0 * kept, logs[kept], changes[kept], indicators)

    def _densities(self, family: Family, nodes: Ints, leaves: Leaves, logs: Floats) -> Ints:
        """The expression for each leaf's density at its point, as a multiple of its present one.

        That is in range however far out the point is.
        """
        assert self._bound
        table, bound = self._bound.expressions, self._expressions_of(nodes)
        changes, columns = np.full(len(nodes), NO_EXPRESSION), self._circuit.leaf_variables[nodes]
        if any(parameter.is_list for parameter in family.parameters):
            self._freeze(bound, f"a condition fixes a point of the `{family.name}` that it is in")
            return changes
        bound, values = bound.reshape(len(nodes), -1), leaves.numbers.reshape(len(nodes), -1)
        is_left_out = np.isinf(logs) & ~np.isin(columns, self._on_mass)
        self._freeze(bound[is_left_out], "it decides whether the point in a condition is possible")
        if len(at := np.flatnonzero(np.isfinite(logs) & (bound != NO_EXPRESSION).any(axis=1))):
            now = self._applied(
                log_density_operation(family, leaves.domain),
                [self._points[columns[at]]],
                values[at],
                bound[at],
            )
            difference = table.apply_all(operations.SUBTRACT, now, table.constants_all(table.values_of(now)))
            changes[at] = table.apply_all(operations.EXP, difference)
        return changes

    def _applied(self, operation: Operation, cells: list[Floats], values: Floats, bound: Ints) -> Ints:
        """The operation on some cells and each leaf's parameters: its expressions, or else its `values`."""
        assert self._bound
        table, numbers = self._bound.expressions, np.column_stack([*cells, values])
        operands = np.column_stack([np.full((len(bound), len(cells)), NO_EXPRESSION), bound])
        operands[operands == NO_EXPRESSION] = table.constants_all(numbers[operands == NO_EXPRESSION])
        return table.apply_all(operation, *operands.T)

    @host.quiet
    def _by_cell(self, family: Family, nodes: Ints, leaves: Leaves) -> _Parts:
        """Each cell of each leaf is a part."""
        if isinstance(family, Listed):
            cells, p = family.table(leaves)
            expressions = self._cell_expressions(family, nodes, leaves)
            which, places = np.nonzero((p > 0) | (expressions != NO_EXPRESSION))
            nodes, cells, expressions = nodes[which], cells[places], expressions[which, places]
            logs = np.where(expressions == NO_EXPRESSION, np.log(p[which, places]), 0.0)
        else:
            cells, logs, expressions = (
                leaves.numbers,
                np.zeros(len(nodes)),
                np.full(len(nodes), NO_EXPRESSION),
            )
        columns, pieces = self._circuit.leaf_variables[nodes], np.empty(len(nodes), dtype=np.int64)
        order = columns.argsort(kind="stable")
        distinct, starts = np.unique(columns[order], return_index=True)
        for column, own in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
            pieces[own] = self._partitions[column].pieces_at(cells[own])
        kept = np.flatnonzero(pieces != NO_PIECE)
        indicators = self._indicators(columns[kept], cells[kept])
        return _Parts(nodes[kept], pieces[kept], logs[kept], expressions[kept], indicators)

    def _cell_expressions(self, family: Family, nodes: Ints, leaves: Leaves) -> Ints:
        """Laid out as `Listed.table` is."""
        if self._bound is None:
            return np.full((len(nodes), len(leaves.domain.cells)), NO_EXPRESSION)
        own = self._expressions_of(nodes).reshape(len(nodes), -1)
        if family.name != "Bernoulli":
            return own[:, np.argsort(leaves.domain.cells)]
        table, both, is_bound = self._bound.expressions, own.repeat(2, axis=1), own[:, 0] != NO_EXPRESSION
        both[is_bound, 0] = table.apply_all(operations.SUBTRACT, table.number_of(1.0), own[is_bound, 0])
        return both

    @host.quiet
    def _by_interval(self, family: Family, nodes: Ints, leaves: Leaves) -> _Parts:
        """Each leaf's truncation to each interval is a part."""
        distinct, slots = np.unique(self._circuit.leaf_variables[nodes], return_inverse=True)
        partitions = [self._partitions[column] for column in distinct.tolist()]
        intervals = np.concatenate(
            [
                [each.pieces, each.cuts[:-1], each.cuts[1:], each.bounds[:-1], each.bounds[1:]]
                for each in partitions
            ],
            axis=1,
        )
        starts, places = select_segments(starts_of([len(each.pieces) for each in partitions]), slots)
        wanted = intervals[0, places] != NO_PIECE
        which, (pieces, low, high, first, stop) = owners(starts)[wanted], intervals[:, places[wanted]]

        logs, is_part = np.zeros(len(which)), (low > -np.inf) | (high < np.inf)
        if is_part.any():
            logs[is_part] = host.paired_log_mass(family, leaves, which[is_part], low[is_part], high[is_part])
        expressions = np.full(len(which), NO_EXPRESSION)
        if self._bound and len(at := np.flatnonzero(is_part)):
            pairs = leaves.select(which[at])
            expressions[at] = self._masses(family, nodes[which[at]], pairs, low[at], high[at], logs[at])
            logs[expressions != NO_EXPRESSION] = 0.0
        kept = logs > -np.inf
        which, expressions = which[kept], expressions[kept]
        pieces, logs, first, stop = np.array([pieces, logs, first, stop])[:, kept]
        columns, made = distinct[slots[which]], np.full(len(which), UNIT)
        is_cell = (stop - first == 1) & (leaves.domain.kind != "real")
        made[is_cell] = self._indicators(columns[is_cell], first[is_cell])
        if len(at := np.flatnonzero(~is_cell & self._nodes.keeps(columns))):
            bound = self._expressions_of(nodes[which[at]]) if self._bound else None
            originals = self._originals[nodes[which[at]]]
            cut = Truncations(
                family, leaves.select(which[at]), bound, columns[at], first[at], stop[at], originals
            )
            made[at] = self._nodes.truncated(cut)
        return _Parts(nodes[which], pieces.astype(np.int64), logs, expressions, made)

    def _masses(
        self, family: Family, nodes: Ints, leaves: Leaves, low: Floats, high: Floats, logs: Floats
    ) -> Ints:
        """The expression for each leaf's mass in its interval, where that depends on a `param`."""
        bound, masses = self._expressions_of(nodes), np.full(len(nodes), NO_EXPRESSION)
        if any(parameter.is_list for parameter in family.parameters):
            self._freeze(bound, f"a test cuts the `{family.name}` that it is in")
            return masses
        bound, values = bound.reshape(len(nodes), -1), leaves.numbers.reshape(len(nodes), -1)
        roles = [*family.roles, *[None] * (bound.shape[1] - len(family.roles))]
        # The pieces that have no mass now are left out for good.
        is_edge = np.array([role is None for role in roles]) | (
            np.array([role == "chance" for role in roles]) & (values % 1 == 0)
        )
        self._freeze(bound[is_edge], "it decides which side of a test a variable can fall on")
        self._freeze(
            bound[(logs > -np.inf) & (logs < _LEAST_MASS)], "it gives a test a probability below 1e-250"
        )
        if len(at := np.flatnonzero((logs >= _LEAST_MASS) & (bound != NO_EXPRESSION).any(axis=1))):
            masses[at] = self._applied(
                mass_operation(family, leaves.domain), [low[at], high[at]], values[at], bound[at]
            )
        return masses

    def _freeze(self, expressions: Ints, cause: str) -> None:
        assert self._bound
        for number in set(expressions.ravel().tolist()) - {NO_EXPRESSION}:
            self._bound.expressions[number].decide(cause)

    def _expressions_of(self, nodes: Ints) -> Ints:
        assert self._bound
        return self._bound.parameters[select_segments(self._circuit.parameter_starts, nodes)[1]]

    def _indicators(self, columns: Ints, cells: Floats) -> Ints:
        """One for each distinct cell, or UNIT where the column is summed out."""
        made = np.full(len(columns), UNIT)
        if len(at := np.flatnonzero(self._nodes.keeps(columns))):
            _, firsts, which = np.unique(columns[at] + 1j * cells[at], return_index=True, return_inverse=True)
            made[at] = self._nodes.indicators(columns[at[firsts]], cells[at[firsts]])[which]
        return made


_NO_INTS = np.zeros(0, dtype=np.int64)
_NO_PARTS = _Parts(_NO_INTS, _NO_INTS, np.zeros(0), _NO_INTS, _NO_INTS)
