"""Turning nodes into the numbers that a query returns."""

import math
from collections.abc import Callable

from pclang.circuit.recording import Recording
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.layout import Line
from pclang.codegen.kernel.semirings import LINEAR
from pclang.codegen.llvm.underflow import forget_underflow, may_have_underflowed
from pclang.codegen.llvm.values import F64, Value
from pclang.codegen.plan import steps


def assemble_result(assembler: Assembler, columns: ColumnLayout, step: steps.Step) -> None:
    sources = [assembler.slots[node] for node in step.reads()]
    match step:
        case steps.WriteLog():
            for output, source in enumerate(sources):
                assembler.start_output(output, _emit_log)
                assembler.words(source)
        case steps.WriteParts():
            line = assembler.tile.line
            parts = [sources[0] + part * line for part in range(len(assembler.semiring.zero))]
            for output, part in enumerate([*parts, Line.LOG_SCALE * line]):
                assembler.start_output(output, _emit_part)
                assembler.words(part)
        case steps.WriteNans():
            for output in step.outputs:
                assembler.start_output(output, _emit_nan)
        case steps.WriteShare():
            assembler.start_output(step.output, _emit_share)
            assembler.words(*sources)
        case steps.WriteSurprise():
            assembler.start_output(step.column, _emit_surprise)
            assembler.words(columns.cells[step.column], *sources[:2], len(step.cells))
            for source, cell in zip(sources[2:], step.cells, strict=True):
                assembler.numbers(cell)
                assembler.words(source)
            assembler.numbers(assembler.leaves.scales[step.column])
        case steps.WritePosterior():
            inverse, *sources = sources
            for place, (source, cell) in enumerate(zip(sources, step.cells, strict=True)):
                assembler.start_output(step.first_output + place, _emit_posterior, step.sees_underflow)
                assembler.words(columns.cells[step.column], source)
                assembler.numbers(*((-1, 1) if place == step.complemented else (1, 0)), cell)
                assembler.words(inverse)
                assembler.numbers(*step.least_sure)
        case steps.WriteMode():
            assembler.start_output(step.column, _emit_mode)
            assembler.words(columns.cells[step.column], len(sources))
            for cell, source in sorted(zip(step.cells, sources, strict=True)):
                assembler.words(source)
                assembler.numbers(cell)
        case steps.WriteMoment():
            shares, joints = sources[: len(step.means)], sources[len(step.means) :]
            assembler.start_output(step.column, _emit_moment, step.moment)
            assembler.words(columns.cells[step.column], len(shares))
            for share, mean, variance in zip(shares, step.means, step.variances, strict=True):
                assembler.words(share)
                assembler.numbers(mean, variance)
            assembler.words(len(joints) // 3, *joints)
            assembler.numbers(step.least_sure)
            if step.is_recorded:
                assemble_recording(assembler, columns, step.column)
        case _:
            raise TypeError(f"no instruction runs {step}")


def assemble_recording(assembler: Assembler, columns: ColumnLayout, column: int) -> None:
    """Round what the last instruction filled into this column to its step and bounds, if it has any."""
    if recording := assembler.leaves.circuit.variables[column].domain.recording:
        assembler.start_output(column, _emit_recording, assembler.plan.has_input)
        assembler.words(columns.cells[column])
        assembler.numbers(*recording)


def _emit_recording(context: EmitContext, has_input: bool) -> None:
    with context.writing() as (strip, out):
        cells, filled = context.place(), strip.read(out)
        recording = Recording(*(context.code.number().spread(strip.lanes) for _ in Recording._fields))
        recorded = recording.record(filled, context.math)
        if has_input:
            recorded = strip.read(cells).is_nan().select(recorded, filled)
        strip.write(out, recorded)


def _emit_log(context: EmitContext) -> None:
    with context.writing() as (strip, out):
        value = strip.load(context.place())
        if context.semiring is LINEAR:
            strip.fail(~context.semiring.is_usable(value))
        log = context.semiring.log(value) + strip.read(context.line(Line.LOG_SCALE))
        strip.write(out, log)


def _emit_part(context: EmitContext) -> None:
    with context.writing() as (strip, out):
        strip.write(out, strip.read(context.place()))


def _emit_nan(context: EmitContext) -> None:
    with context.writing() as (strip, out):
        strip.write(out, context.math.lanes(math.nan))


def _emit_share(context: EmitContext) -> None:
    with context.writing() as (strip, out):
        strip.write(out, context.probabilities.plain(strip.load(context.place())))


def _emit_surprise(context: EmitContext) -> None:
    semiring = context.probabilities
    with context.writing() as (strip, out):
        cell, root = strip.read(context.place()), strip.load(context.place())
        others = context.accumulator(strip.load(context.place()))
        with context.repeat():
            others.replace(cell == context.code.number(), strip.load(context.place()))
        if semiring is LINEAR:
            strip.fail(~semiring.is_usable(root))
        log = semiring.log(semiring.multiply(root, semiring.reciprocal(others.value))) + context.code.number()
        strip.write(out, cell.is_nan().select(0.0, log))


def watches_underflow(assembler: Assembler) -> bool:
    """Whether a posterior will ask the CPU if anything has underflowed."""
    posteriors = (step for step in assembler.plan.steps if isinstance(step, steps.WritePosterior))
    return assembler.semiring is LINEAR and any(step.sees_underflow for step in posteriors)


def assemble_underflow_watch(assembler: Assembler) -> None:
    """Begin each tile with a clean record."""
    if watches_underflow(assembler):
        assembler.start(_emit_underflow_watch)


def _emit_underflow_watch(context: EmitContext) -> None:
    forget_underflow(context.f)


def _emit_posterior(context: EmitContext, sees_underflow: bool) -> None:
    """In plain doubles a tiny posterior may be what an underflow has left, and then its row is given up."""
    with context.writing(min(context.tile.rows, context.tile.accumulators // 4)) as (strip, out):
        cell, source = strip.read(context.place()), strip.load(context.place())
        probability = context.probabilities.probability(source)
        probability = probability.times_plus(context.code.number(), context.code.number())
        observed = (cell == context.code.number()).select(context.f.constant(1.0, F64), 0.0)
        strip.write(out, cell.is_nan().select(probability.minimum(1.0), observed))
        least_sure = strip.read(context.place()).times_plus(context.code.number(), context.code.number())
        if context.semiring is LINEAR:
            is_unsure = cell.is_nan() & (probability < least_sure)
            with context.f.when(is_unsure.any(), likely=False):
                strip.fail(is_unsure & may_have_underflowed(context.f) if sees_underflow else is_unsure)


def _emit_mode(context: EmitContext) -> None:
    f = context.f
    with context.writing() as (strip, out):
        cell = strip.read(context.place())
        mode, highest = f.variable(cell), f.variable(context.math.lanes(-1.0))
        with context.repeat():
            probability = context.probabilities.plain(strip.load(context.place()))
            # Rounding must not break a tie, which goes to the lowest cell.
            is_higher = probability > highest.value * (1 + 1e-12)
            mode.value = is_higher.select(context.code.number(), mode.value)
            highest.value = is_higher.select(probability, highest.value)
        strip.write(out, cell.is_nan().select(mode.value, cell))


def _emit_moment(context: EmitContext, moment: str) -> None:
    """A second pass, around a first estimate of the mean, keeps the digits that would cancel."""
    with context.writing() as (strip, out):
        cell, leaves = strip.read(context.place()), context.code.cursor.value
        center = _expectation(strip, lambda mean, _: mean)
        context.code.cursor.value = leaves
        if moment == "mean":
            missing, observed = center + _expectation(strip, lambda mean, _: mean - center), cell
        else:
            missing = _expectation(strip, lambda mean, variance: (center - mean) * (center - mean) + variance)
            observed = context.math.lanes(0.0)
        is_unsure = cell.is_nan() & (missing.intrinsic("fabs") < context.code.number())
        if context.semiring is LINEAR:
            strip.fail(is_unsure)
        strip.write(out, cell.is_nan().select(missing, observed))


def _expectation(strip: Strip, term: Callable[[Value, Value], Value]) -> Value:
    """Σ share × term(mean, variance) over a column's leaves. NaN if a leaf with a share lacks the moment."""
    context, semiring = strip.context, strip.context.probabilities
    total = context.f.variable(context.math.lanes(0.0))
    for read in (context.code.number, lambda: strip.read(context.place())):  # Constants, then each row's own.
        with context.repeat():
            share = strip.load(context.place())
            weighted = semiring.plain(share) * term(read(), read())
            total.value += semiring.is_usable(share).select(weighted, 0.0)
    return (total.value.intrinsic("fabs") < math.inf).select(total.value, math.nan)
