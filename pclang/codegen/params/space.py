"""Numbers for a circuit's `param`s: reading them, checking them, and what follows from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pclang.analysis import determinism
from pclang.circuit import NO_EXPRESSION, Graph, normalized, operations
from pclang.circuit.arrays import Floats, Ints, owners, select_segments, starts_of
from pclang.circuit.evaluation import Evaluation, entries_under, sources_of
from pclang.circuit.families import Family, Leaves, groups
from pclang.circuit.families.multivariate import COORDINATE
from pclang.circuit.families.parameters import TOTAL_TOLERANCE, spell
from pclang.circuit.joint_leaves import joint_leaves, parameter_places
from pclang.circuit.normalization import Normalization
from pclang.codegen.params.joints import BoundJoint
from pclang.diagnostics import nearest
from pclang.errors import DataError

_LARGEST = np.finfo(np.float64).max
_SMALLEST = np.finfo(np.float64).smallest_normal  # Below this a float loses digits.
_REMEMBERED_PROOFS = 256


class BoundLeaves(NamedTuple):
    """Leaves of one family and domain that have expressions among their parameters, and no list."""

    family: Family
    nodes: Ints
    written: Leaves
    positions: Ints
    """Leaves × parameters: where each is among the evaluation's values; -1 for a plain number."""

    def at(self, values: Floats) -> Leaves:
        """These leaves for the first set of numbers, then for the second, and so on."""
        written = self.written.numbers.reshape(self.positions.shape)
        table = np.where(self.positions >= 0, values.T[:, self.positions], written)
        return Leaves(self.written.domain, np.arange(0, table.size + 1, table.shape[-1]), table.ravel())


class GivenParams(NamedTuple):
    """An array of the right shape for each `param`."""

    arrays: list[Any]
    has_rows: list[bool]
    sets: int | None
    """How many rows have numbers of their own; None if all have the same."""


class ParamSpace:
    """The numbers that a circuit's `param`s may take.

    `values` have a row for each expression, and a column for each *set* of numbers: one, or one for each row.
    """

    def __init__(self, circuit: Graph, also_wanted: Sequence[int] | Ints = ()) -> None:
        graph = circuit.parametric
        assert graph and graph.bindings
        self.circuit, self.graph, self._bindings = circuit, graph, graph.bindings
        self.table = table = graph.bindings.expressions
        self.params = {name: table.values_of(param.entries) for name, param in table.params.items()}
        for start in self.params.values():
            start.flags.writeable = False
        starts = starts_of([param.size for param in table.params.values()]).tolist()
        self.slices = [slice(*ends) for ends in pairwise(starts)]
        entries = np.concatenate([param.entries.ravel() for param in table.params.values()])
        slots = np.concatenate([graph.bindings.weights, graph.bindings.parameters])
        self._slots = np.flatnonzero(slots != NO_EXPRESSION)
        wanted = np.concatenate([slots[self._slots], list(table.decisions), also_wanted]).astype(np.int64)
        self.evaluation = Evaluation(table, entries, wanted)
        self._slot_positions = self.evaluation.position(slots[self._slots])
        self.start = table.values_of(self.evaluation.expressions)[:, None]
        """The `values` of the starting numbers."""
        self.least, self.most = np.full_like(self.start, -np.inf), np.full_like(self.start, np.inf)
        """The range of each value."""
        self._decided = {number: decision.cause for number, decision in table.decisions.items()}
        self.leaves: list[BoundLeaves] = []
        self._supports: list[int] = []
        """The positions of the values that say where a leaf's support ends."""
        self._bound_weights()
        self._bound_leaves()
        self.joints = list(self._bound_joints())
        decided = self.evaluation.position(np.array(list(self._decided), dtype=np.int64))
        self.least[decided] = self.most[decided] = self.start[decided]
        self.is_claimed = "deterministic" in circuit.claims | graph.claims
        self.zeros = self.deciding_supports if self.is_claimed else np.zeros(0, dtype=np.int64)
        """The positions of the values that the claim `deterministic` may rest on."""
        self._proved: set[bytes] = set()

    def _narrow(self, positions: Any, least: float, most: float) -> None:
        self.least[positions] = np.maximum(self.least[positions], least)
        self.most[positions] = np.minimum(self.most[positions], most)

    def _bound_weights(self) -> None:
        self._narrow(self._slot_positions[self._slots < self.graph.num_edges], 0.0, _LARGEST)
        tolerance = TOTAL_TOLERANCE * (1 + 1e-9)
        for operation, results, operands in self.evaluation.stages:
            if operation in (operations.TOTAL, operations.UNIT_TOTAL):
                self._narrow(operands.ravel(), 0.0, _LARGEST)
                is_unit = operation is operations.UNIT_TOTAL
                self._narrow(results, *((1 - tolerance, 1 + tolerance) if is_unit else (_SMALLEST, _LARGEST)))

    def _bound_leaves(self) -> None:
        graph, bound = self.graph, self._bindings.parameters
        has_expression = (
            np.bincount(owners(graph.parameter_starts), bound != NO_EXPRESSION, graph.num_nodes) > 0
        )
        for family, nodes, leaves in groups(graph):
            if family is COORDINATE or not len(chosen := np.flatnonzero(has_expression[nodes])):
                continue
            expressions = bound[select_segments(graph.parameter_starts, nodes[chosen])[1]]
            if any(parameter.is_list for parameter in family.parameters):
                for number in expressions[expressions != NO_EXPRESSION].tolist():
                    if self.table.operation_of(number) is not operations.SHARE:
                        self._decided.setdefault(number, f"it lays out a `{family.name}`")
                continue
            positions = np.where(expressions == NO_EXPRESSION, -1, self.evaluation.position(expressions))
            positions = positions.reshape(len(chosen), -1)
            for at, (parameter, own) in enumerate(zip(family.parameters, positions.T, strict=True)):
                self._narrow(own[own >= 0], parameter.allowed.least, parameter.allowed.most)
                if at >= len(family.roles) or family.roles[at] is None:
                    self._supports += own[own >= 0].tolist()
            if family.name != "Bernoulli":  # Its range is all that it asks.
                self.leaves.append(BoundLeaves(family, nodes[chosen], leaves.select(chosen), positions))

    def _bound_joints(self) -> Iterator[BoundJoint]:
        for nodes in joint_leaves(self.graph).values():
            places = np.vstack(parameter_places(self.graph, nodes))
            if ((bound := self._bindings.parameters[places]) != NO_EXPRESSION).any():
                positions = np.where(bound == NO_EXPRESSION, -1, self.evaluation.position(bound))
                variances = np.diag(positions[1:])
                self._narrow(variances[variances >= 0], 1e-300, 1e300)
                yield BoundJoint(
                    nodes, self.graph.leaf_variables[nodes], self.graph.parameters[places], positions
                )

    @cached_property
    def deciding_supports(self) -> Ints:
        """The positions of the values that may make a row possible when they leave their starting numbers."""
        positions = np.unique(self._slot_positions)
        start, most = self.start[positions, 0], self.most[positions, 0]
        at_an_end = (start == self.least[positions, 0]) | ((start == 1) & (most == 1))
        return np.union1d(positions[at_an_end], self._supports).astype(np.int64)

    def in_order(self, params: Mapping[str, Any] | None) -> list[Any]:
        """An array, or None, for each `param`."""
        if params is None:
            return [None] * len(self.params)
        if not isinstance(params, Mapping):
            raise TypeError("`params` must be a dict from the names of `param`s to their numbers")
        for name in params:
            if name not in self.params:
                meant = nearest(str(name), self.params)
                known = f"did you mean `{meant}`?" if meant else "see `model.params`"
                raise DataError(f"the circuit has no `param` called `{name}`; {known}")
        return [params.get(name) for name in self.params]

    def read(self, arrays: Sequence[Any]) -> GivenParams:
        """From anything that NumPy takes for an array, or None, for each `param`."""
        given, sets, has_rows = [], None, []
        for (name, start), array in zip(self.params.items(), arrays, strict=True):
            try:
                numbers = start if array is None else np.asarray(array)
            except (TypeError, ValueError, RuntimeError) as error:
                raise DataError(f"`{name}` must be an array of numbers: {error}") from None
            if numbers.dtype.kind not in "fiub":
                raise DataError(
                    f"`{name}` must be an array of real numbers, shaped like `model.params[{name!r}]`"
                )
            has_rows.append(numbers.shape != start.shape)
            if has_rows[-1] and (not numbers.ndim or numbers.shape[1:] != start.shape):
                each = str(("rows", *start.shape)).replace("'", "")
                raise DataError(f"`{name}` must have the shape {start.shape} or {each}, not {numbers.shape}")
            if has_rows[-1] and sets not in (None, len(numbers)):
                raise DataError(
                    f"`{name}` has numbers for {len(numbers):,} rows, and another `param` for {sets:,}"
                )
            sets = len(numbers) if has_rows[-1] else sets
            given.append(numbers)
        return GivenParams(given, has_rows, sets)

    def entries_of(self, given: GivenParams) -> Floats:
        """Entries × sets of numbers."""
        entries = np.empty((self.slices[-1].stop, 1 if given.sets is None else given.sets))
        for own, numbers, has_rows in zip(self.slices, given.arrays, given.has_rows, strict=True):
            entries[own] = numbers.reshape(len(numbers) if has_rows else 1, own.stop - own.start).T
        return entries

    def evaluate(self, entries: Floats, has_rows: bool = False) -> Floats:
        """The `values`, if the numbers make a circuit with the same structure and claims."""
        values = self.evaluation.forward(entries)
        if not (is_inside := (values >= self.least) & (values <= self.most)).all():
            row = int(is_inside.all(axis=0).argmin())
            position = int(is_inside[:, row].argmin())
            raise self._error(has_rows, row, position, self._range_problem(position, values[:, row]))
        for bound in self.leaves:
            leaves = bound.at(values)
            if (is_invalid := bound.family.invalid(leaves)).any():
                row, leaf = divmod(first := int(is_invalid.argmax()), len(bound.nodes))
                arguments = bound.family.unpack(leaves.select(np.array([first])).numbers.tolist())
                problem = bound.family.problems(leaves.domain, arguments)[0].message
                where = self.graph.describe(int(bound.nodes[leaf]))
                raise self._error(has_rows, row, int(bound.positions[leaf].max()), f"in {where}, {problem}")
        for joint in self.joints:
            if found := joint.first_problem(values):
                problem = f"in {self.graph.describe(int(joint.nodes[0]))}, {found[1]}"
                raise self._error(has_rows, found[0], int(joint.positions.max()), problem)
        if len(self.zeros):
            self._prove_claim(values, has_rows)
        return values

    def _prove_claim(self, values: Floats, has_rows: bool) -> None:
        """Determinism depends only on which numbers are 0 or 1, and on the leaves' bounds."""
        has_moved = values[self.zeros] != self.start[self.zeros]
        for row in np.flatnonzero(has_moved.any(axis=0)).tolist():
            slots = values[self._slot_positions, row]
            key = np.packbits([slots == 0, slots == 1]).tobytes() + values[self._supports, row].tobytes()
            if key in self._proved:
                continue
            circuit = self._graph_at(values[:, row])
            circuit = circuit if self.graph is self.circuit else Normalization(circuit).circuit
            if faults := determinism.check(circuit, first_only=True).faults:
                problem = f"the circuit claims to be `deterministic`, but then {faults[0].explain(circuit)}"
                raise self._error(has_rows, row, int(self.zeros[has_moved[:, row].argmax()]), problem)
            self._proved = {key} if len(self._proved) >= _REMEMBERED_PROOFS else self._proved | {key}

    def _error(self, has_rows: bool, row: int, position: int, problem: str) -> DataError:
        names = sources_of(self.table, int(self.evaluation.expressions[position]))
        listed = ", ".join(f"`{name}`" for name in names[:3]) + ", …" * (len(names) > 3)
        return DataError(f"{f'row {row}: ' * has_rows}{listed} cannot take these numbers: {problem}")

    def _range_problem(self, position: int, values: Floats) -> str:
        value = values[position]
        number, table = int(self.evaluation.expressions[position]), self.table
        operation = table.operation_of(number)
        if number in self._decided:
            span = table.decisions[number].span if number in table.decisions else None
            line = f" at line {span.line}" if span else ""
            return f"{self._decided[number]}{line}, so they would change the circuit's structure"
        if operation is operations.UNIT_TOTAL:
            first = self._name(table.operands_of(number)[0], "a probability")
            return f"{first} and the rest of its list add up to {value:.9g}, not 1"
        if operation is operations.TOTAL:
            cause = ", which is too small to keep its digits" * bool(0 < value < _SMALLEST)
            return f"`normalize` would divide by {spell(value)}{cause}"
        least, most = self.least[position, 0], self.most[position, 0]
        wanted = "finite and not negative" if least == 0 else "a number"
        if most < _LARGEST:
            wanted = f"from {spell(least)} to {spell(most)}"
        if name := self._name(number, ""):
            return f"{name} is {spell(value)}, but must be {wanted}"
        entries = entries_under(table, number)
        given = zip(entries[:3].tolist(), values[self.evaluation.position(entries[:3])].tolist(), strict=True)
        listed = ", ".join(f"{self._name(entry, '')} = {each:.9g}" for entry, each in given) + ", …" * (
            len(entries) > 3
        )
        return f"with {listed}, a number in the circuit is {value:.9g}, but must be {wanted}"

    def _name(self, number: int, otherwise: str) -> str:
        for name, param in self.table.params.items():
            if param.first <= number < param.first + param.size:
                indices = np.unravel_index(number - param.first, param.shape)
                return f"`{name}{''.join(f'[{at}]' for at in indices)}`"
        return otherwise

    def circuit_at(self, values: Floats) -> Graph:
        """The circuit for one set's `values`. It has no `param`s."""
        changed = self._graph_at(values)
        return changed if self.graph is self.circuit else normalized(changed, is_checked=True)

    def _graph_at(self, values: Floats) -> Graph:
        graph = self.graph
        numbers = np.concatenate([graph.weights, graph.parameters])
        numbers[self._slots] = values[self._slot_positions]
        weights, parameters = np.split(numbers, [graph.num_edges])
        return replace(graph, weights=weights, parameters=parameters, bindings=None)
