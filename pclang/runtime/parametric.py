"""Running a circuit with other numbers in its `param`s, and differentiating it by them.

The numbers go through the parameter expressions in NumPy, and the resulting weights and leaves enter the
kernel as inputs (see `codegen.plan.inputs`). The backward pass gives the derivatives by those inputs, and
the chain rule takes them back through the expressions. For a few rows, `param_rows` does that natively.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families import Leaves, host
from pclang.circuit.families.slopes import log_density_slopes
from pclang.codegen.params.descents import descent_graph
from pclang.codegen.params.layout import InputLayout
from pclang.codegen.params.space import BoundLeaves
from pclang.codegen.plan import queries
from pclang.codegen.plan.gradients import gradients
from pclang.codegen.plan.queries import Plan
from pclang.runtime import jit
from pclang.runtime.engine import NO_EXTRAS, CompiledQuery, Engine
from pclang.runtime.param_descents import ParamDescent
from pclang.runtime.param_rows import ParamRows, most_rows
from pclang.tables.arrays import EXACT_TYPES

Cells = NDArray[Any]

_CHUNK = 2**21  # Numbers in the inputs or outputs of one run.


@host.quiet
def _logs(weights: Floats) -> Floats:
    return np.log(weights, order="C")


class ParametricCircuit(InputLayout):
    """What all the calls with `params=` on one circuit share. Each call has a `ParamEngine` on top of it."""

    def __init__(self, engine: Engine) -> None:
        self.base = engine
        with jit.BUILDING:
            super().__init__(engine.circuit)
        space, self.params = self.space, self.space.params
        self.engine, self.mass_engine = engine.for_circuit(self.graph), engine.for_circuit(self.mass)
        self._leaf_inputs = [self.inputs_of(bound.nodes) for bound in space.leaves]
        self._joint_inputs = [self.inputs_of(joint.nodes) for joint in space.joints]
        self._chunk = max(64, _CHUNK // (len(space.start) + 2 * self.graph.input_count) // 64 * 64)
        self._most_native_rows = most_rows(self, engine)
        self._native: dict[tuple[bool, bool], ParamRows] = {}
        self._descents: dict[Hashable, ParamDescent | None] = {}

    def for_few_rows(
        self,
        cells: Cells | None,
        arrays: Sequence[Any],
        rows: int,
        with_gradients: bool,
        dtype: Any = np.float64,
        is_in_loop: bool = False,
    ) -> tuple[Any, list[Any]] | None:
        """As `ParamRows.run`, where that is quicker. A loop is worth a longer wait for the code."""
        if not 0 < rows <= self._most_native_rows[is_in_loop] or not (
            cells is None or cells.dtype in EXACT_TYPES
        ):
            return None
        if (key := (cells is not None, with_gradients)) not in self._native:
            self._native[key] = ParamRows(self, self.engine, self.mass_engine, *key)
        return self._native[key].run(cells, arrays, rows, dtype)

    def chunks(self, cells: Cells, values: Floats) -> Iterator[tuple[int, Cells, Floats]]:
        """The first row, the cells and the values of each part of a batch."""
        for first in range(0, max(len(cells), 1), self._chunk):
            rows = slice(first, first + self._chunk)
            yield first, cells[rows], values if values.shape[1] == 1 else values[:, rows]

    def run(self, query: CompiledQuery, cells: Cells, values: Floats) -> tuple[Floats, Ints, Floats]:
        """The outputs, the rows that have none, and the logarithms of the inputs."""
        logs = self.inputs(query, cells, values)
        return *query.run(cells, NO_EXTRAS, logs), logs

    def inputs(self, query: CompiledQuery, cells: Cells, values: Floats) -> Floats:
        """The logarithms of the plan's inputs: inputs × rows, or in one column for all rows."""
        logs = _logs(values[self.weights])
        if len(self.graph.input_leaves):
            weights, logs = logs, np.empty((self.graph.input_count, len(cells)))
            logs[: len(weights)] = weights
            for bound, inputs in zip(self.space.leaves, self._leaf_inputs, strict=True):
                leaves, x = self._leaves_and_cells(bound, cells, values)
                logs[inputs] = self._as_inputs(
                    query, bound, cells, host.log_density(bound.family, leaves, x)
                ).T
            for joint, inputs in zip(self.space.joints, self._joint_inputs, strict=True):
                x = cells[:, joint.variables]
                logs[inputs] = 0.0
                logs[inputs[0]] = (
                    joint.log_densities(cells, values)[0]
                    - ~np.isnan(x) @ query.plan.leaves.scales[joint.variables]
                )
                for variable in self.point_masses.keys() & joint.variables.tolist():
                    logs[inputs[0], np.isin(cells[:, variable], self.point_masses[variable])] = -np.inf
        return logs

    def descent(self, planner: Callable[..., Plan], arguments: tuple[Hashable, ...]) -> ParamDescent | None:
        """For `max_product` or `conditional_samples`. None if each set of numbers needs a plan of its own."""
        if (planner, arguments) not in self._descents:
            has_spikes = planner is queries.max_product and (
                self.formula_columns & self.point_masses.keys()
                or self.base.query(planner, *arguments).plan.leaves.has_unbounded
            )
            is_served = not (has_spikes or self.space.joints or self.base.options.backend)
            found = descent_graph(self.graph, arguments == (True,)) if is_served else None
            self._descents[planner, arguments] = found and ParamDescent(
                self, found, self.base.for_circuit(found.graph).query(planner, *arguments)
            )
        return self._descents[planner, arguments]

    def _leaves_and_cells(self, bound: BoundLeaves, cells: Cells, values: Floats) -> tuple[Leaves, Floats]:
        leaves = bound.at(values)
        x = cells[:, self.space.graph.leaf_variables[bound.nodes]].astype(np.float64)
        return leaves, x.reshape(-1, leaves.size) if leaves.size else x.reshape(1, 0)

    def _as_inputs(self, query: CompiledQuery, bound: BoundLeaves, cells: Cells, logs: Floats) -> Floats:
        """Rows × leaves of log densities, on the scale that the plan gives its own leaves."""
        variables = self.space.graph.leaf_variables[bound.nodes]
        x = cells[:, variables]
        logs = logs.reshape(x.shape) - query.plan.leaves.scales[variables]
        for variable, points in self.point_masses.items():
            own = variables == variable
            logs[:, own] = np.where(np.isin(x[:, own], points), -np.inf, logs[:, own])
        return np.where(np.isnan(x), 0.0, np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf))

    def log_masses(self, values: Floats, planner: Callable[[Graph], Plan] = queries.log_root) -> Floats:
        """Sets × outputs, of which the first is the log of the unnormalised graph's mass; -inf if it is 0."""
        query = self.mass_engine.query(planner)
        out, failed = query.run(np.zeros((values.shape[1], 1)), NO_EXTRAS, _logs(values[self.mass_weights]))
        if len(failed):
            out[failed, 0] = -np.inf
        return out

    def slopes(self, cells: Cells, values: Floats) -> tuple[Floats, Ints, Floats]:
        """The log of the root, the rows that have none, and the log's direct derivatives: values × rows."""
        query = self.engine.query(gradients)
        out, failed, logs = self.run(query, cells, values)
        slopes, by_input = np.zeros((len(values), len(cells))), out.T[1:]
        slopes[self.weights] = by_input[: len(self.weights)]
        if len(failed):
            return out[:, 0], failed, slopes
        for joint, inputs in zip(self.space.joints, self._joint_inputs, strict=True):
            shares, is_bound = by_input[inputs[0] + len(self.graph.input_leaves)], joint.positions >= 0
            parts = joint.log_densities(cells, values)[1][:, is_bound].T
            np.add.at(slopes, joint.positions[is_bound], np.where(shares > 0, shares * parts, 0.0))
        for bound, inputs in zip(self.space.leaves, self._leaf_inputs, strict=True):
            leaves, x = self._leaves_and_cells(bound, cells, values)
            shares = by_input[inputs + len(self.graph.input_leaves)]
            for at in np.flatnonzero((bound.positions >= 0).any(axis=0)).tolist():
                inside, slope = log_density_slopes(bound.family, leaves, at, x)
                weights = shares
                if leaves.domain.kind != "real" and (is_zero := logs[inputs] == -np.inf).any():
                    # A chance of exactly 0 has no share, but raising it would give it one.
                    weights = np.where(
                        is_zero, by_input[inputs] * np.exp(inside.reshape(len(cells), -1).T), shares
                    )
                parts = np.where(weights > 0, weights * slope.reshape(len(cells), -1).T, 0.0)
                own = bound.positions[:, at]
                np.add.at(slopes, own[own >= 0], parts[own >= 0])
        return out[:, 0], failed, slopes

    def mass_slopes(self, values: Floats) -> tuple[Floats, Floats]:
        """As `slopes`, for the mass."""
        slopes = np.zeros_like(values)
        if not self.is_unnormalized:
            return np.zeros(values.shape[1]), slopes
        out = self.log_masses(values, gradients)
        slopes[self.mass_weights] = out.T[1:]
        return out[:, 0], slopes
