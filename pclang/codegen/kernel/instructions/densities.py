"""Products of leaves that are worked out from their family's formula."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from pclang.circuit.families.lookup import last_at_most
from pclang.circuit.families.shortcuts import ShortcutForm
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.instructions.joint_normals import JointNormalAssembler
from pclang.codegen.kernel.instructions.results import watches_underflow
from pclang.codegen.kernel.layout import Line
from pclang.codegen.kernel.semirings import LINEAR
from pclang.codegen.llvm.elementary import LEAST_EXP
from pclang.codegen.llvm.formulas import IRConstants
from pclang.codegen.llvm.underflow import record_underflow
from pclang.codegen.llvm.values import F64, Value
from pclang.codegen.plan.leaves import LeafFormula
from pclang.codegen.plan.steps import Densities


class DensityAssembler:
    """Each formula adds its leaves' logarithms to the LOGS line, and a last instruction empties it."""

    def __init__(self, assembler: Assembler, columns: ColumnLayout, joints: JointNormalAssembler) -> None:
        self._assembler, self._columns, self._joints = assembler, columns, joints

    @cached_property
    def _leaves(self) -> list[tuple[int, int, int, bool]]:
        """For each leaf: its formula, its cell, its constants, and whether it is a point mass."""
        leaves = self._assembler.leaves
        constants = self._assembler.section(lambda plan: plan.leaves.constants) + 8 * leaves.starts
        fields = leaves.formula_of, self._columns.cells[leaves.columns], constants, leaves.is_mass
        return list(zip(*(field.tolist() for field in fields), strict=True))

    @cached_property
    def _is_watched(self) -> bool:
        return watches_underflow(self._assembler)

    def assemble(self, step: Densities) -> None:
        if step.leaves[0] in self._assembler.leaves.joint_of:
            self._joints.add_log_density(step)
            self._assemble_part([], step.target, continues=False)
            return
        leaves = sorted(map(self._leaves.__getitem__, step.leaves))
        parts = [[leaf] for leaf in leaves] if self._assembler.semiring.is_extended else [leaves]
        for place, part in enumerate(parts):
            self._assemble_part(part, step.target, continues=place > 0)

    def _assemble_part(self, leaves: list[tuple[int, int, int, bool]], target: int, continues: bool) -> None:
        assembler = self._assembler
        is_scaled = assembler.leaves.reading == "summed"
        for number, alike in groupby(leaves, itemgetter(0)):
            operands = [word for _, cell, constants, _ in alike for word in (cell, constants)]
            assembler.start(
                _emit_formula, assembler.leaves.formulas[number], self._columns.complete, is_scaled
            )
            assembler.words(len(operands) // 2, *operands)
        assembler.start(_emit_product, continues, self._is_watched)
        assembler.numbers(sum(is_mass for *_, is_mass in leaves))
        assembler.words(assembler.slots[target])


def _emit_formula(context: EmitContext, formula: LeafFormula, complete: bool, is_scaled: bool) -> None:
    """If `is_scaled`, a leaf's logarithm for a missing cell is its variable's scale, which is taken off."""
    f, logs = context.f, context.line(Line.LOGS)
    is_cheap = formula.use == "density" and (formula.family is None or formula.family.is_cheap)
    with context.strips(context.tile.rows if is_cheap else context.formula_lanes) as strip:
        total, common = f.variable(f.constant(0.0, F64, strip.lanes)), f.variable(f.constant(0.0, F64))
        with context.repeat():
            cells, constants = context.place(), context.pooled()
            c = IRConstants(constants, f.constant(0), strip.lanes)
            offset = -constants.plus(-8).load(F64) if is_scaled else f.constant(0.0, F64)
            if formula.shortcut and complete:
                total.value = _add_shortcut(strip, formula.shortcut, total.value, cells, c)
                offset += constants.load(F64)
            else:
                total.value += log_value(strip, formula, cells, c, complete)
            common.value += offset
        strip.write(logs, strip.read(logs) + (total.value + common.value))


def _add_shortcut(strip: Strip, form: ShortcutForm, total: Value, cells: Value, c: IRConstants) -> Value:
    context, x = strip.context, strip.read(cells)
    log_x = strip.read(cells.plus(context.tile.line)) if form.takes_log else None
    result: Value = form.add(context.math.with_lanes(strip.lanes), total, x, log_x, c)
    return result


def _emit_product(context: EmitContext, continues: bool, is_watched: bool) -> None:
    """Turn the LOGS line into the target node. With `continues`, multiply the target by it instead."""
    logs = context.line(Line.LOGS)
    with context.strips(min(context.tile.rows, context.tile.accumulators // 2)) as strip:
        log, masses = strip.read(logs), context.code.number().spread(strip.lanes)
        strip.write(logs, context.f.constant(0.0, F64, strip.lanes))
        if context.semiring is LINEAR:
            strip.fail(log > LINEAR.LARGEST_LOG)
        if is_watched:
            record_lost_exps(context, log)
        target, product = context.place(), context.semiring.from_log(log, masses)
        strip.store(target, context.semiring.multiply(strip.load(target), product) if continues else product)


def record_lost_exps(context: EmitContext, logs: Value) -> None:
    """Plain doubles' `exp` gives 0 without the underflow that the CPU would record."""
    with context.f.when(((logs <= LEAST_EXP) & (logs > -math.inf)).any(), likely=False):
        record_underflow(context.f)


def log_value(strip: Strip, formula: LeafFormula, cells: Value, c: IRConstants, complete: bool) -> Value:
    context, family = strip.context, formula.family
    m, x = context.math.with_lanes(strip.lanes), strip.read(cells)
    if formula.shortcut:
        return m.where(x.is_nan(), c[-1], _add_shortcut(strip, formula.shortcut, c[0], cells, c))
    if family is None:
        is_at_mass = c[last_at_most(m, c, 1.0, c[0], x) + 1.0] == x
        return m.where(is_at_mass, -math.inf, 0.0)
    if formula.use == "mass":
        high = strip.read(cells.plus(context.tile.line))
        is_bounded = (x > -math.inf) | (high < math.inf)
        return _replaced(context, m.lanes(0.0), is_bounded, lambda: family.log_mass(m, x, high, c))
    if formula.is_tabulated:
        size = c[-2]
        log = _replaced(
            context, c[-3.0 - x.minimum(size - 1.0)], x >= size, lambda: family.log_density(m, x, c)
        )
    else:
        log = family.log_density(m, x, c)
    return log if complete else m.where(x.is_nan(), c[-1], log)


def _replaced(context: EmitContext, usual: Value, mask: Value, compute: Callable[[], Value]) -> Value:
    """`compute()` in the lanes of the mask, and `usual` in the others. It is skipped for an empty mask."""
    result = context.f.variable(usual)
    with context.f.when(mask.any()):
        result.value = mask.select(compute(), usual)
    return result.value
