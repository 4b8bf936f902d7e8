"""MAP and conditional sampling on a sweep: each row walks down the records that the forward pass has read.

The walk is short beside that pass, so it takes one row at a time, and needs no records of its own.
"""

import numpy as np

from pclang.circuit.arrays import Ints
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.instructions.choices import RowOptions, draw_for
from pclang.codegen.kernel.instructions.sweeps import PooledRun, word_at
from pclang.codegen.kernel.semirings import Element
from pclang.codegen.llvm.values import I32, I64, Value
from pclang.codegen.plan.steps import ONES, Descend, Sweep


def assemble_sweep_descent(assembler: Assembler, step: Descend, tokens: Ints, keys: int, picks: int) -> None:
    """As `assemble_descent`."""
    (sweep,) = [each.terms for each in assembler.plan.steps if isinstance(each, Sweep)]
    tile, variables, leaves = assembler.tile, len(assembler.leaves.circuit.variables), sweep.leaves
    waiting = assembler.reserve(4 * (variables + 2))  # They have disjoint scopes.
    notes = np.column_stack([picks + 4 * tile.rows * assembler.leaves.columns[leaves], tokens[leaves]])
    runs = [PooledRun(*run) for run in assembler.sweep_runs]
    sizes = [ONES + len(leaves), *(run.width * run.blocks for run in runs)]
    run_of_place = np.arange(-1, len(runs), dtype=np.int32).repeat(sizes)
    nodes = sweep.nodes[: 0 if step.choice == "best" else None]
    pooled = map(assembler.pool, (np.array(runs, np.uint32), run_of_place, nodes, notes.astype(np.uint32)))
    assembler.start(_emit_sweep_descent, step.choice)
    assembler.words(*pooled, sweep.size - 1, assembler.sweep_offset, keys, waiting)


class _SweptChoice(RowOptions):
    """One sum of a sweep, for one row. Its options are the rows of its block."""

    def __init__(self, row: Strip, values: Value, run: Value, place: Value) -> None:
        width, lefts, first_place, _, *pooled = (word_at(run, at) for at in range(len(PooledRun._fields)))
        starts, operands, weights = map(row.context.program.plus, pooled)
        block = (place - first_place) / width
        member, first = place - first_place - block * width, word_at(starts, block)
        super().__init__(row, word_at(starts, block + 1) - first)
        self._values, size = values, row.context.semiring.constant_size
        self._weights, self._weight_step = weights.plus((first * width + member) * size), width * size
        self._operands, self._operand_step = operands.plus(first * (lefts + 1) * 4), lefts + 1
        self._left = (lefts > 1).select(member + 1, 1)

    def factors(self, option: Value) -> list[Value]:
        return [word_at(self._operands, option * self._operand_step + at) for at in (0, self._left)]

    def _term(self, option: Value) -> Element:
        context, semiring = self._context, self._context.semiring
        slot_size = context.components * context.tile.line
        right, left = (
            self._strip.load(self._values.plus(place * slot_size)) for place in self.factors(option)
        )
        weight = context.element_at(self._weights.plus(option * self._weight_step), 1)
        return semiring.multiply(weight, semiring.multiply(left, right))


def _emit_sweep_descent(context: EmitContext, choice: str) -> None:
    f = context.f
    runs, run_of_place, nodes, notes = (context.pooled() for _ in range(4))
    root, values, keys, waiting = context.code.word(), context.place(), context.place(), context.place()
    count = f.variable(0)

    def add(place: Value) -> None:
        waiting.plus(count.value * 4).store(place.to(I32))
        count.value += (place >= ONES).to(I64)

    with f.for_(context.tile.rows) as row:
        add(root)
        with f.while_(lambda: count.value != 0):
            count.value -= 1
            place = word_at(waiting, count.value)
            run = run_of_place.plus(place * 4).load(I32).to(I64, signed=True)
            with f.when(run < 0):
                note, token = (word_at(notes, (place - ONES) * 2 + at) for at in (0, 1))
                context.scratch.plus(note + row * 4).store(token.to(I32))
            with f.when(run >= 0):
                strip = Strip(context, row, 1)
                sum_ = _SweptChoice(strip, values, runs.plus(run * (4 * len(PooledRun._fields))), place)
                if choice == "best":
                    option = sum_.best()
                else:
                    option = sum_.by_share(draw_for(strip, keys, word_at(nodes, place)))
                for factor in sum_.factors(option):
                    add(factor)
