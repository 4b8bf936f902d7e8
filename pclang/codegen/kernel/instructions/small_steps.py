"""The short instructions that read and write only nodes: inputs, reciprocals, rescaling and the like."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.layout import Line
from pclang.codegen.kernel.semirings import LINEAR, Element, MaxSum
from pclang.codegen.llvm.elementary import exp_or_zero, log_of_normal, power_of_two, split_binary
from pclang.codegen.llvm.values import F64, I64
from pclang.codegen.plan import steps
from pclang.codegen.plan.steps import ONE

SmallStep = steps.Require | steps.Rescale | steps.Reciprocal | steps.Total | steps.ReadInput


def assemble_small_step(assembler: Assembler, step: SmallStep) -> None:
    sources = [assembler.slots[node] for node in step.reads()]
    match step:
        case steps.Require():
            assembler.start(_emit_require)
            assembler.words(*sources)
            assembler.checkpoint()
        case steps.Rescale():
            assembler.start(_emit_rescale)
            assembler.words(len(sources), *sources, assembler.slots[step.target])
        case steps.Reciprocal():
            assembler.start(_emit_reciprocal)
            assembler.words(*sources, assembler.slots[step.target])
        case steps.Total():
            assembler.start(_emit_total)
            assembler.words(len(sources), *sources, assembler.slots[step.target])
            assembler.weights.extend(step.weights)
        case steps.ReadInput():
            assembler.start(_emit_input)
            assembler.words(step.position, assembler.slots[step.target])


@contextmanager
def _terms(strip: Strip) -> Iterator[Element]:
    context = strip.context
    with context.repeat():
        yield context.semiring.multiply(context.weight(strip.lanes), strip.load(context.place()))


def _emit_total(context: EmitContext) -> None:
    """For the variables that MAP sums out: the greatest term, times the sum of each term's ratio to it."""
    semiring = context.semiring
    assert isinstance(semiring, MaxSum)
    with context.strips(context.formula_lanes) as strip:
        starts = context.code.cursor.value, context.weights.cursor.value
        greatest, zero = context.accumulator(context.zero(strip.lanes)), context.math.lanes(0.0)
        with _terms(strip) as term:
            greatest.value = semiring.add(term, greatest.value)
        context.code.cursor.value, context.weights.cursor.value = starts
        ratios = context.f.variable(zero)
        with _terms(strip) as term:
            ratios.value += exp_or_zero(semiring.log_ratio(term, greatest.value))
        factor = semiring.from_log(log_of_normal(ratios.value.maximum(1.0)), zero)
        strip.store(context.place(), semiring.multiply(greatest.value, factor))


def _emit_input(context: EmitContext) -> None:
    arguments = context.arguments
    logs = arguments["inputs"].plus(context.code.word() * arguments["input_stride"])
    with context.strips(context.tile.lanes) as strip:
        log = logs.gather(F64, strip.read(context.line(Line.ROW_NUMBERS), I64) * arguments["input_row_step"])
        if context.semiring is LINEAR:
            strip.fail(log > LINEAR.LARGEST_LOG)
        strip.store(
            context.place(), context.semiring.from_log(log, context.f.constant(0.0, F64, strip.lanes))
        )


def _emit_require(context: EmitContext) -> None:
    with context.strips(context.formula_lanes) as strip:
        strip.fail(~context.semiring.is_divisor(strip.load(context.place())))


def _emit_rescale(context: EmitContext) -> None:
    """The factor is 1 unless the semiring is LINEAR. There, a row fails if a source may have lost digits."""
    with context.strips(min(context.tile.rows, 2 * context.formula_lanes)) as strip:
        one = context.f.constant(1.0, F64, strip.lanes)
        least, greatest = context.f.variable(one), context.f.variable(one * 2.0**-900)
        with context.repeat():
            source = strip.read(context.place())
            least.value, greatest.value = least.value.minimum(source), greatest.value.maximum(source)
        factor = one
        if context.semiring is LINEAR:
            strip.fail(~LINEAR.is_usable((least.value,)))
            exponent = split_binary(greatest.value)[1] + 1.0
            factor, log_scale = power_of_two(-exponent), context.line(Line.LOG_SCALE)
            strip.write(log_scale, exponent.times_plus(math.log(2), strip.read(log_scale)))
        strip.store(context.place(), context.probabilities.from_plain(factor))


def _emit_reciprocal(context: EmitContext) -> None:
    with context.strips(context.formula_lanes) as strip:
        source = strip.load(context.place())
        strip.store(context.place(), context.probabilities.reciprocal(source))


def assemble_fill(assembler: Assembler, first: int, size: int, with_ones: bool) -> None:
    """Set `size` bytes of slots to one, or to zero."""
    assembler.start(_emit_fill, with_ones)
    assembler.weights.extend([ONE] * with_ones)
    assembler.words(first, size)


def _emit_fill(context: EmitContext, takes_weight: bool) -> None:
    with context.strips(context.tile.rows) as strip:
        first, element = context.place(), (context.weight if takes_weight else context.zero)(strip.lanes)
        with context.f.for_(context.code.word(), context.components * context.tile.line) as offset:
            strip.store(first.plus(offset), element)
