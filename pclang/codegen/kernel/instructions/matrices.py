"""Weighted sums of shared sources, as a matrix product that is blocked for the registers.

Where no weight is tiny, the sources can be divided by the greatest of them: what then underflows is
negligible in every sum. So such a product runs in plain doubles, or floats, whatever the semiring.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Stream, Strip
from pclang.codegen.kernel.layout import Line
from pclang.codegen.kernel.semirings import LINEAR, MAX_SUM, SCALED, Element
from pclang.codegen.llvm.values import F32, F64, I32, Value
from pclang.codegen.plan.queries import Plan
from pclang.codegen.plan.steps import Matrix

LARGE_TABLE = 16
"""A built model holds a leaf's table with more entries once, for all the instructions that read it."""
_BLOCKS = (4, 2, 1)
_ELEMENTS = {4: F32, 8: F64}
_SMALLEST_WEIGHT = {4: 2.0**-80, 8: 2.0**-900}
_SMALLEST_SIDE = {4: 16, 8: 2}  # In a smaller matrix, rescaling costs more than it saves.


class MatrixAssembler:
    def __init__(self, assembler: Assembler, allows_float32: bool) -> None:
        self._assembler = assembler
        self._sizes = [4] * allows_float32 + [8] * (assembler.semiring is SCALED)
        """The precisions that a rescaled product may use, in bytes for each number."""
        self._buffer = self._buffer_size = 0

    def assemble(self, step: Matrix) -> None:
        assembler = self._assembler
        sources = [assembler.slots[node] for node in step.sources]
        if assembler.shared and (tables := stored_tables(assembler, assembler.plan.weights[step.weights])):
            self._assemble_on_tables(step, sources, tables)
            return
        size = next((size for size in self._sizes if can_rescale(assembler.plan, step.weights, size)), 0)
        scale, places = self.rescale(sources, size, room=len(sources)) if size else (0, sources)
        self.multiply(places, step.weights, [assembler.slots[node] for node in step.targets], size, scale)

    def rescale(self, sources: Sequence[int], size: int, room: int) -> tuple[int, Sequence[int]]:
        """The places of a bound on the sources and of their ratios to it, which begin `room` such lines."""
        assembler, tile = self._assembler, self._assembler.tile
        line = size * tile.rows
        scale = self._reserve(2 * tile.line + room * line)
        assembler.start(_emit_rescaling, size)
        assembler.words(scale, len(sources), *sources)
        first = scale + 2 * tile.line
        return scale, range(first, first + len(sources) * line, line)

    def multiply(
        self,
        sources: Sequence[int],
        weights: Ints,
        targets: Sequence[int],
        size: int,
        scale: int,
        smallest: float | None = None,
        stays_rescaled: bool = False,
    ) -> None:
        """With a `size`, the sources are ratios to `scale`. A weight below `smallest` needs other code."""
        assembler, done = self._assembler, 0
        for block in _BLOCKS:
            if count := (len(targets) - done) // block:
                chosen = slice(done, done := done + count * block)
                blocks = weights[chosen].reshape(count, block, len(sources)).swapaxes(1, 2)
                assembler.start(_emit_ratios if stays_rescaled else _emit_matrix, block, size)
                assembler.words(len(sources), *sources)
                if size:
                    assembler.words(
                        scale, assembler.section(partial(_rescaled_weights, blocks, size, smallest))
                    )
                else:
                    assembler.weights.frombytes(blocks.tobytes())
                assembler.words(count, *targets[chosen])

    def _assemble_on_tables(self, step: Matrix, sources: list[int], tables: list[int]) -> None:
        """The last block of targets may overlap the one before."""
        assembler, block = self._assembler, min(self._assembler.tile.rows, _BLOCKS[0])
        firsts = [min(first, len(step.targets) - block) for first in range(0, len(step.targets), block)]
        assembler.start(_emit_matrix_on_tables, block)
        assembler.words(len(sources), *chain(*zip(sources, tables, strict=True)), len(firsts))
        for first in firsts:
            assembler.words(first, *[assembler.slots[node] for node in step.targets[first : first + block]])

    def forget_buffer(self) -> None:
        """Later steps get a buffer of their own."""
        self._buffer_size = 0

    def _reserve(self, size: int) -> int:
        """One buffer serves all steps. It moves when it must grow."""
        if size > self._buffer_size:
            self._buffer_size = max(size, 2 * self._buffer_size)
            self._buffer = self._assembler.reserve(self._buffer_size)
        return self._buffer


def stored_tables(assembler: Assembler, weights: Floats) -> list[int] | None:
    """Where a built model already has each source's weights. Those of a posterior are its leaves' tables."""
    if assembler.shared is None or len(weights) < LARGE_TABLE:
        return None
    tables = (assembler.semiring.encode(np.append(column, 1.0)) for column in weights.T)
    found = list(takewhile(lambda offset: offset >= 0, map(assembler.shared.find, tables)))
    return found if len(found) == weights.shape[1] else None


def can_rescale(plan: Plan, positions: Ints, size: int, smallest: float | None = None) -> bool:
    is_large = min(positions.shape) >= _SMALLEST_SIDE[size]
    return is_large and _rescaled_weights(positions, size, smallest, plan) is not None


def _rescaled_weights(positions: Ints, size: int, smallest: float | None, plan: Plan) -> NDArray[Any] | None:
    weights = plan.weights[positions]
    return weights.astype(f"f{size}") if np.all(weights >= (smallest or _SMALLEST_WEIGHT[size])) else None


def _emit_rescaling(context: EmitContext, size: int) -> None:
    """Store a bound on the sources, and after it each source's ratio to it."""
    semiring, tile = context.probabilities, context.tile
    with context.strips(tile.rows) as strip:
        scale, sources = context.place(), context.code.cursor.value
        bound = context.accumulator(context.zero(strip.lanes))
        with context.repeat():
            bound.value = semiring.bound(bound.value, strip.load(context.place()))
        strip.store(scale, bound.value)
        factor = semiring.reciprocal(bound.value)
        ratios = Stream(context.f.variable(scale.plus(2 * tile.line)))
        context.code.cursor.value = sources
        with context.repeat():
            ratio = semiring.plain(semiring.multiply(strip.load(context.place()), factor))
            strip.write(ratios.take(size * tile.rows), ratio.to(_ELEMENTS[size]))


def _emit_matrix(context: EmitContext, block: int, size: int, stays_rescaled: bool = False) -> None:
    """`block` targets at a time, on as many rows as then fit in registers. With a `size`, it is rescaled."""
    f, tile = context.f, context.tile
    lanes = max(1, min(tile.rows, 8 * tile.accumulators // (block * (size or 8 * context.components))))
    length = context.code.word() * 4
    sources = context.code.take(length)
    with context.strips(lanes) as strip:
        numbers = _Rescaled(strip, size) if size else _InSemiring(strip)
        with context.repeat():
            totals = [context.accumulator(numbers.zero) for _ in range(block)]
            with f.for_(length, 4) as offset:
                source = numbers.load(context.scratch.plus(sources.plus(offset).load(I32)))
                for total in totals:
                    total.value = numbers.multiply_add(source, total.value)
            for total in totals:
                if stays_rescaled:
                    strip.write(context.place(), total.value[0])
                else:
                    strip.store(context.place(), numbers.result(total.value))


def _emit_ratios(context: EmitContext, block: int, size: int) -> None:
    """A rescaled product whose results stay ratios to the scale."""
    _emit_matrix(context, block, size, stays_rescaled=True)


def _emit_matrix_on_tables(context: EmitContext, block: int) -> None:
    """As `_emit_matrix`. Each source's slot is followed by a table, with a weight for each target."""
    semiring, tile = context.semiring, context.tile
    length = context.code.word() * 8
    sources = context.code.take(length)
    lanes = max(1, min(tile.rows, tile.accumulators // (block * context.components)))
    with context.strips(lanes) as strip, context.repeat():
        tables = context.program.plus(context.code.word() * semiring.constant_size)
        totals = [context.accumulator(context.zero(lanes)) for _ in range(block)]
        with context.f.for_(length, 8) as offset:
            slot, table = (sources.plus(offset).plus(at).load(I32) for at in (0, 4))
            source = strip.load(context.scratch.plus(slot))
            for place, total in enumerate(totals):
                weight = context.element_at(tables.plus(table).plus(place * semiring.constant_size), lanes)
                total.value = semiring.multiply_add(weight, source, total.value)
        for total in totals:
            strip.store(context.place(), total.value)


class _InSemiring:
    def __init__(self, strip: Strip) -> None:
        self._strip, self._context = strip, strip.context
        self.zero, self.load = strip.context.zero(strip.lanes), strip.load
        self._one = strip.context.line(Line.ZEROS).load(F64) + 1.0  # LLVM would drop a constant factor of 1.

    def multiply_add(self, source: Element, total: Element) -> Element:
        """With the next weight."""
        semiring, weight = self._context.semiring, self._context.weight(self._strip.lanes)
        if semiring is MAX_SUM and self._context.tile.spares_adders:
            return semiring.add(total, (weight[0].times_plus(self._one, source[0]),))
        return semiring.multiply_add(weight, source, total)

    def result(self, total: Element) -> Element:
        return total


class _Rescaled:
    def __init__(self, strip: Strip, size: int) -> None:
        context = strip.context
        self._strip, self._size, self._element = strip, size, _ELEMENTS[size]
        self._scale, self._weights = context.place(), Stream(context.f.variable(context.pooled()))
        self.zero: Element = (context.f.constant(0.0, self._element, strip.lanes),)

    def load(self, line: Value) -> Element:
        return (self._strip.read(line, self._element),)

    def multiply_add(self, source: Element, total: Element) -> Element:
        weight = self._weights.take(self._size).load(self._element).spread(self._strip.lanes)
        return LINEAR.multiply_add((weight,), source, total)

    def result(self, total: Element) -> Element:
        semiring = self._strip.context.probabilities
        return semiring.multiply(semiring.from_plain(total[0].to(F64)), self._strip.load(self._scale))
