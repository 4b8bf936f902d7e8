"""The log probability of one row of a small circuit, as straight-line code.

A kernel shares the cost of reading its program among a tile of rows, which one row alone has to bear. Here
the same plan becomes one function with no loop over steps, and with its nodes in registers. It stands in for
the tier of plain doubles, and gives up the same rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir

from pclang.circuit.arrays import Floats
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.instructions.columns import check_of, columns_taking_logs, locate
from pclang.codegen.kernel.instructions.densities import log_value
from pclang.codegen.kernel.instructions.row_columns import codes_in_ranges
from pclang.codegen.kernel.semirings import LINEAR
from pclang.codegen.kernel.tiles import ONE_ROW
from pclang.codegen.llvm.elementary import exp_or_zero, log, log_of_normal, whole_to_integer
from pclang.codegen.llvm.formulas import IRConstants, IRMath
from pclang.codegen.llvm.function import IRFunction
from pclang.codegen.llvm.values import F64, I1, I32, I64, POINTER, Value, pack, vector
from pclang.codegen.plan import steps
from pclang.codegen.plan.inputs import InputGraph
from pclang.codegen.plan.passes import as_sums
from pclang.codegen.plan.queries import Plan

MOST_OPERATIONS = 3000  # Longer code takes seconds to compile, and leaves the instruction cache.
_CHEAP_FORMULA, _COSTLY_FORMULA, _EXP = 4, 100, 15  # About how many operations each takes.
_MOST_FOLDED = 16  # Entries in a table for several leaves, with those for missing cells.
_Item = TypeVar("_Item")


def suits_straight_line(plan: Plan) -> bool:
    leaves, operations = plan.leaves, 5 * len(plan.leaves.circuit.variables)
    if plan.effort != "fast" or leaves.joints or isinstance(leaves.circuit, InputGraph):
        return False
    for step in plan.steps:
        if isinstance(step, steps.Sum):
            operations += sum(1 + len(nodes) + len(tables) for _, nodes, tables in step.terms)
        elif isinstance(step, steps.Matrix):
            operations += step.weights.size
        elif isinstance(step, steps.Densities):
            formulas = [leaves.formulas[number] for number in leaves.formula_of[list(step.leaves)]]
            is_cheap = [each.shortcut or (each.family and each.family.is_cheap) for each in formulas]
            operations += _EXP + sum(_CHEAP_FORMULA if cheap else _COSTLY_FORMULA for cheap in is_cheap)
        elif not isinstance(step, steps.WriteLog):
            return False
        if operations > MOST_OPERATIONS:
            return False
    return True


def emit_straight_line(
    module: Any, name: str, plan: Plan, pool: Callable[[IRFunction, Floats], Value], attributes: Sequence[str]
) -> Any:
    """`i1 name(ptr row, ptr out)`, which says whether it has answered. In outline:

    check each cell, and find its position among its variable's states
    for each step: multiply and add nodes, entries of tables, and the `exp` of formulas
    write the root's logarithm

    `pool` stores numbers in the module, and gives their address.
    """
    f = IRFunction(module, name, I1, [POINTER, POINTER], attributes)
    f.ir.linkage = "internal"
    row = _Row(f, plan, pool)
    for step in plan.steps:
        row.emit(step)
    f.builder.ret(row.is_right[0].ir)
    return f.ir


class _FormulaContext(EmitContext):
    """As much of a kernel's context as the code for a cell or a formula uses. It has no program."""

    def __init__(self, f: IRFunction) -> None:
        self.f, self.tile, self.dtype, self.math = f, ONE_ROW, np.dtype(np.float64), IRMath(f, 1, {})


class _Row:
    def __init__(self, f: IRFunction, plan: Plan, pool: Callable[[IRFunction, Floats], Value]) -> None:
        self._f, self._plan, self._leaves, self._pooled = f, plan, plan.leaves, partial(pool, f)
        self._strip = Strip(_FormulaContext(f), f.constant(0), 1)
        self._number = self._strip.context.math.lanes
        self._constants = self._pooled(plan.leaves.constants)
        self._nodes: dict[int, Value] = {}
        self._cells: dict[int, Value] = {}
        """For the columns that formulas read, the address of the cell, which its logarithm follows."""
        self._indexes: dict[tuple[int, ...], Value] = {}
        """For some columns, the position of their cells in a table for all of them."""
        self._sizes = [len(variable.domain.states) + 1 for variable in plan.leaves.circuit.variables]
        self._takes_log = set(columns_taking_logs(plan.leaves).tolist())
        self._log_scale, self.is_right = self._number(0.0), self._number(0.0) == 0.0
        by_formula = set(plan.leaves.columns[plan.leaves.formula_of >= 0].tolist())
        ranges = []
        for column, variable in enumerate(plan.leaves.circuit.variables):
            check, _, first, last = check_of(variable.domain)
            if check == "range" and column not in by_formula:
                ranges.append((column, first, last))
            else:
                self._load(column)
        self._load_ranges(ranges)
        self._add_densities([step for step in plan.steps if isinstance(step, steps.Densities)])

    def _load(self, column: int) -> None:
        f, leaves = self._f, self._leaves
        cell = f.arguments[0].plus(8 * column).load(vector(F64, 1))
        check, states, first, last = check_of(leaves.circuit.variables[column].domain)
        ends = f.constant(first, F64), f.constant(last, F64)
        position, fits = locate(self._strip.context, check, cell, self._pooled(states), *ends)
        with f.when((~fits & ~cell.is_nan())[0], likely=False):
            f.builder.ret(I1(0))
        code = whole_to_integer(cell.is_nan().select(last - first + 1.0, position))
        self._indexes[column,] = code[0].to(I32).to(I64)
        if leaves.scales[column]:
            self._log_scale += cell.is_nan().select(0.0, self._number(leaves.scales[column]))
        self._cells[column] = f.allocate(ir.ArrayType(vector(F64, 1), 2))
        self._cells[column].store(cell)
        if column in self._takes_log:
            self._cells[column].plus(ONE_ROW.line).store(log(cell.maximum(0.0)))

    def _load_ranges(self, ranges: list[tuple[int, float, float]]) -> None:
        """Each is a column that only tables read, with its first and last state."""
        f, all_fit = self._f, []
        for group in _in_lanes(ranges):
            columns, firsts, lasts = zip(*group, strict=True)
            cells = pack([f.arguments[0].plus(8 * column).load(F64) for column in columns])
            ends = (pack([f.constant(end, F64) for end in some]) for some in (firsts, lasts))
            codes, fits = codes_in_ranges(self._strip.context, cells, *ends)
            all_fit.append(fits)
            for lane, column in enumerate(columns):
                self._indexes[column,] = codes[lane].to(I32).to(I64)
        if all_fit:
            self.is_right &= ~(~reduce(Value.__and__, all_fit)).any()

    def _add_densities(self, products: list[steps.Densities]) -> None:
        """Several share one `exp`."""
        for group in _in_lanes(products):
            logs = {
                step.target: _balanced(Value.__add__, list(map(self._log_density, step.leaves)))[0]
                for step in {step.target: step for step in group}.values()
            }
            total = pack([logs[step.target] for step in group])
            self.is_right &= ~(total > LINEAR.LARGEST_LOG).any()
            values = exp_or_zero(total)
            self._nodes.update((step.target, values.shuffled([lane])) for lane, step in enumerate(group))

    def emit(self, step: steps.Step) -> None:
        nodes, weights = self._nodes, self._plan.weights
        match step:
            case steps.Sum():
                nodes[step.target] = self._sum(step.terms)
            case steps.Matrix():
                for each in as_sums(step):
                    nodes[each.target] = self._sum([term for term in each.terms if weights[term.weight]])
            case steps.WriteLog():
                root = (nodes[step.sources[0]],)
                self.is_right &= LINEAR.is_usable(root)
                self._f.arguments[1].store(log_of_normal(root[0], self._log_scale * (1 / math.log(2))))

    def _sum(self, terms: Sequence[steps.Term]) -> Value:
        total = None
        for weight, nodes, tables in terms:
            factors = self._entries(tables, self._plan.weights[weight])
            if not tables and (weight != steps.ONE or not nodes):
                factors.append(self._number(self._plan.weights[weight]))
            factors += map(self._nodes.__getitem__, nodes)  # They come last, since they are ready last.
            if total is None or len(factors) == 1:
                product = _balanced(Value.__mul__, factors)
                total = product if total is None else total + product
            else:
                total = _balanced(Value.__mul__, factors[:-1]).times_plus(factors[-1], total)
        return self._number(0.0) if total is None else total

    def _entries(self, tables: Sequence[int], weight: float) -> list[Value]:
        """The leaves' values, from tables that each multiply several. The first has the weight in it."""
        leaves, groups, size = self._leaves, list[list[int]](), math.inf
        for leaf in tables:
            size *= (own_size := self._sizes[leaves.columns[leaf]])
            if size > _MOST_FOLDED:
                groups.append([])
                size = own_size
            groups[-1].append(leaf)
        entries: list[Value] = []
        for group in groups:
            columns = tuple(leaves.columns[group].tolist())
            logs = [
                leaves.tables[leaves.starts[leaf] :][: self._sizes[leaves.columns[leaf]]] for leaf in group
            ]
            table = self._pooled(np.exp(reduce(np.add.outer, logs)).ravel() * (1.0 if entries else weight))
            entries.append(table.plus(self._index(columns) * 8).load(vector(F64, 1)))
        return entries

    def _index(self, columns: tuple[int, ...]) -> Value:
        if columns not in self._indexes:
            self._indexes[columns] = self._index(columns[:-1]) * self._sizes[columns[-1]] + self._index(
                columns[-1:]
            )
        return self._indexes[columns]

    def _log_density(self, leaf: int) -> Value:
        leaves, start = self._leaves, int(self._leaves.starts[leaf])
        constants = IRConstants(self._constants.plus(8 * start), self._f.constant(0), 1)
        formula, cells = leaves.formulas[leaves.formula_of[leaf]], self._cells[leaves.columns[leaf]]
        return log_value(self._strip, formula, cells, constants, complete=False) - float(
            leaves.constants[start - 1]
        )


def _in_lanes(items: list[_Item]) -> list[list[_Item]]:
    """Groups of equal size, each for one vector. The last item is repeated to fill them."""
    lanes = len(items) if len(items) in (1, 2) else 4
    filled = items + items[-1:] * (-len(items) % lanes)
    return [filled[start : start + lanes] for start in range(0, len(filled), lanes)]


def _balanced(join: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """As a tree, so that no operation waits for all those before it."""
    half = len(values) // 2
    return join(_balanced(join, values[:half]), _balanced(join, values[half:])) if half else values[0]
