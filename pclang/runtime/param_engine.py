"""The engine behind one call with `params=`, which finds a way to run each query with those numbers."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pclang import tables
from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.plan import quantiles, queries
from pclang.codegen.plan.queries import Plan
from pclang.errors import DataError
from pclang.runtime import answers
from pclang.runtime.engine import NO_EXTRAS, NO_ROWS, BatchOnly, CompiledQuery, Engine, Extras
from pclang.runtime.param_descents import ParamDescent
from pclang.runtime.parametric import Cells, ParametricCircuit

_TAKING_INPUTS = (queries.log_root, queries.explanations, queries.moments, queries.imputations)


class ParamEngine(Engine):
    """A plan that reads no weight from the program runs with inputs. Any other is made again for each set.

    A *set* is one number for each entry of each `param`. A call has one set, or one for each row.
    """

    def __init__(self, parametric: ParametricCircuit, arrays: Sequence[Any]) -> None:
        """`arrays` has for each `param` None to keep it, an array of its shape, or one for each row."""
        self.parametric, self.options = parametric, parametric.base.options
        self._given = parametric.space.read(arrays)
        self.sets = self._given.sets

    @cached_property
    def values(self) -> Floats:
        """Expressions × sets. Working them out checks the numbers."""
        space = self.parametric.space
        return space.evaluate(space.entries_of(self._given), self.sets is not None)

    def for_few_rows(self, cells: Cells | None, with_gradients: bool) -> tuple[Floats, list[Floats]] | None:
        rows = len(cells) if cells is not None else 1 if self.sets is None else self.sets
        self.require_rows(rows)
        return self.parametric.for_few_rows(cells, self._given.arrays, rows, with_gradients)

    @cached_property
    def circuit(self) -> Graph:  # type: ignore[override]
        if self.sets is not None:
            raise DataError("this takes one set of numbers for each `param`, not a set for each row")
        return self.engine_at(0).circuit

    def engine_at(self, row: int) -> Engine:
        """An ordinary engine, for one set."""
        circuit = self.parametric.space.circuit_at(self.values[:, row])
        self.require_mass(np.array([circuit.log_mass]), row)
        return self.parametric.base.for_circuit(circuit)

    @cached_property
    def shared_engine(self) -> Engine:
        return self.parametric.base.for_circuit(self.circuit)

    def query(self, planner: Callable[..., Plan], *arguments: Hashable) -> CompiledQuery:
        parametric = self.parametric
        is_likelihood = planner is queries.log_root and arguments == ("summed",)
        takes_inputs = planner in _TAKING_INPUTS and not len(parametric.graph.input_leaves)
        if planner in (queries.posteriors, quantiles.quantiles, quantiles.cdfs):
            takes_inputs = parametric.formula_columns.isdisjoint(arguments[0])  # type: ignore[arg-type]
        if is_likelihood or takes_inputs:
            return _QueryWithInputs(
                self, parametric.engine.query(planner, *arguments), planner is queries.log_root
            )
        if planner in (queries.max_product, queries.conditional_samples, queries.samples):
            descent = parametric.descent(
                queries.conditional_samples if planner is queries.samples else planner, arguments
            )
            if descent:
                return _DescentWithInputs(self, planner, arguments, descent)
        if self.sets is None:
            return self.shared_engine.query(planner, *arguments)
        return _QueryForEachSet(self, planner, arguments)

    def has_room_for(self, planner: Callable[..., Plan], *arguments: Hashable) -> bool:
        return self.parametric.engine.has_room_for(planner, *arguments)

    def by_numbers(self, rows: int) -> Iterator[tuple[slice, Engine]]:
        self.require_rows(rows)
        if self.sets is None:
            yield slice(0, rows), self.shared_engine
        else:
            for first, stop in pairwise([*self.first_rows_of_sets(), rows]):
                yield slice(first, stop), self.engine_at(first)

    def first_rows_of_sets(self) -> list[int]:
        """The first row of each run of rows whose sets are equal."""
        is_new = np.append(True, (self.values[:, 1:] != self.values[:, :-1]).any(axis=0))
        return list(np.flatnonzero(is_new[: self.values.shape[1]]).tolist())

    def keeps_supports(self) -> bool:
        """Whether these numbers make no row possible under a node that the starting ones rule out."""
        positions, start = self.parametric.space.deciding_supports, self.parametric.space.start
        return bool((self.values[positions] == start[positions]).all())

    def require_rows(self, count: int) -> None:
        if self.sets not in (None, count):
            name = list(self.parametric.params)[self._given.has_rows.index(True)]
            raise DataError(f"`{name}` has numbers for {self.sets:,} rows, but there are {count:,}")

    def require_mass(self, log_masses: Floats, first_row: int = 0) -> None:
        if len(log_masses) and log_masses.min() == -np.inf:
            row = "" if self.sets is None else f"row {first_row + log_masses.argmin()}: "
            raise DataError(f"{row}the circuit's condition is impossible with these `params`")

    @cached_property
    def log_masses(self) -> Floats:
        """For each set, the log of the mass of the graph with inputs."""
        if not self.parametric.is_unnormalized:
            return np.zeros(self.values.shape[1])
        return self.parametric.log_masses(self.values)[:, 0]

    def log_evidence(self) -> Floats:
        found = self.for_few_rows(None, False)
        return found[0] if found else self.log_masses + self.parametric.log_offset

    def log_values(self, cells: Cells | None) -> Floats:
        """Each row's log probability or, with no cells, `log_evidence`."""
        if cells is None:
            return self.log_evidence()
        rows = tables.read_rows(cells, self.parametric.graph.variables)
        return answers.log_probs(self.query(queries.log_root, "summed"), rows, rows.cells, "error")

    def row_gradients(
        self, cells: Cells | tables.Rows | None, unknown: answers.Unknown = "error"
    ) -> tuple[Floats, list[Floats]]:
        """`log_values`, and for each `param` the gradient of each of them: rows × the `param`'s shape."""
        rows = None if cells is None else tables.read_rows(cells, self.parametric.graph.variables)
        masses, mass_slopes = self.parametric.mass_slopes(self.values)
        self.require_mass(masses)
        if rows is None:
            return masses + self.parametric.log_offset, self._by_params(mass_slopes)
        logs, slopes = (
            np.concatenate(parts, axis=-1) for parts in zip(*self._slopes(rows, unknown), strict=True)
        )
        return logs - masses, self._by_params(slopes - mass_slopes)

    def gradient(self, rows: tables.Rows, unknown: answers.Unknown) -> list[Floats]:
        """Of the sum of the rows' log probabilities. For one set, its memory does not grow with the rows."""
        if found := self.for_few_rows(rows.cells, True):
            each_row = found[1]
        elif self.sets is None:
            masses, mass_slopes = self.parametric.mass_slopes(self.values)
            self.require_mass(masses)
            parts = (slopes.sum(axis=1, keepdims=True) for _, slopes in self._slopes(rows, unknown))
            each_row = self._by_params(sum(parts, -len(rows.cells) * mass_slopes))
        else:
            each_row = self.row_gradients(rows, unknown)[1]
        pairs = zip(each_row, self._given.has_rows, strict=True)
        return [slopes if has_rows else np.asarray(slopes.sum(axis=0)) for slopes, has_rows in pairs]

    def _slopes(self, rows: tables.Rows, unknown: answers.Unknown) -> Iterator[tuple[Floats, Floats]]:
        self.require_rows(len(rows.cells))
        for first, cells, values in self.parametric.chunks(rows.cells, self.values):
            logs, failed, slopes = self.parametric.slopes(cells, values)
            if (
                len(failed)
                and (outside := tables.outside(cells, rows.variables)).any()
                and unknown != "impossible"
            ):
                if unknown != "missing":
                    raise rows.outside_domain(first + int(outside.any(axis=1).argmax()))
                logs, failed, slopes = self.parametric.slopes(np.where(outside, np.nan, cells), values)
            if len(failed):
                place = rows.place(first + int(failed.min()))
                raise DataError(f"{place} is impossible under this circuit, so it has no gradient")
            yield logs, slopes

    def _by_params(self, slopes: Floats) -> list[Floats]:
        space = self.parametric.space
        entries = space.evaluation.backward(self.values, slopes)
        pairs = zip(space.slices, space.params.values(), strict=True)
        return [entries[own].T.reshape(entries.shape[1], *start.shape) for own, start in pairs]


class _QueryWithInputs(BatchOnly, CompiledQuery):
    def __init__(self, engine: ParamEngine, query: CompiledQuery, is_log_root: bool) -> None:
        self.plan, self._engine, self._query, self._is_log_root = query.plan, engine, query, is_log_root
        self._is_likelihood = is_log_root and query.plan.leaves.reading == "summed"

    def run(
        self, cells: Cells, extras: Extras = NO_EXTRAS, inputs: Floats | None = None
    ) -> tuple[Floats, Ints]:
        engine, parametric = self._engine, self._engine.parametric
        engine.require_rows(len(cells))
        if self._is_likelihood and (found := engine.for_few_rows(cells, False)):
            return found[0][:, None], NO_ROWS
        outs: list[Any] = []
        failures: list[Any] = []
        for first, part, values in parametric.chunks(cells, engine.values):
            out, failed, _ = parametric.run(self._query, part, values)
            outs.append(out)
            failures.append(first + failed)
        out, failed = (parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in (outs, failures))
        if parametric.is_unnormalized and (self._is_log_root or len(failed)):
            engine.require_mass(engine.log_masses)
            out = out - engine.log_masses[:, None] if self._is_log_root else out
        return out, failed


class _QueryForEachSet(BatchOnly, CompiledQuery):
    def __init__(
        self, engine: ParamEngine, planner: Callable[..., Plan], arguments: tuple[Hashable, ...]
    ) -> None:
        self.plan = engine.parametric.base.query(planner, *arguments).plan
        self._engine, self._planner, self._arguments = engine, planner, arguments

    def run(
        self, cells: Cells, extras: Extras = NO_EXTRAS, inputs: Floats | None = None
    ) -> tuple[Floats, Ints]:
        """Neighbouring rows with equal numbers share a plan."""
        out, failures = np.empty((len(cells), self.plan.outputs)), [NO_ROWS]
        for run, engine in self._engine.by_numbers(len(cells)):
            query = engine.query(self._planner, *self._arguments)
            if query.plan.leaves.has_unbounded:
                self.plan = query.plan  # From which the caller learns to look for modes that do not exist.
            out[run], failed = query.run(cells[run], extras.from_row(run.start))
            failures.append(run.start + failed)
        return out, np.concatenate(failures)


class _DescentWithInputs(_QueryForEachSet):
    def __init__(
        self,
        engine: ParamEngine,
        planner: Callable[..., Plan],
        arguments: tuple[Hashable, ...],
        descent: ParamDescent,
    ) -> None:
        super().__init__(engine, planner, arguments)
        self._descent = descent

    def run(
        self, cells: Cells, extras: Extras = NO_EXTRAS, inputs: Floats | None = None
    ) -> tuple[Floats, Ints]:
        engine, parametric = self._engine, self._engine.parametric
        engine.require_rows(len(cells))
        if not len(cells):
            return np.empty((0, self.plan.outputs)), NO_ROWS
        if not self.plan.has_input:
            cells = np.broadcast_to(np.nan, (len(cells), self.plan.outputs))
        out, failures = np.empty(cells.shape), []
        for first, part, values in parametric.chunks(cells, engine.values):
            logs = parametric.inputs(self._descent.query, part, values)
            found = self._descent.run(part, values, logs, extras.from_row(first))
            if found is None:
                return super().run(cells, extras)
            out[first : first + len(part)] = found[0]
            failures.append(first + found[1])
        if len(failed := np.concatenate(failures)):
            engine.require_mass(engine.log_masses)
        return out, failed
