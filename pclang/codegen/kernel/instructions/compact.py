"""Sums for a small chip, where flash is scarcer than time.

A run of sums is one stream of *fields*, each of as few bytes as the largest in the run needs:

    sum     its count of terms, each term, and the target's slot
    term    4 × its count of nodes + where its weight is; their slots; its count of leaves; each leaf
    leaf    2 × its column + where its table is

A weight or a table is `_NEXT` in the program, after all those that were read so far, or is `_NAMED` by its
offset, which follows in a wider field. So equal ones are stored once, and new ones take no field.
Tiers that read the same numbers share the stream too.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
from llvmlite import ir

from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Stream, Strip
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.instructions.matrices import LARGE_TABLE
from pclang.codegen.llvm.values import I32, Value
from pclang.codegen.plan.passes import as_sums
from pclang.codegen.plan.steps import ONE, Matrix, Step, Sum
from pclang.records import record

_MOST_MATRIX_WEIGHTS = 2000  # Past this, the instructions for matrices save more bytes than they take.
_NEXT, _NAMED, _FIRST_NODE = range(3)
"""Where numbers are. A term whose weight is 1 starts from its first node instead, which is not counted."""


@record
class SumRun(Step):
    sums: list[Sum]


def in_runs(steps: list[Step]) -> Iterator[Step]:
    """The steps, with neighbouring sums joined. Their slots must have been assigned."""
    weights = sum(step.weights.size for step in steps if isinstance(step, Matrix))
    kinds = Sum | Matrix if weights <= _MOST_MATRIX_WEIGHTS else Sum
    for is_run, some in groupby(steps, lambda step: isinstance(step, kinds)):
        if is_run:
            yield SumRun([each for step in some if isinstance(step, Sum | Matrix) for each in as_sums(step)])
        else:
            yield from some


def assemble_run(assembler: Assembler, columns: ColumnLayout, run: SumRun) -> None:
    # A missing cell's leaf is skipped, and needs no entry, unless it is maximized or the table is shared.
    is_whole = columns.states >= LARGE_TABLE
    is_whole[: len(assembler.leaves.is_maximized)] |= assembler.leaves.is_maximized
    fields = _Fields(assembler, sizes := columns.states + is_whole)
    for step in run.sums:
        fields.add_sum(step)
    widths = [_width(number for number, kind in fields.all if kind == is_name) for is_name in (False, True)]
    widths[1] = max(widths[1], 2)  # So that most runs have the same instruction.
    stream = b"".join(number.to_bytes(widths[is_name], "little") for number, is_name in fields.all)
    assembler.start(_emit_run, *widths)
    assembler.words(assembler.pool(np.frombuffer(stream, np.uint8), 1), fields.first_offset)
    assembler.words(assembler.pool(np.column_stack([columns.codes, sizes]).astype(np.uint32), 4))
    assembler.words(assembler.first_slot, assembler.slot_size, len(run.sums))


def _width(numbers: Iterable[int]) -> int:
    largest = max(numbers, default=0)
    return 1 if largest < 2**8 else 2 if largest < 2**16 else 4


class _Fields:
    def __init__(self, assembler: Assembler, sizes: Ints) -> None:
        self._assembler, self._sizes = assembler, sizes
        self.all: list[tuple[int, bool]] = []
        """Each number, and whether it is an offset in the program, in doubles."""
        self.first_offset = self._next = 0

    def add_sum(self, step: Sum) -> None:
        assembler = self._assembler
        weights, semiring, leaves = assembler.plan.weights, assembler.semiring, assembler.leaves
        terms = [term for term in step.terms if weights[term.weight]]
        self._add(len(terms))
        for weight, nodes, tables in terms:
            if weight == ONE and nodes:
                self._add(4 * (len(nodes) - 1) + _FIRST_NODE)
            else:
                self._add_numbers(4 * len(nodes), semiring.encode(weights[[weight]]))
            self._add(*map(self._slot, nodes), len(tables))
            for leaf in tables:
                column = int(leaves.columns[leaf])
                logs = leaves.tables[leaves.starts[leaf] :][: self._sizes[column]]
                self._add_numbers(2 * column, semiring.encode_logs(logs))
        self._add(self._slot(step.target))

    def _add(self, *numbers: int) -> None:
        self.all += [(number, False) for number in numbers]

    def _slot(self, node: int) -> int:
        return (self._assembler.slots[node] - self._assembler.first_slot) // self._assembler.slot_size

    def _add_numbers(self, field: int, numbers: Floats) -> None:
        offset = self._assembler.pool(numbers, 8)
        if not self._next:
            self.first_offset = self._next = offset
        self.all += (
            [(field + _NEXT, False)]
            if offset == self._next
            else [(field + _NAMED, False), (offset // 8, True)]
        )
        self._next = max(self._next, offset + numbers.nbytes)


def _emit_run(context: EmitContext, width: int, name_width: int) -> None:
    """The third operand lists, for each column, the place of its code and the size of its tables."""
    f, semiring = context.f, context.semiring
    stream, following = Stream(f.variable(context.pooled())), f.variable(context.code.word().to(I32))
    columns, slots, slot_size = context.pooled(), context.place(), context.code.word().to(I32)
    strip = Strip(context, f.constant(0), 1)

    def read(size: int = width) -> Value:
        return stream.take(size).load(ir.IntType(8 * size), align=1).to(I32)

    def numbers(field: Value, count: Value | int) -> Value:
        offset = f.variable(following.value)
        with f.when(field & _NAMED != 0):
            offset.value = read(name_width) * 8
        following.value = following.value.maximum(offset.value + count * semiring.constant_size)
        return context.program.plus(offset.value)

    with f.repeat(context.code.word().to(I32)):
        total, is_first = context.accumulator(context.zero(1)), f.variable(f.constant(1) > 0)
        with f.repeat(read()):
            field, product = read(), context.accumulator(context.zero(1))
            with f.builder.if_else((field & _FIRST_NODE != 0).ir) as (unweighted, weighted):
                with unweighted:
                    product.value = strip.load(slots.plus(read() * slot_size))
                with weighted:
                    product.value = context.element_at(numbers(field, 1), 1)
            with f.repeat(field >> 2):
                product.value = semiring.multiply(product.value, strip.load(slots.plus(read() * slot_size)))
            with f.repeat(read()):
                column = columns.plus(((field := read()) >> 1) * 8)
                code, size = context.scratch.plus(column.load(I32)).load(I32), column.plus(4).load(I32)
                table = numbers(field, size)
                with f.when(code < size):
                    entry = context.element_at(table.plus(code * semiring.constant_size), 1)
                    product.value = semiring.multiply(product.value, entry)
            with f.when(~is_first.value):
                product.value = semiring.add(total.value, product.value)
            total.value, is_first.value = product.value, f.constant(0) > 0
        strip.store(slots.plus(read() * slot_size), total.value)
