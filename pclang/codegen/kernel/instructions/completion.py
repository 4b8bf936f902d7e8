"""MAP and sampling, part two: each picked leaf gives its mode, or a draw."""

from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families import Family, host, point_masses
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.instructions.descent import assemble_descent
from pclang.codegen.kernel.instructions.joint_normals import JointNormalAssembler
from pclang.codegen.kernel.instructions.randomness import emit_row_keys, uniform
from pclang.codegen.kernel.instructions.results import assemble_recording
from pclang.codegen.kernel.instructions.sweep_descent import assemble_sweep_descent
from pclang.codegen.llvm.formulas import IRConstants
from pclang.codegen.llvm.values import I32, I64
from pclang.codegen.plan.leaves import FamilyGroup, LeafPlan
from pclang.codegen.plan.steps import Descend

_QUIET_NAN = 0x7FF8 << 48


class _TokenRange(NamedTuple):
    """A range of tokens, and the family that draws from those leaves; None if the constant is the mode."""

    family: Family | None
    start: int
    stop: int


def unbounded_leaf(mode: float) -> int:
    """A density with no bound has a NaN for its mode, which carries the leaf's number."""
    return int(np.float64(mode).view(np.int64)) & (2**32 - 1)


def assemble_completion(
    assembler: Assembler, columns: ColumnLayout, joints: JointNormalAssembler, step: Descend
) -> None:
    """The descent notes a *token* for each variable: the position of the picked leaf's constants.

    Each family's constants are adjacent, so a token tells the family too.
    """
    leaves = assembler.leaves
    circuit = leaves.circuit
    if step.choice == "best":
        own, tokens = np.flatnonzero(leaves.is_leaf), np.zeros(circuit.num_nodes, dtype=np.int64)
        constants, tokens[own] = _modes(leaves)[own], np.arange(len(own))
        sources = [[_TokenRange(None, 0, len(constants))]] * len(circuit.variables)
    else:
        constants, tokens, sources = _draw_constants(leaves)
    keys = assembler.reserve(assembler.tile.line)
    picks = assembler.reserve(4 * assembler.tile.rows * len(circuit.variables))
    if step.choice != "best":
        assembler.start(emit_row_keys)
        assembler.words(keys)
    (assemble_sweep_descent if step.is_swept else assemble_descent)(assembler, step, tokens, keys, picks)
    pooled = assembler.pool(constants)
    filled = joints.assemble_completions(step.choice != "best", tokens, keys, picks)
    for column, of_column in enumerate(sources):
        for place, (family, start, stop) in enumerate(of_column or [_TokenRange(None, 0, 0)]):
            given = "output" if place else "cells" if assembler.plan.has_input or column in filled else None
            assembler.start_output(column, _emit_completion, family, given)
            assembler.words(column, pooled, keys, picks + 4 * assembler.tile.rows * column)
            assembler.words(filled.get(column, columns.cells[column]), start, stop)
        assemble_recording(assembler, columns, column)


def _modes(leaf_plan: LeafPlan) -> Floats:
    circuit = leaf_plan.circuit
    modes, masses = np.zeros(circuit.num_nodes), point_masses(circuit)
    for group in leaf_plan.groups:
        cells, peaks = group.family.peak(group.leaves)
        if masses and group.leaves.domain.kind == "real" and group.family.name != "Indicator":
            cells = _step_off_masses(group, cells, circuit.leaf_variables[group.nodes], masses)
        modes[group.nodes] = np.where(peaks == np.inf, (group.nodes | _QUIET_NAN).view(np.float64), cells)
    for node, logs in leaf_plan.mixtures.items():
        cells = circuit.variables[leaf_plan.columns[node]].domain.cells
        modes[node] = cells[logs == logs.max()].min()
    return modes


def _step_off_masses(group: FamilyGroup, modes: Floats, variables: Ints, masses: dict[int, Floats]) -> Floats:
    """A density is 0 at its variable's point masses, so a mode there moves to the next free float."""
    taken = np.concatenate([variable + 1j * points for variable, points in masses.items()])
    moved = np.array([modes, modes])
    while (is_taken := np.isin(variables + 1j * moved, taken)).any():
        moved = np.where(is_taken, np.nextafter(moved, [[np.inf], [-np.inf]]), moved)
    above, below = host.log_density(group.family, group.leaves, moved)
    return np.asarray(np.where(above >= below, *moved))


def _draw_constants(leaf_plan: LeafPlan) -> tuple[Floats, Ints, list[list[_TokenRange]]]:
    """The constants, each leaf's token, and each variable's families."""
    tokens = np.zeros(leaf_plan.circuit.num_nodes, dtype=np.int64)
    sources: list[list[_TokenRange]] = [[] for _ in leaf_plan.circuit.variables]
    parts, size = [], 0
    for family, nodes, leaves in leaf_plan.groups:
        prepared = family.prepare(leaves)
        tokens[nodes] = size + prepared.starts[:-1]
        parts.append(prepared.numbers)
        source = _TokenRange(family.specialized(leaves), size, size := size + len(prepared.numbers))
        for column in np.unique(leaf_plan.columns[nodes]).tolist():
            sources[column].append(source)
    tokens[list(leaf_plan.joint_of)] = size + np.arange(len(leaf_plan.joint_of))
    return np.concatenate([[], *parts]), tokens, sources


def _emit_completion(context: EmitContext, family: Family | None, given: str | None) -> None:
    """Fill in the missing cells of the rows that picked one of this family's leaves.

    The other cells are `given` by the row's "cells", or by the "output" that another family has begun.
    """
    f, m = context.f, context.math
    with context.writing() as (strip, out):
        column, constants, keys = context.code.word(), context.pooled(), context.place()
        tokens, cells = strip.read(context.place(), I32).to(I64), context.place()
        start, stop = context.code.word(), context.code.word()
        result = f.variable(strip.read(cells if given == "cells" else out) if given else m.lanes(np.nan))
        is_ours = (tokens >= start) & (tokens < stop)
        is_wanted = is_ours & result.value.is_nan()
        with f.when(is_wanted.any()):
            c = IRConstants(constants, is_ours.select(tokens, start), strip.lanes)
            cell = family.draw(m, uniform(strip.read(keys, I64), column), c) if family else c[0]
            result.value = m.where(is_wanted, cell, result.value)
        strip.write(out, result.value)
