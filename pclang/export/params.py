"""The functions of a build that takes `param`s as an argument.

Each calls the functions of `codegen.params.functions`, and the drivers of plans that take inputs.
Its scratch memory holds doubles, and then the drivers' own:

    values    one for each expression
    slopes    the same
    mass      the outputs of the plan for the mass
    inputs    the logarithms of a plan's inputs: for a few rows at a time, if leaves are among them
    rows      the outputs of the gradient's plan, for those rows
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from pclang.circuit import NO_EXPRESSION, Graph
from pclang.circuit.arrays import starts_of
from pclang.circuit.evaluation import Evaluation
from pclang.codegen.driver import Driver, Routines
from pclang.codegen.llvm.arrays import Untraceable
from pclang.codegen.llvm.function import IRFunction
from pclang.codegen.llvm.values import F64, I64, Value
from pclang.codegen.params.body import ParamFunction
from pclang.codegen.params.functions import emit_evaluation, emit_gradient, emit_inputs
from pclang.codegen.params.joint_code import MOST_VARIABLES
from pclang.codegen.params.layout import InputLayout
from pclang.codegen.plan import queries
from pclang.codegen.plan.gradients import gradients
from pclang.export.errors import BuildError
from pclang.export.interface import PARAMETER_TYPES, Query

BAD_PARAMS = -2
_ROWS_AT_ONCE = 64


def with_arguments(circuit: Graph, names: Sequence[str]) -> Graph:
    """The circuit in which what depends on none of these `param`s is a plain number."""
    graph = circuit.parametric
    known = graph.bindings.expressions.params if graph and graph.bindings else {}
    for name in names:
        if name not in known:
            others = f"it has {', '.join(known)}" if known else "it has none"
            raise BuildError(f"the circuit has no `param` called {name!r}; {others}")
    assert graph and graph.bindings
    table, bindings = graph.bindings.expressions, graph.bindings
    entries = np.concatenate([known[name].entries.ravel() for name in names])
    bound = np.concatenate([bindings.weights, bindings.parameters])
    evaluation = Evaluation(table, entries, bound[bound != NO_EXPRESSION])
    depends = np.arange(len(evaluation.expressions)) < len(entries)
    for _, results, operands in evaluation.stages:
        depends[results] = depends[operands].any(axis=0)
    bound = np.where(np.isin(bound, evaluation.expressions[depends]), bound, NO_EXPRESSION)
    weights, parameters = np.split(bound, [graph.num_edges])
    only = replace(graph, bindings=replace(bindings, weights=weights, parameters=parameters))
    return only if graph is circuit else replace(circuit, unnormalized=only)


class ParamFunctions:
    def __init__(
        self,
        circuit: Graph,
        names: Sequence[str],
        routines: Routines,
        add_driver: Callable[[str, queries.Plan], Driver],
    ) -> None:
        """`circuit` comes from `with_arguments`."""
        self.layout = InputLayout(circuit)
        space = self.layout.space
        if any(len(joint.nodes) > MOST_VARIABLES for joint in space.joints):
            raise BuildError(
                f"built code takes the `param`s of a `MultivariateNormal` of up to {MOST_VARIABLES} variables"
            )
        self.routines, self._add_driver = routines, add_driver
        self.shapes = {name: space.params[name].shape for name in names}
        self.entries = space.evaluation.position(
            np.concatenate([space.table.params[name].entries.ravel() for name in names])
        )
        self._drivers: dict[str, tuple[Driver, int]] = {}
        self._functions: dict[tuple[Any, ...], ParamFunction] = {}

    def driver(self, name: str, planner: Callable[[Graph], queries.Plan], graph: Graph) -> tuple[Driver, int]:
        """The plan's driver, which is made once, and how many outputs it writes for a row."""
        if name not in self._drivers:
            self._drivers[name] = self._add_driver(name, plan := planner(graph)), plan.outputs
        return self._drivers[name]

    def function(self, module: Any, emit: Callable[..., ParamFunction], *options: bool) -> ParamFunction:
        if (key := (emit, *options)) not in self._functions:
            try:
                self._functions[key] = emit(module, f"params.{len(self._functions)}", self.layout, *options)
            except Untraceable:
                raise BuildError(
                    "built code cannot check a `param` that says which counts a finite variable takes"
                ) from None
            self._functions[key].function.linkage = "internal"
        return self._functions[key]

    def emit(self, module: Any, symbol: str, query: Query) -> tuple[int, int]:
        """Add the query's function that takes scratch memory. Return its outputs and that memory's size."""
        names = (*query.parameters, "scratch")
        f = IRFunction(module, symbol, I64, [PARAMETER_TYPES[name] for name in names])
        body = _Body(self, f, dict(zip(names, f.arguments, strict=True)))
        outputs = getattr(body, query.name)(query)
        return outputs, body.scratch_size


def _get(array: Value, position: Value | int) -> Value:
    return array.plus(position * 8).load(F64)


class _Body:
    """Emits one function. A method that is named after a query returns the outputs of a row."""

    def __init__(self, shared: ParamFunctions, f: IRFunction, given: dict[str, Value]) -> None:
        self._shared, self._layout, self._f, self._given = shared, shared.layout, f, given
        graph, start = self._layout.graph, self._layout.space.start
        self._row_size = 8 * len(graph.variables)
        self._input_step = graph.input_count if len(graph.input_leaves) else 0
        sizes = [len(start), len(start), 1 + graph.input_count]
        sizes += [max(graph.input_count, _ROWS_AT_ONCE * self._input_step)]
        starts = 8 * starts_of([*sizes, _ROWS_AT_ONCE * (1 + graph.input_count + len(graph.input_leaves))])
        scratch = given["scratch"].plus(-f.constant(0).wrap(f.builder.ptrtoint(given["scratch"].ir, I64)) & 7)
        self._values, self._slopes, self._mass, self._inputs, self._rows, self._rest = (
            scratch.plus(start) for start in starts.tolist()
        )
        self.scratch_size = self._own_size = 8 + int(starts[-1])
        self._unanswered = f.variable(0)

        with f.for_(len(start)) as at:
            self._values.plus(at * 8).store(_get(shared.routines.constant(f, start), at))
        with self._each_entry() as (at, position):
            self._values.plus(position * 8).store(_get(given["params"], at))
        self._refuse_unless(self._call(emit_evaluation, ()) != 0)

    def log_prob(self, query: Query) -> int:
        f, out = self._f, self._given["out"]
        log_mass = self._find_mass("log_mass", queries.log_root)
        with self._chunks(query, out):
            pass
        with f.for_(self._given["n"]) as row:
            out.plus(row * 8).store(_get(out, row) - log_mass)
        f.builder.ret(self._unanswered.value.ir)
        return 1

    def posteriors(self, query: Query) -> int:
        with self._chunks(query, self._given["out"]) as (*_, outputs):
            pass
        self._f.builder.ret(self._unanswered.value.ir)
        return outputs

    def log_evidence(self, query: Query) -> int:
        log_mass = self._find_mass("mass_gradient", gradients)
        self._call(emit_gradient, (False,), self._slopes, self._mass, *[self._rows] * 3)
        self._write_gradient(self._given["out"], log_mass + self._layout.log_offset)
        self._f.builder.ret(I64(0))
        return 1 + len(self._shared.entries)

    def gradient(self, query: Query) -> int:
        f, log_mass = self._f, self._find_mass("mass_gradient", gradients)
        width = 1 + len(self._shared.entries)
        with self._chunks(query, None) as (first, size, outputs), f.for_(size) as row:
            found = self._rows.plus(row * (8 * outputs))
            self._call(emit_gradient, (True,), self._slopes, self._mass, *self._row(first, row), found)
            self._write_gradient(
                self._given["out"].plus((first + row) * (8 * width)), _get(found, 0) - log_mass
            )
        f.builder.ret(self._unanswered.value.ir)
        return width

    def _call(
        self, emit: Callable[..., ParamFunction], options: tuple[bool, ...], *arguments: Value
    ) -> Value:
        function, tables = self._shared.function(self._f.ir.module, emit, *options)
        first = self._shared.routines.constant(self._f, tables)
        return first.call(function.name, I64, [first, self._values, *arguments])

    @contextmanager
    def _each_entry(self) -> Iterator[tuple[Value, Value]]:
        """A loop over the numbers in `params`, and their positions among the values."""
        positions = self._shared.routines.constant(self._f, self._shared.entries)
        with self._f.for_(len(self._shared.entries)) as at:
            yield at, positions.plus(at * 8).load(I64)

    def _refuse_unless(self, is_fine: Value) -> None:
        with self._f.when(~is_fine, likely=False):
            self._f.builder.ret(I64(BAD_PARAMS))

    def _run(self, driver: Driver, rows: Value, n: Value, out: Value) -> Value:
        self.scratch_size = max(self.scratch_size, self._own_size + driver.scratch_size)
        zero = self._f.constant(0)
        return n.call(driver.function.name, I64, [rows, n, zero, zero, out, self._rest, self._inputs])

    def _row(self, first: Value, row: Value) -> tuple[Value, Value]:
        """The cells and the inputs of a row of the chunk that starts at `first`."""
        cells = self._given["rows"].plus((first + row) * self._row_size)
        return cells, self._inputs.plus(row * (8 * self._input_step))

    @contextmanager
    def _chunks(self, query: Query, out: Value | None) -> Iterator[tuple[Value, Value, int]]:
        """A loop that runs the plan on some rows. It gives the first, their count, and the outputs of each.

        Those go to `out` or, without it, to scratch memory.
        """
        f, n, zero = self._f, self._given["n"], self._f.constant(0)
        driver, outputs = self._shared.driver(query.name, query.plan, self._layout.graph)
        step = _ROWS_AT_ONCE if self._input_step or out is None else 2**40
        if not self._input_step:
            self._call(emit_inputs, (True,), *self._row(zero, zero))
        with f.for_(n, step) as first:
            size = (n - first).minimum(step)
            if self._input_step:
                with f.for_(size) as row:
                    self._call(emit_inputs, (True,), *self._row(first, row))
            found = self._rows if out is None else out.plus(first * (8 * outputs))
            self._unanswered.value += self._run(driver, self._row(first, zero)[0], size, found)
            yield first, size, outputs

    def _find_mass(self, name: str, planner: Callable[[Graph], queries.Plan]) -> Value:
        """The log of the mass, which must not be 0."""
        if not self._layout.is_unnormalized:
            return self._f.constant(0.0, F64)
        no_row = self._shared.routines.constant(self._f, np.zeros(1))
        self._call(emit_inputs, (False,), no_row, self._inputs)
        self._run(
            self._shared.driver(name, planner, self._layout.mass)[0], no_row, self._f.constant(1), self._mass
        )
        self._refuse_unless(_get(self._mass, 0) > -math.inf)
        return _get(self._mass, 0)

    def _write_gradient(self, out: Value, log: Value) -> None:
        """The logarithm, then its derivatives."""
        out.store(log)
        with self._each_entry() as (at, position):
            out.plus(8 + at * 8).store(log.is_nan().select(log, _get(self._slopes, position)))
