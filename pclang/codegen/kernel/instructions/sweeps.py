"""A sweep's runs of blocks, forward and backward. A block's sums, or their derivatives, stay in registers."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import reduce
from operator import or_
from typing import NamedTuple

from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.instructions.small_steps import assemble_fill
from pclang.codegen.kernel.semirings import LINEAR, Element
from pclang.codegen.llvm.values import I32, I64, Value
from pclang.codegen.plan.steps import ONES, Sweep, SweepBack


class PooledRun(NamedTuple):
    """A `SweepRun` in a program. The first two fields are its shape, and the others are operands."""

    width: int
    lefts: int
    first_place: int
    blocks: int
    starts: int
    operands: int
    weights: int


class SweepAssembler:
    def __init__(self, assembler: Assembler) -> None:
        self._assembler = assembler
        self._slot_size = len(assembler.semiring.zero) * assembler.tile.line

    def assemble(self, step: Sweep) -> None:
        assembler, terms, slot_size = self._assembler, step.terms, self._slot_size
        assembler.sweep_offset = values = assembler.reserve(terms.size * slot_size)
        assemble_fill(assembler, values, ONES * slot_size, with_ones=True)
        sources = [assembler.slots[node] for node in step.sources]
        self._copy(sources, self._source_places(values, len(sources)))
        for first_place, starts, operands, weights in terms.runs:
            pooled = (
                *map(assembler.pool, (starts, operands)),
                assembler.pool(assembler.semiring.encode(weights)),
            )
            run = PooledRun(weights.shape[1], operands.shape[1] - 1, first_place, len(starts) - 1, *pooled)
            assembler.sweep_runs.append(run)
            assembler.start(_emit_forward, *run[:2])
            assembler.words(values, *run[2:])
        self._copy([values + (terms.size - 1) * slot_size], [assembler.slots[step.target]])

    def assemble_back(self, step: SweepBack) -> None:
        assembler, size = self._assembler, step.terms.size * self._slot_size
        slopes = assembler.reserve(size)
        assemble_fill(assembler, slopes, size, with_ones=False)
        self._copy([assembler.slots[step.sources[0]]], [slopes + size - self._slot_size])
        for run in reversed(assembler.sweep_runs):
            assembler.start(_emit_backward, *run[:2])
            assembler.words(slopes, assembler.sweep_offset, *run[2:])
        self._copy(self._source_places(slopes, len(step.targets)), [assembler.slots[n] for n in step.targets])

    def _source_places(self, block: int, count: int) -> Sequence[int]:
        return [block + (ONES + source) * self._slot_size for source in range(count)]

    def _copy(self, sources: Sequence[int], targets: Sequence[int]) -> None:
        self._assembler.start(_emit_copies)
        self._assembler.words(len(sources))
        for pair in zip(sources, targets, strict=True):
            self._assembler.words(*pair)


def _emit_copies(context: EmitContext) -> None:
    with context.strips(context.tile.rows) as strip, context.repeat():
        element = strip.load(context.place())
        strip.store(context.place(), element)


def word_at(words: Value, position: Value | int) -> Value:
    return words.plus(position * 4).load(I32).to(I64)


class _Blocks:
    """Loops over a run whose operands come next in the code. They give places as offsets in bytes."""

    def __init__(self, strip: Strip, width: int, lefts: int) -> None:
        self._strip, self._width, self._lefts = strip, width, lefts
        context = self._context = strip.context
        self._slot_size = context.components * context.tile.line
        self._first_place, self._count = context.code.word(), context.code.word()
        self._starts, self._operands, self._weights = (context.pooled() for _ in range(3))

    @contextmanager
    def each(self, *, backward: bool) -> Iterator[list[Value]]:
        """A loop over the blocks, which gives the places of each one's sums."""
        with self._context.f.for_(self._count) as position:
            self._block = self._count - 1 - position if backward else position
            first = (self._first_place + self._block * self._width) * self._slot_size
            yield [first + member * self._slot_size for member in range(self._width)]

    @contextmanager
    def terms(self) -> Iterator[tuple[Value, list[Value], list[Element]]]:
        """The right, the lefts and the weights in each row of the present block."""
        context, size = self._context, self._context.semiring.constant_size
        row = context.f.variable(word_at(self._starts, self._block))
        stop = word_at(self._starts, self._block + 1)
        with context.f.while_(lambda: row.value < stop):
            operands = self._operands.plus(row.value * (4 + 4 * self._lefts))
            right, *lefts = (word_at(operands, at) * self._slot_size for at in range(1 + self._lefts))
            weights = self._weights.plus(row.value * (size * self._width))
            lanes = self._strip.lanes
            yield (
                right,
                lefts,
                [context.element_at(weights.plus(size * at), lanes) for at in range(self._width)],
            )
            row.value += 1


def _lanes(context: EmitContext, width: int) -> int:
    """As many rows as leave registers for a block's sums and for the operands."""
    fitting = context.tile.accumulators // (max(width, 2) * context.components)
    return min(context.tile.rows, 1 << max(fitting, 1).bit_length() - 1)


def _emit_forward(context: EmitContext, width: int, lefts: int) -> None:
    semiring = context.semiring
    with context.strips(_lanes(context, width)) as strip:
        values, blocks = context.place(), _Blocks(strip, width, lefts)
        with blocks.each(backward=False) as targets:
            totals = [context.accumulator(context.zero(strip.lanes)) for _ in targets]
            with blocks.terms() as (right, own_lefts, weights):
                factor = strip.load(values.plus(right))
                products = [semiring.multiply(strip.load(values.plus(left)), factor) for left in own_lefts]
                for total, weight, product in zip(totals, weights, products * (width // lefts), strict=True):
                    total.value = semiring.multiply_add(weight, product, total.value)
            for target, total in zip(targets, totals, strict=True):
                strip.store(values.plus(target), total.value)


def _unless_zero(context: EmitContext, slopes: list[Element]) -> AbstractContextManager[None]:
    """A row's cells rule most of a large table out. Several rows seldom rule out the same part."""
    if context.tile.rows > 1 or context.semiring is not LINEAR:
        return nullcontext()
    return context.f.when(reduce(or_, (slope.bits_as(I64) for (slope,) in slopes))[0] != 0)


def _emit_backward(context: EmitContext, width: int, lefts: int) -> None:
    """Each factor's derivative += the sum's derivative × weight × the other factor."""
    semiring = context.semiring
    with context.strips(_lanes(context, width)) as strip:
        slopes, values, blocks = context.place(), context.place(), _Blocks(strip, width, lefts)

        def add_products(total: Element | None, pairs: Sequence[tuple[Element, Element]]) -> Element:
            for pair in pairs:
                total = semiring.multiply(*pair) if total is None else semiring.multiply_add(*pair, total)
            assert total is not None
            return total

        def update(place: Value, pairs: Sequence[tuple[Element, Element]]) -> None:
            strip.store(slopes.plus(place), add_products(strip.load(slopes.plus(place)), pairs))

        with blocks.each(backward=True) as targets:
            above = [strip.load(slopes.plus(target)) for target in targets]
            with _unless_zero(context, above), blocks.terms() as (right, own_lefts, weights):
                pairs = list(zip(weights, above, strict=True))
                scales = [add_products(None, pairs[at::lefts]) for at in range(lefts)]
                factor = strip.load(values.plus(right))
                others = [strip.load(values.plus(left)) for left in own_lefts]
                update(right, list(zip(scales, others, strict=True)))
                for left, scale in zip(own_lefts, scales, strict=True):
                    update(left, [(scale, factor)])
