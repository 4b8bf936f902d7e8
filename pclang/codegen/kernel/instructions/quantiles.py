"""The cumulative probability and the quantiles of a column, which given its row is a mixture of its leaves.

The mixture is in the program's pool. For each family it has a count of leaves, and for each leaf the slot of
its weight and the offset of its constants. A coordinate of a `MultivariateNormal` has instead the slots of
its conditional mean and variance.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pclang.circuit.families import Family
from pclang.circuit.families.formula import Constants, Lanes, Math
from pclang.circuit.families.special.elementary import LOG_SQRT_2PI
from pclang.circuit.families.special.normal import normal_log_tail
from pclang.circuit.recording import Recording
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Stream, Strip
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.semirings import LINEAR
from pclang.codegen.llvm.formulas import IRConstants
from pclang.codegen.llvm.values import Value
from pclang.codegen.plan.steps import WriteCdf, WriteQuantiles

_TIE = 1e-13  # A mass within this share of the level has reached it, whatever the rounding says.
_CLOSE = 1e-12  # From within this share of the level, one step of Newton's method ends the search.
_NEGLIGIBLE = 1e-15  # The leaves that a search skips weigh at most this share of the level, all together.
_MOST_ROUNDS = 400.0


class _ConditionalNormal:
    """The formulas of a family whose constants are each row's own mean and standard deviation."""

    name = "ConditionalNormal"

    def __repr__(self) -> str:
        return self.name

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        """One of the bounds is infinite."""
        score = m.where(low > -math.inf, c[0] - low, high - c[0]) / c[1]
        log_tail = m.where(m.abs(score) < math.inf, m.call(normal_log_tail, score), -math.inf)
        return m.where(score < 0.0, log_tail, m.log1p(0.0 - m.exp(log_tail)))

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        score = (x - c[0]) / c[1]
        return -0.5 * score * score - m.log(c[1]) - LOG_SQRT_2PI


_CONDITIONAL_NORMAL: Any = _ConditionalNormal()


def assemble_distribution(assembler: Assembler, columns: ColumnLayout, step: WriteCdf) -> None:
    slots = np.array([assembler.slots[node] for node in step.sources])
    (inverse,), slopes, moments = np.split(slots, [1, 1 + len(step.leaves)])
    alone = len(step.leaves) - len(moments) // 2
    domain = assembler.leaves.circuit.variables[step.column].domain
    families: list[Any] = []
    records, order = [], []
    for family, chosen, leaves in assembler.leaves.by_family(step.leaves[:alone]):
        _, starts, constants = family.prepare(leaves)
        offsets = assembler.pool(constants) + 8 * starts[:-1]
        families.append(family.specialized(leaves))
        records += [np.array([len(chosen)]), np.column_stack([slopes[chosen], offsets]).ravel()]
        order += chosen.tolist()
    if len(moments):
        families.append(_CONDITIONAL_NORMAL)
        records += [
            np.array([len(moments) // 2]),
            np.column_stack([slopes[alone:], moments.reshape(-1, 2)]).ravel(),
        ]
        order += range(alone, len(step.leaves))
    mixture = assembler.pool(np.concatenate(records).astype(np.uint32))
    recording = domain.recording or Recording.of(None if domain.kind == "real" else 1)
    if not isinstance(step, WriteQuantiles):
        assembler.start_output(step.output, _emit_cdf, tuple(families))
        assembler.words(inverse, mixture, columns.cells[step.column])
        assembler.numbers(*recording)
        return
    probes = np.column_stack([step.point_masses, np.nextafter(step.point_masses, np.inf)]).ravel()
    pooled_probes = assembler.pool(np.append(probes, 0.0))
    for place, level in enumerate(step.levels):
        assembler.start_output(step.output + place, _emit_quantile, tuple(families), domain.kind != "real")
        assembler.words(inverse, mixture)
        assembler.words(assembler.pool(step.brackets[place][order]), pooled_probes)
        tail = min(level, 1 - level)  # The smaller side has more digits.
        # A level such as 0.9999 is itself rounded, by more than `_TIE` of its tail.
        tie = _TIE + math.ulp(level) / tail
        assembler.numbers(1 if level <= 0.5 else -1, tail, tie, tail * _NEGLIGIBLE / len(order), len(probes))
        assembler.numbers(*recording)


class _ColumnMixture:
    """One column's leaves and their weights, for a strip of rows."""

    def __init__(self, strip: Strip, families: tuple[Family, ...]) -> None:
        self._strip, self.families = strip, families
        self._inverse, self._records = strip.load(strip.context.place()), strip.context.pooled()

    def cursor(self) -> Stream:
        return Stream(self._strip.context.f.variable(self._records))

    @contextmanager
    def leaves(self, cursor: Stream, family: Family) -> Iterator[tuple[Value, Any]]:
        """Loop over the next family's leaves, with each one's weight and constants."""
        context, semiring = self._strip.context, self._strip.context.probabilities
        with context.f.for_(cursor.word()):
            slope = self._strip.load(context.scratch.plus(cursor.word()))
            constants: Any
            if family is _CONDITIONAL_NORMAL:
                mean, variance = (self._strip.read(context.scratch.plus(cursor.word())) for _ in range(2))
                constants = mean, context.math.sqrt(variance)
            else:
                pooled = context.program.plus(cursor.word())
                constants = IRConstants(pooled, context.f.constant(0), self._strip.lanes)
            yield semiring.plain(semiring.multiply(slope, self._inverse)), constants


def _read_numbers(context: EmitContext, count: int) -> list[Value]:
    return [context.math.lanes(context.code.number()) for _ in range(count)]


def _emit_cdf(context: EmitContext, families: tuple[Family, ...]) -> None:
    f, m = context.f, context.math
    with context.writing() as (strip, out):
        mixture, cell = _ColumnMixture(strip, families), strip.read(context.place())
        end = Recording(*_read_numbers(context, len(Recording._fields))).end(cell, m)
        total, cursor = f.variable(m.lanes(0.0)), mixture.cursor()
        for family in families:
            # Only a point mass tells a number from the next float, which this sum rounds to.
            high = end + (m.abs(end) * (2.0**-53 + 2.0**-105) + 5e-324) if family.name == "Indicator" else end
            with mixture.leaves(cursor, family) as (weight, c), f.when((weight > total.value * 1e-20).any()):
                part = weight * m.exp(family.log_mass(m, m.lanes(-math.inf), high, c))
                total.value += m.where(weight > total.value * 1e-20, part, 0.0)
        if context.semiring is LINEAR:
            strip.fail((total.value < 2.0**-80) & ~cell.is_nan())  # A weight that underflowed may count.
        strip.write(out, cell.is_nan().select(cell, total.value.minimum(1.0)))


def _between(m: Math, low: Lanes, high: Lanes, rounds: Lanes) -> Lanes:
    """Where to halve a bracket. One that spans orders of magnitude is halved in its logarithm."""
    near, far = m.minimum(m.abs(low), m.abs(high)), m.maximum(m.abs(low), m.abs(high))
    geometric = m.sqrt(m.maximum(near, far * 2.0**-40)) * m.sqrt(far) * m.where(high > 0.0, 1.0, -1.0)
    middle = 0.5 * low + 0.5 * high
    across_zero = m.where(rounds > 4.0, 0.0, middle)
    return m.where((low < 0.0) & (high > 0.0), across_zero, m.where(far > 16.0 * near, geometric, middle))


def _emit_quantile(context: EmitContext, families: tuple[Family, ...], is_whole: bool) -> None:
    """Find the greatest x with P(X < x) below the level. In outline:

    bracket it by the quantiles of the leaves that have any weight
    narrow the bracket by a binary search among the *probes*: each point mass, and the float after it
    go on by halving it or, for a density, by Newton's method on the logarithm of the smaller tail
    stop once the whole bracket is recorded as one value
    """
    f, m = context.f, context.math
    with context.writing() as (strip, out):
        mixture, brackets = _ColumnMixture(strip, families), Stream(f.variable(context.pooled()))
        probes = IRConstants(context.pooled(), f.constant(0), strip.lanes)
        side, tail, tie, negligible, probe_count = _read_numbers(context, 5)
        recording = Recording(*_read_numbers(context, len(Recording._fields)))

        least, most, guess = (f.variable(m.lanes(start)) for start in (math.inf, -math.inf, 0.0))
        cursor = mixture.cursor()
        for family in families:
            with mixture.leaves(cursor, family) as (weight, c):
                low, high = brackets.number(), brackets.number()
                if family is _CONDITIONAL_NORMAL:
                    low, high = c[0] + c[1] * low, c[0] + c[1] * high
                least.value = m.where(weight > negligible, least.value.minimum(low), least.value)
                most.value = m.where(weight > negligible, most.value.maximum(high), most.value)
                guess.value += weight * (0.5 * low + 0.5 * high)

        def tail_and_density(x: Value, least_weight: Value) -> tuple[Value, Value]:
            mass, density, cursor = f.variable(m.lanes(0.0)), f.variable(m.lanes(0.0)), mixture.cursor()
            ends = m.where(side > 0.0, -math.inf, x), m.where(side > 0.0, x, math.inf)
            for family in families:
                with mixture.leaves(cursor, family) as (weight, c), f.when((weight > least_weight).any()):
                    mass.value += m.where(
                        weight > least_weight, weight * m.exp(family.log_mass(m, *ends, c)), 0.0
                    )
                    if not is_whole and family.name != "Indicator":
                        part = weight * m.exp(family.log_density(m, x, c))
                        density.value += m.where(weight > least_weight, part, 0.0)
            return mass.value, density.value

        def middle(low: Value, high: Value, rounds: Value) -> Any:
            return m.floor(0.5 * low + 0.5 * high) if is_whole else _between(m, low, high, rounds)

        def is_open(low: Value, high: Value, rounds: Value, *_: Value) -> Any:
            halfway = middle(low, high, rounds)
            differs = recording.record_down(low, m) < recording.record_down(high, m)
            return differs & (halfway > low) & (halfway < high) & (rounds < _MOST_ROUNDS)

        def narrow(*state: Value) -> tuple[Lanes, ...]:
            low, high, rounds, x, last_error, first, stop = state
            probing, probe = first < stop, m.floor(0.5 * (first + stop))
            is_usable = (x > low) & (x < high) & (not is_whole)
            at = m.where(probing, probes[probe], m.where(is_usable, x, middle(low, high, rounds)))
            mass, density = tail_and_density(at, m.where(is_open(*state), negligible, math.inf))
            error = side * m.log(mass / tail)  # It rises with `at`, and is 0 at the answer.
            is_below = error < 0.0 - tie
            low = m.where(is_below, m.maximum(at, low), low)
            high = m.where(is_below, high, m.minimum(at, high))
            # Aiming a little low ends the search at the near side of a gap between two leaves.
            run = mass / density
            aimed, answer = at - (error + tie + 2 * _TIE) * run, m.minimum(at - error * run, most.value)
            is_near = (error > -_CLOSE - tie) | (aimed == at)
            is_found = is_below & ~probing & is_near & (run > 0.0) & (run < math.inf)
            next_x = m.where(m.abs(error) < 0.5 * last_error, aimed, math.nan)
            return (
                m.where(is_found, answer, low),
                m.where(is_found, answer, high),
                m.where(probing, rounds, rounds + 1.0),
                m.where(probing, x, next_x),
                m.where(probing | ~is_usable, math.inf, m.abs(error)),
                m.where(probing & is_below, probe + 1.0, first),
                m.where(probing & ~is_below, probe, stop),
            )

        found = m.loop(
            is_open, narrow, least.value, most.value, 0.0, guess.value, math.inf, 0.0, probe_count
        )[0]
        strip.write(out, found + 0.0 if is_whole else recording.record_down(found, m))
